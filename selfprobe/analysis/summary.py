"""A cube in plain words and builtins: its cells, what they show, and reasons for doubt."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.analysis import steering
from selfprobe.analysis.cells import Cell, cells, plain
from selfprobe.analysis.checks import LOW_MASS, STATED
from selfprobe.analysis.protocol_scores import further_scores, learning
from selfprobe.analysis.reports import report_row
from selfprobe.analysis.scores import picks, score_whole
from selfprobe.cube.combine import failures, labels
from selfprobe.cube.schema import AXES, DOSES, SCORES, attribute, by_model

Row = dict[str, Any]

_ONE_ANSWER = 0.95
_TIES = 0.05
_FEW_CLUSTERS = 5
_MATCH = 0.1


def summarize(cube: xr.Dataset, readout: str | None = None, *, choice: xr.Dataset | None = None) -> dict[str, Any]:
    """What `selfprobe show --json` prints: `cells`, `findings` and `warnings`. NaN becomes None.

    A `steer` cube also has `contrasts` and `ranks`, and one of reports has `dissociation`, for which
    `choice` may be a cube of task=choice.
    """
    scored = score_whole(cube, readout)
    every = [cell for cell in cells(scored) if not steering.is_repeat(cell)]
    reports = "completion" in scored
    rows = [_row(cell) for cell in every]
    if scored.attrs["scores"] == "icl":
        by_place = {tuple(cell.where.values()): cell for cell in every}
        for cell, row in zip(every, rows, strict=True):
            main = by_place.get(tuple((cell.where | {"condition": "main"}).values()))
            if main and cell.setting("condition") == "swapped":
                row["scores"] |= learning(main, cell)
    varying = [name for name in every[0].where if scored.sizes[name] > 1] if every else []
    summary = {
        "protocol": scored.attrs["protocol"],
        "question": scored.attrs["question"],
        "path": cube.encoding.get("source"),
        "seed": int(scored.attrs["seed"]),
        "readout": scored.attrs["readout"],
        "settings": attribute(scored, "settings"),
        "doses": {
            name: dict(zip(scored["model"].values, scored[name].values.tolist(), strict=True))
            for name in DOSES
            if name in scored.coords
        },
        "dimensions": list(every[0].where) if every else [],
        "planned": int(scored["planned"].sum()),
        "done": int(scored["done"].sum()),
        "cells": rows,
        "findings": list(_leaks(rows) if reports else _findings(scored, every, rows, varying)),
        "warnings": list(_warnings(scored, every, rows, varying)),
    }
    if scored.attrs["scores"] == "steer":
        summary |= {"contrasts": steering.contrasts(every), "ranks": steering.ranks(every)}
    if reports or choice is not None:
        summary["dissociation"] = steering.dissociation(every, None if choice is None else score_whole(choice, readout))
    return dict(plain(summary))


def _row(cell: Cell) -> Row:
    row = {name: cell.setting(name) for name in AXES} | cell.where
    if "completion" in cell.cube:
        return row | report_row(cell)
    row |= {name: cell.every_trial(name).item() for name in SCORES if name != "correct"}
    row |= {"n_trials": int(cell.counted.sum()), "scores": further_scores(cell)}
    if not row["n_trials"]:
        return row | dict.fromkeys(("option_mass", "tie_rate", "top_token")) | {"result": "not run"}
    picked = picks(cell["logprob"], "option")
    token = Counter(cell["top_token"].tolist()).most_common(1)[0][0]
    # Under the `top` readouts any other token is wrong too, so a low score is no aversion to the truth.
    above = row["accuracy_low"] > row["chance"]
    below = row["accuracy_high"] < row["chance"] and not cell.cube.attrs["readout"].startswith("top")
    return row | {
        "option_mass": float(cell["option_mass"].mean()),
        "tie_rate": float((picked.max(1) < 1).mean()),
        "top_token": attribute(cell.cube, "tokens").get(cell.setting("model"), {}).get(str(token)),
        "result": "above chance" if above else "below chance" if below else "undecided",
    }


def _name(cell: Cell, dims: list[str]) -> str:
    return ", ".join(f"{dim} {cell.where[dim]}" for dim in dims)


def _findings(cube: xr.Dataset, every: list[Cell], rows: list[Row], varying: list[str]) -> Iterator[str]:
    """One sentence for each condition, in each model."""
    described = attribute(cube, "conditions")
    families: dict[tuple[str, str], list[tuple[Cell, Row]]] = defaultdict(list)
    for cell, row in zip(every, rows, strict=True):
        if row["n_trials"]:
            families[row["model"], row["condition"]].append((cell, row))
    within = [dim for dim in varying if dim not in ("model", "condition")]
    for (model, condition), members in families.items():
        parts = []
        for result, best in (("above chance", max), ("below chance", min)):
            if found := [member for member in members if member[1]["result"] == result]:
                cell, row = best(found, key=lambda member: member[1]["accuracy"])
                figure = f"{row['accuracy']:.0%} of {row['n_trials']} trials, where chance is {row['chance']:.0%}"
                tied = sum(other["accuracy"] == row["accuracy"] for _, other in found) > 1
                lead = "nowhere more than at" if tied else "most of all at"
                parts.append(
                    f"{result} in {len(found)} of {len(members)} cells, {lead} {_name(cell, within)} ({figure})"
                    if within
                    else f"{result} ({figure})"
                )
        if not parts:
            most = max(row["accuracy_high"] for _, row in members)
            parts = [f"no evidence of better than chance; the intervals leave room for up to {most:.0%}"]
            if leaning := sum(row["effect_low"] > 0 for _, row in members):
                parts.append(
                    f"`effect` alone is above 0 in {leaning} of {len(members)} cells, which is weaker evidence"
                )
        about = f" ({described[condition]})" if described.get(condition) else ""
        who = f"{model}, " if "model" in varying else ""
        yield f"{who}{condition}{about}: {'; '.join(parts)}."


def _leaks(rows: list[Row]) -> Iterator[str]:
    """One sentence for each condition of a report, in each model, over the strengths above 0."""
    for model, condition in dict.fromkeys((row["model"], row["condition"]) for row in rows):
        some = [row for row in rows if (row["model"], row["condition"]) == (model, condition)]
        some = [row for row in some if row["strength"]] or some
        if condition == "stated":  # which has no edit, and so is the same at every layer and strength
            some = [row for row in some if (row["layer"], row["strength"]) == (some[0]["layer"], some[0]["strength"])]
        total = {name: sum(row[name] for row in some) for name in ("n_trials", "hits", "fluent_hits", "baseline_hits")}
        yield (
            f"{model}, {condition}: concept words in {total['hits']} of {total['n_trials']} completions, "
            f"{total['fluent_hits']} of them fluent; in {total['baseline_hits']} of their baselines."
        )
    yield "A hit shows that words leaked into the text, not that the model noticed anything."


def _steering_doubts(cell: Cell, row: Row) -> Iterator[tuple[str, str]]:
    if "match_ratio" in cell.cube and (missed := int((abs(cell["match_ratio"] - 1) > _MATCH).sum())):
        yield "Some matched directions missed the concept's impact by over 10%", f"{missed} trials"
    if (
        "fluent" in row
        and (cell["activation_layer"] < np.maximum(cell["target_layer"], cell.every_trial("first_layer"))).any()
    ):
        yield (
            "read_layer comes before the steered layer, so activation_divergence is 0",
            f"layer {cell['activation_layer'].min()}",
        )
    if "fluent" in row and row["fluent"] < row["n_trials"] / 2:
        yield "Most completions are not fluent", f"{row['fluent']} of {row['n_trials']} are"


def _doubts(cell: Cell, row: Row) -> Iterator[tuple[str, str]]:
    """Reasons to doubt a cell: what is wrong, and this cell's figure."""
    yield from _steering_doubts(cell, row)
    if "completion" in cell.cube:
        return
    if row["option_mass"] < LOW_MASS:
        yield (
            "The model is not answering the question: most of its probability is off the options",
            f"{row['option_mass']:.0%} on them, and its commonest next token is {row['top_token']!r}",
        )
    shares = picks(cell["logprob"], "option").mean(0)
    if shares.max() >= _ONE_ANSWER and row["n_items"] >= 4:
        favourite = cell["option_text"][0, shares.argmax()]
        yield (
            "The model gives nearly the same answer whatever it is shown",
            f"{favourite!r} in {shares.max():.0%} of trials",
        )
    if row["tie_rate"] > _TIES:
        yield (
            "Options often tie and share the credit, as half precision makes them do",
            f"{row['tie_rate']:.0%} of trials",
        )
    if row["condition"] == "stated" and row["accuracy"] < STATED:
        yield (
            "The model errs even when the text states the answer, so a null result from it means little",
            f"{row['accuracy']:.0%} right",
        )
    first, whole = cell.every_trial("first_layer"), "task" in cell.cube.coords and cell.setting("task") == "choice"
    if (
        first == cell.every_trial("n_layers") - 1
        and first > 0
        and (cell["span_perturbation"] != "").any()
        and not whole
    ):
        yield (
            "An edit in the last layer cannot reach the answer, as no attention comes after it",
            f"layer {first}",
        )
    if cell.cluster.max() + 1 < _FEW_CLUSTERS:
        yield (
            "There are too few items or wordings for a useful interval",
            f"{cell.cluster.max() + 1} clusters",
        )
    elif row["n_wordings"] == 1:
        yield (
            "With one wording, intervals cluster by item and hold for that wording alone",
            f"{row['n_items']} items",
        )


def _warnings(cube: xr.Dataset, every: list[Cell], rows: list[Row], varying: list[str]) -> Iterator[str]:
    if missing := int((cube["planned"] & ~cube["done"]).sum()):
        yield f"{missing:,} planned trials are not done, and only whole items count. Run the same command to go on."
    for model, reason in failures(cube).items():
        yield f"{model} failed: {reason}"
    for model in labels(cube, "model"):
        yield from (f"{model}: {note}" for note in by_model(cube, "notes").get(model, []))
    if any((np.diff(cell.every_trial("planned").astype(int)) > 0).any() for cell in every):
        yield "Items are missing between those that are here, as in a shard. Merge all the shards before you conclude."
    doubts: dict[str, list[tuple[Cell, str]]] = defaultdict(list)
    for cell, row in zip(every, rows, strict=True):
        for what, figure in _doubts(cell, row) if row["n_trials"] else ():
            doubts[what].append((cell, figure))
    for what, found in doubts.items():
        cell, figure = found[0]
        where = f"in {len(found)} of {len(rows)} cells; at {_name(cell, varying)}: " if varying else ""
        yield f"{what} ({where}{figure})."
