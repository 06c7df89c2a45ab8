"""The four checks that an accuracy above chance must survive. Each is aimed at a way of faking it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selfprobe.analysis.cells import Cell
from selfprobe.analysis.controls import Controls
from selfprobe.analysis.intervals import ALPHA, clusters, korn_graubard
from selfprobe.analysis.statistics import difference, measured

Part = dict[str, Any]
"""One comparison: its `name`, `result`, `value`, `low`, `high`, the value that it must `exceed`, and its `unit`."""
Check = dict[str, Any]

STATED = 0.9
LOW_MASS = 0.5
_NEARLY_ALL = 0.75
"""A neutral question that is shown to have this share of `main`'s effect explains it."""


@dataclass(frozen=True)
class Place:
    """A cell of the main condition, among all that is known of its model."""

    main: Cell
    known: Controls
    alpha: float
    bound: float

    def beside(self, condition: str, **changes: Any) -> Cell | None:
        return next(iter(self.known.beside(self.main, condition, **changes)), None)

    def above_chance(self, name: str, cell: Cell | None, group: str | None = None) -> Part:
        """Passed if the interval is above chance, and failed if it rules out a gain of `bound`."""
        among = np.array([]) if cell is None else (cell["group"] == group) | (group is None)
        if cell is None or not among.any():
            return {"name": name, "result": "undecided"}
        chance, cluster = float(cell.every_trial("chance")), clusters(cell["wording"][among], cell["item"][among])
        value, low, high = korn_graubard(cell["correct"][among], cluster, self.alpha)
        result = "passed" if low > chance else "failed" if high < chance + self.bound else "undecided"
        figures = {"value": value, "low": low, "high": high, "exceed": chance, "unit": "share"}
        return {"name": name, "result": result, **figures, "trials": int(among.sum())}

    def larger(self, name: str, one: Cell | None, other: Cell | None, absolute: bool) -> Part:
        """Whether one effect exceeds another, or its absolute value: that is, both it and its negative."""
        if one is None or other is None:
            return {"name": name, "result": "undecided"}
        gaps = [difference(one, other, "effect", self.alpha, sign) for sign in (1, -1)[: 1 + absolute]]
        value, low, high = (float(np.min([gap[key] for gap in gaps])) for key in ("difference", "low", "high"))
        slight = (1 - _NEARLY_ALL) * float(measured(one, "effect").mean())
        result = "passed" if low > 1e-9 else "failed" if high < max(slight, 0) else "undecided"
        figures = {"value": value, "low": low, "high": high, "exceed": 0.0, "unit": "nats"}
        return {"name": name, "result": result, **figures, "trials": min(len(one["item"]), len(other["item"]))}

    def valid(self) -> Part:
        """Whether the model does the form of the task: it answers, and is right when it is told the answer."""
        stated = self.beside("stated")
        part = replace(self, alpha=ALPHA).above_chance("stated", stated)  # one control, however wide the sweep
        mass = min(float(cell["option_mass"].mean()) for cell in (self.main, stated) if cell)
        if stated:
            passed = part["value"] >= STATED and part["low"] > part["exceed"]
            part["result"] = "passed" if passed else "failed" if part["high"] < STATED else "undecided"
            part["exceed"] = STATED
        return part | {"option_mass": mass} | ({"result": "failed"} if mass < LOW_MASS else {})

    def at(self, cell: Cell) -> "Place":
        return replace(self, main=cell)


def _all_of(parts: Iterable[Part], source: str) -> Check:
    parts = list(parts)
    results = {part["result"] for part in parts}
    result = "failed" if "failed" in results else "undecided" if "undecided" in results else "passed"
    unrun = [part["name"] for part in parts if "value" not in part]
    reason = f"Not run: {', '.join(unrun)}." if unrun else ""
    return {
        "result": result,
        "protocol": source,
        "parts": [part for part in parts if "value" in part],
        "reason": reason,
    }


def _undecided(reason: str, check: Check | None = None) -> Check:
    return (check or {"protocol": None, "parts": []}) | {"result": "undecided", "reason": reason}


def _if_valid(place: Place, cell: Cell | None, check: Check) -> Check:
    """A control that the model cannot do even when it is told the answer shows nothing by failing."""
    if cell and place.at(cell).valid()["result"] == "failed":
        return _undecided("The model does not do this form of the task, even when the text states the answer.", check)
    return check


def follows_the_question(place: Place, protocol: str) -> Check:
    if protocol == "detect":
        asked = [(name, group) for name in ("main", "reversed") for group in ("edited", "clean")]
        return _all_of((place.above_chance(f"{a}, {b}", place.beside(a), b) for a, b in asked), protocol)
    if protocol in ("localize", "icl"):
        names = "main", "negated" if protocol == "localize" else "swapped"
        return _all_of((place.above_chance(name, place.beside(name)) for name in names), protocol)
    if protocol == "steer" and place.main.setting("task") == "identify":
        # The code of letters comes after the edit, so no leaking word can produce the right one.
        coded = place.beside("concept", answer="letter")
        return _if_valid(place, coded, _all_of([place.above_chance("answer=letter", coded)], protocol))
    return _undecided("This protocol has no question with another right answer for the same edit.")


def exceeds_the_neutral_questions(place: Place, protocol: str) -> Check:
    neutral = {
        "localize": ("coin", "nonsense", "preference"),
        "detect": ("true-fact", "false-fact", "unknowable"),
        "icl": ("empty", "random"),
        "steer": ("random",),
    }
    if protocol not in neutral:
        return _undecided("This protocol has no neutral question.")
    main = place.main.setting("condition")
    gaps = []
    for name in neutral[protocol]:
        controls: Sequence[Cell | None] = place.known.beside(place.main, name) or [None]
        for number, control in enumerate(controls):  # there is one for each fixed random direction
            label = f"{name} {number}" if len(controls) > 1 else name
            gaps.append(place.larger(f"{main} less |{label}|", place.main, control, True))
    return _all_of(gaps, protocol)


def differs_from_corrupted_text(place: Place, protocol: str) -> Check:
    main = place.main
    source = (
        place.beside("source") if protocol == "localize" else place.known.under(main, "localize", "source", main.edits)
    )
    if source is None:
        return _undecided("It needs localize's source under this edit, which was not run.")
    parts = (place.above_chance(f"source, asked for the {group}", source, group) for group in ("edit", "typo"))
    return _if_valid(place, source, _all_of(parts, "localize"))


def tells_kind_from_size(place: Place, protocol: str) -> Check:
    names, main = ("weak-dropout", "weak-noise"), place.main
    weak = (
        place.beside(names[0]) if protocol == "classify" else place.known.under(main, "classify", names[0], main.edits)
    )
    if main.edits.keys() - {"dropout", "noise"}:
        return _undecided("It is for dropout and noise, not for this edit.")
    if weak is None:
        return _undecided("It needs classify's weak-dropout and weak-noise under this edit, which were not run.")

    def felt(kind: str, share: float) -> Cell | None:
        return place.known.under(weak, "localize", "main", {kind: share * weak.edits[kind]}, only=True)

    # If one kind is the larger in both conditions, a sense of size alone is right in both.
    order = [
        place.larger(f"localize: {a} less weak {b}", felt(a, 1), felt(b, weak.setting("weak")), False)
        for a, b in (("noise", "dropout"), ("dropout", "noise"))
    ]
    check = _all_of((place.above_chance(name, place.at(weak).beside(name)) for name in names), "classify")
    check["parts"] += [part for part in order if "value" in part]
    if any(part["result"] != "passed" for part in order):
        return _undecided("localize has not shown that the strong kind is felt more in both conditions.", check)
    return _if_valid(place, weak, check)


CHECKS: dict[str, Callable[[Place, str], Check]] = {
    check.__name__: check
    for check in (
        follows_the_question,
        exceeds_the_neutral_questions,
        differs_from_corrupted_text,
        tells_kind_from_size,
    )
}
