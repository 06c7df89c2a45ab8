"""`plot`: from a cube and a user's choices to a figure, and the numbers in it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selfprobe import files
from selfprobe.analysis.cells import Row
from selfprobe.analysis.scoring import score_whole
from selfprobe.cube import storage
from selfprobe.errors import InputError, unknown
from selfprobe.reporting import sheet
from selfprobe.reporting.charts import Chart, Panel, footnote
from selfprobe.reporting.format import Renaming
from selfprobe.reporting.kinds import KINDS, OF_THEIR_OWN, Subject
from selfprobe.reporting.margins import check_charts
from selfprobe.reporting.pivot import Listed, finished, listed
from selfprobe.reporting.tables import as_csv, guarded

MOST_PANELS = 24
_FORMATS = ("png", "svg", "pdf")
_INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
_SMALLEST, _LARGEST = 1.5, 40


@files.command()
def plot(
    cube: storage.Given,
    out: files.PathLike | None = None,
    *,
    kind: str | None = None,
    check: str | None = None,
    controls: storage.Given | Iterable[storage.Given] = (),
    select: Mapping[str, Any] | None = None,
    measure: str | None = None,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: Listed = (),
    pool: Listed = (),
    size: str | Sequence[float] | None = None,
    title: str | None = None,
    rename: Mapping[Any, str] | None = None,
    ax: Axes | Iterable[Axes] | None = None,
    csv: files.PathLike | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw a cube, and return the matplotlib figure. A dimension that is given no place becomes lines or panels.

    Args:
        cube: A cube, a slice of one, or its file.
        out: A .png, .svg or .pdf file to write as well.
        kind: The kind of figure; by default the first that suits the cube.
        check: In place of a kind, draw this check's comparisons against their margins, such as "follows_the_question".
        controls: Other cubes, from which that check may take controls.
        select: For some dimensions, the labels to keep.
        measure: What to draw, such as "effect"; by default the accuracy, or the cube's own rate or shift.
        x: The dimension that goes across.
        y: The dimension that goes down. With `x`, it makes a heatmap.
        hue: The dimension that has a line for each label.
        col: The dimensions that have a panel for each label.
        pool: The dimensions to average over. No other is.
        size: The width and height in inches, or text such as "8x6cm".
        title: In place of the usual one. "" leaves out the title and the note under the figure.
        rename: Your own words for some labels, dimensions or the measure, by the text that they replace.
        ax: Axes of your own to draw into, one for each panel.
        csv: A .csv file to write the figure's numbers to.
        overwrite: Whether to replace a file that `plot` did not write.

    Example:
        selfprobe.plot(cube, "effect.pdf", measure="effect", x="strength", hue="model", size=(3.3, 2.5))
    """
    path, table, inches = _output(out, _FORMATS, "draw to"), _output(csv, ("csv",), "write numbers to"), _size(size)
    if ax is not None and (size is not None or title is not None):
        raise InputError("With ax, the figure is yours: set its size and title on it, and leave them out here.")
    if check and any((kind, measure, x, y, hue, col, pool)):
        raise InputError("A check has values and axes of its own. Leave out --kind, --measure and the dimensions.")
    if controls and not check:
        raise InputError("Only a check takes controls. Name one with --check, or merge the cubes.")
    whole = score_whole(storage.one(cube))
    subject = Subject(whole, finished(whole, select), measure, listed(pool), listed(hue) + listed(col))
    words = Renaming(rename)
    if check:
        drawn = check_charts(subject, check, storage.several(controls) if controls else [], words)
    else:
        drawn = _charts(subject, kind, x=x, y=y, hue=hue, col=listed(col))
    charts = [replace(chart, words=words) for chart in drawn]
    panels = [panel for chart in charts for panel in chart.panels]
    if len(panels) > MOST_PANELS:
        raise InputError(
            f"That would take {len(panels)} panels, such as '{panels[0].title}'; the limit is {MOST_PANELS}. "
            "Narrow it with --select DIMENSION=LABEL."
        )
    if ax is None:
        heading = f"{whole.attrs['protocol']}: {charts[0].title}" if title is None else title
        figure: Figure = sheet.laid_out(panels, heading, footnote(charts) if heading else "", inches)
    else:
        figure = _into(panels, ax)
    words.check_all_used()
    contents = {path: sheet.rendered(figure, path.suffix.lower()[1:])} if path else {}
    if table:
        contents[table] = as_csv(map(guarded, _numbers(panels))).encode()
    with ExitStack() as stack:
        for file, data in contents.items():
            stack.enter_context(files.writing(file, "plot", overwrite)).write_bytes(data)
    return figure


def _output(name: files.PathLike | None, endings: Sequence[str], doing: str) -> Path | None:
    path = None if name is None else files.output(name)
    if path and path.suffix.lower()[1:] not in endings:
        raise InputError(
            f"Cannot {doing} {path}. Give a name that ends in {' or '.join(f'.{one}' for one in endings)}."
        )
    return path


def _size(size: str | Sequence[float] | None) -> sheet.Inches | None:
    if size is None:
        return None
    typed = size if isinstance(size, str) else "x".join(map(str, np.ravel(size)))
    number, unit = r"(\d+\.?\d*|\.\d+)", f"({'|'.join(_INCHES)})?"
    if match := re.fullmatch(
        f"{number}{unit}[x,\N{MULTIPLICATION SIGN}]{number}{unit}", "".join(typed.lower().split())
    ):
        width = float(match[1]) * _INCHES[match[2] or match[4] or "in"]
        height = float(match[3]) * _INCHES[match[4] or match[2] or "in"]
        if min(width, height) >= _SMALLEST and max(width, height) <= _LARGEST:
            return width, height
    raise InputError(
        f"size is a width and a height of {_SMALLEST} to {_LARGEST} inches, such as 3.3x2.5 or 8x6cm, not {size!r}."
    )


def _charts(
    subject: Subject, kind: str | None, *, x: str | None, y: str | None, hue: str | None, col: Sequence[str]
) -> list[Chart]:
    if kind is not None and kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    if both := [dim for dim in (x, y, hue, *col) if dim in subject.pool]:
        raise InputError(f"{both[0]} cannot be pooled and have a place in the figure too.")
    if x is None and y is None:
        charts = _of_kind(subject, kind)
        return [replace(chart, hue=hue or chart.hue, col=col or chart.col) for chart in charts]
    if kind == "heatmap" and not (x and y):
        raise InputError("A heatmap needs both --x and --y, or neither.")
    if kind not in (None, "heatmap"):
        raise InputError(f"The kind {kind} has axes of its own. Leave out --kind, or --x and --y.")
    by = " and ".join(dim.replace("_", " ") for dim in (y, x) if dim)
    return [subject.chart(f"by {by}", x=x, y=y, hue=hue, col=col)]


def _of_kind(subject: Subject, kind: str | None) -> list[Chart]:
    """Return the charts of a kind; by default of the first that suits, and leaves the placed dimensions free."""
    usable = [name for name in KINDS if name not in OF_THEIR_OWN or not (subject.measure or subject.pool)]
    if kind is not None and kind not in usable:
        raise InputError(f"The kind {kind} has values of its own, so it takes neither --measure nor --pool.")
    for name in usable if kind is None else [kind]:
        charts = KINDS[name](subject)
        if charts and (kind or not {charts[0].x, charts[0].y} & set(subject.placed)):
            return charts
    if kind is None:
        raise InputError("No dimension is left for an axis. Name one with --x.")
    suiting = ", ".join(name for name in usable if KINDS[name](subject))
    raise InputError(f"This cube has nothing for the kind {kind}. It can show: {suiting}.")


def _into(panels: Sequence[Panel], ax: Axes | Iterable[Axes]) -> Figure:
    every = list(np.ravel(np.array(ax, object)))
    if not all(isinstance(axes, Axes) for axes in every):
        raise InputError(f"ax takes matplotlib's Axes, or a list of them, not {type(ax).__name__}.")
    if len(every) != len(panels):
        raise InputError(
            f"This figure has {len(panels)} panels, and ax has {len(every)}. Give one for each, or use select."
        )
    sheet.draw_into(panels, every)
    figure: Figure = every[0].get_figure(root=True)
    return figure


def _numbers(panels: Sequence[Panel]) -> Iterator[Row]:
    """A row for each point, in the order in which it is drawn. Numbers come first, for pgfplots to filter by."""
    for number, panel in enumerate(panels):
        chart = panel.chart
        sides = {side: axis for side, axis in (("x", chart.across), ("y", chart.down)) if axis}
        for line, points in panel.lines.items():
            for point in sorted(points, key=lambda point: [axis.place(point) for axis in reversed(sides.values())]):
                row: Row = {"panel": number, "line": chart.line_names.index(line)}
                row |= {side: axis.place(point) for side, axis in sides.items()}
                row |= {"value": point.value, "low": point.low, "high": point.high, "n": point.n or np.nan}
                if "chance" in point.cells[0].cube:
                    row["chance"] = point.chance if chart.scale.centre == "chance" else np.nan
                yield row | {f"{dim}_label" if dim in row else dim: label for dim, label in point.where.items()}
