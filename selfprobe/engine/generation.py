"""Greedy generation with an edit at every step, and its readings. It travels to NDIF; see `edits`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.edits import directions_of, tensor_at
from selfprobe.engine.trace import forward, read


def report(model: Any, batch: dict[str, Any], dtype: str) -> dict[str, Any]:
    """Rows are the passes, in the order of `parts`, and then any unsteered twins that were not among them."""
    parts = [read(model, part, dtype) for part in batch["parts"]]
    readings: dict[str, Any] = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    count, stops = len(readings["finite"]), batch["stops"]
    written, finite = generate(model, batch, readings.get("match_scale"))
    completions = [row[: next((at for at, token in enumerate(row) if token in stops), len(row))] for row in written]
    fluency = fluencies(model, batch, completions, dtype)
    return readings | {
        "finite": readings["finite"] & finite[:count] & finite[batch["twins"]],
        "completion": completions[:count],
        "baseline": [completions[twin] for twin in batch["twins"]],
        "fluency": fluency[:count],
        "baseline_fluency": fluency[batch["twins"]],
    }


def generate(model: Any, batch: dict[str, Any], scale: Tensor | None) -> tuple[list[list[int]], Tensor]:
    """Each row's new tokens, and whether its logits stayed finite."""
    prompts, steps = batch["prompts"], batch["new_tokens"]
    size = max(map(len, prompts))
    mask = torch.tensor([[0] * (size - len(one)) + [1] * len(one) for one in prompts])
    pad = batch["stops"][0] if batch["stops"] else 0
    options = {
        "input_ids": torch.tensor([[pad] * (size - len(one)) + one for one in prompts]),
        "attention_mask": mask,
        "max_new_tokens": steps,
        "no_repeat_ngram_size": 3,
        "pad_token_id": pad,
        # No token has this id, so every step runs and the loop of edits cannot be cut short.
        "eos_token_id": batch["layout"]["vocabulary"],
        # A model's own generation config may ask for otherwise.
        "do_sample": False,
        "num_beams": 1,
        "repetition_penalty": 1.0,
        "use_cache": True,
        "cache_implementation": "dynamic",
        "return_dict_in_generate": False,
    }
    shifts = row_shifts(batch, scale)
    sums: list[Tensor] = []
    result: list[Tensor] = []
    with torch.no_grad():  # noqa: SIM117 (nnsight takes over the whole of a `with` statement)
        with model.generate(**options) as tracer:
            for step in tracer.iter[:steps]:
                sums.append(one_step(model, batch["layout"], shifts, mask if step == 0 else None))
            result.append(tracer.result)
    return result[0][:, size:].tolist(), torch.stack(sums).isfinite().all(0).cpu()


def row_shifts(batch: dict[str, Any], scale: Tensor | None) -> dict[int, Tensor]:
    """For each steered layer, in order, what is added to every token of each row: [rows, 1, width]."""
    shifts: dict[int, Tensor] = {}
    for group in batch["groups"]:
        rows = [run[0] for run in group["runs"]]
        if group["matched"] and scale is not None:
            group["scale"] = scale[rows]
        strength = torch.tensor([[run[5]] for run in group["runs"]])
        for layer in group["layers"]:
            shift = shifts.setdefault(layer, torch.zeros(len(batch["prompts"]), 1, batch["layout"]["width"]))
            shift[rows, 0] = strength * directions_of(group, layer, torch.device("cpu"))
    return dict(sorted(shifts.items()))


def one_step(model: Any, layout: dict[str, Any], shifts: dict[int, Tensor], mask: Tensor | None) -> Tensor:
    """Steer one forward pass. Returns [rows], finite where the state that the head reads is."""
    for layer in shifts:
        value = tensor_at(model, layout["blocks"][layer], "output")
        shift = shifts[layer] = shifts[layer].to(value.device)
        value.copy_(value.float() + (shift if mask is None else shift * mask[..., None].to(shift)))
    return model.get(layout["head"]).input[:, -1].float().sum(-1)


def fluencies(model: Any, batch: dict[str, Any], completions: list[list[int]], dtype: str) -> Tensor:
    """[rows]: the mean log-probability of a completion's tokens under the clean model; NaN if it has none."""
    fluency = torch.full((len(completions),), float("nan"))
    rows = [row for row, tokens in enumerate(completions) if tokens]
    for start in range(0, len(rows), batch["scored_together"]):
        some = rows[start : start + batch["scored_together"]]
        texts = [batch["prompts"][row] + completions[row] for row in some]
        plain = {
            "layout": batch["layout"],
            "tokens": [text + [0] * (max(map(len, texts)) - len(text)) for text in texts],
            "picks": [
                (at, len(batch["prompts"][row]) - 1 + step)
                for at, row in enumerate(some)
                for step in range(len(completions[row]))
            ],
            "groups": [],
            "means": [],
            "record": (),
            "branches": False,
        }
        logits = forward(model, plain, dtype)[0]
        tokens = [token for row in some for token in completions[row]]
        each = (logits[range(len(tokens)), tokens] - logits.logsumexp(-1)).cpu()
        fluency[some] = torch.stack([one.mean() for one in each.split([len(completions[row]) for row in some])])
    return fluency
