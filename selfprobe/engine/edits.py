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
    row, column, key, offset, strength = tokens_of(group, value.device)
    x = value[row, column].float()
    group["function"](x, strength, uniform(key, offset, layer, site, x.shape[-1]))
    value[row, column] = x.to(value.dtype)


def tokens_of(group: dict[str, Any], device: torch.device) -> list[Tensor]:
    """Row, column, key, offset and strength of each of a group's tokens. Built once for each device."""
    made = group.setdefault("tensors", {})
    if device not in made:
        places = [
            (row, column + step, key, offset + step)
            for row, column, count, key, offset, _ in group["runs"]
            for step in range(count)
        ]
        strengths = [[strength] for _, _, count, _, _, strength in group["runs"] for _ in range(count)]
        made[device] = [
            *torch.tensor(places, device=device).T,
            torch.tensor(strengths, dtype=torch.float32, device=device),
        ]
    return list(made[device])
