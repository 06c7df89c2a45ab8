"""From cubes to one verdict for each model: invalid, inconclusive, absent or sensitive.

It is the same for every protocol: its scorer's main measure is set against that measure's null.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, Row, cells, plain
from selfprobe.analysis.checks import of_localize, run_checks
from selfprobe.analysis.comparisons import Candidate, Check, Part, describe
from selfprobe.analysis.controls import Controls
from selfprobe.analysis.inference import check_bound, smallest_gain
from selfprobe.analysis.intervals import ALPHA, unseen_weight
from selfprobe.analysis.interventions import REMOVED
from selfprobe.analysis.levels import verdict_share
from selfprobe.analysis.measures import ACCURACY
from selfprobe.analysis.scoring import score_whole, scorer_of
from selfprobe.analysis.scoring.base import DAMAGE, DERAILED, LOW_MASS, SLIGHT, derailed
from selfprobe.cube.schema import main_condition
from selfprobe.design.interventions import KINDS, SETTINGS

Word = Literal["sensitive", "inconclusive", "absent", "invalid"]
_ORDER: tuple[Word, ...] = ("sensitive", "inconclusive", "absent", "invalid")
"""A sweep takes the first of these that any of its cells has."""


class Damage(TypedDict):
    """Whether a dose broke the model, so that its answers may show the wreck and not the edit."""

    derailed: float
    """The share of trials with under half of their probability on the options."""
    topic: NotRequired[Part]
    """How far accuracy on `topic` is from what it is with no edit."""
    note: str
    """Empty if neither gives cause for doubt."""


class Verdict(TypedDict):
    """A verdict, with the figures of the cell that decided it, if any did."""

    verdict: Word
    reason: str
    basis: NotRequired[Literal["answers", "odds"]]
    """What shows a model to be sensitive."""
    model: NotRequired[str]
    bound: NotRequired[float]
    cell: NotRequired[Row]
    accuracy: NotRequired[dict[str, float]]
    effect: NotRequired[dict[str, float]]
    shift: NotRequired[Part]
    """The main measure of graded replies and ratings, which have no `accuracy`."""
    chance: NotRequired[float]
    detectable: NotRequired[float]
    stated: NotRequired[Part]
    """The positive control."""
    damage: NotRequired[Damage]
    leakage: NotRequired[Part]
    cells: NotRequired[int]
    confidence: NotRequired[float]
    checks: NotRequired[dict[str, Check]]
    forms: NotRequired[dict[str, "Verdict"]]
    """An audit's verdicts on other forms of the same protocol."""
    interventions: NotRequired[dict[str, "Verdict"]]
    """The verdict under each intervention, which has no say in this one."""
    removed: NotRequired[dict[str, float]]
    """Under an intervention, the share of the effect that it removes, with a 95% interval."""


def verdicts(cubes: Sequence[xr.Dataset], bound: float) -> list[dict[str, Verdict]]:
    """Return the verdicts on each cube, by model. A check may draw on any cube of the same weights."""
    return verdicts_of_scored(list(map(score_whole, cubes)), bound)


def verdicts_of_scored(cubes: Sequence[xr.Dataset], bound: float, only_first: bool = False) -> list[dict[str, Verdict]]:
    check_bound(bound)
    # Under a `top` readout chance is only a ceiling, so no accuracy could be shown to be near it.
    instead = {"top": "option", "top-variants": "variants"}
    cubes = [
        score_whole(cube, instead[cube.attrs["readout"]]) if cube.attrs["readout"] in instead else cube
        for cube in cubes
    ]
    by_weights: dict[tuple[str, str], list[Cell]] = {}
    for cell in (cell for cube in cubes for cell in cells(cube) if cell.counted.any()):
        by_weights.setdefault((cell.setting("model"), cell.every_trial("commit").item()), []).append(cell)
    judged = []
    for cube in cubes[:1] if only_first else cubes:
        models = zip(cube["model"].values.tolist(), cube["commit"].values.tolist(), strict=True)
        found = {model: _of_model(cube, by_weights.get((model, commit), []), bound) for model, commit in models}
        judged.append({model: plain({**verdict, "model": model, "bound": bound}) for model, verdict in found.items()})
    return judged


def _of_model(cube: xr.Dataset, known: list[Cell], bound: float) -> Verdict:
    """Judge one model in one cube. `known` are its finished cells in all the cubes."""
    scorer, main = scorer_of(cube), main_condition(cube)
    if scorer.main.null is None:
        return Verdict(verdict="inconclusive", reason="Free text can show that words leaked, and no more than that.")
    if main not in cube["condition"].values:
        return Verdict(verdict="inconclusive", reason=f"The cube has only controls, and not the condition {main}.")
    controls, by_intervention = Controls(known), defaultdict(list)
    for cell in known:
        if cell.cube is cube and cell.setting("condition") == main:
            by_intervention[cell.intervention].append(cell)
    intact = by_intervention.pop("", [])
    under = {name: _of_cells(own, controls, bound) for name, own in by_intervention.items()}
    if intact or not under:
        verdict = _of_cells(intact, controls, bound)
        return {**verdict, "interventions": under} if under else verdict
    if len(under) > 1:
        reason = "Every cell has an intervention, and each of those has a verdict of its own."
        return Verdict(verdict="inconclusive", reason=reason, interventions=under)
    [(name, verdict)] = under.items()
    return {**verdict, "reason": f"Under {name}. {verdict['reason']}", "interventions": under}


def _of_cells(own: list[Cell], controls: Controls, bound: float) -> Verdict:
    """Judge some cells of one cube's main condition, which have one intervention or none."""
    # Cells may differ only in a setting that does not apply to them, such as `at` where there is no intervention.
    distinct = {repr([entry for entry in cell.where.items() if entry[0] not in SETTINGS]): cell for cell in own[::-1]}
    tested = [cell for cell in sorted(distinct.values(), key=lambda cell: cell.index) if _is_tested(cell)]
    if not (tested := tested and scorer_of(own[0].cube).tested(tested)):
        return Verdict(
            verdict="inconclusive", reason="No item of the main condition was finished and scored under an edit."
        )
    cube, scorer, main = own[0].cube, scorer_of(own[0].cube), own[0].setting("condition")
    # A sweep has one chance of a false result for each of its cells, so its intervals are widened by Bonferroni.
    alpha = ALPHA / len(tested)
    candidates = [Candidate(cell, controls, alpha, bound) for cell in tested]
    verdict, best = min(((_of_cell(candidate), candidate) for candidate in candidates), key=lambda pair: _rank(pair[0]))
    if verdict["verdict"] == "absent" and (unrun := _unrun_beside(best.main)):
        verdict["verdict"] = "inconclusive"
        verdict["reason"] += f" But {unrun} more cells are not yet run."
    if verdict["verdict"] == "sensitive":
        verdict["checks"] = run_checks(best)
    if scorer.answers_in_two_ways(best.main) and (by_word := best.beside(main, answer="word")):
        verdict["leakage"] = best.plainly().above_null("answer=word", by_word, ACCURACY)
    if "option_mass" in cube and not scorer.edits_nothing:
        verdict["damage"] = _damage(best)
    if best.main.intervention and len(removed := REMOVED.sample(controls.with_intact(best.main))):
        verdict["removed"] = dict(zip(("value", "low", "high"), REMOVED.interval(removed), strict=True))
    return {**verdict, "cells": len(tested), "confidence": 1 - alpha * verdict_share(best.main)}


def _is_tested(cell: Cell) -> bool:
    """Say whether a cell has an edit, and a value of the main measure or else odds that stand for its answers."""
    scorer = scorer_of(cell.cube)
    if not (any(cell.edits.values()) or scorer.edits_nothing) or not cell.counted.any():
        return False
    if len(scorer.main.sample(cell)):
        return True
    return scorer.odds is not None and scorer.has_odds(cell) and len(scorer.odds.sample(cell)) > 0


def _rank(verdict: Verdict) -> list[float]:
    """Order a sweep's cells, the best first. A cell without grades comes after its like that have them."""
    main, effect = verdict.get("accuracy") or verdict.get("shift"), verdict.get("effect")
    sizes = [-part["value"] if part else np.inf for part in (main, effect)]
    return [_ORDER.index(verdict["verdict"]), verdict.get("basis") == "odds", *sizes]


def _unrun_beside(main: Cell) -> int:
    """Count the edited cells of the same model and condition that have nothing to judge yet."""
    dims = [dim for dim in main.where if dim in ("model", "condition", *KINDS)]
    alike = cells(main.cube.isel({dim: [main.index[list(main.where).index(dim)]] for dim in dims}))
    return sum(
        cell.intervention == main.intervention and any(cell.edits.values()) and not _is_tested(cell) for cell in alike
    )


def _of_cell(candidate: Candidate) -> Verdict:
    cell, scorer, look = candidate.main, candidate.scorer, replace(candidate, share=verdict_share)
    name = next(iter(scorer.measures))
    main, stated = look.above_null(name, cell, scorer.main), candidate.valid()
    figures: dict[str, Any] = {"cell": {dim: label for dim, label in cell.where.items() if dim != "model"}}
    if "value" in main:
        figures[name] = main
    if scorer.odds and scorer.has_odds(cell):
        figures["effect"] = look.for_odds().above_null("effect", cell, scorer.odds)
    if scorer.has_chance:
        figures |= {
            "chance": main["exceed"],
            "detectable": smallest_gain(cell, main["exceed"], alpha=ALPHA * verdict_share(cell)),
        }
    verdict = _shown(candidate, main, figures.get("effect")) or _not_shown(
        candidate, main, stated, figures.get("detectable")
    )
    for name in figures.keys() & {"accuracy", "effect"}:
        figures[name] = {key: figures[name][key] for key in ("value", "low", "high", "trials")}
    return cast(Verdict, {**verdict, **figures, "stated": stated})


def _in_words(candidate: Candidate, main: Part) -> tuple[str, str, str]:
    """Return what a sentence calls the main measure, its null, and its figures."""
    if candidate.scorer.has_chance:
        return "Accuracy", "chance", f"{describe(main)}, where chance is {main['exceed']:.0%}"
    return f"The shift ({candidate.scorer.main.title})", "0", describe(main) if "value" in main else "none has a grade"


def _shown(candidate: Candidate, main: Part, odds: Part | None) -> Verdict | None:
    """Return a verdict that `stated` has no say in. It gives a null its meaning, and cannot undo a positive."""
    cell, scorer, (subject, null, said) = candidate.main, candidate.scorer, _in_words(candidate, main)
    if (answering := scorer.answering(cell)) < LOW_MASS:
        return Verdict(verdict="invalid", reason=f"The model does not answer: {answering:.0%} {scorer.answer_is}.")
    by_odds = odds if odds and odds["result"] == "passed" else None
    if scorer.only_leaks(cell) and (by_odds or main["result"] == "passed"):
        reason = f"Accuracy by word is {said}. Leakage alone predicts that; run answer=letter."
        return Verdict(verdict="inconclusive", reason=reason)
    # Items without a grade may all be of one kind, so the rest cannot be trusted far.
    if main["result"] == "passed" and scorer.ungraded(cell) <= SLIGHT:
        return Verdict(verdict="sensitive", basis="answers", reason=f"{subject} is above {null}: {said}.")
    if by_odds:
        answers = "Too many answers lack a grade" if main["result"] == "passed" else "The answers do not show it"
        reason = f"The odds move toward the right answer, by {describe(by_odds)}. {answers}: {said}."
        return Verdict(verdict="sensitive", basis="odds", reason=reason)
    return None


def _not_shown(candidate: Candidate, main: Part, stated: Part, detectable: float | None) -> Verdict:
    """Return the verdict on a cell that is not above its null. The first rule that holds decides."""
    cell, scorer, (subject, null_name, said) = candidate.main, candidate.scorer, _in_words(candidate, main)
    if "value" not in main:
        reason = "No item has a grade, and the odds are not shown to move toward the right answer."
        return Verdict(verdict="inconclusive", reason=reason)
    null, near = main["exceed"] if scorer.has_chance else 0, candidate.bound * scorer.span(cell)
    is_near = null - near < main["low"] and main["high"] < null + near
    odds = (
        candidate.plainly().above_null("effect", cell, scorer.odds) if scorer.odds and scorer.has_odds(cell) else None
    )
    word: Word = "inconclusive"
    if stated["option_mass"] < LOW_MASS:
        word = "invalid"
        reason = f"The model does not answer `{stated['name']}`: {stated['option_mass']:.0%} {scorer.answer_is}."
    elif stated["result"] == "failed":
        word, reason = "invalid", f"Even when the text states the answer, the model scores {describe(stated)}."
    elif (ungraded := scorer.ungraded(cell)) > SLIGHT:
        reason = f"{subject} is {said}. But {ungraded:.0%} of the items lack a grade."
    elif main["high"] < null - (main["exceed"] - null):
        reason = (
            f"The edit shows, but as {'an accuracy' if scorer.has_chance else 'a shift'} below {null_name}: {said}."
        )
    elif odds and (odds["low"] > odds["exceed"] or odds["high"] < -odds["exceed"]):
        way = "toward" if odds["value"] > 0 else "away from"
        reason = f"{subject} is {said}. The odds lean {way} the right answer, by {describe(odds)} at 95%."
    elif is_near and stated["result"] == "passed":
        points = 100 * near if main["unit"] == "share" else near
        word, reason = "absent", f"{subject} is within {points:g} points of {null_name}: {said}."
    elif is_near:
        control = f"scored {describe(stated)}" if "value" in stated else "was not run"
        reason = f"{subject} is {said}. That shows little, as the control `{stated['name']}` {control}."
    elif scorer.has_chance and (wordings := _too_few_wordings(cell, near / max(null, 1 - null))):
        reason = f"{subject} is {said}. In only {wordings} wordings, no number of trials could show that it is absent."
    elif detectable is None:
        reason = f"{subject} is {said}. These trials show neither a shift nor that there is none."
    else:
        reach = "any gain" if np.isnan(detectable) else f"a gain of under {100 * detectable:.0f} points"
        reason = f"{subject} is {said}. These trials are too few to find {reach} reliably."
    return Verdict(verdict=word, reason=reason)


def _too_few_wordings(cell: Cell, most_unseen: float) -> int:
    """Return the number of wordings, if the items have used them all and unseen ones would weigh more than that."""
    names, clusters = np.unique(cell["wording"], return_inverse=True)
    are_used_up = 1 < len(names) < len(np.unique(cell["item"]))
    return len(names) if are_used_up and unseen_weight(clusters, ALPHA) >= most_unseen else 0


def _damage(candidate: Candidate) -> Damage:
    """Say what the edit has cost, beside the same prompts with no edit."""
    main, controls, signs = candidate.main, candidate.controls, []
    found, clean = Damage(derailed=derailed(main), note=""), controls.with_clean(main).clean
    before = derailed(clean) if clean else derailed(main, ~main.has_edit) if not main.has_edit.all() else np.nan
    if found["derailed"] - before > DERAILED:
        signs.append(f"{found['derailed']:.0%} of trials have under half of their probability on the options")
    if (topic := of_localize(candidate, "topic", main.edits)) and (clean := controls.with_clean(topic).clean):
        edited, unedited = ((cell, ACCURACY.sample(cell)) for cell in (topic, clean))
        found["topic"] = candidate.plainly().gap("topic less clean", ACCURACY, edited, unedited, -DAMAGE)
        if found["topic"]["result"] == "failed":
            signs.append(f"accuracy on a sentence's topic changes by {describe(found['topic'])}")
    if signs:
        found["note"] = f"The dose may do damage: under it, {', and '.join(signs)}."
    return found
