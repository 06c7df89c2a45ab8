"""From passes to the batches that a runner hands to the model, for forced choices and for reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from selfprobe.engine.batch import Batch, lay_out
from selfprobe.engine.folding import folded
from selfprobe.engine.generation import report
from selfprobe.engine.passes import Pass
from selfprobe.engine.plan import LOGITS, Limits, Row, passes_of, plan, tokens_in
from selfprobe.engine.trace import MATCH_STEPS, read
from selfprobe.engine.work import Work

_REPORTED = ("impact", "activation")
_GENERATED_TOGETHER = 64


def batches_of(work: Work, passes: Iterable[Pass], limits: Limits) -> list[list[Row]]:
    """Passes that need the same treatment, in batches. Matching takes ten passes, so it is kept apart."""
    kinds: dict[tuple[bool, int, int], list[Pass]] = defaultdict(list)
    for one in passes:
        # Layers that cannot be masked might also feel the padding that generation puts on the left.
        length = len(one.tokens) if one.new_tokens and not limits.row else 0
        kinds[one.matched, one.new_tokens, length].append(one)
    batches: list[list[Row]] = []
    for (matched, new_tokens, _), some in kinds.items():
        if not new_tokens:
            batches += plan(some, limits, work.source.layout, _record(work, matched))
            continue
        some.sort(key=lambda one: (len(one.tokens), one.tokens))
        size = max(1, min(limits.passes, _GENERATED_TOGETHER, 4 * limits.tokens // len(some[-1].tokens)))
        batches += [[[(one, 0)] for one in some[start : start + size]] for start in range(0, len(some), size)]
    return batches


def batch_for(work: Work, rows: Sequence[Row], limits: Limits) -> Batch:
    """`batch["read"](model, batch, dtype)` gives the readings of `passes_of(rows)`, in that order."""
    layout, passes, vector = work.source.layout, passes_of(rows), work.directions.vector
    if not passes[0].new_tokens:
        batch = lay_out(rows, layout, _record(work, passes[0].matched), vector) | {"read": read}
        return folded(batch) if limits.folds else batch
    scored = max(
        1, min(limits.passes, LOGITS // layout["vocabulary"] // max(len(passes[-1].tokens), passes[0].new_tokens))
    )
    place = {one.tokens: at for at, one in enumerate(passes) if not one.edits}
    twins = [replace(one, edits=()) for one in {one.tokens: one for one in passes if one.tokens not in place}.values()]
    place |= {one.tokens: at for at, one in enumerate(twins, len(passes))}
    return {
        "read": report,
        "layout": layout,
        "parts": [lay_out(rows[at : at + scored], layout, _REPORTED, vector) for at in range(0, len(rows), scored)],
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
