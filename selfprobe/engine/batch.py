"""Rows written out as a batch: the builtins and functions that the trace takes."""

from collections.abc import Sequence
from typing import Any

from selfprobe.engine.plan import Row, width
from selfprobe.models.sites import Layout

Batch = dict[str, Any]


def lay_out(rows: Sequence[Row], layout: Layout, record: Sequence[str] = ()) -> Batch:
    """`tokens`, `positions` and `ends` are [rows][columns]. `picks` are the (row, column) pairs whose
    logits are needed; `answers`, `spans` and `after` index them, for each pass in order."""
    size = max(map(width, rows))
    batch: Batch = {"layout": layout, "record": tuple(record), "branches": False}
    batch |= {name: [] for name in ("tokens", "positions", "ends", "answers", "variants", "spans", "after")}
    groups: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}
    picks: dict[tuple[int, int], int] = {}

    def pick(row: int, columns: list[int]) -> list[int]:
        return [picks.setdefault((row, column), len(picks)) for column in columns]

    for number, row in enumerate(rows):
        tokens: list[int] = []
        positions: list[int] = []
        ends = list(range(1, size + 1))
        path: list[int] = []  # the column of each position of the pass
        for one, shared in row:
            batch["branches"] |= shared < len(path)
            path = [*path[:shared], *range(len(tokens), len(tokens) + len(one.tokens) - shared)]
            tokens += one.tokens[shared:]
            positions += range(shared, len(one.tokens))
            for column in path:
                ends[column] = len(tokens)
            for edit in one.edits:
                first = max(edit.start, shared)
                if first < edit.stop:
                    run = (
                        number,
                        path[first],
                        edit.stop - first,
                        edit.key,
                        first - edit.start,
                        edit.strength,
                    )
                    groups.setdefault((edit.perturbation.function, edit.layers, edit.sites), []).append(run)
            batch["answers"] += pick(number, path[-1:])
            batch["variants"].append(one.variants)
            if "span-logprob" in record:
                # A token is predicted at the position before it, so the prompt's first has no score.
                scored = [(max(start, 1), stop) for start, stop in one.spans]
                batch["spans"].append([(pick(number, path[a - 1 : b - 1]), list(one.tokens[a:b])) for a, b in scored])
            if "impact" in record:
                batch["after"].append(pick(number, [path[position] for position in one.after]))
        padding = [0] * (size - len(tokens))
        batch["tokens"].append(tokens + padding)
        batch["positions"].append(positions + padding)
        batch["ends"].append(ends)
    batch["picks"] = list(picks)
    batch["groups"] = [
        {"function": function, "layers": layers, "sites": sites, "runs": runs}
        for (function, layers, sites), runs in groups.items()
    ]
    return batch
