"""A cube as a CSV or LaTeX table."""

import csv
import os
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, TextIO

import xarray as xr

from selfprobe.analysis.tables import Row, cell_rows, trial_rows
from selfprobe.cube.storage import WriteError, claim, output, replacing
from selfprobe.errors import InputError, unknown
from selfprobe.presenting.echostate import echostate_rows
from selfprobe.presenting.wording import cell_table

FORMATS = {"cells": cell_rows, "trials": trial_rows, "echostate": echostate_rows}
_LATEX = {one: f"\\{one}" for one in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {
    char: f"\\text{name}{{}}"
    for char, name in zip("\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True)
}


def export(cube: xr.Dataset, path: str | os.PathLike[str], *, format: str = "cells") -> None:
    """Write a .csv with a row for each of the `cells` or `trials`, or as `echostate` does; or a .tex of the cells."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    path = output(path)
    allowed = (".csv", ".tex") if format == "cells" else (".csv",)
    if path.suffix.lower() not in allowed:
        raise InputError(f"Cannot export {format} to {path}. Give a name that ends in {' or '.join(allowed)}.")
    rows = iter(FORMATS[format](cube))
    if not cube["done"].any() or (first := next(rows, None)) is None:
        raise InputError("This cube has no finished trials. Run its command again to go on.")
    with claim(path):
        try:
            with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                if path.suffix.lower() == ".tex":
                    _latex(file, cube)
                else:
                    _csv(file, list(first), chain([first], rows))
        except OSError as error:
            raise WriteError(f"Could not write {path}: {error.strerror}.") from error


def as_text(value: Any) -> Any:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and (value.lstrip().startswith((*"=+-@",)) or value.startswith(("\t", "\r")))
    return f"'{value}" if risky else value


def _csv(file: TextIO, names: list[str], rows: Iterable[Row]) -> None:
    writer = csv.DictWriter(file, names)
    writer.writeheader()
    writer.writerows({name: as_text(value) for name, value in row.items()} for row in rows)


def _latex(file: TextIO, cube: xr.Dataset) -> None:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in re.sub(r"[\s\x00-\x1f]+", " ", text))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escaped, cells)) + " \\\\\n"

    table = cell_table(cube)
    columns = "l" * table.labels + "r" * (len(table.headers) - table.labels)
    file.write(
        f"% Needs \\usepackage{{booktabs}}. {escaped(table.caption)}\n\\begin{{tabular}}{{{columns}}}\n\\toprule\n"
    )
    file.write(line(table.headers) + "\\midrule\n" + "".join(map(line, table.rows)) + "\\bottomrule\n\\end{tabular}\n")
