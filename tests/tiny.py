"""Tiny random models of many families, with a tokenizer trained on the project's own text."""

import re
from functools import cache
from pathlib import Path
from string import ascii_uppercase

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

ROOT = Path(__file__).parents[1]
TEMPLATE = (
    "<s>{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content | trim }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
WINDOW = 24
_LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
_MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
FAMILIES = {
    "llama": _LLAMA,
    "qwen2": _LLAMA | _MIXED | {"use_sliding_window": True},
    "qwen3": _LLAMA | _MIXED | {"use_sliding_window": True},
    "gemma2": _LLAMA | _MIXED | {"final_logit_softcapping": 3.0, "attn_logit_softcapping": 2.0},
    "gemma3_text": _LLAMA | _MIXED,
    "olmo2": _LLAMA,
    "olmo3": _LLAMA | _MIXED,
    "mistral": _LLAMA | {"sliding_window": WINDOW},
    "gpt2": {},
    "gpt_neo": {"attention_types": [[["local", "global", "local"], 1]], "window_size": WINDOW},
    "gpt_neox": {"intermediate_size": 48},
}


@cache
def _trained():
    text = "\n".join(path.read_text() for path in [*ROOT.glob("datasets/*.yaml"), *ROOT.glob("protocols/wordings/*")])
    words = [f" {form}" for word in re.findall(r"[A-Za-z]+", text) for form in (word, word.capitalize())]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=6000,
        special_tokens=["<s>", "<|turn|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(words + [f" {letter}" for letter in ascii_uppercase] * 200, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.add_tokens(["<think>"])
    return tokenizer.to_str()


def tokenizer(template=TEMPLATE):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained()), bos_token="<s>", eos_token="<|end|>", chat_template=template
    )


def config(family, **changes):
    """Weights are drawn large, so that a misplaced edit or mask moves the logits far past 1e-4."""
    common = {
        "vocab_size": len(tokenizer()),
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "max_position_embeddings": 1024,
        "initializer_range": 0.2,
        "pad_token_id": 0,
        "bos_token_id": 0,
        "eos_token_id": 2,
    }
    if family == "gpt_neo":
        common["num_layers"] = common.pop("num_hidden_layers")
    return AutoConfig.for_model(family, **(common | FAMILIES.get(family, {}) | changes))


def build(family, seed=0, **changes):
    torch.manual_seed(seed)
    eager = {"attn_implementation": "eager"} if family == "gemma2" else {}
    return AutoModelForCausalLM.from_config(config(family, **changes), **eager).eval()


def save(module, folder, template=TEMPLATE):
    module.save_pretrained(folder)
    tokenizer(template).save_pretrained(folder)
    return str(folder)


def publish(name, module, cache):
    """Put a model, or only a config, in a Hub cache as if it had been downloaded."""
    commit = "1" * 40
    repository = Path(cache, "models--" + name.replace("/", "--"))
    (repository / "refs").mkdir(parents=True, exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    save(module, repository / "snapshots" / commit)
    return name
