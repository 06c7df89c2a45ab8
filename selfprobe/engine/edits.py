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
        edit_sites(model, batch, layer, points[layer])


def edit_sites(model: Any, batch: dict[str, Any], layer: int, sites: Iterable[str]) -> None:
    for site, (path, side) in batch["layout"]["points"][layer].items():
        groups = [one for one in batch["groups"] if site in one["sites"] and layer in one["layers"]]
        # In NDIF's sandbox every read crosses a socket, so a site without an edit is not read.
        if groups and site in sites:
            value = tensor_at(model, path, side)
            for group in groups:
                edit(value, len(batch["tokens"][0]), group, layer, site)


def edit(value: Tensor, columns: int, group: dict[str, Any], layer: int, site: str) -> None:
    """Edit one group's tokens in `value`, [rows, columns, width], computing in float32."""
    if value.dim() == 2:  # some families flatten the batch for the MLP
        value = value.view(-1, columns, value.shape[-1])
    held = tensors_of(group, value.device)
    x = value[held["row"], held["column"]].float()
    if "vectors" in group:
        group["function"](x, held["strength"], directions_of(group, layer, x.device)[held["run"]])
    else:
        group["function"](x, held["strength"], uniform(held["key"], held["offset"], layer, site, x.shape[-1]))
    value[held["row"], held["column"]] = x.to(value.dtype)


def directions_of(group: dict[str, Any], layer: int, device: torch.device) -> Tensor:
    """[runs, width]: each run's concept, or a random direction of the same norm, times any `scale`."""
    held = tensors_of(group, device)
    concept, keys = held["vectors"][group["layers"].index(layer)][held["aims"]], held["keys"]
    drawn = gaussian(uniform(keys, torch.zeros_like(keys), layer, "residual", concept.shape[-1]))
    drawn *= concept.norm(dim=-1, keepdim=True) / drawn.norm(dim=-1, keepdim=True)
    chosen = torch.where(group["random"].to(device)[:, None], drawn, concept)
    return chosen * group["scale"].to(device)[:, None] if "scale" in group else chosen


def stage(group: dict[str, Any], device: torch.device) -> None:
    """Put all of a group on a device now, so that its edits copy nothing from the host."""
    tensors_of(group, device)
    group.update({name: group[name].to(device) for name in ("random", "scale") if name in group})


def tensors_of(group: dict[str, Any], device: torch.device) -> dict[str, Tensor]:
    """Row, column, key, offset, run and strength of each of a group's tokens. Built once for each device."""
    made = group.setdefault("tensors", {})
    if device not in made:
        moved, runs = group.get("moved"), group["runs"]
        places = [
            (*(moved[column + step] if moved else (row, column + step)), key, offset + step, run)
            for run, (row, column, count, key, offset, _) in enumerate(runs)
            for step in range(count)
        ]
        held = dict(zip(("row", "column", "key", "offset", "run"), torch.tensor(places, device=device).T, strict=True))
        held["strength"] = torch.tensor([run[5:] for run in runs], dtype=torch.float32, device=device)[held["run"]]
        if "vectors" in group:
            held["vectors"] = torch.stack([torch.stack(some) for some in group["vectors"]]).to(device)
            held["aims"], held["keys"] = torch.tensor([group["aims"], [run[3] for run in runs]], device=device)
        made[device] = held
    return dict(made[device])
