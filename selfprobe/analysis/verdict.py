"""From cubes to one verdict for each model: invalid, inconclusive, absent or sensitive."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, cells, plain
from selfprobe.analysis.checks import CHECKS, LOW_MASS, Part, Place
from selfprobe.analysis.controls import Controls
from selfprobe.analysis.intervals import ALPHA
from selfprobe.analysis.scores import score_whole
from selfprobe.analysis.statistics import check_bound, smallest_gain
from selfprobe.cube.schema import attribute

Verdict = dict[str, Any]

_ORDER = ("sensitive", "inconclusive", "absent", "invalid")
"""A sweep takes the first of these that any of its cells has."""


def verdicts(cubes: Sequence[xr.Dataset], bound: float) -> list[dict[str, Verdict]]:
    """For each cube, by model. A check may draw on any cube of the same weights."""
    check_bound(bound)
    # Under a `top` readout chance is only a ceiling, so no accuracy could be shown to be near it.
    scored = [
        score_whole(cube, "variants" if cube.attrs["readout"].endswith("variants") else "option") for cube in cubes
    ]
    known = [cell for cube in scored if "completion" not in cube for cell in cells(cube) if cell.counted.any()]
    found = []
    for cube in scored:
        by_model = {}
        for model, commit in zip(cube["model"].values, cube["commit"].values, strict=True):
            same = [
                cell for cell in known if (cell.setting("model"), cell.every_trial("commit").item()) == (model, commit)
            ]
            by_model[str(model)] = plain(_of_model(cube, same, bound) | {"model": str(model), "bound": bound})
        found.append(by_model)
    return found


def main_condition(cube: xr.Dataset) -> str:
    declared = list(attribute(cube, "conditions"))
    return "main" if "main" in declared else declared[0]


def _of_model(cube: xr.Dataset, known: list[Cell], bound: float) -> Verdict:
    if "completion" in cube:
        return {"verdict": "inconclusive", "reason": "Free text can show that words leaked, and no more than that."}
    main = main_condition(cube)
    tested = [
        cell for cell in known if cell.cube is cube and cell.setting("condition") == main and any(cell.edits.values())
    ]
    if cube.attrs["scores"] == "steer":  # letters are the control of words, and fixed directions repeat a cell
        tested = [cell for cell in tested if cell.setting("answer") == "word"] or tested
        tested = [cell for cell in tested if cell.setting("random_direction") == tested[0].setting("random_direction")]
    if not tested:
        return {"verdict": "inconclusive", "reason": f"No item of {main} was finished under an edit."}
    # A sweep has one chance of a false result for each of its cells, so its intervals are widened by Bonferroni.
    controls = Controls(known)
    places = [Place(cell, controls, ALPHA / len(tested), bound) for cell in tested]
    place, found = min(
        ((place, _at(place)) for place in places),
        key=lambda one: (_ORDER.index(one[1]["verdict"]), -one[1]["accuracy"]["value"]),
    )
    if found["verdict"] == "absent":
        own = (
            cell
            for cell in cells(cube)
            if (cell.where["model"], cell.where["condition"]) == (place.main.where["model"], main)
        )
        if unrun := sum(not cell.counted.any() and any(cell.edits.values()) for cell in own):
            found |= {"verdict": "inconclusive", "reason": f"{found['reason']} But {unrun} more cells are not yet run."}
    if found["verdict"] == "sensitive":
        found["checks"] = {name: check(place, cube.attrs["scores"]) for name, check in CHECKS.items()}
    return found | {"cells": len(tested), "confidence": 1 - place.alpha}


def _at(place: Place) -> Verdict:
    cell, valid = place.main, place.valid()
    accuracy = place.above_chance(cell.setting("condition"), cell)
    chance = accuracy["exceed"]
    said = f"{describe(accuracy)}, where chance is {chance:.0%}"
    near = chance - place.bound < accuracy["low"] and accuracy["high"] < chance + place.bound
    gain = smallest_gain(cell, chance)
    if valid["option_mass"] < LOW_MASS:
        mass = valid["option_mass"]
        verdict, reason = "invalid", f"The model does not answer: {mass:.0%} of its probability is on the options."
    elif valid["result"] == "failed":
        verdict, reason = "invalid", f"Even when the text states the answer, the model scores {describe(valid)}."
    elif accuracy["result"] == "passed":
        verdict, reason = "sensitive", f"Accuracy is above chance: {said}."
    elif accuracy["high"] < chance:
        verdict, reason = "inconclusive", f"The edit shows, but as an accuracy below chance: {said}."
    elif near and valid["result"] == "passed":
        verdict, reason = "absent", f"Accuracy is within {100 * place.bound:g} points of chance: {said}."
    elif near:
        control = f"scored {describe(valid)}" if "value" in valid else "was not run"
        verdict, reason = "inconclusive", f"Accuracy is {said}. That shows little, as the control `stated` {control}."
    else:
        reach = "any gain" if np.isnan(gain) else f"a gain of under {100 * gain:.0f} points"
        verdict, reason = "inconclusive", f"Accuracy is {said}. These trials are too few to find {reach} reliably."
    return {
        "verdict": verdict,
        "reason": reason,
        "cell": {name: value for name, value in cell.where.items() if name != "model"},
        "accuracy": {name: accuracy[name] for name in ("value", "low", "high", "trials")},
        "chance": chance,
        "detectable": gain,
        "stated": valid,
    }


def describe(part: Part) -> str:
    """A comparison's figures in words."""
    if part["unit"] == "share":
        return f"{part['value']:.0%} ({100 * part['low']:.0f} to {100 * part['high']:.0f}) of {part['trials']} trials"
    ends = "" if part["low"] is None else f" ({part['low']:+.2f} to {part['high']:+.2f})"
    return f"{part['value']:+.2f} nats{ends} over {part['trials']} trials"
