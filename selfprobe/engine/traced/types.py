"""What a trace is given. These are plain dicts at run time, so only annotations name them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from selfprobe.design.perturbations import Function
    from selfprobe.models.sites import Layout

Model = Any
"""An nnsight model."""
Readings = dict[str, Any]
"""By name, a tensor or a list with one entry for each pass of a batch."""


class Stretch(TypedDict):
    """Consecutive tokens of one span, under one edit."""

    row: int
    column: int
    count: int
    key: int
    """Seeds the span's draws."""
    offset: int
    """The place of the first of these tokens in its span."""
    strength: float
    owner: int
    """The first pass that has these tokens."""
    concept: int
    """For a direction, its place in the group's `vectors`."""
    random: bool
    """For a direction, whether a random one of the same norm stands in for it."""


class EditGroup(TypedDict):
    """Edits that one call of `function` can apply."""

    function: Function
    layers: tuple[int, ...]
    sites: tuple[str, ...]
    stretches: list[Stretch]
    vectors: list[list[Tensor]]
    """[layers][concepts]; empty unless the edit is a direction."""
    matched: bool
    scale: NotRequired[Tensor]
    """[passes]: the factors that matching has found."""
    unrandomized: NotRequired[bool]
    """Use each concept's own direction, even where a random one was asked for."""
    moved: NotRequired[list[tuple[int, int]]]
    """In a folded batch, the row and column to which each column has gone."""
    tensors: NotRequired[dict[torch.device, dict[str, Tensor]]]


class ScoredSpan(TypedDict):
    picks: list[int]
    tokens: list[int]


class Mean(TypedDict):
    """A block output to average over a pass's tokens."""

    layer: int
    places: list[int]


class Relay(TypedDict):
    """What the proof has learned of the blocks, for `relay.relay_block`."""

    scales: list[float]
    """The factor by which each block multiplies its output."""
    extras: int | None
    """How many further values a block returns beside its output; None if it returns no tuple."""


class Batch(TypedDict):
    """Passes as rows of tokens. A place is row x columns + column."""

    layout: Layout
    record: tuple[str, ...]
    tokens: list[list[int]]
    positions: list[list[int]]
    ends: list[list[int]]
    """For each token, the column after its last descendant."""
    branches: bool
    """Whether any row holds more than one prompt."""
    groups: list[EditGroup]
    picks: list[int]
    """The places whose logits are read. `answers`, `spans` and `after` index these, for each pass in order."""
    answers: list[int]
    variants: list[tuple[tuple[int, ...], ...]]
    spans: list[list[ScoredSpan]]
    after: list[list[int]]
    means: list[Mean]
    relay: NotRequired[Relay]
    stages: NotRequired[list[list[int]]]
    """For a batch of one row, the columns of each forward pass in turn."""
    fold: NotRequired[Any]
    """An `engine.folding.Fold`, in local runs alone."""


class ReportBatch(TypedDict):
    """Passes that go on to generate. Its rows are the passes, and then any unsteered twins not among them."""

    layout: Layout
    parts: list[Batch]
    """The passes' prompts, for the readings that need no generation."""
    prompts: list[list[int]]
    twins: list[int]
    """Each pass's unsteered row."""
    groups: list[EditGroup]
    new_tokens: int
    stops: list[int]
    scored_together: int
    folds: bool


class Task(TypedDict):
    """A batch, and the function that gives its readings."""

    read: Callable[[Model, Any, str], Readings]
    batch: Batch | ReportBatch


class ConceptSentences(TypedDict):
    having: list[list[int]]
    lacking: list[list[int]]
    layers: list[int]


class ContrastTask(TypedDict):
    layout: Layout
    concepts: dict[str, ConceptSentences]


class Contrast(TypedDict):
    difference: Tensor
    """Of the mean block outputs on the sentences with the concept and on those without."""
    token_norm: float
    """The median norm of a token."""
    echostate_norm: float


class Probe(TypedDict):
    """What the proof runs. The last pick of each of `ways` is the first of `whole`."""

    tokens: list[int]
    """A short prompt, on which each block is checked."""
    whole: Batch
    """One pass alone, and the same with more tokens after it."""
    ways: dict[str, Batch]
    """The same pass under each way of sharing work."""
    relays: bool


class Proof(TypedDict):
    """What a model has shown. Errors are relative, in the logits."""

    dtype: str
    bad_block: int | None
    """The first that is not as assumed."""
    relay: Relay | None
    finite: bool
    leak: float
    errors: dict[str, float]
    """Of each of the probe's ways."""
