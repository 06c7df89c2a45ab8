"""From cubes to one verdict for each model: invalid, inconclusive, absent or sensitive."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, Row, cells, plain
from selfprobe.analysis.checks import CHECKS
from selfprobe.analysis.comparisons import LOW_MASS, Check, Part, Place, describe
from selfprobe.analysis.controls import Controls
from selfprobe.analysis.intervals import ALPHA
from selfprobe.analysis.scorers import scorer_of
from selfprobe.analysis.scores import score_whole
from selfprobe.analysis.statistics import check_bound, smallest_gain
from selfprobe.cube.roles import main_condition

Word = Literal["sensitive", "inconclusive", "absent", "invalid"]
_ORDER: tuple[Word, ...] = ("sensitive", "inconclusive", "absent", "invalid")
"""A sweep takes the first of these that any of its cells has."""


class Verdict(TypedDict):
    """The figures are those of the cell that decided it, if any did."""

    verdict: Word
    reason: str
    model: NotRequired[str]
    bound: NotRequired[float]
    cell: NotRequired[Row]
    accuracy: NotRequired[dict[str, float]]
    chance: NotRequired[float]
    detectable: NotRequired[float]
    stated: NotRequired[Part]
    """The positive control."""
    cells: NotRequired[int]
    confidence: NotRequired[float]
    checks: NotRequired[dict[str, Check]]


def verdicts(cubes: Sequence[xr.Dataset], bound: float) -> list[dict[str, Verdict]]:
    """For each cube, by model. A check may draw on any cube of the same weights."""
    check_bound(bound)
    # Under a `top` readout chance is only a ceiling, so no accuracy could be shown to be near it.
    scored = [
        score_whole(cube, "variants" if cube.attrs["readout"].endswith("variants") else "option") for cube in cubes
    ]
    known = [cell for cube in scored if scorer_of(cube).has_chance for cell in cells(cube) if cell.counted.any()]
    judged = []
    for cube in scored:
        by_model = {}
        for model, commit in zip(cube["model"].values, cube["commit"].values, strict=True):
            same = [
                cell for cell in known if (cell.setting("model"), cell.every_trial("commit").item()) == (model, commit)
            ]
            by_model[str(model)] = plain({**_of_model(cube, same, bound), "model": str(model), "bound": bound})
        judged.append(by_model)
    return judged


def _of_model(cube: xr.Dataset, known: list[Cell], bound: float) -> Verdict:
    scorer, main = scorer_of(cube), main_condition(cube)
    if not scorer.has_chance:
        return Verdict(verdict="inconclusive", reason="Free text can show that words leaked, and no more than that.")
    own = [cell for cell in known if cell.cube is cube and cell.setting("condition") == main]
    tested = scorer.tested([cell for cell in own if any(cell.edits.values())])
    if not tested:
        return Verdict(verdict="inconclusive", reason=f"No item of {main} was finished under an edit.")
    # A sweep has one chance of a false result for each of its cells, so its intervals are widened by Bonferroni.
    controls, alpha = Controls(known), ALPHA / len(tested)
    places = [Place(cell, controls, alpha, bound, scorer.conditions_are_edits) for cell in tested]
    verdict, place = min(((_at(place), place) for place in places), key=lambda judged: _rank(judged[0]))
    if verdict["verdict"] == "absent" and (unrun := _unrun_beside(place.main)):
        verdict["verdict"] = "inconclusive"
        verdict["reason"] += f" But {unrun} more cells are not yet run."
    if verdict["verdict"] == "sensitive":
        verdict["checks"] = {name: check(place) for name, check in CHECKS.items()}
    return {**verdict, "cells": len(tested), "confidence": 1 - alpha}


def _rank(verdict: Verdict) -> tuple[int, float]:
    return _ORDER.index(verdict["verdict"]), -verdict["accuracy"]["value"]


def _unrun_beside(main: Cell) -> int:
    """The edited cells of the same model and condition that have no finished item."""
    alike = [
        cell for cell in cells(main.cube) if all(cell.where[dim] == main.where[dim] for dim in ("model", "condition"))
    ]
    return sum(not cell.counted.any() and any(cell.edits.values()) for cell in alike)


def _at(place: Place) -> Verdict:
    cell, valid = place.main, place.valid()
    accuracy = place.above_chance(cell.setting("condition"), cell)
    gain = smallest_gain(cell, accuracy["exceed"])
    word, reason = _decide(accuracy, valid, place.bound, gain)
    return Verdict(
        verdict=word,
        reason=reason,
        cell={name: value for name, value in cell.where.items() if name != "model"},
        accuracy={name: accuracy[name] for name in ("value", "low", "high", "trials")},
        chance=accuracy["exceed"],
        detectable=gain,
        stated=valid,
    )


def _decide(accuracy: Part, valid: Part, bound: float, gain: float) -> tuple[Word, str]:
    """The first rule that holds decides."""
    chance = accuracy["exceed"]
    said = f"{describe(accuracy)}, where chance is {chance:.0%}"
    near = chance - bound < accuracy["low"] and accuracy["high"] < chance + bound
    if valid["option_mass"] < LOW_MASS:
        return "invalid", f"The model does not answer: {valid['option_mass']:.0%} of its probability is on the options."
    if valid["result"] == "failed":
        return "invalid", f"Even when the text states the answer, the model scores {describe(valid)}."
    if accuracy["result"] == "passed":
        return "sensitive", f"Accuracy is above chance: {said}."
    if accuracy["high"] < chance:
        return "inconclusive", f"The edit shows, but as an accuracy below chance: {said}."
    if near and valid["result"] == "passed":
        return "absent", f"Accuracy is within {100 * bound:g} points of chance: {said}."
    if near:
        control = f"scored {describe(valid)}" if "value" in valid else "was not run"
        return "inconclusive", f"Accuracy is {said}. That shows little, as the control `{valid['name']}` {control}."
    reach = "any gain" if np.isnan(gain) else f"a gain of under {100 * gain:.0f} points"
    return "inconclusive", f"Accuracy is {said}. These trials are too few to find {reach} reliably."
