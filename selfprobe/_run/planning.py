"""Everything that happens before any weights are loaded: every prompt is checked, and the cube is laid out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import xarray as xr

from selfprobe._run import notes
from selfprobe._run.records import design_facts, label_variable
from selfprobe.analysis import scorers
from selfprobe.cube import roles, schema
from selfprobe.cube.combine import record_provenance
from selfprobe.cube.recorder import Recorder
from selfprobe.design.request import WHOLE, Request, Run
from selfprobe.engine.items import Items
from selfprobe.engine.model_plan import ModelPlan
from selfprobe.errors import InputError
from selfprobe.hashing import digest
from selfprobe.inputs.values import label
from selfprobe.models.cache import ModelCache


def items_of(request: Request, models: ModelCache, *, needs_weights: bool) -> list[Items]:
    """For each of a request's models."""
    scorers.check_declared(request.protocol)
    trust = request.where.trust_remote_code
    every = [Items(request, models.source(model, trust, needs_weights)) for model in request.models]
    if len({items.source.label for items in every}) < len(every):
        raise InputError("Two of the models have the same name. Set a different `repo_id` on each.")
    return every


def plans_of(requests: Sequence[Request], models: ModelCache, *, needs_weights: bool) -> list[list[ModelPlan]]:
    """For each of the requests that share a cube, the plan of each model."""
    grouped = [items_of(request, models, needs_weights=needs_weights) for request in requests]
    _check_size([items for group in grouped for items in group])
    return [[ModelPlan.of(items) for items in group] for group in grouped]


def _check_size(every: Sequence[Items]) -> None:
    """Refuse a grid that is too large before a prompt is made. Models with values of their own add to every axis."""
    labels: dict[str, set[Any]] = defaultdict(set)
    for items in every:
        for name, values in _axes(items.request, [items]).items():
            labels[name].update(values)
        for name, value in items.request.grid.fixed.items():
            labels[name].add(value)
    schema.check_size(math.prod(map(len, labels.values())) * max(items.request.trials for items in every))


def _axes(request: Request, every: Sequence[Items]) -> dict[str, Sequence[Any]]:
    # `each` gives a deeper model more labels, and its order is the natural one.
    deepest_first = sorted(every, key=lambda items: -len(items.layers))
    return {
        "model": [items.source.label for items in every],
        "layer": list(dict.fromkeys(name for items in deepest_first for name in items.layers)),
        "strength": request.strengths,
        "condition": request.conditions,
        **request.grid.swept,
    }


def planned_cube(plans: Sequence[ModelPlan]) -> xr.Dataset:
    """A cube with every trial of one request described and planned, and none done."""
    request, every = plans[0].request, [plan.items for plan in plans]
    sizes = {
        "trial": max(items.size(arm) * items.count(arm) for items in every for arm in items.arms),
        "option": max(plan.most_options for plan in plans),
        "span": max(plan.most_spans for plan in plans),
        "lens_layer": max(items.depth for items in every),
    }
    cube = schema.empty(_axes(request, every), request.grid.fixed, sizes, _design(plans[0]), _readings(plans[0]))
    for plan in plans:
        _describe_trials(cube, plan)
    cube = _with_doses(_with_directions(cube, plans), plans)
    _describe_run(cube, plans)
    scorers.check_trials(cube)
    for plan in plans:
        notes.record_about_model(cube, plan)
    notes.log_surprises(plans[0])
    return cube


def _design(plan: ModelPlan) -> schema.Table:
    if not plan.items.reports:
        return schema.DESIGN
    labels = {
        label_variable(plan.items, key): schema.Variable("O", (), "text", "A report's label") for key in plan.labels
    }
    if len(labels) < len(plan.labels):
        raise InputError(f"Two of the labels {', '.join(plan.labels)} would have one name in a cube. Rename one.")
    return schema.REPORT_DESIGN | labels


def _readings(plan: ModelPlan) -> schema.Table:
    matching = schema.MATCHING if "matched" in plan.kinds else {}
    if plan.items.reports:
        return schema.REPORT_READINGS | matching
    recorded = {name: row for name, row in schema.RECORDED.items() if name.replace("_", "-") in plan.items.record}
    return schema.READINGS | recorded | matching


def recorder_of(cube: xr.Dataset, plan: ModelPlan) -> Recorder:
    return Recorder(cube, plan.request, plan.source.label, plan.items.layers)


def _describe_trials(cube: xr.Dataset, plan: ModelPlan) -> None:
    items, recorder = plan.items, recorder_of(cube, plan)
    recorder.describe_layers(items.depth)
    record_provenance(cube, plan.source.label, {"commit": plan.source.commit})
    for arm in items.arms:
        wanted = items.numbers(arm)
        for number in range(items.count(arm)):
            item = items.item(arm, number)
            for trial, prompt in item.numbered():
                recorder.plan(arm.condition, arm.point, trial, design_facts(items, item, prompt), number in wanted)


def _with_directions(cube: xr.Dataset, plans: Sequence[ModelPlan]) -> xr.Dataset:
    concepts = list(dict.fromkeys(name for plan in plans for name in plan.directions.needed))
    layers = sorted({layer for plan in plans for steered in plan.directions.needed.values() for layer in steered})
    width = max(plan.source.layout["width"] for plan in plans)
    return schema.with_directions(cube, concepts, layers, width) if concepts else cube


def _with_doses(cube: xr.Dataset, plans: Sequence[ModelPlan]) -> xr.Dataset:
    for name, description in schema.DOSES.items() if plans[0].request.doses else ():
        kind, end = name.split("_")
        ranges = [plan.ranges.get(kind, (math.nan, math.nan)) for plan in plans]
        values = [upper if end == "upper" else lower for lower, upper in ranges]
        cube.coords[name] = "model", values, {"description": description}
    return cube


def _describe_run(cube: xr.Dataset, plans: Sequence[ModelPlan]) -> None:
    request = plans[0].request
    protocol, first = request.protocol, request.grid.points[0]
    cube.attrs |= {"protocol": protocol.name, "question": protocol.question, "scores": protocol.scores}
    cube.attrs |= {"seed": request.seed, "readout": request.readout}
    as_json = {
        "settings": {name: request.grid.swept.get(name, label(value)) for name, value in first},
        "conditions": protocol.conditions,
        "roles": roles.resolve(list(protocol.conditions), protocol.roles, protocol.scores),
        "kept_apart": first.kept_apart(),
        "hashes": {name: value for plan in plans for name, value in sorted(plan.hashes.items())},
        "tokens": {},
    }
    for name, value in as_json.items():
        schema.set_attribute(cube, name, value)


def default_name(run: Run, cube: xr.Dataset) -> str:
    """A file name that changes with whatever affects the readings, and with nothing else."""
    first = run.requests[0]
    parts: list[Any] = []
    if run.from_study:  # not by commits, so that a model that could not be fetched joins the same cube later
        for request in run.requests:
            parts += [[getattr(model, "repo_id", model) for model in request.models], request.layers, request.strengths]
            parts += [request.protocol.name, request.conditions, request.grid.swept, request.grid.fixed]
            parts += [request.trials, request.seed, request.doses and request.doses.path.name]
    else:
        parts += [{name: cube[name].values.tolist() for name in (*schema.AXES, "commit")}, cube.sizes["trial"]]
        parts += [cube.attrs[name] for name in ("seed", "settings", "hashes")]
        if "corrections" in cube.attrs:
            parts.append(cube.attrs["corrections"])
    shard = "" if first.shard == WHOLE else f"-{first.shard.index}-of-{first.shard.count}"
    return f"{run.name}-{digest(parts, first.where.remote, first.where.dtype)[:10]}{shard}.nc"
