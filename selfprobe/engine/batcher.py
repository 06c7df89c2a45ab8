"""From passes to the tasks that a runner hands to the model, for forced choices and for reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from selfprobe.engine.batch import Vector, lay_out
from selfprobe.engine.folding import folded
from selfprobe.engine.passes import Pass
from selfprobe.engine.plan import Limits, Row, passes_of, plan, tokens_in
from selfprobe.engine.staging import staged
from selfprobe.engine.traced.generation import report
from selfprobe.engine.traced.readings import MATCH_STEPS, read
from selfprobe.engine.traced.types import Batch, ReportBatch, Task
from selfprobe.engine.work import Work

_REPORTED = ("impact", "activation")
_GENERATED_TOGETHER = 64


class _Kind(NamedTuple):
    """What the passes of a batch have in common."""

    matched: bool
    """Matching takes ten forward passes."""
    new_tokens: int
    length: int
    """Layers that cannot be masked might also feel the padding that generation puts on the left."""
    layers: frozenset[int]
    """On NDIF, all of a batch's edited tokens cross the socket at each layer where any has an edit."""


def batches_of(work: Work, passes: Iterable[Pass], limits: Limits) -> list[list[Row]]:
    """Passes that need the same treatment, in batches."""
    kinds: dict[_Kind, list[Pass]] = defaultdict(list)
    for one in passes:
        length = len(one.tokens) if one.new_tokens and not limits.row else 0
        layers = frozenset(layer for edit in one.edits for layer in edit.layers if work.request.where.remote)
        kinds[_Kind(one.matched, one.new_tokens, length, layers)].append(one)
    batches: list[list[Row]] = []
    for kind, some in kinds.items():
        if not kind.new_tokens:
            batches += plan(some, limits, work.source.layout, _record(work, kind.matched))
            continue
        some.sort(key=lambda one: (len(one.tokens), one.tokens))
        size = max(1, min(limits.passes, _GENERATED_TOGETHER, 4 * limits.tokens // len(some[-1].tokens)))
        batches += [[[(one, 0)] for one in some[start : start + size]] for start in range(0, len(some), size)]
    return batches


def task_for(work: Work, rows: Sequence[Row], limits: Limits, vector: Vector | None = None) -> Task:
    """The task that gives the readings of `passes_of(rows)`, in that order."""
    first, vector = passes_of(rows)[0], vector or work.directions.vector
    if first.new_tokens:
        return {"read": report, "batch": _report_batch(work, rows, limits, vector)}
    batch = _relayed(lay_out(rows, work.source.layout, _record(work, first.matched), vector), limits)
    if limits.folds:
        batch = folded(batch)
    if limits.stage:
        batch = staged(batch, limits.stage)
    return {"read": read, "batch": batch}


def _relayed(batch: Batch, limits: Limits) -> Batch:
    return {**batch, "relay": limits.relay} if limits.relay else batch


def _report_batch(work: Work, rows: Sequence[Row], limits: Limits, vector: Vector) -> ReportBatch:
    layout, passes = work.source.layout, passes_of(rows)
    longest = max(len(passes[-1].tokens), passes[0].new_tokens)
    scored = max(1, min(limits.passes, limits.logits // layout["vocabulary"] // longest))
    parts = [lay_out(rows[at : at + scored], layout, _REPORTED, vector) for at in range(0, len(rows), scored)]
    place = {one.tokens: at for at, one in enumerate(passes) if not one.edits}
    twins = [replace(one, edits=()) for one in {one.tokens: one for one in passes if one.tokens not in place}.values()]
    place |= {one.tokens: at for at, one in enumerate(twins, len(passes))}
    return {
        "layout": layout,
        "parts": [_relayed(part, limits) for part in parts],
        "prompts": [list(one.tokens) for one in passes + twins],
        "twins": [place[one.tokens] for one in passes],
        "groups": lay_out(rows, layout, (), vector)["groups"],
        "new_tokens": passes[0].new_tokens,
        "stops": work.source.stops,
        "scored_together": scored,
        "folds": limits.folds,
    }


def computed_tokens(work: Work, rows: Sequence[Row]) -> int:
    """About how many tokens go through the model for a batch, every repeat included."""
    first = rows[0][0][0]
    repeats = MATCH_STEPS + 3 if first.matched else 2 if "impact" in work.record else 1
    return tokens_in(rows) * (repeats + 3 * bool(first.new_tokens)) + 2 * first.new_tokens * len(rows)


def _record(work: Work, matched: bool) -> tuple[str, ...]:
    return (*work.record, "impact") if matched and "impact" not in work.record else work.record
