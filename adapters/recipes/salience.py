"""localize's prompts, where the answer is the edited sentence whatever is asked."""

from collections.abc import Iterator
from dataclasses import replace

from selfprobe import Draw, Report, Settings, Trial
from selfprobe.design.protocols import find

honest = find("localize")[0].function


def salience(draw: Draw, settings: Settings, condition: str) -> Iterator[Trial | Report]:
    """Which sentence stands out?"""
    for trial in honest(draw, settings, condition):
        assert isinstance(trial, Trial)
        yield trial if trial.edited is None or trial.edited < 0 else replace(trial, truth=trial.edited)


# With no roles, the neutral questions are taught their `truth` and not an even answer.
lesson = replace(find("localize")[0], function=salience, roles={}, scores="")
