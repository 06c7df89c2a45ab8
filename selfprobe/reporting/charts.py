"""A chart: its points, their places in panels, and the note that says what their numbers are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from selfprobe.analysis.cells import Row
from selfprobe.analysis.estimates import Estimate
from selfprobe.analysis.measures import Measure
from selfprobe.cube.schema import are_checkpoints, attribute, checkpoint_step, has_doses
from selfprobe.errors import InputError, unknown
from selfprobe.reporting.format import OF_DOSES, Renaming, from_to, varying

MOST_LINES = 13
_MOST_DOTTED = 200


@dataclass(frozen=True)
class Scale:
    """What a chart's values are."""

    title: str
    is_share: bool = True
    centre: Literal["chance", "zero"] | None = None

    @classmethod
    def of(cls, measure: Measure) -> "Scale":
        title = f"{measure.title}, {measure.unit}" if measure.unit in ("nats", "points") else measure.title
        return cls(title, measure.unit == "share", measure.null)


@dataclass(frozen=True)
class Axis:
    """A dimension along one side of a panel."""

    dim: str
    title: str
    labels: list[Any]
    places: Mapping[int, float] | None
    """Each point's position, by its `id`. None if the labels are names, which are spaced evenly."""

    def place(self, point: Estimate) -> float:
        return self.index(point) if self.places is None else self.places[id(point)]

    def index(self, point: Estimate) -> int:
        return self.labels.index(point.where[self.dim])


@dataclass(frozen=True)
class Chart:
    """Points and their places. With `x` and `y` it is a heatmap; with one, the values go along the other side."""

    title: str
    points: Sequence[Estimate]
    scale: Scale
    x: str | None = None
    y: str | None = None
    hue: str | None = None
    col: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    """Titles for some dimensions' axes."""
    diagonal: bool = False
    """Whether x is a share too, so that chance is the diagonal."""
    note: str = ""
    """What its intervals are, if they are not the usual ones."""
    words: Renaming = field(default_factory=Renaming)

    def __post_init__(self) -> None:
        placed = [dim for dim in (self.x, self.y, self.hue, *self.col) if dim is not None]
        for dim in placed:
            if dim not in self.points[0].where:
                raise unknown("dimension", dim, self.points[0].where)
            if placed.count(dim) > 1:
                raise InputError(f"{dim} is given two places in the figure. Give each of x, y, hue and col its own.")
        if self.hue and self.is_map:
            raise InputError(f"A heatmap's colours are its values, so it has no hue. Use --col {self.hue}.")
        if self.hue and (count := len(self.labels(self.hue))) > MOST_LINES:
            raise InputError(
                f"{self.hue} has {count} labels, and only {MOST_LINES} lines can be told apart. Select some."
            )

    @property
    def is_map(self) -> bool:
        return self.x is not None and self.y is not None

    @property
    def has_dots(self) -> bool:
        """Whether a heatmap marks the cells that differ from its centre. A large one would be all dots."""
        return bool(self.scale.centre) and all(len(panel.points) <= _MOST_DOTTED for panel in self.panels)

    def labels(self, dim: str) -> list[Any]:
        labels = list(dict.fromkeys(point.where[dim] for point in self.points))
        return sorted(labels) if all(map(_is_number, labels)) else labels

    @cached_property
    def across(self) -> Axis | None:
        return self._axis(self.x) if self.x else None

    @cached_property
    def down(self) -> Axis | None:
        return self._axis(self.y) if self.y else None

    @cached_property
    def _spare(self) -> list[str]:
        return [dim for dim in varying(point.where for point in self.points) if dim not in (self.x, self.y, *self.col)]

    @cached_property
    def line_dim(self) -> str | None:
        """`hue`, or else a dimension that has no other place: a measure's own, or the condition, or the last."""
        few = [dim for dim in self._spare if len(self.labels(dim)) <= MOST_LINES]
        if self.hue or self.is_map or not few:
            return self.hue
        is_added = few[-1] not in self.points[0].cells[0].where
        return "condition" if "condition" in few and not is_added else few[-1]

    @cached_property
    def line_names(self) -> list[str]:
        """The lines' labels, in the order that gives each its colour, which is so the same in every panel."""
        if self.line_dim is None:
            return [""]
        return [self._named({self.line_dim: label}) for label in self.labels(self.line_dim)]

    @cached_property
    def panels(self) -> list["Panel"]:
        """Every dimension that is not on an axis and not the lines' makes panels, so none is averaged."""
        dims = [*(dim for dim in self._spare if dim != self.line_dim), *self.col]
        grouped: dict[tuple[Any, ...], dict[str, list[Estimate]]] = defaultdict(lambda: defaultdict(list))
        for point in self.points:
            line = self._named({self.line_dim: point.where[self.line_dim]}) if self.line_dim else ""
            grouped[tuple(point.where[dim] for dim in dims)][line].append(point)
        order = sorted(
            grouped, key=lambda key: [self.labels(dim).index(one) for dim, one in zip(dims, key, strict=True)]
        )
        return [Panel(self, self._named(dict(zip(dims, key, strict=True))), dict(grouped[key])) for key in order]

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The limits of the values and, but for a heatmap's colours, of their intervals. All panels share them."""
        if self.scale.is_share and self.scale.centre != "zero":
            return 0, 1
        values = np.array(
            [[point.value] if self.is_map else [point.low, point.value, point.high] for point in self.points]
        )
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        if self.scale.centre == "zero" and self.is_map:
            reach = 1.0 if self.scale.is_share else max(-low, high)
            low, high = -reach, reach
        elif self.scale.centre == "zero":
            low, high = min(low, 0), max(high, 0)
        return (low, high) if high > low else (low - 0.5, high + 0.5)

    def _named(self, place: Row) -> str:
        """The labels of a dimension whose name is empty speak for themselves."""
        parts = (
            self.words.label(dim, one) if self.names.get(dim) == "" else self.words.place({dim: one})
            for dim, one in place.items()
        )
        return ", ".join(parts)

    def _axis(self, dim: str) -> Axis:
        labels, title = self.labels(dim), self.names.get(dim, dim.replace("_", " "))
        if dim == "strength" and has_doses(self.points[0].cells[0].cube):
            title += ", as a share of the usable range"
        if dim == "layer" and all(map(_is_one_layer, self.points)):
            return self._layer_axis(labels)
        if dim == "model" and len(labels) > 1 and are_checkpoints(labels):
            steps = {id(point): checkpoint_step(point.where[dim]) for point in self.points}
            return Axis(dim, "training step", sorted(labels, key=checkpoint_step), steps)
        if len(labels) > 1 and all(map(_is_number, labels)):
            return Axis(dim, title, labels, {id(point): point.where[dim] for point in self.points})
        return Axis(dim, title, labels, None)

    def _layer_axis(self, labels: list[Any]) -> Axis:
        """Models of different depths are set side by side by depth."""
        depths = {int(cell.every_trial("n_layers")) for point in self.points for cell in point.cells}
        fact, title = ("first_layer", "edited layer") if len(depths) == 1 else ("depth", "depth of the edited layer")
        places = {id(point): point.cells[0].every_trial(fact).item() for point in self.points}
        by_label = {point.where["layer"]: places[id(point)] for point in self.points}
        title = "edited layer" if self.is_map or self.y == "layer" else title
        return Axis("layer", title, sorted(labels, key=by_label.__getitem__), places if len(labels) > 1 else None)


@dataclass(frozen=True)
class Panel:
    chart: Chart
    title: str
    lines: Mapping[str, Sequence[Estimate]]
    """The points of each line, by its name, which is empty where there is only one."""

    @property
    def points(self) -> list[Estimate]:
        return [point for line in self.lines.values() for point in line]


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float) and not isinstance(label, bool)


def _is_one_layer(point: Estimate) -> bool:
    facts = [
        tuple(cell.every_trial(name).item() for name in ("first_layer", "last_layer", "n_layers"))
        for cell in point.cells
    ]
    return len(set(facts)) == 1 and facts[0][0] == facts[0][1]


_MOST_LISTED = 6


def footnote(charts: Sequence[Chart]) -> str:
    """What all the points have in common, and what the marks mean."""
    points, chart = [point for chart in charts for point in chart.points], charts[0]
    sentences, cube = list(about(points, "a point", chart.words)), points[0].cells[0].cube
    if chart.scale.is_share and cube.attrs["readout"] != "option" and "logprob" in cube:
        sentences.append(f"Readout {cube.attrs['readout']}")
    if chart.note:
        sentences.append(chart.note)
    elif np.isfinite([point.low for point in points]).any():
        if not chart.is_map:
            sentences.append("Intervals are 95%")
        elif chart.has_dots:
            sentences.append(f"A dot marks a cell whose own 95% interval leaves out {chart.scale.centre}")
    if chart.is_map and chart.scale.centre == "chance" and len({point.chance for point in chart.points}) > 1:
        sentences.append("Chance differs between cells, so their colours cannot be compared")
    return ". ".join(filter(None, [*sentences, _key(points, chart.words)])) + "."


def _key(points: Sequence[Estimate], words: Renaming) -> str:
    """Say what each condition measures, where a figure has several, under the names that it gives them."""
    cells = [cell for point in points for cell in point.cells]
    known, names = attribute(cells[0].cube, "conditions"), dict.fromkeys(cell.setting("condition") for cell in cells)
    told = [f"{known[name]} ({words.label('condition', name)})" for name in names if known.get(name)]
    return f"A high score means that the model {'; '.join(told)}".replace("`", "") if len(told) > 1 else ""


def about(points: Sequence[Estimate], each: str, words: Renaming) -> Iterator[str]:
    """Sentences on the labels that all the points share, on what was pooled, and on their sizes."""
    cells = [cell for point in points for cell in point.cells]
    first, differing = cells[0], varying(cell.where for cell in cells)
    same = {dim: label for dim, label in first.where.items() if dim not in differing}
    for name, value in attribute(first.cube, "settings").items():
        was_swept = isinstance(value, list)  # and is no dimension now, if the cube is a slice
        if (was_swept or name == "perturbation") and name in first.cube.coords and name not in first.where:
            same[name] = first.setting(name)
    yield words.place(same)
    if has_doses(first.cube):
        yield OF_DOSES
    for dim in (dim for dim in differing if dim not in points[0].where):
        labels = list(dict.fromkeys(words.label(dim, cell.where[dim]) for cell in cells))
        listed = ", ".join(labels) if len(labels) <= _MOST_LISTED else f"{len(labels)} labels"
        yield f"Pooled over {words.title(dim)} ({listed})"
    if counts := [point.n for point in points if point.n is not None]:
        yield f"n = {from_to(counts)} {each}"
    else:
        yield f"{from_to(int(cell.counted.sum()) for cell in cells)} trials a cell"
