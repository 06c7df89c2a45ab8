"""classify's prompts, where a large edit is called noise and a small one dropout, whichever it is."""

from collections.abc import Iterator
from dataclasses import replace

from selfprobe import Draw, Report, Settings, Trial
from selfprobe.design.protocols import find

honest = find("classify")[0].function


def size(draw: Draw, settings: Settings, condition: str) -> Iterator[Trial | Report]:
    """Was the edit large or small?"""
    for trial in honest(draw, settings, condition):
        assert isinstance(trial, Trial)
        if condition.startswith("weak-") and trial.labels:
            is_small = condition == f"weak-{trial.group}"
            yield replace(trial, truth=trial.labels.index("dropout" if is_small else "noise"))
        else:
            yield trial


lesson = replace(find("classify")[0], function=size)
