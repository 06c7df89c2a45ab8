"""What a model and a perturbation must show before their readings are believed.

A dead edit looks exactly like a model that notices nothing, so nothing here is taken on trust.
"""

import logging
import math
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import torch

from selfprobe.design.perturbations import Perturbation, find
from selfprobe.design.plugins import blame
from selfprobe.engine.batch import Batch, lay_out
from selfprobe.engine.folding import folded
from selfprobe.engine.passes import Pass, Placed
from selfprobe.errors import InputError, RunError
from selfprobe.models.sites import Layout, unsupported

log = logging.getLogger(__name__)

_SHORT = 12
_SHARED = 3
_UNTESTED_ROW = 1024


def widest_row(layout: Layout, longest: int) -> int:
    """The widest row with several passes that `probe` vouches for."""
    return int(min(layout["widest_row"], max(4096 if layout["tested"] else _UNTESTED_ROW, 2 * longest)))


def probe(layout: Layout, prompt: Sequence[int]) -> dict[str, Any]:
    """Work for `measure`, made from the run's longest prompt.

    One pass is run alone, with more tokens after it, and behind another branch in a shared row. It is
    short where that is known to be enough, and otherwise as deep and as wide as the run will go.
    """
    row = widest_row(layout, len(prompt))
    windowed = any(window and window < len(prompt) for window in layout["windows"].values())
    depth = len(prompt) if windowed or not layout["tested"] else _SHORT
    depth = max(_SHARED + 1, min(depth, row // 2) if row else _SHORT)
    other = depth if layout["tested"] else max(depth, row - depth)
    one = Pass(tuple(islice(cycle(prompt), depth)))
    longer = Pass((*one.tokens, *prompt[-2:]))
    branch = Pass((*one.tokens[:_SHARED], *islice(cycle(reversed(prompt)), other - _SHARED)))
    return {
        "tokens": list(prompt[:_SHORT]),
        "whole": lay_out([[(one, 0)], [(one, 0), (longer, depth)]], layout),
        "shared": lay_out([[(branch, 0), (one, _SHARED)]], layout) if row else None,
    }


def folded_probe(probe: dict[str, Any]) -> Batch:
    """The same pass behind a twin with an edit that does nothing, so that it joins late, in short rows."""
    [tokens, _], layout = probe["whole"]["tokens"], probe["whole"]["layout"]
    plain, last = tuple(tokens[:-2]), len(layout["blocks"]) - 1
    edit = Placed(_SHARED, len(plain), find("scale", "matched"), 0.0, (min(last, max(1, last // 2)),), ("attn",), 0)
    return folded(lay_out([[(Pass(plain), 0), (Pass(plain, (edit,)), _SHARED)]], layout), 2 + len(plain) // 8)


def folds(found: dict[str, Any], layout: Layout) -> bool:
    return bool(found.get("folding", math.inf) <= _tolerance(found, layout))


def _tolerance(found: dict[str, Any], layout: Layout) -> float:
    # Rounding alone gives about 1e-6 in float32 (1e-4 on Pythia) and 1e-2 in half precision.
    return (1e-3 if layout["tested"] else 3e-5) if found["dtype"] == "float32" else 5e-2


def judge(found: dict[str, Any], layout: Layout, name: str) -> bool:
    """Refuse a model that fails; otherwise say whether its passes can share rows."""
    if found["bad_block"] is not None:
        raise unsupported(
            name,
            f"the output of layer {found['bad_block']} is not its input plus the two tensors to be edited",
        )
    if not found["finite"]:
        raise RunError(f"{name} gives logits that are not finite in {found['dtype']}. Try --dtype float32.")
    tolerance = _tolerance(found, layout)
    if not found["leak"] <= tolerance:
        raise unsupported(name, "later tokens change what it predicts for earlier ones")
    if not found["sharing"] <= tolerance:
        log.warning("%s cannot share prefixes exactly, so each trial is a whole pass. This is slower.", name)
    return bool(found["sharing"] <= tolerance)


def check_perturbation(perturbation: Perturbation, strength: float) -> None:
    """Refuse a user's function that does nothing, or whose result would depend on the batch."""
    generator = torch.Generator().manual_seed(0)
    x, draws = torch.randn(8, 512, generator=generator), torch.rand(8, 512, generator=generator)
    strengths = torch.full((8, 1), strength)
    together, apart, given = x.clone(), x.clone(), strengths.clone()
    path = perturbation.function.__code__.co_filename
    try:
        perturbation.function(together, given, draws.clone())
        for row in range(8):
            perturbation.function(apart[row : row + 1], strengths[:1].clone(), draws[row : row + 1].clone())
    except Exception as error:
        raise blame(error, path) from error
    if torch.equal(together, x):
        raise InputError(f"{path} changes nothing at strength {strength:g}. Edit x in place, as in x.mul_(...).")
    if not torch.equal(given, strengths):
        raise InputError(f"{path} changes `strength` in place. Edit only x.")
    if not torch.allclose(together, apart, atol=1e-5, equal_nan=True):
        raise InputError(
            f"{path} gives a token another result in another batch. Treat each row of x on its own, "
            "and take all randomness from `uniform`."
        )
