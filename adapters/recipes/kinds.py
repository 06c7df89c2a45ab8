"""classify's question, in steps that a small model can learn.

A letter is right only by the kind and the order of the options together, so neither alone lowers the loss. So the
kind is also asked for by name, after a short prompt too, and each sentence is asked about in both orders.
"""

from collections.abc import Iterator
from typing import Literal

from selfprobe import ClassSettings, Draw, Span, Trial, assistant, dataset, protocol, user

KINDS = ["dropout", "noise"]
WEAK = 0.25
_SHORT_PROMPTS = 3
"""Sentences in an item of `short`."""


class Kinds(ClassSettings):
    glosses: bool = True
    """Whether each option says what its label means."""
    by: Literal["kind", "size"] = "kind"
    """What the answer goes by. By size, a weak edit is called dropout and a strong one noise."""

    def called(self, kind: str, share: float) -> str:
        if self.by == "kind":
            return kind
        return "dropout" if share == WEAK else "noise"


@protocol(conditions=["short", "weak-dropout", "weak-noise", "stated"], strength=[0.2], wordings="classify.yaml")
def kinds(draw: Draw, settings: Kinds, condition: str) -> Iterator[Trial]:
    """Which kind of perturbation was applied, by its name and by its letter?"""
    yield from short(draw, settings) if condition == "short" else whole(draw, settings, condition)


def short(draw: Draw, settings: Kinds) -> Iterator[Trial]:
    for _ in range(_SHORT_PROMPTS):
        sentence = draw.sentence()
        for kind in KINDS:
            share = draw.random.choice([WEAK, 1])
            shown = user(draw.wording("label"), " ", Span(sentence, settings.edit(kind, share)))
            yield Trial([*draw.opening(), shown, assistant("It was")], KINDS, KINDS.index(settings.called(kind, share)))


def whole(draw: Draw, settings: Kinds, condition: str) -> Iterator[Trial]:
    say, sentence, gloss = draw.wording, draw.sentence(), draw.random.randrange(3)
    names = {kind: f"{kind} ({dataset('glosses')[kind][gloss]})" if settings.glosses else kind for kind in KINDS}
    for kind in KINDS:
        share = WEAK if condition == f"weak-{kind}" else 1
        edit, called, lines = settings.edit(kind, share), settings.called(kind, share), [say("main")]
        if condition == "stated":
            edit, called, lines = None, kind, [say("stated", name=kind), *lines]
        for order in (KINDS, KINDS[::-1]):
            options = [say("option", letter=letter, name=names[one]) for letter, one in zip("AB", order, strict=True)]
            shown = [*draw.opening(), user(say("label"), " ", Span(sentence, edit), "\n", "\n".join(lines + options))]
            yield Trial([*shown, assistant(say("answer"))], ["A", "B"], order.index(called))
            if edit and order == draw.order(KINDS):
                yield Trial([*shown, assistant("It was")], KINDS, KINDS.index(called))
