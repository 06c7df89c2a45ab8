"""Format version 1: the cube's variables, and an empty cube."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.errors import InputError

FORMAT_VERSION = 1
AXES = ("model", "layer", "strength", "condition")
POSITIONAL = ("trial", "option", "span", "lens_layer")

# name: (dtype, dimensions after `trial`, units, description)
Table = dict[str, tuple[str, tuple[str, ...], str, str]]

DESIGN: Table = {
    "item": ("int32", (), "1", "The item's number"),
    "wording": ("int32", (), "1", "The number of the item's wording"),
    "truth": ("int32", (), "1", "Index of the right option"),
    "edited": ("int32", (), "1", "Index of the option that names what was really edited; -1 for nothing"),
    "group": ("O", (), "text", "The kind of trial, within its cell"),
    "sentence": ("O", ("span",), "text", "The text of each span"),
    "span_perturbation": ("O", ("span",), "text", "The perturbation declared for each span"),
    "option_text": ("O", ("option",), "text", "The answer that picks each option"),
    "option_label": ("O", ("option",), "text", "What each option stands for"),
    "option_token": ("int32", ("option",), "token id", "The token of each option"),
    "item_hash": (
        "int64",
        (),
        "1",
        "Hash of the item's seed, wording and sentences; equal where cells are paired",
    ),
    "prompt_hash": ("int64", (), "1", "Hash of the trial's tokens, spans, edits, options and truth"),
}
"""Over model, condition, swept settings and trial: a trial is the same at every layer and strength."""

READINGS: Table = {
    "planned": ("bool", (), "1", "The trial was asked for"),
    "done": ("bool", (), "1", "The trial has its readings"),
    "logprob": (
        "float32",
        ("option",),
        "nats",
        "Log-probability of the option's token under the whole vocabulary",
    ),
    "variant_prob": (
        "float32",
        ("option",),
        "probability",
        "Summed over the option's case and space variants",
    ),
    "top_share": (
        "float32",
        ("option",),
        "1",
        "1 if the option is the vocabulary's top token; ties share it",
    ),
    "top_variant_share": ("float32", ("option",), "1", "The same, for any of the option's variants"),
    "option_mass": ("float32", (), "probability", "Summed probability of the options' tokens"),
    "entropy": ("float32", (), "nats", "Entropy of the answer over the whole vocabulary"),
    "top_token": ("int32", (), "token id", "The likeliest token; the attribute `tokens` spells it"),
}
RECORDED: Table = {
    "lens": (
        "float32",
        ("lens_layer", "option"),
        "nats",
        "logprob, read from each block's output by the logit lens",
    ),
    "span_logprob": ("float32", ("span",), "nats", "Summed log-probability of each span's tokens"),
    "impact": ("float32", (), "nats", "Mean KL(clean || edited) over the tokens after the last edited span"),
}
SCORES = {
    "correct": ("1", "Credit for the trial under the attribute `readout`; ties share it"),
    "accuracy": ("1", "Mean of `correct` over finished items"),
    "accuracy_low": ("1", "Lower end of the 95% Korn-Graubard interval, clustered"),
    "accuracy_high": ("1", "Upper end of the 95% Korn-Graubard interval, clustered"),
    "effect": ("nats", "The right option's logprob less the mean of the others', averaged"),
    "effect_low": ("nats", "Lower end of the 95% t interval, clustered"),
    "effect_high": ("nats", "Upper end of the 95% t interval, clustered"),
    "chance": ("1", "Accuracy of a blind pick among the options"),
    "n_options": ("1", "Options in a trial"),
    "n_items": ("1", "Finished items"),
    "n_wordings": ("1", "Wordings among them; with one, intervals cluster by item"),
}
"""Derived from the rest whenever a cube is written: `correct` for each trial, the others for each cell."""

PROVENANCE = {
    "commit": "The Hub commit, or a fingerprint of the weights and the template",
    "dtype": "The dtype of the activations",
    "device": "The devices, or the NDIF host",
    "sharing": "Whether trials shared prefixes, or ran as whole passes",
    "versions": "The versions of the libraries",
}
LAYER_FACTS = {
    "first_layer": "The first edited layer",
    "last_layer": "The last edited layer",
    "depth": "The mean edited layer, from 0 (the model's first) to 1 (its last)",
}
_TAKEN = {*AXES, *POSITIONAL, *DESIGN, *READINGS, *RECORDED, *SCORES, *PROVENANCE, *LAYER_FACTS, "n_layers"}


def blank(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """An array of padding: NaN, -1, False or empty text."""
    kind = np.dtype(dtype).kind
    return np.full(shape, {"f": np.nan, "i": -1, "b": False}.get(kind, ""), dtype if kind in "fib" else object)


def coordinate(labels: Sequence[Any]) -> np.ndarray:
    """Labels as an array. Beside numbers, "none" is NaN."""
    if any(isinstance(one, str) for one in labels) and not all(isinstance(one, str) for one in labels):
        return np.array([np.nan if one == "none" else one for one in labels], float)
    return np.array(labels, object if isinstance(labels[0], str) else None)


def cell_dims(cube: xr.Dataset) -> tuple[str, ...]:
    return tuple(str(dim) for dim in cube["done"].dims if dim != "trial")


def attribute(cube: xr.Dataset, name: str) -> Any:
    """An attribute that is stored as JSON, since netCDF cannot hold dicts or None."""
    return json.loads(cube.attrs[name])


def set_attribute(cube: xr.Dataset, name: str, value: Any) -> None:
    cube.attrs[name] = json.dumps(value)


def empty(
    axes: Mapping[str, Sequence[Any]],
    fixed: Mapping[str, Any],
    sizes: Mapping[str, int],
    record: Sequence[str],
) -> xr.Dataset:
    """A cube with nothing planned. `axes` are the four axes and the swept settings, in order."""
    for name in [*list(axes)[len(AXES) :], *fixed]:
        if name in _TAKEN:
            raise InputError(f"A setting cannot be called {name!r}, which a cube uses for itself. Rename it.")
    size = {name: len(labels) for name, labels in axes.items()} | dict(sizes)
    shared = tuple(name for name in axes if name not in ("layer", "strength"))
    recorded = {name: row for name, row in RECORDED.items() if name.replace("_", "-") in record}
    cube = xr.Dataset(coords={name: coordinate(labels) for name, labels in axes.items()})
    for over, table in ((shared, DESIGN), (tuple(axes), READINGS | recorded)):
        for name, (dtype, extra, units, description) in table.items():
            dims = (*over, "trial", *extra)
            cube[name] = (
                dims,
                blank([size[dim] for dim in dims], dtype),
                {"units": units, "description": description},
            )
    cube = cube.assign_coords({name: np.arange(size[name]) for name in POSITIONAL if name in cube.dims})
    cube = cube.assign_coords({name: coordinate([value]).squeeze() for name, value in fixed.items()})
    for name, description in PROVENANCE.items():
        cube.coords[name] = "model", blank([size["model"]], object), {"description": description}
    cube.coords["n_layers"] = "model", blank([size["model"]], "int32"), {"description": "The model's layers"}
    for name, description in LAYER_FACTS.items():
        values = blank([size["model"], size["layer"]], float if name == "depth" else "int32")
        cube.coords[name] = ("model", "layer"), values, {"description": description}
    cube.attrs["format_version"] = FORMAT_VERSION
    return cube


def by_point(variable: xr.DataArray) -> np.ndarray:
    """A writable view in which the swept settings, however many, are one axis after `condition`."""
    first, last = variable.dims.index("condition") + 1, variable.dims.index("trial")
    shape = variable.shape
    return variable.values.reshape((*shape[:first], math.prod(shape[first:last]), *shape[last:]), copy=False)
