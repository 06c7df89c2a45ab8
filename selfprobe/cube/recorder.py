"""Writing one model's trials and readings into a cube that may hold more than this run asks for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.cube.combine import positions
from selfprobe.cube.schema import AXES, DIRECTION, LABELLED, by_point, cell_dims
from selfprobe.design.request import Request
from selfprobe.design.settings import label


class Recorder:
    """Takes indexes into the request's own lists of layers, strengths, conditions and settings."""

    def __init__(self, cube: xr.Dataset, request: Request, model: str, layers: Mapping[str, Sequence[int]]) -> None:
        self._cube, self._layers = cube, layers
        [self._model] = positions(cube, "model", [model])
        points = np.zeros(len(request.grid.points), int)
        for name in cell_dims(cube)[len(AXES) :]:
            wanted = [label(getattr(point, name)) for point in request.grid.points]
            points = points * cube.sizes[name] + positions(cube, name, wanted)
        self._at = [
            np.array(positions(cube, "layer", list(layers))),
            np.array(positions(cube, "strength", request.strengths)),
            np.array(positions(cube, "condition", request.conditions)),
            points,
        ]
        self._arrays = {
            name: by_point(variable)[self._model]
            for name, variable in cube.data_vars.items()
            if "trial" in variable.dims
        }

    def describe_layers(self, depth: int) -> None:
        self._cube["n_layers"].values[self._model] = depth
        for at, layers in zip(self._at[0], self._layers.values(), strict=True):
            self._cube["first_layer"].values[self._model, at] = layers[0]
            self._cube["last_layer"].values[self._model, at] = layers[-1]
            self._cube["depth"].values[self._model, at] = np.mean(layers) / max(depth - 1, 1)

    def _place_of(self, concept: str, layer: int) -> tuple[int, ...]:
        return self._model, *positions(self._cube, LABELLED[0], [concept]), *positions(self._cube, LABELLED[1], [layer])

    def direction(self, concept: str, layer: int, width: int) -> np.ndarray | None:
        """A stored unit vector, followed by its two norms."""
        unit, *norms = (self._cube[name].values[self._place_of(concept, layer)] for name in DIRECTION)
        return None if np.isnan(norms).any() else np.append(unit[:width], norms)

    def store_direction(self, concept: str, layer: int, direction: np.ndarray) -> None:
        at = self._place_of(concept, layer)
        self._cube["direction"].values[at][: len(direction) - 2] = direction[:-2]
        self._cube["token_norm"].values[at], self._cube["echostate_norm"].values[at] = direction[-2:]

    def plan(self, condition: int, point: int, trial: int, facts: Mapping[str, Any], wanted: bool) -> None:
        """Describe a trial, and if it is `wanted`, ask for it at every layer and strength."""
        at = self._at[2][condition], self._at[3][point], trial
        self._arrays["planned"][(self._at[0][:, None], self._at[1], *at)] = wanted
        for name, value in facts.items():
            self._arrays[name][(*at, slice(len(value))) if isinstance(value, list) else at] = value

    def pending(self, condition: int, point: int, trials: slice) -> np.ndarray:
        """Whether each of some trials is still to be run, [layers, strengths, trials]."""
        at = self._at[0][:, None], self._at[1], self._at[2][condition], self._at[3][point], trials
        return np.asarray(self._arrays["planned"][at] & ~self._arrays["done"][at])

    def store(self, slots: Iterable[Sequence[Sequence[int]]], readings: Mapping[str, np.ndarray]) -> int:
        """Give each pass's readings to all of its slots, and return how many slots that was."""
        table = np.array([(number, *slot) for number, some in enumerate(slots) for slot in some], int).reshape(-1, 6)
        at = (*(axis[column] for axis, column in zip(self._at, table.T[1:5], strict=True)), table[:, 5])
        for name, values in readings.items():
            if name in self._arrays:  # matching reads the impact whether or not it is recorded
                self._arrays[name][(*at, *map(slice, values.shape[1:]))] = values[table[:, 0]]
        self._arrays["done"][at] = True  # last, so that an interrupt leaves no trial half written
        return len(table)
