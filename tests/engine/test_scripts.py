"""The scripts that `selfprobe trace` prints give the cube's readings."""

import ast
import json
import runpy
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import selfprobe
import tiny

NOISE = {"perturbation": "noise"}
CASES = [
    ("localize", {"site": "aiayn"}),
    ("localize", NOISE | {"layer": "0+2", "condition": "negated", "seed": 4}),
    ("localize", {"perturbation": "concept", "layer": 1}),
    ("detect", {"site": "residual"}),
    ("detect", NOISE | {"noise_scale": "absolute"}),
    ("detect", {"perturbation": "random", "layer": "0-1"}),
    ("classify", {"condition": "weak-noise", "noise_scale": "channel"}),
    ("classify", {"classes": "concept+random", "layer": 1, "strength_unit": "echostate"}),
    ("icl", {}),
    ("icl", {"classes": "dropout+noise+concept", "pairs": 1, "layer": 0}),
    ("steer", {"task": "identify", "condition": "matched"}),
    ("steer", {"task": "choice", "condition": "flipped"}),
]


def last_line(script, capsys):
    imported = [node for node in ast.walk(ast.parse(script)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not any("selfprobe" in ast.unparse(node) for node in imported)
    path = Path(f"script_{len(list(Path().iterdir()))}.py").absolute()
    path.write_text(script, encoding="utf-8")
    runpy.run_path(str(path), run_name="__main__")
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def same_as_the_cube(capsys, protocol, trial=2, **options):
    found = last_line(selfprobe.trace(protocol, trial=trial, strength=0.4, **options), capsys)
    clean, edited = selfprobe.run(protocol, trials=4, strength=[0, 0.4], **options).logprob.squeeze()[:, trial]
    assert_allclose(found, edited, atol=1e-4, rtol=0)
    assert abs(edited - clean).max() > 1e-3


@pytest.mark.parametrize("family", ["llama", "olmo2"])
@pytest.mark.parametrize(("protocol", "options"), CASES)
def test_each_protocol_and_edit(folder_of, capsys, family, protocol, options):
    same_as_the_cube(capsys, protocol, model=folder_of(family), **options)


@pytest.mark.parametrize("family", ["gemma2", "gpt_neo", "mistral3"])
def test_families_that_load_or_run_in_their_own_way(folder_of, capsys, family):
    same_as_the_cube(capsys, "localize", model=folder_of(family))


def test_a_users_perturbation_is_written_out(llama, capsys):
    Path("flip.py").write_text(
        "from selfprobe import perturbation\n\nGAIN = 2\n\n@perturbation(below=1)\n"
        "def flip(x, strength, uniform):\n    x.mul_(1 - GAIN * (uniform < strength).float())\n"
    )
    same_as_the_cube(capsys, "localize", model=llama, perturbation="flip.py")


@pytest.mark.parametrize(("family", "condition"), [("llama", "concept"), ("olmo2", "random"), ("llama", "stated")])
def test_a_report_gives_its_completion(folder_of, capsys, family, condition):
    options = {"model": folder_of(family), "concept": "ocean", "strength": 1, "new_tokens": 8, "condition": condition}
    completion = selfprobe.run("steer", trials=2, **options).completion.squeeze()[1].item()
    assert last_line(selfprobe.trace("steer", trial=1, **options), capsys) == completion != ""


@pytest.mark.parametrize("family", ["llama", "olmo3", "gpt_neox", "granite", "gemma4 with experts"])
def test_the_remote_form_relays_the_stream(hub, capsys, family):
    """It is run here, with no server. test_real_server.py runs it in the sandbox."""
    options = {"model": tiny.publish("selfprobe/one", tiny.build(family), hub), "site": "aiayn", "strength": 0.4}
    script = selfprobe.trace("localize", remote=True, **options)
    assert "remote=True" in script
    assert "take(" in script
    found = last_line(script.replace(", remote=True", ""), capsys)
    assert_allclose(found, selfprobe.run("localize", trials=2, **options).logprob.squeeze()[0], atol=1e-4)


def test_the_command_prints_a_short_script_in_which_text_stays_text(llama, cli, capsys, no_weights):
    Path("own.txt").write_text('A """ and \\N{ in it.\n')
    status, out, err = cli("trace", "localize", "--model", llama, "--trial", 1, "--set", "sentences=own.txt")
    assert status == 0
    assert "several cells" in err
    assert out.startswith("# Trial 1 of localize: layer='all', strength=0.2, condition='main'")
    assert len(out.splitlines()) < 90
    assert len(last_line(out, capsys)) == 2


def test_a_trial_that_a_cell_does_not_have(llama):
    with pytest.raises(selfprobe.InputError, match="There is no trial 500"):
        selfprobe.trace("steer", model=llama, trial=500)


def test_in_half_precision_the_script_has_a_float32_head_too(llama, capsys):
    options = {"model": llama, "dtype": "bfloat16", "strength": 0}
    found = last_line(selfprobe.trace("localize", **options), capsys)
    assert_allclose(found, selfprobe.run("localize", trials=2, batch_size=1, **options).logprob.squeeze()[0], atol=0.05)
    assert "head.float()" in selfprobe.trace("localize", **options)


def test_two_perturbations_whose_functions_share_a_name_are_refused(llama):
    Path("own.py").write_text(
        "from selfprobe import perturbation\n@perturbation()\ndef dropout(x, strength, uniform):\n    x.mul_(2)\n"
    )
    with pytest.raises(selfprobe.InputError, match="functions of the same name"):
        selfprobe.trace("localize", model=llama, background="own.py")
