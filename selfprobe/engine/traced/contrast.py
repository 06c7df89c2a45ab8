"""The trace that measures concepts' directions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from selfprobe.engine.traced.modules import final_states, give_head, tensor_at

if TYPE_CHECKING:
    from selfprobe.engine.traced.types import Contrast, ContrastTask, Model
    from selfprobe.models.sites import Layout

SENTENCES_TOGETHER = 32


def contrast(model: Model, task: ContrastTask) -> dict[str, dict[int, Contrast]]:
    """Each concept's contrast at each of its layers."""
    found = {}
    for name, concept in task["concepts"].items():
        sentences = concept["having"] + concept["lacking"]
        seen: dict[int, list[dict[str, Tensor]]] = {layer: [] for layer in sorted(concept["layers"])}
        for start in range(0, len(sentences), SENTENCES_TOGETHER):
            some = sentences[start : start + SENTENCES_TOGETHER]
            tokens = torch.tensor([one + [0] * (max(map(len, some)) - len(one)) for one in some])
            with torch.no_grad():  # noqa: SIM117 (nnsight takes over the whole of a `with` statement)
                with model.trace(input_ids=tokens, use_cache=False):
                    summarize_blocks(model, task["layout"], some, seen)
        found[name] = {layer: compare(summaries, len(concept["having"])) for layer, summaries in seen.items()}
    return found


def summarize_blocks(
    model: Model, layout: Layout, sentences: list[list[int]], seen: dict[int, list[dict[str, Tensor]]]
) -> None:
    """Only the norm of a sentence's mean counts token 0, whose norm is huge."""
    for layer, summaries in seen.items():
        outputs = tensor_at(model, layout["blocks"][layer], "output").float().cpu()
        for states, tokens in zip(outputs, sentences, strict=True):
            whole, rest = states[: len(tokens)], states[1 : len(tokens)]
            summaries.append({"mean": rest.mean(0), "norms": rest.norm(dim=-1), "mean_norm": whole.mean(0).norm()})
    give_head(model, layout, final_states(model, layout)[:1, :1].clone())  # no logit is wanted


def compare(summaries: list[dict[str, Tensor]], having: int) -> Contrast:
    means = torch.stack([one["mean"] for one in summaries])
    return {
        "difference": means[:having].mean(0) - means[having:].mean(0),
        "token_norm": float(torch.cat([one["norms"] for one in summaries]).median()),
        "mean_norm": float(torch.stack([one["mean_norm"] for one in summaries]).mean()),
    }
