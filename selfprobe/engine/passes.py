"""A pass: tokens under edits. Trials and cells that come to the same pass are computed once."""

from dataclasses import dataclass
from functools import cached_property

from selfprobe.design.perturbations import Perturbation
from selfprobe.hashing import digest


@dataclass(frozen=True)
class Aim:
    """A concept's direction, or a random one in its place."""

    concept: str
    source: str
    """A hash of the concept."""
    unit: str
    random: bool
    matched: str
    """For an edit that is rescaled to its prompt, a hash of that prompt, so that no other shares it."""


@dataclass(frozen=True)
class Placed:
    """An edit on tokens `start` to `stop`, with all that a cell adds. `key` seeds its draws."""

    start: int
    stop: int
    perturbation: Perturbation
    strength: float
    layers: tuple[int, ...]
    sites: tuple[str, ...]
    key: int
    aim: Aim | None = None


@dataclass(frozen=True)
class Pass:
    tokens: tuple[int, ...]
    edits: tuple[Placed, ...] = ()
    variants: tuple[tuple[int, ...], ...] = ()
    """Each option's tokens, its own first."""
    spans: tuple[tuple[int, int], ...] = ()
    new_tokens: int = 0
    read_layer: int = 0
    """These two are for a pass that goes on to generate."""

    @property
    def matched(self) -> bool:
        return any(edit.aim and edit.aim.matched for edit in self.edits)

    @cached_property
    def digest(self) -> str:
        """The same in another process, if and only if the readings would be."""
        edits = [
            (e.start, e.stop, e.perturbation.name, e.perturbation.source, e.strength, e.layers, e.sites, e.key, e.aim)
            for e in self.edits
        ]
        return digest(self.tokens, edits, self.variants, self.spans, self.new_tokens, self.read_layer)

    @property
    def after(self) -> range:
        """The positions after the last edited span, of which the answer's is always one.

        Where the whole prompt is edited, they are all of its positions.
        """
        if not self.edits:
            return range(0)
        if (self.edits[-1].start, self.edits[-1].stop) == (0, len(self.tokens)):
            return range(len(self.tokens))
        return range(min(self.edits[-1].stop, len(self.tokens) - 1), len(self.tokens))
