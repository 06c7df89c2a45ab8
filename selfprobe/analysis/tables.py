"""A scored cube as flat rows, with None for what is missing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, cells, margin, plain
from selfprobe.analysis.reports import report_row
from selfprobe.analysis.scores import score_whole
from selfprobe.analysis.steering import is_repeat
from selfprobe.cube.schema import DOSES, SCORES

Row = dict[str, Any]


def cell_row(cell: Cell) -> Row:
    row = cell.where | {name: cell.every_trial(name).item() for name in DOSES if name in cell.cube.coords}
    if "completion" in cell.cube:
        return row | {name: value for name, value in report_row(cell).items() if name != "sample"}
    row |= {"readout": cell.cube.attrs["readout"], "n_trials": int(cell.counted.sum())}
    row |= {name: cell.every_trial(name).item() for name in SCORES if name != "correct"}
    return row | {"option_mass": float(cell["option_mass"].mean()) if row["n_trials"] else np.nan}


def cell_rows(cube: xr.Dataset) -> list[Row]:
    return [plain(cell_row(cell)) for cell in cells(score_whole(cube)) if not is_repeat(cell)]


def trial_rows(cube: xr.Dataset) -> Iterator[Row]:
    """The trials of whole items. A variable over options or spans gets a numbered column for each."""
    cube = score_whole(cube)
    names = [
        str(name)
        for name, one in cube.data_vars.items()
        if "trial" in one.dims[-2:] and name not in ("planned", "done", "item_hash", "prompt_hash")
    ]
    for cell in cells(cube):
        if is_repeat(cell) or not cell.counted.any():
            continue
        columns = {"trial": cell["trial"]}
        for name in names:
            values = cell[name]
            columns |= {name: values} if values.ndim == 1 else {f"{name}_{at}": one for at, one in enumerate(values.T)}
        if "logprob" in cube:
            columns["effect"] = margin(cell["logprob"], cell["truth"])
        for row in zip(*(one.tolist() for one in columns.values()), strict=True):
            yield plain(cell.where | dict(zip(columns, row, strict=True)))
