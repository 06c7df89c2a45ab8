"""The identity of a model that a user has loaded, and may have changed in memory."""

import hashlib
from typing import Any

import torch

from selfprobe.compat import module_of, standing_edits, switches
from selfprobe.hashing import digest


def fingerprint(model: Any) -> str:
    return "memory:" + digest(_state(model), model.tokenizer.chat_template)


def _state(model: Any) -> list[object]:
    """What decides a loaded model's output: its weights, its config, its adapters' switches, and its hooks."""
    module = module_of(model)
    config = {key: value for key, value in module.config.to_dict().items() if not key.endswith("_version")}
    return [
        [_checksum(one) for one in module.parameters()],
        config,
        list(map(switches, module.modules())),
        standing_edits(model),
    ]


def _checksum(parameter: torch.Tensor) -> str:
    """A hash of exact sums of the bits along each axis. Any edit moves one, and it runs where the weights are."""
    if parameter.is_meta:
        return ""
    bits = parameter.detach().view({1: torch.int8, 2: torch.int16, 4: torch.int32}.get(parameter.itemsize, torch.int64))
    bits = bits.reshape(-1, bits.shape[-1] if bits.dim() else 1)
    sums = torch.cat([bits.sum(axis, dtype=bits.dtype) for axis in (0, 1)])
    return hashlib.sha256(sums.cpu().numpy().tobytes()).hexdigest()
