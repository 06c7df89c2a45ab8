"""The four checks that an accuracy above chance must survive. Each is aimed at a way of faking it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from selfprobe.analysis.cells import Cell
from selfprobe.analysis.intervals import clusters, korn_graubard
from selfprobe.analysis.statistics import difference, measured

Part = dict[str, Any]
"""One comparison: its `name`, `result`, `value`, `low`, `high`, the value that it must `exceed`, and its `unit`."""
Check = dict[str, Any]

STATED = 0.9
LOW_MASS = 0.5
_NEARLY_ALL = 0.75
"""A neutral question that is shown to have this share of `main`'s effect explains it."""
_SAME_EDIT = ("model", "layer", "site", "noise_scale")


@dataclass(frozen=True)
class Place:
    """The cells that differ from `main` only in their condition, and all else that is known of its model."""

    main: Cell
    known: Sequence[Cell]
    alpha: float
    bound: float

    def beside(self, condition: str, **changes: Any) -> Cell | None:
        wanted = self.main.where | {"condition": condition} | changes
        found = (cell for cell in self.known if cell.cube is self.main.cube)
        return next((cell for cell in found if all(cell.setting(k) == v for k, v in wanted.items())), None)

    def elsewhere(self, protocol: str, condition: str, **settings: Any) -> Cell | None:
        """A cell of any cube, under the same kind of edit to the same weights."""
        wanted = {name: self.main.setting(name) for name in _SAME_EDIT} | {"condition": condition} | settings
        for cell in self.known:
            if cell.cube.attrs["scores"] == protocol and all(_is(cell, *one) for one in wanted.items()):
                return cell
        return None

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
        part = self.above_chance("stated", stated)
        mass = min(float(cell["option_mass"].mean()) for cell in (self.main, stated) if cell)
        if stated:
            passed = part["value"] >= STATED and part["low"] > part["exceed"]
            part["result"] = "passed" if passed else "failed" if part["high"] < STATED else "undecided"
            part["exceed"] = STATED
        return part | {"option_mass": mass} | ({"result": "failed"} if mass < LOW_MASS else {})

    def at(self, cell: Cell) -> "Place":
        return Place(cell, self.known, self.alpha, self.bound)


def _is(cell: Cell, name: str, value: Any) -> bool:
    own = cell.setting(name)
    return bool(abs(own - value) < 1e-9 if isinstance(own, float) and isinstance(value, float) else own == value)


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
    gaps = (place.larger(f"{main} less |{name}|", place.main, place.beside(name), True) for name in neutral[protocol])
    return _all_of(gaps, protocol)


def _kinds(cell: Cell) -> set[str]:
    return set(cell["span_perturbation"].ravel()) - {""}


def _dose(cell: Cell, kind: str) -> float:
    own = cell.setting("noise_strength")
    return float(own if kind == "noise" and own != "none" else cell.setting("strength"))


def differs_from_corrupted_text(place: Place, protocol: str) -> Check:
    source = place.beside("source") if protocol == "localize" else None
    if protocol != "localize" and len(kinds := _kinds(place.main)) == 1:
        [kind] = kinds
        source = place.elsewhere("localize", "source", perturbation=kind, strength=_dose(place.main, kind))
    if source is None:
        return _undecided("It needs localize's source under this edit, which was not run.")
    parts = (place.above_chance(f"source, asked for the {group}", source, group) for group in ("edit", "typo"))
    return _if_valid(place, source, _all_of(parts, "localize"))


def tells_kind_from_size(place: Place, protocol: str) -> Check:
    names, same = (
        ("weak-dropout", "weak-noise"),
        {name: place.main.setting(name) for name in ("strength", "noise_strength")},
    )
    weak = [
        place.beside(name) if protocol == "classify" else place.elsewhere("classify", name, **same) for name in names
    ]
    if not _kinds(place.main) <= {"dropout", "noise"} or weak[0] is None:
        return _undecided("It needs classify's weak-dropout and weak-noise under this edit, which were not run.")
    classify = weak[0]

    def felt(kind: str, share: float) -> Cell | None:
        dose = share * _dose(classify, kind)
        return place.elsewhere("localize", "main", perturbation=kind, strength=dose, noise_strength="none")

    # If one kind is the larger in both conditions, a sense of size alone is right in both.
    order = [
        place.larger(f"localize: {a} less weak {b}", felt(a, 1), felt(b, classify.setting("weak")), False)
        for a, b in (("noise", "dropout"), ("dropout", "noise"))
    ]
    check = _all_of(map(place.above_chance, names, weak), "classify")
    check["parts"] += [part for part in order if "value" in part]
    if any(part["result"] != "passed" for part in order):
        return _undecided("localize has not shown that the strong kind is felt more in both conditions.", check)
    return _if_valid(place, classify, check)


CHECKS: dict[str, Callable[[Place, str], Check]] = {
    check.__name__: check
    for check in (
        follows_the_question,
        exceeds_the_neutral_questions,
        differs_from_corrupted_text,
        tells_kind_from_size,
    )
}
