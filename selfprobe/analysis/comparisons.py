"""The comparisons of which a verdict and its checks are made."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from selfprobe.analysis.cells import Cell
from selfprobe.analysis.contrasts import difference, measured
from selfprobe.analysis.controls import Controls
from selfprobe.analysis.intervals import ALPHA, clusters, korn_graubard
from selfprobe.cube.roles import with_role

STATED = 0.9
"""The accuracy that a positive control must have."""
LOW_MASS = 0.5
_NEARLY_ALL = 0.75
"""A neutral question that is shown to have this share of the main one's effect explains it."""

Result = Literal["passed", "failed", "undecided"]


class Part(TypedDict):
    """One comparison. It has no figures if its cell was not run."""

    name: str
    result: Result
    value: NotRequired[float]
    low: NotRequired[float]
    high: NotRequired[float]
    exceed: NotRequired[float]
    """What the value must exceed."""
    unit: NotRequired[Literal["share", "nats"]]
    trials: NotRequired[int]
    option_mass: NotRequired[float]


class Check(TypedDict):
    result: Result
    protocol: str | None
    """The one whose cells it rests on."""
    parts: list[Part]
    reason: str


@dataclass(frozen=True)
class Place:
    """A cell of the main condition, among all that is known of its model."""

    main: Cell
    known: Controls
    alpha: float
    bound: float
    by_strength: bool
    """As in `Controls.beside`."""

    @property
    def protocol(self) -> str:
        return str(self.main.cube.attrs["scores"] or self.main.cube.attrs["protocol"])

    def with_role(self, role: str) -> list[str]:
        return with_role(self.main.cube, role)

    def all_beside(self, condition: str, **changes: Any) -> list[Cell]:
        return self.known.beside(self.main, condition, self.by_strength, **changes)

    def beside(self, condition: str, **changes: Any) -> Cell | None:
        """Another condition's cell under the same edit. `changes` are to settings, never to the layer or strength."""
        return next(iter(self.all_beside(condition, **changes)), None)

    def at(self, cell: Cell) -> "Place":
        """The place of a control, which may be in another cube."""
        return replace(self, main=cell, by_strength=self.by_strength and cell.cube is self.main.cube)

    def above_chance(self, name: str, cell: Cell | None, group: str | None = None) -> Part:
        """Passed if the interval is above chance, and failed if it rules out a gain of `bound`."""
        among = np.array([]) if cell is None else (cell["group"] == group) | (group is None)
        if cell is None or not among.any():
            return Part(name=name, result="undecided")
        chance, cluster = float(cell.every_trial("chance")), clusters(cell["wording"][among], cell["item"][among])
        value, low, high = korn_graubard(cell["correct"][among], cluster, self.alpha)
        result, trials = _result(passed=low > chance, failed=high < chance + self.bound), int(among.sum())
        return Part(
            name=name, result=result, value=value, low=low, high=high, exceed=chance, unit="share", trials=trials
        )

    def larger(self, name: str, one: Cell | None, other: Cell | None, *, absolute: bool) -> Part:
        """Whether one effect exceeds another, or its absolute value: that is, both it and its negative."""
        if one is None or other is None:
            return Part(name=name, result="undecided")
        signs = (1, -1) if absolute else (1,)
        gaps = [difference(one, other, "effect", self.alpha, sign) for sign in signs]
        value, low, high = np.min([[gap["difference"], gap["low"], gap["high"]] for gap in gaps], 0).tolist()
        slight = (1 - _NEARLY_ALL) * float(measured(one, "effect").mean())
        result, trials = (
            _result(passed=low > 1e-9, failed=high < max(slight, 0)),
            min(len(one["item"]), len(other["item"])),
        )
        return Part(name=name, result=result, value=value, low=low, high=high, exceed=0.0, unit="nats", trials=trials)

    def valid(self) -> Part:
        """Whether the model does the form of the task: it answers, and is right when it is told the answer."""
        name = next(iter(self.with_role("positive")), "positive")
        positive = self.beside(name)
        part = replace(self, alpha=ALPHA).above_chance(name, positive)  # one control, however wide the sweep
        if positive:
            passed = part["value"] >= STATED and part["low"] > part["exceed"]
            part["result"], part["exceed"] = _result(passed=passed, failed=part["high"] < STATED), STATED
        part["option_mass"] = min(float(cell["option_mass"].mean()) for cell in (self.main, positive) if cell)
        if part["option_mass"] < LOW_MASS:
            part["result"] = "failed"
        return part

    def if_valid(self, control: Cell | None, check: Check) -> Check:
        """A control that the model cannot do even when it is told the answer shows nothing by failing."""
        if control and self.at(control).valid()["result"] == "failed":
            return undecided(
                "The model does not do this form of the task, even when the text states the answer.", check
            )
        return check


def _result(*, passed: bool, failed: bool) -> Result:
    return "passed" if passed else "failed" if failed else "undecided"


def all_of(parts: Iterable[Part], protocol: str) -> Check:
    parts = list(parts)
    results = {part["result"] for part in parts}
    unrun = [part["name"] for part in parts if "value" not in part]
    return Check(
        result=_result(passed=results == {"passed"}, failed="failed" in results),
        protocol=protocol,
        parts=[part for part in parts if "value" in part],
        reason=f"Not run: {', '.join(unrun)}." if unrun else "",
    )


def undecided(reason: str, check: Check | None = None) -> Check:
    protocol, parts = (check["protocol"], check["parts"]) if check else (None, [])
    return Check(result="undecided", protocol=protocol, parts=parts, reason=reason)


def describe(part: Part) -> str:
    """A comparison's figures in words."""
    if part["unit"] == "share":
        return f"{part['value']:.0%} ({100 * part['low']:.0f} to {100 * part['high']:.0f}) of {part['trials']} trials"
    ends = "" if part["low"] is None else f" ({part['low']:+.2f} to {part['high']:+.2f})"
    return f"{part['value']:+.2f} nats{ends} over {part['trials']} trials"
