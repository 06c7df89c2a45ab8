"""What must be refused, because it would give a wrong number and no error."""

from dataclasses import replace

import pytest
from safetensors.torch import load_file, save_file

import selfprobe
import tiny
from selfprobe.models.families import FAMILIES


def refused(folder, match, **options):
    with pytest.raises(selfprobe.InputError, match=match):
        selfprobe.run("localize", model=folder, trials=2, **options)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_block_that_is_not_the_sum_of_its_sites(tmp_path, dtype):
    refused(tiny.save(tiny.build("bloom"), tmp_path), "layer 0 is not its input plus", dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("family", "mistake"),
    [
        ("olmo2", {"attention": FAMILIES["llama"].attention}),
        ("granite", {"factor": ""}),
        ("gemma4_text", {"scaled": False}),
    ],
)
def test_a_familys_row_that_is_wrong(folder_of, monkeypatch, family, mistake, dtype):
    assert selfprobe.run("localize", model=folder_of(family), trials=2, dtype=dtype).sharing == "prefixes+layers"
    monkeypatch.setitem(FAMILIES, family, replace(FAMILIES[family], **mistake))
    refused(folder_of(family), "is not its input plus", dtype=dtype)


def test_a_model_that_looks_ahead(tmp_path):
    refused(tiny.save(tiny.build("gemma3_text", use_bidirectional_attention=True), tmp_path), "later tokens")


def test_a_model_with_no_attention(tmp_path, no_weights):
    refused(tiny.save(tiny.build("mamba"), tmp_path), "no attention or no MLP")


def test_a_checkpoint_with_weights_missing(tmp_path):
    folder = tiny.save(tiny.build("llama"), tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    refused(folder, "no weights for model.layers.1.mlp.up_proj")


@pytest.mark.parametrize(
    ("body", "match"),
    [
        ("x = x * 2", "changes nothing"),
        ("x.sub_(x.mean(0))", "another batch"),
        ("x.add_(torch.randn_like(x))", "another batch"),
        ("x.mul_(strength.neg_())", "changes `strength`"),
        ("x.nothing()", "line 5: AttributeError"),
    ],
)
def test_a_users_perturbation_that_would_mislead(llama, tmp_path, no_weights, body, match):
    head = "import torch\nfrom selfprobe import perturbation\n@perturbation()\ndef mine(x, strength, uniform):\n"
    (tmp_path / "mine.py").write_text(f"{head}    {body}\n")
    refused(llama, match, perturbation="mine.py")


def test_a_prompt_that_would_switch_long_rope_on_for_its_whole_batch(tmp_path, no_weights):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    module = tiny.build("phi3", intermediate_size=48, original_max_position_embeddings=64, rope_parameters=rope)
    refused(tiny.save(module, tmp_path), r"past the context .*\(64\)")
