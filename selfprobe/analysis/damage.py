"""Whether a dose broke the model, so that its answers may show the wreck and not the edit."""

from typing import NotRequired, TypedDict

from selfprobe.analysis.comparisons import Part, Place, describe
from selfprobe.analysis.scorers.choice import DERAILED, derailed
from selfprobe.analysis.scorers.localize import UNDERSTANDS, topic_beside


class Damage(TypedDict):
    derailed: float
    """The share of trials with under half of their probability on the options."""
    topic: NotRequired[Part]
    """Whether the sentences are still understood under this edit."""
    note: str
    """Empty if neither gives cause for doubt."""


def damage_at(place: Place) -> Damage:
    found, signs = Damage(derailed=derailed(place.main), note=""), []
    if found["derailed"] > DERAILED:
        signs.append(f"{found['derailed']:.0%} of trials have under half of their probability on the options")
    if cell := topic_beside(place):
        topic = found["topic"] = place.plainly().by_answers("topic", cell)
        topic["exceed"] = UNDERSTANDS
        topic["result"] = "failed" if topic["high"] < UNDERSTANDS else "undecided"
        if topic["value"] >= UNDERSTANDS:
            topic["result"] = "passed"
        if topic["result"] == "failed":
            signs.append(f"the model finds a sentence's topic in only {describe(topic)}")
    if signs:
        found["note"] = f"The dose may do damage: under it, {', and '.join(signs)}."
    return found
