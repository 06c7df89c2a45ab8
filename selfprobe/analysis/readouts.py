"""What counts as a model's answer."""

import numpy as np

from selfprobe.analysis.cells import Cell
from selfprobe.design.request import READOUTS

VARIABLES = dict(zip(READOUTS, ("logprob", "variant_prob", "top_share", "top_variant_share"), strict=True))


def picks(values: np.ndarray, readout: str) -> np.ndarray:
    """How far each option was the answer, [trials, options], from the readout's variable. Ties share."""
    if readout.startswith("top"):
        return np.asarray(np.nan_to_num(values.astype(float)))
    best = values == np.nanmax(values, 1, keepdims=True)
    return np.asarray(best / best.sum(1, keepdims=True))


def answers(cell: Cell) -> np.ndarray:
    """`picks` for a cell of a scored cube."""
    readout = cell.cube.attrs["readout"]
    return picks(cell[VARIABLES[readout]], readout)
