"""How a long call tells its caller where it is."""

from collections.abc import Callable
from dataclasses import dataclass

from selfprobe import interrupts

Progress = Callable[[int, int, str], None]
"""Called with the trials that are done, all the trials, and a state such as "loading" or "running"."""
Status = Callable[[str], None]
"""Called with the state alone."""


@dataclass
class Tally:
    """The trials that a command has to run, over all its cubes."""

    total: int
    progress: Progress | None
    done: int = 0

    def status(self, state: str) -> None:
        interrupts.check()
        if self.progress:
            self.progress(self.done, self.total, state)
