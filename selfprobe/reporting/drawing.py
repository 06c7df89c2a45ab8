"""One panel's marks on one pair of axes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from selfprobe.analysis.estimates import Estimate
from selfprobe.reporting.charts import Axis, Chart, Panel
from selfprobe.reporting.format import decimals

# Okabe and Ito's colours, which stay apart under colour blindness, and some of Paul Tol's. In grey print the
# markers and the dashes tell the lines apart.
COLOURS = (
    *("#0072b2", "#e69f00", "#333333", "#cc79a7", "#009e73", "#56b4e9", "#d55e00"),
    *("#882255", "#999933", "#332288", "#44aa99", "#aa4499", "#888888"),
)
MARKERS = "os^DvPX<>ph*d"
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
CENTRED = "cividis"
"""Blue below the centre, grey at it and yellow above. Its lightness only rises, so the sign survives grey print."""
_GUIDE: dict[str, Any] = {"color": "#777777", "linewidth": 0.8, "zorder": 1, "label": "_guide"}
_MOST_MARKERS = 12
_BAR_STEPS = 40
"""The steps of a colour bar, each of which is a shape of its own in a PDF or an SVG."""
_LONGEST_LABEL = 36

Handles = dict[str, Line2D]
"""What a legend shows, by name."""


def draw(panel: Panel, axes: Axes) -> Handles:
    chart = panel.chart
    if chart.across and chart.down:
        _heatmap(panel, chart.across, chart.down, axes)
        return {}
    along = chart.across or chart.down
    assert along is not None
    side, other = ("x", "y") if chart.across else ("y", "x")
    is_curve = side == "x" and along.places is not None
    handles = _curves(panel, along, axes) if is_curve else _dots(panel, along, side, axes)
    _value_axis(chart, other, axes)
    if chart.diagonal:
        _areas(handles, axes)
        return {}
    handles.pop("", None)
    return handles | _guides(panel, along, side, is_curve, axes)


def _style(chart: Chart, line: str) -> dict[str, Any]:
    number = chart.line_names.index(line)
    return {"color": COLOURS[number], "marker": MARKERS[number], "linestyle": _DASHES[number % len(_DASHES)]}


def _columns(points: Sequence[Estimate]) -> np.ndarray:
    return np.array([[point.value, point.low, point.high] for point in points]).T


def _curves(panel: Panel, along: Axis, axes: Axes) -> Handles:
    handles: Handles = {}
    for name, line in panel.lines.items():
        points, style = sorted(line, key=along.place), _style(panel.chart, name)
        places, (values, low, high) = list(map(along.place, points)), _columns(points)
        if len(points) == 1:
            axes.vlines(places, low, high, color=style["color"], linewidth=1.4)
        else:
            alpha = max(0.07, 0.3 / (1 + len(panel.lines)))
            axes.fill_between(places, low, high, color=style["color"], alpha=alpha, linewidth=0)
        every = -(-len(points) // _MOST_MARKERS)
        [handles[name]] = axes.plot(places, values, linewidth=1.4, markersize=4, markevery=every, label=name, **style)
    whole = all(isinstance(along.place(point), int) for point in panel.points)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))
    axes.set_xlabel(panel.chart.words.title(along.title))
    return handles


def _areas(handles: Handles, axes: Axes) -> None:
    """An ROC curve's area differs from panel to panel, so each has a legend of its own."""
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    areas = [np.trapezoid(np.asarray(line.get_ydata()), np.asarray(line.get_xdata())) for line in handles.values()]
    names = [f"{name} {area:.2f}".lstrip() for name, area in zip(handles, areas, strict=True)]
    axes.legend(handles.values(), names, title="area", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.plot([0, 1], [0, 1], **_GUIDE)


def _dots(panel: Panel, along: Axis, side: str, axes: Axes) -> Handles:
    """The labels go along `side`, and the lines stand a little apart at each."""
    handles: Handles = {}
    names = panel.chart.line_names
    for name, points in panel.lines.items():
        style: dict[str, Any] = _style(panel.chart, name) | {"linestyle": ""}
        places = np.array(list(map(along.index, points))) + 0.7 * ((names.index(name) + 0.5) / len(names) - 0.5)
        values, low, high = _columns(points)
        (axes.vlines if side == "x" else axes.hlines)(places, low, high, color=style["color"], linewidth=1.4)
        coordinates = (places, values) if side == "x" else (values, places)
        [handles[name]] = axes.plot(*coordinates, markersize=5, label=name, **style)
    _name_ticks(panel.chart, along, side, axes)
    last = len(along.labels) - 0.5
    axes.set(**{f"{side}lim": (-0.5, last) if side == "x" else (last, -0.5)})
    if along.dim not in ("condition", "model"):
        axes.set(**{f"{side}label": panel.chart.words.title(along.title)})
    return handles


def _name_ticks(chart: Chart, along: Axis, side: str, axes: Axes) -> None:
    axis = axes.xaxis if side == "x" else axes.yaxis
    names = [chart.words.label(along.dim, label) for label in along.labels]
    axis.set_ticks(range(len(names)), _shortened(names), parse_math=False)
    axis.set_gid("numbers" if along.places else "names")


def _value_axis(chart: Chart, side: str, axes: Axes) -> None:
    low, high = chart.limits
    margin = 0.04 * (high - low)
    axes.set(**{f"{side}label": chart.words.title(chart.scale.title), f"{side}lim": (low - margin, high + margin)})
    if chart.scale.is_share:
        (axes.xaxis if side == "x" else axes.yaxis).set_major_formatter(PercentFormatter(1, decimals=0))


def _guides(panel: Panel, along: Axis, side: str, is_curve: bool, axes: Axes) -> Handles:
    rule = axes.axhline if side == "x" else axes.axvline
    if panel.chart.scale.centre == "zero":
        rule(0, **_GUIDE)
    if panel.chart.scale.centre != "chance":
        return {}
    chances = [point.chance for point in panel.points]
    if len(set(chances)) == 1:
        return {"chance": rule(chances[0], **_GUIDE)}
    places = list(map(along.place if is_curve else along.index, panel.points))
    coordinates, marker = ((places, chances), "_") if side == "x" else ((chances, places), "|")
    return {"chance": axes.plot(*coordinates, linestyle="", marker=marker, markersize=16, **_GUIDE)[0]}


def _heatmap(panel: Panel, across: Axis, down: Axis, axes: Axes) -> None:
    chart, values = panel.chart, np.full((len(down.labels), len(across.labels)), np.nan)
    for point in panel.points:
        values[down.index(point), across.index(point)] = point.value
    centres = [_centre(chart, point) for point in panel.points]
    centre = centres[0] if len(set(centres)) == 1 else None  # where chance differs, no one colour can stand for it
    norm = Normalize(*chart.limits) if centre is None else TwoSlopeNorm(centre, *chart.limits)
    edges = [np.arange(size + 1) - 0.5 for size in values.shape[::-1]]
    mesh = axes.pcolormesh(*edges, values, norm=norm, cmap="Blues" if centre is None else CENTRED)
    form = PercentFormatter(1, decimals=0) if chart.scale.is_share else None
    steps = norm.inverse(np.linspace(0, 1, _BAR_STEPS + 1))
    bar = axes.figure.colorbar(
        mesh,
        ax=axes,
        format=form,
        label=chart.words.title(chart.scale.title),
        boundaries=steps,
        spacing="proportional",
        ticks=MaxNLocator(5, steps=[1, 2, 5, 10]),
    )
    bar.solids.set_rasterized(False)  # type: ignore[union-attr]
    bar.solids.set_edgecolor("face")  # type: ignore[union-attr]
    for along, side in ((across, "x"), (down, "y")):
        _name_ticks(chart, along, side, axes)
        axes.set(**{f"{side}label": chart.words.title(along.title)})
    if down.places is None:
        axes.invert_yaxis()
    factor, digits = (100, 0) if chart.scale.is_share else (1, decimals(chart.limits, least=1))
    has_dots = chart.has_dots
    for point, own_centre in zip(panel.points, centres, strict=True):
        x, y = across.index(point), down.index(point)
        colour = "black" if np.dot(mesh.cmap(norm(point.value))[:3], (0.3, 0.59, 0.11)) > 0.55 else "white"
        axes.text(x, y, f"{factor * point.value:z.{digits}f}", ha="center", va="center", color=colour, label="value")
        if has_dots and own_centre is not None and (point.low > own_centre or point.high < own_centre):
            axes.plot(x + 0.36, y + 0.3, marker="o", markersize=2, color=colour, scalex=False, scaley=False)


def _centre(chart: Chart, point: Estimate) -> float | None:
    if chart.scale.centre is None:
        return None
    return point.chance if chart.scale.centre == "chance" else 0.0


def _shortened(names: Sequence[str]) -> list[str]:
    """Long names are shortened. They are wrapped whole if two lines hold each, or else two would be the same."""
    shortened = [_short(name) for name in names]
    if len(set(shortened)) == len(names) and max(map(len, names)) > 2 * _LONGEST_LABEL:
        return shortened
    return [textwrap.fill(name, _LONGEST_LABEL) for name in names]


def _short(text: str) -> str:
    """Long names tend to differ at their ends, so it is the middle that goes."""
    text, half = " ".join(text.split()), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
