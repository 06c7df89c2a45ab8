"""The traces behind `proof`. They travel to NDIF; see `edits`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.edits import tensor_at
from selfprobe.engine.trace import logits_at_picks


def measure(model: Any, probe: dict[str, Any]) -> dict[str, Any]:
    """The model's dtype, the first block that is not as assumed, and two relative errors in logits."""
    layout = probe["whole"]["layout"]
    found: dict[str, Any] = {"dtype": dtype_of(model, layout)}
    with torch.no_grad():  # noqa: SIM117 (nnsight takes over the whole of a `with` statement)
        with model.trace(input_ids=torch.tensor([probe["tokens"]]), use_cache=False):
            found.update(bad_block=first_bad_block(model, layout))
    if found["bad_block"] is not None:
        return found
    alone, followed, _ = logits_at_picks(model, probe["whole"], found["dtype"])
    found["finite"] = bool(alone.isfinite().all())
    found["leak"] = distance(followed, alone)
    found["sharing"] = float("inf")
    if probe["shared"]:
        try:
            found["sharing"] = distance(logits_at_picks(model, probe["shared"], found["dtype"])[-1], alone)
        except Exception:  # any refusal of a mask or of positions means the same: whole passes
            return found
    return found


def dtype_of(model: Any, layout: dict[str, Any]) -> str:
    """The dtype of the activations, from one token's pass."""
    seen = []
    with torch.no_grad():  # noqa: SIM117
        with model.trace(input_ids=torch.tensor([[0]]), use_cache=False):
            seen.append(tensor_at(model, layout["blocks"][0], "input").dtype)
    return str(seen[0]).removeprefix("torch.")


def first_bad_block(model: Any, layout: dict[str, Any]) -> int | None:
    """Scale every site in place, and see that each block hands on its input plus the scaled tensors."""
    handed_on = None
    for layer, (block, points) in enumerate(zip(layout["blocks"], layout["points"], strict=True)):
        terms = [tensor_at(model, block, "input").clone()]
        for site in ("attn", "mlp"):
            terms.append(tensor_at(model, *points[site]).mul_(0.5).clone())
        output = tensor_at(model, block, "output")
        if any(term.numel() != output.numel() for term in terms):
            return layer
        step = max(torch.finfo(term.dtype).eps for term in terms)
        stack = torch.stack([term.cpu().float().view(output.shape) for term in terms])
        # Two additions, each rounded once, cannot be further off than this.
        wrong = (output.cpu().float() - stack.sum(0)).abs() > 4 * step * stack.abs().sum(0) + 1e-7
        if wrong.any() or (handed_on is not None and (stack[0] - handed_on).abs().max() > 0):
            return layer
        handed_on = output.mul_(0.5).cpu().float().clone()
    return None


def distance(logits: Tensor, reference: Tensor) -> float:
    """The spread of their difference, as a share of the spread of `reference`."""
    return float((logits - reference).std() / reference.std().clamp(min=1e-12))
