"""Rows written out as a batch: the builtins and functions that the trace takes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.passes import Aim, Placed
from selfprobe.engine.plan import Row, width
from selfprobe.models.sites import Layout

Batch = dict[str, Any]


def lay_out(
    rows: Sequence[Row], layout: Layout, record: Sequence[str] = (), vector: Callable[[Aim, int], Tensor] | None = None
) -> Batch:
    """`tokens`, `positions` and `ends` are [rows][columns]. `picks` are the (row, column) pairs whose
    logits are needed; `answers`, `spans` and `after` index them, for each pass in order. `vector` gives
    what a direction adds at a layer."""
    size = max(map(width, rows))
    batch: Batch = {"layout": layout, "record": tuple(record), "branches": False}
    batch |= {name: [] for name in ("tokens", "positions", "ends", "answers", "variants", "spans", "after", "means")}
    groups: dict[tuple[Any, ...], list[tuple[Placed, tuple[Any, ...], int]]] = {}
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
                    kind = edit.perturbation, edit.layers, edit.sites, bool(edit.aim and edit.aim.matched)
                    groups.setdefault(kind, []).append((edit, run, len(batch["answers"])))
            batch["answers"] += pick(number, path[-1:])
            batch["variants"].append(one.variants)
            if "span-logprob" in record:
                # A token is predicted at the position before it, so the prompt's first has no score.
                scored = [(max(start, 1), stop) for start, stop in one.spans]
                batch["spans"].append([(pick(number, path[a - 1 : b - 1]), list(one.tokens[a:b])) for a, b in scored])
            if "impact" in record:
                batch["after"].append(pick(number, [path[position] for position in one.after]))
            if "activation" in record:
                batch["means"].append((one.read_layer, number, path))
        padding = [0] * (size - len(tokens))
        batch["tokens"].append(tokens + padding)
        batch["positions"].append(positions + padding)
        batch["ends"].append(ends)
    batch["picks"] = list(picks)
    batch["groups"] = [_group(members, vector) for members in groups.values()]
    return batch


def _group(members: list[tuple[Placed, tuple[Any, ...], int]], vector: Callable[[Aim, int], Tensor] | None) -> Batch:
    """Edits that one call can apply. A run is (row, column, count, key, offset, strength)."""
    first = members[0][0]
    group: Batch = {"function": first.perturbation.function, "layers": first.layers, "sites": first.sites}
    group |= {"runs": [run for _, run, _ in members], "matched": bool(first.aim and first.aim.matched)}
    if aims := [edit.aim for edit, _, _ in members if edit.aim]:
        assert vector is not None
        # Each vector is listed once for each layer, and `aims` says which is a run's.
        distinct = {(aim.concept, aim.unit): aim for aim in aims}
        group["vectors"] = [[vector(aim, layer) for aim in distinct.values()] for layer in first.layers]
        group["aims"] = [list(distinct).index((aim.concept, aim.unit)) for aim in aims]
        group |= {"random": torch.tensor([aim.random for aim in aims]), "owners": [owner for _, _, owner in members]}
    return group
