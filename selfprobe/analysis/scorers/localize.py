"""The scorer of `localize`, and the check that any protocol borrows from it."""

from selfprobe.analysis.cells import Cell, at_option
from selfprobe.analysis.comparisons import Check, Place, all_of, undecided
from selfprobe.analysis.readouts import answers
from selfprobe.analysis.scorers.base import Scores
from selfprobe.analysis.scorers.choice import ForcedChoice
from selfprobe.analysis.scorers.signal import rate


class Localize(ForcedChoice):
    shares = ("pull", "asked")
    maps_doses = True

    def further(self, cell: Cell) -> Scores:
        edited, group = cell["edited"], cell["group"]
        if cell.setting("condition") == "topic":
            return {"pull": rate(cell, at_option(answers(cell), edited), edited >= 0)}
        if cell.setting("condition") == "source":
            return {"asked": {name: rate(cell, cell["correct"], group == name) for name in dict.fromkeys(group)}}
        return {}


def differs_from_corrupted_text(place: Place) -> Check:
    if place.protocol == "localize":
        source = place.beside("source")
    else:
        source = place.known.under(place.main, "localize", "source", place.main.edits)
    if source is None:
        return undecided("It needs localize's source under this edit, which was not run.")
    parts = [place.above_chance(f"source, asked for the {group}", source, group) for group in ("edit", "typo")]
    return place.if_valid(source, all_of(parts, "localize"))
