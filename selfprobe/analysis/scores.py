"""Readouts, and each cell's accuracy and effect."""

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, at_option, cells, margin
from selfprobe.analysis.intervals import korn_graubard, t_interval
from selfprobe.analysis.reports import report_scores
from selfprobe.cube.schema import REPORT_SCORES, SCORES, blank, cell_dims, with_axes
from selfprobe.design.request import READOUTS
from selfprobe.errors import unknown

_VARIABLES = dict(zip(READOUTS, ("logprob", "variant_prob", "top_share", "top_variant_share"), strict=True))


def picks(values: np.ndarray, readout: str) -> np.ndarray:
    """How far each option was the answer, [trials, options], from the readout's variable. Ties share."""
    if readout.startswith("top"):
        return np.nan_to_num(values.astype(float))
    best = values == np.nanmax(values, 1, keepdims=True)
    return np.asarray(best / best.sum(1, keepdims=True))


def answers(cell: Cell) -> np.ndarray:
    """`picks` for a cell of a scored cube."""
    readout = cell.cube.attrs["readout"]
    return picks(cell[_VARIABLES[readout]], readout)


def score(cube: xr.Dataset, readout: str | None = None) -> xr.Dataset:
    """The cube with `correct`, `accuracy`, `effect` and the rest worked out under a readout."""
    readout = readout or cube.attrs["readout"]
    if readout not in READOUTS:
        raise unknown("readout", readout, READOUTS)
    cube = cube.transpose(*cell_dims(cube), "trial", ...)
    reports = "completion" in cube
    scores = report_scores(cube) if reports else _choice_scores(cube, readout)
    described = {
        name: (cube["done"].dims[: scores[name].ndim], scores[name], {"units": units, "description": description})
        for name, (units, description) in (REPORT_SCORES if reports else SCORES).items()
    }
    return cube.assign(described).assign_attrs(readout=readout)


def score_whole(cube: xr.Dataset, readout: str | None = None) -> xr.Dataset:
    """`score`, with every axis that a slice has lost put back."""
    return score(with_axes(cube), readout)


def _choice_scores(cube: xr.Dataset, readout: str) -> dict[str, np.ndarray]:
    done = cube["done"]
    scores = {name: blank(done.shape[:-1], "int32" if name.startswith("n_") else float) for name in SCORES}
    scores["correct"] = blank(done.shape, float)
    for cell in cells(cube):
        finished = cell.every_trial("done")
        picked = picks(cell.every_trial(_VARIABLES[readout])[finished], readout)
        correct = scores["correct"][cell.index]
        correct[finished] = at_option(picked, cell.every_trial("truth")[finished])
        options = (cell.every_trial("option_token") >= 0).sum(1)[cell.every_trial("planned")]
        found = {
            "chance": 1 / options[0] if options.min() == options.max() else (1 / options).mean(),
            "n_options": options.max(),
            "n_items": len(np.unique(cell["item"])),
            "n_wordings": len(np.unique(cell["wording"])),
        }
        if cell.counted.any():
            accuracy = korn_graubard(correct[cell.counted], cell.cluster)
            effect = t_interval(margin(cell["logprob"], cell["truth"]), cell.cluster)
            for name, values in (("accuracy", accuracy), ("effect", effect)):
                # Rounding far below any reading's precision leaves an exact null exact.
                found |= dict(zip((name, f"{name}_low", f"{name}_high"), map(_exact, values), strict=True))
            if abs(accuracy[0] - found["chance"]) < 1e-12:
                found["accuracy"] = found["chance"]
        for name, value in found.items():
            scores[name][cell.index] = value
    return scores


def _exact(value: float) -> float:
    return 0.0 if abs(value) < 1e-12 else value
