"""Random models, and a tokenizer for them that is trained on the bundled text."""

import re
from functools import cache
from string import ascii_uppercase
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from selfprobe.inputs.bundled import DATASETS, PROTOCOLS

_LLAMA_3 = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8}
SHAPES: dict[str, dict[str, Any]] = {
    # Its weights are drawn large, so that a misplaced edit or mask moves the logits far.
    "small": {
        "vocab_size": 6000,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "initializer_range": 0.1,
    },
    "1B": _LLAMA_3 | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16},
    "8B": _LLAMA_3 | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
}


def random_model(shape: str, device: str, dtype: torch.dtype) -> Any:
    with torch.random.fork_rng(range(torch.cuda.device_count())), torch.device(device):
        torch.manual_seed(0)
        return AutoModelForCausalLM.from_config(LlamaConfig(**SHAPES[shape]), dtype=dtype).eval()


@cache
def tokenizer() -> Any:
    files = sorted([*DATASETS.glob("*.yaml"), *PROTOCOLS.glob("wordings/*.yaml")])
    words = re.findall(r"[A-Za-z]+", "\n".join(path.read_text(encoding="utf-8") for path in files))
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trained.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=SHAPES["small"]["vocab_size"],
        special_tokens=["<pad>", "<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    trained.train_from_iterator([f" {word}" for word in [*words, *ascii_uppercase * 200]], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=trained, eos_token="</s>")
