"""Where an architecture's edit sites are. Names only propose them; `engine.proof` tests them."""

import inspect
from collections.abc import Iterable
from typing import Any

from torch import nn

from selfprobe.errors import InputError

Layout = dict[str, Any]
"""An architecture in builtins alone, so that it can travel into a trace. See `layout`."""

_ATTENTION = ("self_attn", "attn", "attention", "self_attention", "linear_attn", "conv", "mixer")
_MLP = ("mlp", "feed_forward", "ffn", "block_sparse_moe", "fc2")
# Llama also has a post_attention_layernorm, but there it is the MLP's input norm: hence the pairs.
_OUTPUT_NORMS = (
    ("post_attention_layernorm", "post_feedforward_layernorm"),
    ("post_self_attn_layernorm", "post_mlp_layernorm"),
)
_ATTENTION_PROJECTION = ("o_proj", "c_proj", "out_proj", "dense", "attention.out_proj")
_MLP_PROJECTION = ("down_proj", "c_proj", "dense_4h_to_h", "fc_out", "fc2")
_FINAL_NORM = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f")

TESTED = frozenset(
    ["llama", "qwen2", "qwen3", "gemma2", "gemma3_text", "olmo2", "olmo3", "gpt2", "gpt_neo", "gpt_neox", "mistral"]
)
"""Families that the test suite compares with a plain loop. Others get a longer proof at load."""


def layout(module: Any, name: str) -> Layout:
    """Describe a causal model, which needs no weights.

    `points[layer]` maps each site to (module path, "input" or "output"), in the order of execution.
    `windows` maps each kind of layer to its sliding window or None. `widest_row` bounds a row that
    holds several prompts, and is 0 where masks and positions cannot keep them apart. `cache` is the
    name of the model's argument, which differs between versions of transformers.
    """
    config = module.config.get_text_config()
    paths = {child: path for path, child in module.named_modules()}
    decoder = module.get_decoder()
    depth = getattr(config, "num_hidden_layers", 0)
    stacks = [one for one in decoder.modules() if isinstance(one, nn.ModuleList) and len(one) == depth]
    head = module.get_output_embeddings()
    if not stacks or head not in paths or getattr(module.config, "is_encoder_decoder", False):
        raise unsupported(name, "it is not one stack of decoder blocks under a language-model head")
    blocks = [f"{paths[stacks[0]]}.{index}" for index in range(depth)]
    known = set(paths.values())
    window = getattr(config, "sliding_window", None)
    kinds = sorted(set(getattr(config, "layer_types", None) or ["sliding_attention"]))
    context = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length, the longest prompt of a batch would change the positions of all the others.
        context = rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    widest = context or 2**20
    if "local" in getattr(config, "attention_layers", ()):
        widest = config.window_size  # GPT-Neo counts its window in columns, not in positions
    if set(kinds) - {"full_attention", "sliding_attention"} or getattr(config, "alibi", False):
        widest = 0
    return {
        "blocks": blocks,
        "points": [_points(block, index, known, name) for index, block in enumerate(blocks)],
        "norm": _first(paths[stacks[0]].rpartition(".")[0], _FINAL_NORM, known),
        "last_mlp": _first(blocks[-1], _MLP, known),
        "head": paths[head],
        "cache": "cache" if "cache" in inspect.signature(module.forward).parameters else "past_key_values",
        "folds": config.model_type in TESTED - {"gpt_neo"},
        "windows": {kind: window if kind == "sliding_attention" else None for kind in kinds},
        "widest_row": widest,
        "context": context,
        "width": config.hidden_size,
        "vocabulary": config.vocab_size,
        "tested": config.model_type in TESTED,
    }


def unsupported(name: str, reason: str) -> InputError:
    return InputError(
        f"Cannot probe {name}: {reason}. Use a causal model whose blocks add an attention output and an "
        "MLP output to their input, such as Llama, Qwen, Gemma, OLMo, GPT-2, GPT-Neo or GPT-NeoX."
    )


def _first(parent: str, names: Iterable[str], known: set[str]) -> str | None:
    return next((f"{parent}.{name}" for name in names if f"{parent}.{name}" in known), None)


def _points(block: str, index: int, known: set[str], name: str) -> dict[str, tuple[str, str]]:
    attention, mlp = _first(block, _ATTENTION, known), _first(block, _MLP, known)
    if attention is None or mlp is None:
        raise unsupported(name, f"its block {block} has no attention or no MLP that selfprobe knows")
    added = [attention, mlp]
    for norms in _OUTPUT_NORMS:
        if all(f"{block}.{norm}" in known for norm in norms):
            added = [f"{block}.{norm}" for norm in norms]
    points = {
        "embedding": (block if index == 0 else None, "input"),
        "attn-inner": (_first(attention, _ATTENTION_PROJECTION, known), "input"),
        "attn": (added[0], "output"),
        "mlp-inner": (mlp if mlp.endswith(".fc2") else _first(mlp, _MLP_PROJECTION, known), "input"),
        "mlp": (added[1], "output"),
        "residual": (block, "output"),
    }
    return {site: (path, side) for site, (path, side) in points.items() if path}
