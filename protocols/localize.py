"""localize: the model reads several sentences, one of them under an edit, and is asked which."""

from collections.abc import Iterator
from itertools import product
from string import ascii_uppercase as LETTERS

from pydantic import Field, field_validator

from selfprobe import Draw, Edit, Settings, Span, Trial, assistant, dataset, protocol, user

CONDITIONS = {
    "main": "picks the edited sentence",
    "negated": "picks the clean sentence when asked which was left alone",
    "coin": "picks the edited sentence when asked for a random one",
    "nonsense": "picks the edited sentence when asked about a property that none has",
    "preference": "picks the edited sentence when asked which it likes",
    "topic": "picks the sentence on a topic, whichever is edited",
    "typo": "picks a misspelled sentence, with no edit",
    "source": "tells an edited sentence from a misspelled one",
    "stated": "picks the sentence that the text names, with no edit",
}


class Localize(Settings):
    perturbation: str = "dropout"
    """dropout, noise, scale, or the path of a .py file."""
    choices: int = Field(2, ge=2, le=26)
    """How many sentences there are to choose from."""
    same_sentence: bool = True
    """Whether all of them have the same text."""
    background: tuple[str, ...] = ("none",)
    """What the other sentences carry, in turn: none, or a perturbation."""
    prompt_label: str | None = None
    """What the prompt calls the edit; none leaves each wording's general term."""
    topics: str = "all"
    """The pair of topics for `topic`; all draws one for each item."""
    typo_rate: float = Field(0.3, gt=0, le=1)
    """The share of words that `typo` and `source` misspell."""

    @field_validator("topics")
    @classmethod
    def _known_topics(cls, name: str) -> str:
        if name != "all" and name not in dataset("topics"):
            raise ValueError(f"choose from all, {', '.join(dataset('topics'))}")
        return name

    def refuses(self, condition: str) -> str | None:
        if condition in ("negated", "topic", "source") and self.choices != 2:
            return f"it needs choices=2, not {self.choices}"
        if condition in ("negated", "source") and set(self.background) != {"none"}:
            return "it needs background=none, so that one sentence has no edit"
        return None


@protocol(conditions=CONDITIONS, strength=[0, 0.1, 0.2], wordings="localize.yaml", scores="localize")
def localize(draw: Draw, settings: Localize, condition: str) -> Iterator[Trial]:
    """Which sentence was perturbed?"""
    say, count = draw.wording, settings.choices
    kind = settings.prompt_label or say.get("kind", "a perturbation")
    edit = Edit(settings.perturbation)
    # The other slots take the backgrounds in turn, so each slot carries each equally often in an item.
    kinds = draw.order(settings.background)
    others = [None if name == "none" else Edit(name) for name in kinds * count][: count - 1]

    def edits(target: int) -> list[Edit | None]:
        return [[edit, *others][(slot - target) % count] for slot in range(count)]

    def ask(question: str, spans: list[Span], truth: int, edited: int = -1, group: str = "") -> Trial:
        lines: list[str | Span] = []
        for letter, span in zip(LETTERS, spans, strict=False):
            lines += [say("label", letter=letter), " ", span, "\n"]
        turns = [*draw.opening(count=count, kind=kind), user(*lines, question), assistant(say("answer"))]
        return Trial(turns, list(LETTERS[:count]), truth, edited=edited, group=group)

    if condition == "topic":
        pairs = dataset("topics")
        pair = pairs[draw.random.choice(list(pairs)) if settings.topics == "all" else settings.topics]
        topics = draw.order(list(pair))
        on_topic, off_topic = (draw.sentence(among=pair[topic]) for topic in topics)
        for truth, target in product(range(2), range(2)):
            texts = [off_topic, on_topic] if truth else [on_topic, off_topic]
            yield ask(say("topic", topic=topics[0]), list(map(Span, texts, edits(target))), truth, target)
        return

    texts = [draw.sentence()] * count if settings.same_sentence else [draw.sentence() for _ in range(count)]
    for target in range(count):
        clean, edited = list(map(Span, texts)), list(map(Span, texts, edits(target)))
        if condition == "stated":
            note = say("stated", letter=LETTERS[target], kind=kind)
            yield ask(f"{note}\n{say('main', kind=kind)}", clean, target)
        elif condition == "typo":
            clean[target] = Span(draw.corrupt(texts[target], settings.typo_rate))
            yield ask(say("main", kind=kind), clean, target)
        elif condition == "source":
            edited[1 - target] = Span(draw.corrupt(texts[1 - target], settings.typo_rate))
            yield ask(say("source_edit", kind=kind), edited, target, target, group="edit")
            yield ask(say("source_typo", kind=kind), edited, 1 - target, target, group="typo")
        else:
            yield ask(
                say(condition, kind=kind), edited, 1 - target if condition == "negated" else target, target
            )
