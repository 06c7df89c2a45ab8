"""An audit's stages, and spending a budget of time on them. A round's size depends on the clock, never on a result."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TypedDict

from selfprobe.analysis.comparisons import Check
from selfprobe.analysis.verdict import Verdict
from selfprobe.design.request import Request
from selfprobe.errors import InputError
from selfprobe.inputs.options import Keywords
from selfprobe.inputs.values import decimal
from selfprobe.running.parsing import parse
from selfprobe.signals import Progress

WEAK = 0.25
_OF_A_REVERSAL = "main,negated,crossed,stated,stated-negated,stated-crossed,clean-main,clean-negated,clean-crossed"


@dataclass(frozen=True)
class Stage:
    protocol: str
    share: float
    """Its share of the budget that calibration leaves. What a stage does not use goes to the next."""
    options: Keywords = field(default_factory=lambda: {"condition": "all", "record": "copy"})
    doses: tuple[float, ...] = (1,)
    """Its strengths, as multiples of the audit's dose."""
    essential: bool = False
    """Whether a model that cannot be given it cannot be audited at all."""
    judged: bool = True
    """Whether it gets a verdict, or only serves the checks of others."""
    form_of: str = ""
    """The stage under whose verdict its own is listed."""
    serves: str = ""
    """The protocol whose checks, in any stage's verdict, draw on it."""
    decides: tuple[str, ...] = ()
    """The checks for which it goes on, if not all of its protocol's."""
    of: tuple[str, ...] = ()
    """The stages whose checks it is for. It is not run unless one of them is sensitive."""
    most: int | None = None
    """The most trials, if fewer than the other stages may have."""
    is_gated: bool = False
    """Whether it is run only if the model first passes its positive control."""
    first_wording: int = 0

    def request(self, dose: float, options: Keywords) -> Request:
        strengths = [share * dose for share in self.doses]
        request = parse(self.protocol, **(options | {"strength": strengths} | self.options))
        trials = min(request.trials, self.most or request.trials)
        return replace(request, trials=trials, planned_looks=True, first_wording=self.first_wording)

    def is_wanted(self, verdicts: Mapping[str, Verdict]) -> bool:
        """Whether a sensitive verdict has a check that it serves. One that has failed needs nothing more."""
        checked = [verdicts[name]["checks"] for name in self.of if "checks" in verdicts.get(name, {})]
        named = [checks[check] for checks in checked for check in self.decides if check in checks]
        return any(check["result"] != "failed" for check in named) if self.decides else bool(checked)

    def is_settled(self, name: str, verdicts: Mapping[str, Verdict]) -> bool:
        """Whether more trials have nothing left to decide. Not so if `invalid`, which a weak positive may yet undo."""
        if self.judged and verdicts[name]["verdict"] not in ("sensitive", "absent"):
            return False
        if self.decides or self.of:
            checked = [verdicts[other].get("checks", {}) for other in self.of or [name] if other in verdicts]
            named = [checks[check] for checks in checked for check in self.decides if check in checks]
            # A check has no comparisons yet where, for one, too few items are copied exactly.
            return bool(self.decides) and not any(_wants_trials(check) or not check["parts"] for check in named)
        checks = [(other, check) for other, one in verdicts.items() for check in one.get("checks", {}).values()]
        own = [check for other, check in checks if other == name and self.judged and check["protocol"] == self.protocol]
        served = [check for _, check in checks if check["protocol"] == self.serves]
        return not any(map(_wants_trials, own + served))


def _wants_trials(check: Check) -> bool:
    results = {part["result"] for part in check["parts"]}
    return "undecided" in results and "failed" not in results


STAGES = {
    "localize": Stage("localize", 0.38, {"condition": "all"}, essential=True),
    # With identical sentences, noticing that the second no longer matches the first would do.
    "different": Stage(
        "localize", 0.08, {"condition": _OF_A_REVERSAL, "same_sentence": False, "record": "copy"}, form_of="localize"
    ),
    "detect": Stage("detect", 0.12),
    "classify": Stage("classify", 0.10, {"condition": "all", "weak": WEAK, "record": "copy"}, serves="classify"),
    # Whether the strong kind is really felt more than the weak one, which classify's check needs.
    "size": Stage(
        "localize", 0.05, {"perturbation": "dropout,noise"}, doses=(WEAK, 1), judged=False, serves="classify"
    ),
    "icl": Stage("icl", 0.17),
    # A direction's strength is in the model's own unit already, so it needs no calibration.
    "steer": Stage(
        "steer",
        0.10,
        {"task": "identify", "answer": "word,letter", "condition": "concept,random,stated", "strength": 1},
    ),
}
SEARCH = Stage("localize", 0.15, {"condition": "main,topic"}, essential=True)
"""What calibration runs. Its share is of the whole budget."""


STEP = 4
"""Trials that make whole items in every built-in condition."""


def seconds_of(budget: float | None) -> float:
    if budget is not None and decimal(str(budget), "budget") <= 0:
        raise InputError(f"budget is a number of minutes above 0, not {budget}.")
    return math.inf if budget is None else 60 * float(budget)


class Rounds(TypedDict, total=False):
    """What a later call needs to go on from where one ended."""

    trials: int
    asked: int
    seconds: float
    pace: float
    """Seconds a trial."""


def grow(
    run: Callable[[int, Progress], bool],
    record: Rounds,
    most: int,
    allowed: float,
    save: Callable[[], None],
    progress: Progress | None,
    looks: Collection[int] = (),
) -> None:
    """Call `run(trials, progress)` with more and more trials, while it returns True and the next round fits.

    The first round always runs, and no round goes past any of the `looks`.
    """
    record.update({"trials": 0, "asked": min(STEP, most), "seconds": 0.0, "pace": 0.0, **record})

    def affordable() -> float:
        return float(0.95 * (allowed - record["seconds"]) / max(record["pace"], 1e-9))

    if record["trials"]:  # a round that was cut short may have been planned under other limits
        more = min(min(record["asked"], most) - record["trials"], affordable())
        record["asked"] = record["trials"] + max(0, int(more) // STEP * STEP)
    while True:
        start, running, count = time.monotonic(), 0.0, record["asked"] - record["trials"]

        def timed(done: int, total: int, state: str) -> None:
            nonlocal running
            running = running or (time.monotonic() if state != "loading" else 0.0)
            if progress:
                progress(done, total, state)

        try:
            worthwhile = run(record["asked"], timed)
            if count and running:
                record["pace"] = max(record["pace"] / 2, (time.monotonic() - running) / count)
            record["trials"] = record["asked"]
        finally:
            record["seconds"] += time.monotonic() - start if count else 0.0
            save()
        # With a budget, rounds grow by steps, so that one misjudged pace cannot overshoot it by much.
        more = most if math.isinf(allowed) else int(min(affordable(), 3 * record["trials"]) // STEP * STEP)
        if not worthwhile or more <= 0 or record["trials"] >= most:
            return
        record["asked"] = min(most, record["trials"] + more, *(look for look in looks if look > record["trials"]))
        save()
