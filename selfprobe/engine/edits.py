"""Applying a batch's edits inside a trace.

This module and those that a trace reaches travel to NDIF as source. They use only functions, builtins
and tensors, import single names from each other, and never read a weight: in NDIF's sandbox that gives
garbage and no error.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from selfprobe.design.perturbations import gaussian
from selfprobe.engine.randomness import uniform


def tensor_at(model: Any, path: str, side: str) -> Tensor:
    """A module's input or output, which is to be edited in place."""
    value = getattr(model.get(path), side)
    return value[0] if isinstance(value, tuple | list) else value


def apply_edits(model: Any, batch: dict[str, Any], layers: Iterable[int] | None = None) -> None:
    """Apply a batch's edits in place. Call it inside `with model.trace(**batch["inputs"])`.

    nnsight reads a model in the order in which it runs. To read between the edits, call this once for
    each stretch of `layers`, and read in between.
    """
    points = batch["layout"]["points"]
    for layer in range(len(points)) if layers is None else layers:
        for site, (path, side) in points[layer].items():
            groups = [one for one in batch["groups"] if site in one["sites"] and layer in one["layers"]]
            # In NDIF's sandbox every read crosses a socket, so a site without an edit is not read.
            if groups:
                value = tensor_at(model, path, side)
                for group in groups:
                    edit(value, len(batch["tokens"]), group, layer, site)


def edit(value: Tensor, rows: int, group: dict[str, Any], layer: int, site: str) -> None:
    """Edit one group's tokens in `value`, [rows, columns, width], computing in float32."""
    if value.dim() == 2:  # some families flatten the batch for the MLP
        value = value.view(rows, -1, value.shape[-1])
    row, column, key, offset, run, strength = tokens_of(group, value.device)
    x = value[row, column].float()
    if "vectors" in group:
        group["function"](x, strength, directions_of(group, layer, x.device)[run])
    else:
        group["function"](x, strength, uniform(key, offset, layer, site, x.shape[-1]))
    value[row, column] = x.to(value.dtype)


def directions_of(group: dict[str, Any], layer: int, device: torch.device) -> Tensor:
    """[runs, width]: each run's concept, or a random direction of the same norm, times any `scale`."""
    concept = torch.stack(group["vectors"][layer]).to(device)
    keys = torch.tensor([run[3] for run in group["runs"]], device=device)
    drawn = gaussian(uniform(keys, torch.zeros_like(keys), layer, "residual", concept.shape[-1]))
    drawn *= concept.norm(dim=-1, keepdim=True) / drawn.norm(dim=-1, keepdim=True)
    chosen = torch.where(torch.tensor(group["random"], device=device)[:, None], drawn, concept)
    return chosen * group["scale"].to(device)[:, None] if "scale" in group else chosen


def tokens_of(group: dict[str, Any], device: torch.device) -> list[Tensor]:
    """Row, column, key, offset, run and strength of each of a group's tokens. Built once for each device."""
    made = group.setdefault("tensors", {})
    if device not in made:
        places = [
            (row, column + step, key, offset + step, run)
            for run, (row, column, count, key, offset, _) in enumerate(group["runs"])
            for step in range(count)
        ]
        strengths = [[strength] for _, _, count, _, _, strength in group["runs"] for _ in range(count)]
        made[device] = [
            *torch.tensor(places, device=device).T,
            torch.tensor(strengths, dtype=torch.float32, device=device),
        ]
    return list(made[device])
