"""A concept set against its controls: paired contrasts, its rank among fixed directions, and dissociation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, cells, margin
from selfprobe.analysis.intervals import clusters, share_difference
from selfprobe.analysis.reports import divergence
from selfprobe.analysis.scores import answers
from selfprobe.errors import InputError

Row = dict[str, Any]

CONTROLS = ("random", "matched", "flipped")
_FIXED = "random_direction"
_INTERNALS_MOVED = 1e-3
_MUST_SHARE = ("model", "layer", "strength", "condition", "strength_unit")


def is_repeat(cell: Cell) -> bool:
    """Only the random conditions vary with `random_direction`; the others are one cell many times over."""
    at = dict(zip(cell.where, cell.index, strict=True))
    return at.get(_FIXED, 0) > 0 and cell.setting("condition") not in ("random", "matched")


def _families(every: Sequence[Cell]) -> Iterator[tuple[Cell, str, list[Cell]]]:
    """Each steered `concept` cell, with a control's name and its cells: one, or one for each fixed direction."""
    found: dict[tuple[Any, ...], dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in every:
        if cell.counted.any() and cell.setting("strength"):
            place = tuple(value for name, value in cell.where.items() if name not in ("condition", _FIXED))
            found[place][cell.setting("condition")].append(cell)
    for family in found.values():
        yield from ((cell, name, family[name]) for cell in family["concept"][:1] for name in CONTROLS if family[name])


def _place(cell: Cell, *without: str) -> Row:
    return {name: value for name, value in cell.where.items() if name not in (_FIXED, *without)}


def _on_shared_trials(members: Sequence[Cell]) -> np.ndarray:
    """Which trials count in all of these cells, which share their items by construction."""
    return np.asarray(np.logical_and.reduce([cell.counted for cell in members]))


def contrasts(every: Sequence[Cell]) -> list[Row]:
    """The concept's hit rate or accuracy less a control's, on the same items."""
    rows = []
    for cell, name, controls in _families(every):
        measure, shared = (
            "concept_hit" if "concept_hit" in cell.cube else "correct",
            _on_shared_trials([cell, *controls]),
        )
        if shared.any():
            own = cell.every_trial(measure)[shared]
            other = np.mean([control.every_trial(measure)[shared] for control in controls], 0)
            cluster = clusters(cell.every_trial("wording")[shared], cell.every_trial("item")[shared])
            value, low, high = share_difference(own - other, cluster)
            figures = {"concept_rate": own.mean(), "control_rate": other.mean(), "difference": value}
            figures |= {"low": low, "high": high}
            rows.append(_place(cell, "condition") | {"control": name} | {k: float(v) for k, v in figures.items()})
    return rows


def ranks(every: Sequence[Cell]) -> list[Row]:
    """Each concept's place among the fixed random directions, 1 being the best. Ties count against it."""
    rows = []
    for cell, name, controls in _families(every):
        controls = [control for control in controls if control.setting(_FIXED) != "none"]
        shared = _on_shared_trials([cell, *controls])
        if name == "flipped" or len(controls) < 2 or not shared.any():
            continue
        if "concept_hit" in cell.cube:
            values = np.array([one.every_trial("concept_hit")[shared] for one in (cell, *controls)])
            by_concept = {cell.setting("concept"): values.mean(1)}
        else:
            truth, group = cell.every_trial("truth")[shared], cell.every_trial("group")[shared]
            values = np.array([margin(one.every_trial("logprob")[shared], truth) for one in (cell, *controls)])
            by_concept = {concept: values[:, group == concept].mean(1) for concept in sorted(set(group))}
        for concept, means in by_concept.items():
            rank = int((means >= means[0]).sum())
            figures = {"concept": concept, "control": name, "rank": rank, "of": len(means), "p": rank / len(means)}
            rows.append(_place(cell, "condition") | figures)
    return rows


def dissociation(every: Sequence[Cell], choice: xr.Dataset | None) -> list[Row]:
    """Among fluent completions, how often the internals and the text moved while the report did not."""
    choices = _choices(every[0].cube, choice) if choice is not None else {}
    rows = []
    for cell in every:
        if not cell.counted.any() or not cell.setting("strength") or cell.setting("condition") == "stated":
            continue
        fluent, bar = cell["fluent"] == 1, _unrelated(cell)
        internals = cell["activation_divergence"][fluent] > _INTERNALS_MOVED
        moved = internals & (cell["output_divergence"][fluent] >= bar)
        right, false = choices.get(
            (*(cell.setting(name) for name in _MUST_SHARE), cell.setting("concept")), (np.nan, np.nan)
        )
        # A state that the model picks whatever is added is no report of this one.
        reported = 0.0 if right <= false else (right - false) / (1 - false)
        shares = {
            "internals_moved": internals,
            "both_moved": moved,
            "moved_without_hit": moved & (cell["concept_hit"][fluent] == 0),
        }
        row = {name: float(one.mean()) if len(one) else np.nan for name, one in shares.items()}
        if np.isnan(bar):
            row |= {"both_moved": np.nan, "moved_without_hit": np.nan}
        row |= {
            "choice_right": right,
            "choice_false": false,
            "moved_without_choice": row["both_moved"] * (1 - reported),
        }
        rows.append(cell.where | {"coherent": int(fluent.sum()), "unrelated": bar} | row)
    if choice is not None and all(np.isnan(row["choice_right"]) for row in rows):
        raise InputError(
            f"The two cubes have no cell in common. Run both with the same {', '.join(_MUST_SHARE)} and concepts."
        )
    return rows


def _unrelated(cell: Cell) -> float:
    """The divergence that 95% of pairs of baselines to different prompts reach."""
    baselines = dict(zip(cell["prompt"], cell["baseline"], strict=True)).values()
    found = [divergence(*pair) for pair in combinations(islice(baselines, 16), 2)]
    return float(np.quantile(found, 0.05)) if found else np.nan


def _choices(report: xr.Dataset, choice: xr.Dataset) -> dict[tuple[Any, ...], tuple[float, float]]:
    """How often `choice` picked each concept when it was the truth, and when another was."""
    if "completion" not in report or "task" not in choice.coords or choice["task"].item() != "choice":
        raise InputError("Dissociation takes a cube of steer's task=report, and then one of task=choice.")
    picked: dict[tuple[Any, ...], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for cell in cells(choice):
        for concept in set(cell["group"]):
            said = (answers(cell) * (cell["option_label"] == concept)).sum(1)
            right, false = picked[(*(cell.setting(name) for name in _MUST_SHARE), concept)]
            right.extend(said[cell["group"] == concept])
            false.extend(said[cell["group"] != concept])
    return {key: (float(np.mean(right)), float(np.mean(false))) for key, (right, false) in picked.items()}
