"""Attention on a CPU for heads that share keys and values, without a copy of those for each head."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS


@contextmanager
def grouped_attention() -> Iterator[None]:
    """Within it, this stands in for transformers' `sdpa`, and leaves to that what it does not cover."""
    usual = ALL_ATTENTION_FUNCTIONS["sdpa"]

    def attend(module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any) -> Any:
        if _suits(query, key, attention_mask) and not _needs_more(options):
            return _grouped(query, key, value, attention_mask, options.get("scaling")), None
        return usual(module, query, key, value, attention_mask, **options)

    ALL_ATTENTION_FUNCTIONS["sdpa"] = attend
    try:
        yield
    finally:
        del ALL_ATTENTION_FUNCTIONS["sdpa"]
        if ALL_ATTENTION_FUNCTIONS["sdpa"] is not usual:
            ALL_ATTENTION_FUNCTIONS["sdpa"] = usual


def _suits(query: Tensor, key: Tensor, mask: Any) -> bool:
    masked = isinstance(mask, Tensor) and mask.shape[1:] == (1, query.shape[2], key.shape[2])
    return masked and query.is_cpu and query.shape[1] > key.shape[1]


def _needs_more(options: dict[str, Any]) -> bool:
    given = any(options.get(name) is not None for name in ("position_bias", "softcap", "s_aux"))
    return given or bool(options.get("dropout") or options.get("output_attentions"))


def _grouped(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    found = scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scale, enable_gqa=True)
    return found.transpose(1, 2).contiguous()
