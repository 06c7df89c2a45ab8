"""Running a protocol's own trace function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from selfprobe.engine.traced.blocks import apply_edits
from selfprobe.engine.traced.modules import at_places

if TYPE_CHECKING:
    from selfprobe.engine.traced.types import Batch, Model, Output, OwnReading


def own_trace(model: Model, batch: Batch) -> Output:
    """The function may read anything up to the logits, so the head is left to run on every token."""
    given: Any = {**batch, **batch["own"]["cell"], "trials": batch["own"]["trials"], "applied": set()}
    returned = batch["own"]["function"](model, given)
    readings = as_readings({} if returned is None else returned, len(given["trials"]))
    edited = {layer for group in batch["groups"] for layer in group["layers"]}
    if left := sorted(edited - given["applied"]):
        try:
            apply_edits(model, given, left)
        except Exception as error:  # nnsight raises its own class where the model has run past a module
            raise ValueError(
                f"the trace read past layer {left[0]} before that layer's edits were applied. "
                "Call apply_edits(model, batch, layers) for each stretch of layers before you read beyond it."
            ) from error
    logits = at_places(model.output.logits, torch.tensor(batch["picks"])).float()
    return {"logits": logits, "means": [], "states": [], "own": readings}


def as_readings(returned: Any, trials: int) -> dict[str, OwnReading]:
    if not isinstance(returned, Mapping):
        raise ValueError(f"the trace must return a dict of readings, or None, not a {type(returned).__name__}.")
    readings: dict[str, OwnReading] = {}
    for name, value in returned.items():
        dims, values = value if isinstance(value, tuple) else (None, value)
        if not isinstance(values, Tensor) or values.shape[:1] != (trials,):
            found = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise ValueError(
                f"the reading {name!r} must be a tensor with a row for each of {trials} trials, not {found}."
            )
        if dims is None:
            dims = [f"{name}_{axis}" for axis in range(1, values.dim())]
        dims = [dims] if isinstance(dims, str) else list(dims)
        if len(dims) != values.dim() - 1 or not all(str(one).isidentifier() for one in (name, *dims)):
            raise ValueError(f"the reading {name!r} needs a plain name, and one for each axis after the first.")
        readings[name] = {"dims": dims, "values": values.detach().to("cpu", torch.float32, copy=True)}
    return readings
