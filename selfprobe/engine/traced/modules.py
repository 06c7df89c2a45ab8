"""Reading and replacing what goes into and out of a model's modules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    from selfprobe.engine.traced.types import Model
    from selfprobe.models.sites import Layout


def tensor_at(model: Model, path: str, side: str) -> Tensor:
    """A module's input or output, which is to be edited in place."""
    return first_of(getattr(model.get(path), side))


def first_device(model: Model) -> torch.device:
    """Where to make what the model is to be handed. In the sandbox, whose weights are not real, it is the CPU."""
    device: torch.device = model.device
    return torch.device("cpu") if device.type == "meta" else device


def first_of(value: Any) -> Tensor:
    tensor: Tensor = value[0] if isinstance(value, tuple | list) else value
    return tensor


def taken(tensor: Tensor) -> Tensor:
    """The contents of a tensor, which is left empty. NDIF's sandbox sends back whatever was read, as it may
    have been edited. Where the value is about to be replaced, this spares that."""
    contents = tensor.detach()
    tensor.set_()  # type: ignore[call-overload]
    return contents


def final_states(model: Model, layout: Layout) -> Tensor:
    """What the head is about to read: [rows, columns, width]."""
    return tensor_at(model, layout["final"]["path"], layout["final"]["side"])


def give_head(model: Model, layout: Layout, states: Tensor) -> None:
    """Have the head read other states. The model still scales or caps the logits in its own way."""
    module = model.get(layout["final"]["path"])
    if layout["final"]["side"] == "input":
        module.inputs = (states,), {}
    else:
        module.output = states


def at_places(states: Tensor, places: Tensor) -> Tensor:
    """`states` [rows, columns, width] at row x columns + column."""
    return states.flatten(0, 1)[places.to(states.device)]
