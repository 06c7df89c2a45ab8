"""Spending a budget of time. The size of a round depends on the clock, never on any result."""

import math
import time
from collections.abc import Callable, Collection
from typing import TypedDict

from selfprobe.errors import InputError
from selfprobe.inputs.values import decimal
from selfprobe.progress import Progress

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
