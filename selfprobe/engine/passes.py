"""A pass: tokens under edits. Trials and cells that come to the same pass are computed once."""

from dataclasses import dataclass
from functools import cached_property

from selfprobe.design.perturbations import Perturbation
from selfprobe.hashing import digest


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


@dataclass(frozen=True)
class Pass:
    tokens: tuple[int, ...]
    edits: tuple[Placed, ...] = ()
    variants: tuple[tuple[int, ...], ...] = ()
    """Each option's tokens, its own first."""
    spans: tuple[tuple[int, int], ...] = ()

    @cached_property
    def digest(self) -> str:
        """The same in another process, if and only if the readings would be."""
        edits = [
            (
                e.start,
                e.stop,
                e.perturbation.name,
                e.perturbation.source,
                e.strength,
                e.layers,
                e.sites,
                e.key,
            )
            for e in self.edits
        ]
        return digest(self.tokens, edits, self.variants, self.spans)

    @property
    def after(self) -> range:
        """The positions after the last edited span, of which the answer's is always one."""
        if not self.edits:
            return range(0)
        return range(min(self.edits[-1].stop, len(self.tokens) - 1), len(self.tokens))
