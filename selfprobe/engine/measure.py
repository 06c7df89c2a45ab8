"""The traces behind `proof` and `steering`. They travel to NDIF; see `edits`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.edits import tensor_at
from selfprobe.engine.trace import forward


def measure(model: Any, probe: dict[str, Any]) -> dict[str, Any]:
    """The model's dtype, the first block that is not as assumed, and the relative errors in logits."""
    layout = probe["whole"]["layout"]
    found: dict[str, Any] = {"dtype": dtype_of(model, layout)}
    with torch.no_grad():  # noqa: SIM117 (nnsight takes over the whole of a `with` statement)
        with model.trace(input_ids=torch.tensor([probe["tokens"]]), use_cache=False):
            found.update(bad_block=first_bad_block(model, layout))
    if found["bad_block"] is not None:
        return found
    alone, followed, _ = forward(model, probe["whole"], found["dtype"])[0]
    found["finite"] = bool(alone.isfinite().all())
    found["leak"] = distance(followed, alone)
    found["sharing"] = float("inf")
    for name, batch in (("sharing", probe["shared"]), ("folding", probe.get("folded"))):
        try:
            if batch:
                found[name] = distance(forward(model, batch, found["dtype"])[0][-1], alone)
            if batch and "fold" in batch and len(batch["fold"].served) < len(layout["blocks"]):
                found[name] = float("inf")
        except Exception:  # any refusal of a mask, of positions or of a cache means the same: do without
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


def contrast(model: Any, task: dict[str, Any]) -> dict[str, dict[int, tuple[Tensor, float, float]]]:
    """For each concept and layer: the difference of mean block outputs between its two sets of sentences,
    the median norm of a token, and EchoState's norm. Only the last counts token 0, whose norm is huge."""
    found: dict[str, dict[int, tuple[Tensor, float, float]]] = {}
    for name, concept in task["concepts"].items():
        having, lacking = concept["sentences"]
        sentences, layers = having + lacking, sorted(concept["layers"])
        seen: dict[int, list[tuple[Tensor, Tensor, Tensor]]] = {layer: [] for layer in layers}
        for start in range(0, len(sentences), 32):
            some = sentences[start : start + 32]
            tokens = torch.tensor([one + [0] * (max(map(len, some)) - len(one)) for one in some])
            with torch.no_grad():  # noqa: SIM117
                with model.trace(input_ids=tokens, use_cache=False, logits_to_keep=1):
                    summarize_blocks(model, task["layout"], some, seen)
        found[name] = {}
        for layer, rows in seen.items():
            means = torch.stack([mean for mean, _, _ in rows])
            difference = means[: len(having)].mean(0) - means[len(having) :].mean(0)
            typical = torch.cat([norms for _, norms, _ in rows]).median()
            found[name][layer] = difference, float(typical), float(torch.stack([norm for _, _, norm in rows]).mean())
    return found


def summarize_blocks(model: Any, layout: dict[str, Any], sentences: list[list[int]], seen: dict[int, Any]) -> None:
    for layer, rows in seen.items():
        for states, tokens in zip(
            tensor_at(model, layout["blocks"][layer], "output").float().cpu(), sentences, strict=True
        ):
            rest = states[1 : len(tokens)]
            rows.append((rest.mean(0), rest.norm(dim=-1), states[: len(tokens)].mean(0).norm()))
