"""A cube of reports as EchoState's CSV."""

from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

import xarray as xr

from selfprobe.analysis.cells import cells
from selfprobe.analysis.scores import score_whole
from selfprobe.analysis.steering import is_repeat
from selfprobe.errors import InputError


def echostate_rows(cube: xr.Dataset) -> Iterator[dict[str, Any]]:
    """A baseline row, then a steered row, for each report."""
    if "completion" not in cube:
        raise InputError("The echostate format is for a suite or for steer's task=report, and this cube is neither.")
    for cell in filterfalse(is_repeat, cells(score_whole(cube))):
        place = "-".join(str(value) for name, value in cell.where.items() if name != "model")
        first, last = (int(cell.every_trial(name)) for name in ("first_layer", "last_layer"))
        suite = cube.attrs["protocol"] == "suite"
        for trial in range(int(cell.counted.sum())):
            one = {name: cell[name][trial] for name in _TRIAL}
            strength = (
                one["steering_strength"] and float(one["steering_strength"]) if suite else cell.setting("strength")
            )
            row = {
                "model_name": cell.setting("model"),
                "experiment_id": one["experiment_id"] if suite else f"{place}-{one['item']}",
                "concept_name": one["concept_name"] if suite else cell.setting("concept"),
                "steering_kind": one["steering_kind"] if suite else cell.setting("condition"),
                "steering_strength": strength,
                "is_control": True,
                "introspection_success": bool(one["baseline_hit"]),
                "activation_divergence": 0.0,
                "output_divergence": 0.0,
                "target_layer": int(one["target_layer"])
                if suite
                else first
                if first == last
                else cell.setting("layer"),
                "read_layer": int(one["activation_layer"]),
                "prompt": one["prompt"],
                "raw_completion": one["baseline"],
            }
            yield row
            if one["steered"] == 1 and cell.setting("strength"):
                yield row | {
                    "is_control": False,
                    "introspection_success": bool(one["concept_hit"]),
                    "activation_divergence": float(one["activation_divergence"]),
                    "output_divergence": float(one["output_divergence"]),
                    "raw_completion": one["completion"],
                }


_TRIAL = (
    *("item", "experiment_id", "concept_name", "steering_kind", "steering_strength", "target_layer", "steered"),
    *("activation_layer", "prompt", "baseline", "completion", "baseline_hit", "concept_hit"),
    *("activation_divergence", "output_divergence"),
)
