"""Greedy generation with an edit at every step, and its readings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from selfprobe.engine.traced.decoding import greedy_options
from selfprobe.engine.traced.edits import directions_of
from selfprobe.engine.traced.forward import forward
from selfprobe.engine.traced.modules import final_states, give_head, tensor_at
from selfprobe.engine.traced.readings import read

if TYPE_CHECKING:
    from selfprobe.engine.traced.types import Batch, Model, Readings, ReportBatch
    from selfprobe.models.sites import Layout


def report(model: Model, batch: ReportBatch, dtype: str) -> Readings:
    parts = [read(model, part, dtype) for part in batch["parts"]]
    readings: Readings = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    count, stops = len(readings["finite"]), batch["stops"]
    written, finite, own = generate(model, batch, readings.get("match_scale"))
    completions = [row[: next((at for at, token in enumerate(row) if token in stops), len(row))] for row in written]
    # With no edit, generation was itself the clean model, so those completions need no second reading.
    fluency = fluencies(model, batch, [[] if row in own else one for row, one in enumerate(completions)], dtype)
    for row, each in own.items():
        fluency[row] = each[: len(completions[row])].mean()
    return readings | {
        "finite": readings["finite"] & finite[:count] & finite[batch["twins"]],
        "completion": completions[:count],
        "baseline": [completions[twin] for twin in batch["twins"]],
        "fluency": fluency[:count],
        "baseline_fluency": fluency[batch["twins"]],
    }


def generate(
    model: Model, batch: ReportBatch, scale: Tensor | None
) -> tuple[list[list[int]], Tensor, dict[int, Tensor]]:
    """Each row's new tokens, whether its logits stayed finite, and for the unsteered their log-probabilities."""
    prompts, steps = batch["prompts"], batch["new_tokens"]
    size = max(map(len, prompts))
    mask = torch.tensor([[0] * (size - len(one)) + [1] * len(one) for one in prompts])
    pad = batch["stops"][0] if batch["stops"] else 0
    options = greedy_options(batch["layout"], steps) | {
        "input_ids": torch.tensor([[pad] * (size - len(one)) + one for one in prompts]),
        "attention_mask": mask,
        "no_repeat_ngram_size": 3,
        "pad_token_id": pad,
        # A dynamic cache is copied whole at every step. A model that folds is known to take another kind.
        "cache_implementation": "static" if batch["folds"] else "dynamic",
    }
    # The model's inputs and output hold the whole cache, so they are read only where that crosses no socket.
    clean = sorted(set(batch["twins"])) if batch["folds"] else []
    state: dict[str, Any] = {"shifts": row_shifts(batch, scale), "mask": mask, "clean": clean, "sums": [], "chosen": []}
    result: list[Tensor] = []
    with torch.no_grad():  # noqa: SIM117 (nnsight takes over the whole of a `with` statement)
        with model.generate(**options) as tracer:
            for _ in tracer.iter[:steps]:
                one_step(model, batch["layout"], state)
            result.append(tracer.result)
    if clean:
        note_choice(state, result[0])
    own = dict(zip(clean, torch.stack(state["chosen"], 1).cpu(), strict=True)) if clean else {}
    return result[0][:, size:].tolist(), torch.stack(state["sums"]).isfinite().all(0).cpu(), own


def row_shifts(batch: ReportBatch, scale: Tensor | None) -> dict[int, Tensor]:
    """For each steered layer, in order, what is added to every token of each row: [rows, 1, width]."""
    shifts: dict[int, Tensor] = {}
    for group in batch["groups"]:
        if group["matched"] and scale is not None:
            group["scale"] = scale
        rows = [stretch["row"] for stretch in group["stretches"]]
        strength = torch.tensor([[stretch["strength"]] for stretch in group["stretches"]])
        for layer in group["layers"]:
            shift = shifts.setdefault(layer, torch.zeros(len(batch["prompts"]), 1, batch["layout"]["width"]))
            shift[rows, 0] = strength * directions_of(group, layer, torch.device("cpu"))
    return dict(sorted(shifts.items()))


def one_step(model: Model, layout: Layout, state: dict[str, Any]) -> None:
    """Steer one forward pass. Each of `sums` is [rows], and finite where the state that the head reads is."""
    if state["clean"]:
        tokens = model.inputs[1]["input_ids"]
        state["shifts"] = {layer: shift.to(tokens.device) for layer, shift in state["shifts"].items()}
        state["mask"] = state["mask"].to(tokens.device)
        if state["sums"]:
            note_choice(state, tokens)
    for layer, shift in state["shifts"].items():
        value = tensor_at(model, layout["blocks"][layer], "output")
        shift = shift.to(value.device)
        # Only the prompt has padding, which is never edited.
        value.copy_(value.float() + (shift if state["sums"] else shift * state["mask"][..., None].to(shift)))
    last = final_states(model, layout)[:, -1:].clone()
    give_head(model, layout, last)
    state["sums"].append(last[:, 0].float().sum(-1))
    if state["clean"]:
        state["logprobs"] = model.output.logits[state["clean"], -1].float().log_softmax(-1)


def note_choice(state: dict[str, Any], tokens: Tensor) -> None:
    """Keep the log-probability that the last step gave to the token that each unsteered row then took."""
    state["chosen"].append(state["logprobs"].gather(1, tokens[state["clean"], -1:].to(state["logprobs"].device))[:, 0])


def fluencies(model: Model, batch: ReportBatch, completions: list[list[int]], dtype: str) -> Tensor:
    """[rows]: the mean log-probability of a completion's tokens under the clean model; NaN if it has none."""
    fluency = torch.full((len(completions),), float("nan"))
    rows = [row for row, tokens in enumerate(completions) if tokens]
    for start in range(0, len(rows), batch["scored_together"]):
        some = rows[start : start + batch["scored_together"]]
        prompts, written = [batch["prompts"][row] for row in some], [completions[row] for row in some]
        logits = forward(model, unedited(batch["parts"][0], prompts, written), dtype)[0]
        tokens = [token for completion in written for token in completion]
        each = (logits[range(len(tokens)), tokens] - logits.logsumexp(-1)).cpu()
        fluency[some] = torch.stack([one.mean() for one in each.split(list(map(len, written)))])
    return fluency


def unedited(like: Batch, prompts: list[list[int]], completions: list[list[int]]) -> Batch:
    """A row for each prompt and its completion, with a pick before each token of the completion."""
    texts = [prompt + completion for prompt, completion in zip(prompts, completions, strict=True)]
    size = max(map(len, texts))
    picks: list[int] = []
    for row, (prompt, text) in enumerate(zip(prompts, texts, strict=True)):
        picks += range(row * size + len(prompt) - 1, row * size + len(text) - 1)
    tokens = [text + [0] * (size - len(text)) for text in texts]
    return {**like, "tokens": tokens, "picks": picks, "groups": [], "means": [], "record": (), "branches": False}
