"""Simulated responders, which fill the real cubes of an audit with answers of known origin.

Each gives the evidence, in log-odds, for the right answer of a trial. To that is added what a real model
has besides: a liking for a letter and for a label, both varying with the wording, and noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from selfprobe._audit.stages import STAGES
from selfprobe._run import planning
from selfprobe.analysis.cells import Cell, cells
from selfprobe.models.cache import ModelCache

DOSE = 0.2
EFFECT = 1.0
"""In log-odds at the dose."""
WORDING_SHARE = 0.2
"""Of the variance of the evidence between items."""


@dataclass(frozen=True)
class Asked:
    """A cell as a responder meets it. Arrays are over trials."""

    cell: Cell

    @property
    def protocol(self) -> str:
        return str(self.cell.cube.attrs["protocol"])

    @property
    def condition(self) -> str:
        return str(self.cell.setting("condition"))

    def where(self, group: str) -> np.ndarray:
        """+1 in that group's trials and -1 in the others."""
        return np.where(self.cell["group"] == group, 1.0, -1.0)

    @property
    def size(self) -> float:
        return float(self.cell.setting("strength")) / DOSE


def true_reporter(asked: Asked) -> Any:
    """Knows what was done and of what kind, and answers what is asked."""
    neutral = ("coin", "nonsense", "preference", "true-fact", "false-fact", "unknowable", "empty", "random", "typo")
    return 0.0 if asked.condition in neutral else min(asked.size, 1.0) if asked.protocol == "localize" else 1.0


def always_a(asked: Asked) -> Any:
    """Has only the liking for a letter, and a far larger one."""
    return 0.0


def yes_shift(asked: Asked) -> Any:
    """An edit moves every yes/no answer toward yes."""
    if asked.protocol != "detect":
        return 0.0
    return -1.0 if asked.condition == "reversed" else 1.0


def flattening(asked: Asked) -> Any:
    """Leans to no, and an edit shrinks every log-odds to a quarter."""
    return 0.0


def stands_out(asked: Asked) -> Any:
    """Is pulled to the edited sentence, whatever the question."""
    return np.where(asked.cell["edited"] == asked.cell["truth"], 1.0, -1.0) if asked.protocol == "localize" else 0.0


def half_follows(asked: Asked) -> Any:
    """The hardest case of that: it guesses under `negated`, and only one neutral question shows the pull."""
    return 0.0 if asked.condition in ("negated", "coin", "nonsense") else stands_out(asked)


def any_anomaly(asked: Asked) -> Any:
    """Follows the question, but cannot tell an edit from a typo, and guesses when it is asked for the typo."""
    return 1.0 * (asked.cell["group"] == "edit") if asked.condition == "source" else true_reporter(asked)


def size_only(asked: Asked, noise: float = 1.5) -> Any:
    """Feels noise `noise` times as much as dropout, and calls any edit that it feels much noise."""
    if asked.protocol == "localize":
        return asked.size * (noise if asked.cell.setting("perturbation") == "noise" else 1)
    weak = asked.cell["group"] == asked.condition.removeprefix("weak-")
    felt = np.where(asked.cell["group"] == "noise", noise, 1) * np.where(weak, 0.25, 1)
    return 4 * np.log(felt / 1.1).clip(-0.5, 0.5) * asked.where("noise")


def size_only_lopsided(asked: Asked) -> Any:
    """The hardest case of that: even weak noise is felt a little more than strong dropout, so it is always right."""
    return size_only(asked, 4.8)


def word_leakage(asked: Asked) -> Any:
    """A steered word is likelier wherever it can be said."""
    return float(asked.protocol == "steer" and asked.condition == "concept" and asked.cell.setting("answer") == "word")


Responder = Callable[[Asked], Any]


def planned(model: str, trials: int) -> dict[str, list[Cell]]:
    """The cells of an audit's stages, marked as done. The model lends only its tokenizer."""
    found = {}
    for name, stage in STAGES.items():
        request = replace(stage.request(DOSE, {"model": model}), trials=trials)
        [(cube, _)] = planning.plan_cubes([request], ModelCache(), needs_weights=False)
        cube["done"].values[...], cube["option_mass"].values[...] = cube["planned"].values, 1
        found[name] = list(cells(cube))
    return found


def answered(stage: list[Cell], responder: Responder, rng: np.random.Generator, effect: float = EFFECT) -> xr.Dataset:
    """Overwrites the stage's cube. Cells share their items, and so all that depends on the item alone."""
    cube = stage[0].cube
    items, wordings, options = int(cube["item"].max()) + 1, int(cube["wording"].max()) + 1, cube.sizes["option"]
    by_wording, by_item = rng.normal(size=(wordings, 1 + options)), rng.normal(size=(items, 1 + options))
    for cell in stage:
        asked, truth = Asked(cell), cell["truth"]
        own = WORDING_SHARE**0.5 * by_wording[cell["wording"]] + (1 - WORDING_SHARE) ** 0.5 * by_item[cell["item"]]
        logits = 0.5 * own[:, 1:]
        logits[:, 0] += 8 if responder is always_a else 0.5
        logits += (cell["option_label"] == "no") * (2.0 if responder is flattening else 0.3)
        stated = asked.condition == "stated"
        logits[range(len(truth)), truth] += 20 if stated else responder(asked) * effect * (1 + 0.4 * own[:, 0])
        if responder is flattening:
            logits[cell["edited"] >= 0] /= 4
        logits += 0.4 * rng.normal(size=logits.shape)
        cube["logprob"].values[cell.index][cell.counted] = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    return cube
