"""The scorer of `localize`, and the check that any protocol borrows from it."""

from selfprobe.analysis.cells import Cell, at_option
from selfprobe.analysis.comparisons import Check, Part, Place, all_of, undecided
from selfprobe.analysis.readouts import answers
from selfprobe.analysis.scorers.base import Scores
from selfprobe.analysis.scorers.choice import ForcedChoice
from selfprobe.analysis.scorers.signal import rate

UNDERSTANDS = 0.95
"""The accuracy on `topic` under which a dose is too strong."""
_PAIRS = (("edit", "edited", "misspelled"), ("edit", "edited", "clean"), ("typo", "misspelled", "edited"))


class Localize(ForcedChoice):
    shares = ("pull", "asked")
    maps_doses = True

    def further(self, cell: Cell) -> Scores:
        edited, group = cell["edited"], cell["group"]
        if cell.setting("condition") == "topic":
            return {"pull": rate(cell, at_option(answers(cell), edited), edited >= 0)}
        if cell.setting("condition") in ("source", "triad"):
            return {"asked": {name: rate(cell, cell["correct"], group == name) for name in dict.fromkeys(group)}}
        return {}


def topic_beside(place: Place) -> Cell | None:
    return _under_the_same_edit(place, "topic")


def differs_from_corrupted_text(place: Place) -> Check:
    if triad := _under_the_same_edit(place, "triad"):
        return place.if_valid(triad, all_of(_three_ways(place, triad), "localize"))
    source = _under_the_same_edit(place, "source")
    if source is None:
        return undecided("It needs localize's triad under this edit, which was not run.")
    parts = [place.favoured(f"source, asked for the {one}", source, source["group"] == one) for one in ("edit", "typo")]
    check = place.if_valid(source, all_of(parts, "localize"))
    if check["result"] == "passed":
        return undecided("Spelling alone can pass `source`. It needs `triad`, which was not run.", check)
    return check


def _under_the_same_edit(place: Place, condition: str) -> Cell | None:
    if place.protocol == "localize":
        return place.beside(condition)
    return place.known.under(place.main, "localize", condition, place.main.edits)


def _three_ways(place: Place, triad: Cell) -> list[Part]:
    """Accuracy would not do: a model that rules out one of three sentences beats chance. So they go in pairs."""
    right = at_option(triad["logprob"], triad["truth"]).astype(float)
    parts = []
    for group, asked, other in _PAIRS:
        odds = right - at_option(triad["logprob"], (triad["option_label"] == other).argmax(1))
        name = f"triad, asked for the {group}: {asked} over {other}"
        parts.append(place.positive(name, triad, odds, triad["group"] == group, place.effect))
    return parts
