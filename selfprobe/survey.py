"""Everything that happens before any weights are loaded: every prompt is built and checked once."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import xarray as xr

from selfprobe.cube import schema
from selfprobe.cube.combine import add_notes, record_provenance
from selfprobe.cube.recorder import Recorder
from selfprobe.design.request import Request, Run
from selfprobe.design.settings import label
from selfprobe.design.trial import DIRECTIONS
from selfprobe.engine.facts import design_facts
from selfprobe.engine.work import Work
from selfprobe.errors import InputError
from selfprobe.hashing import digest
from selfprobe.models.corrections import corrections
from selfprobe.models.kept import Kept

log = logging.getLogger(__name__)


def prepare(request: Request, needs_weights: bool, kept: Kept | None = None) -> list[Work]:
    """The work of each model."""
    kept, trust = kept or Kept(), request.where.trust_remote_code
    works = [Work(request, kept.source(model, trust, needs_weights)) for model in request.models]
    if len({work.source.label for work in works}) < len(works):
        raise InputError("Two of the models have the same name. Set a different `repo_id` on each.")
    return works


def check_size(works: Sequence[Work]) -> None:
    """Refuse a grid that is too large before a prompt is made. Models with values of their own add to every axis."""
    axes: dict[str, set[Any]] = defaultdict(set)
    for work in works:
        request = work.request
        own = {
            "model": [work.source.label],
            "layer": work.layers,
            "strength": request.strengths,
            "condition": request.conditions,
        }
        for name, labels in (
            own | {name: [one] for name, one in request.grid.fixed.items()} | request.grid.swept
        ).items():
            axes[name].update(labels)
    schema.check_size(math.prod(map(len, axes.values())) * max(work.request.trials for work in works))


def planned_cube(request: Request, works: Sequence[Work]) -> xr.Dataset:
    """A cube with every trial of the request described and planned, and none done."""
    # `each` gives a deeper model more labels, and its order is the natural one.
    deepest_first = sorted(works, key=lambda work: -len(work.layers))
    layers = list(dict.fromkeys(name for work in deepest_first for name in work.layers))
    axes: dict[str, Sequence[Any]] = {
        "model": [work.source.label for work in works],
        "layer": layers,
        "strength": request.strengths,
        "condition": request.conditions,
        **request.grid.swept,
    }
    check_size(works)
    # One item of each arm nearly always tells the shape. If a later one is larger, the cube is laid out again.
    sizes = {
        "trial": max(work.size(arm) * work.count(arm) for work in works for arm in work.arms),
        "option": 0,
        "span": 1,
        "lens_layer": max(work.depth for work in works),
    }
    for work in works:
        for arm in work.arms:
            item = next(work.checked_items(arm))
            for prompt in item.prompts:
                _fits(design_facts(work, item, prompt), sizes)
    while True:
        shape = dict(sizes), _tables(works[0])
        cube = schema.empty(axes, request.grid.fixed, sizes, *shape[1])
        for work in works:
            _plan(cube, work, sizes, shape[0])
        if shape == (sizes, _tables(works[0])):
            break
    if needed := [(name, layer) for work in works for name, some in work.directions.needed.items() for layer in some]:
        concepts, steered = list(dict.fromkeys(name for name, _ in needed)), sorted({layer for _, layer in needed})
        cube = schema.with_directions(cube, concepts, steered, max(work.source.layout["width"] for work in works))
    for name, description in schema.DOSES.items() if request.doses else ():
        kind, end = name.split("_")
        ends = [work.ranges.get(kind, (math.nan, math.nan))[end == "upper"] for work in works]
        cube.coords[name] = "model", ends, {"description": description}
    protocol = request.protocol
    cube.attrs |= {"protocol": protocol.name, "question": protocol.question, "scores": protocol.scores}
    cube.attrs |= {"seed": request.seed, "readout": request.readout}
    settings = {name: request.grid.swept.get(name, label(value)) for name, value in request.grid.points[0]}
    schema.set_attribute(cube, "settings", settings)
    schema.set_attribute(cube, "conditions", protocol.conditions)
    schema.set_attribute(cube, "hashes", {k: v for work in works for k, v in sorted(work.hashes.items())})
    schema.set_attribute(cube, "tokens", {})
    for work in works:
        _note_model(cube, work)
    _note_surprises(request, works[0])
    return cube


def _note_model(cube: xr.Dataset, work: Work) -> None:
    model, chat = work.source.label, work.encoder.chat
    schema.set_by_model(cube, "corrections", model, corrections(work.source, chat, work.reports))
    if chat.closes_thinking():
        add_notes(cube, model, ["Its template opens a think block in every reply, which was closed, empty."])
    reusing = work.source.layout["reusing_layers"]
    deaf_from = work.depth - reusing - 1
    if reusing and not work.reports and any(chosen[0] >= deaf_from for chosen in work.layers.values()):
        note = f"Its last {reusing} layers reuse earlier keys and values, so from layer {deaf_from} on, "
        add_notes(cube, model, [note + "an edit of a sentence cannot reach the answer."])


def _fits(facts: dict[str, Any], sizes: dict[str, int]) -> None:
    """Make `sizes` large enough for a trial."""
    for dim, name in (("option", "option_token"), ("span", "sentence")):
        sizes[dim] = max(sizes[dim], len(facts.get(name, ())))


def _plan(cube: xr.Dataset, work: Work, sizes: dict[str, int], room: dict[str, int]) -> None:
    """Describe a model's trials, holding one item at a time, for as long as they fit in `room`."""
    recorder = Recorder(cube, work.request, work.source.label, work.layers)
    recorder.describe_layers(work.depth)
    record_provenance(cube, work.source.label, {"commit": work.source.commit})
    for arm in work.arms:
        wanted = work.numbers(arm)
        for item in work.checked_items(arm):
            for trial, prompt in enumerate(item.prompts, item.number * len(item.prompts)):
                _fits(facts := design_facts(work, item, prompt), sizes)
                if sizes == room:
                    recorder.plan(arm.condition, arm.point, trial, facts, item.number in wanted)


def _tables(work: Work) -> tuple[schema.Table, schema.Table]:
    matching = schema.MATCHING if "matched" in work.kinds else {}
    if work.reports:
        return schema.REPORT_DESIGN, schema.REPORT_READINGS | matching
    recorded = {name: row for name, row in schema.RECORDED.items() if name.replace("_", "-") in work.record}
    return schema.DESIGN, schema.READINGS | recorded | matching


def versions() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("selfprobe", "nnsight", "transformers", "torch"))


def default_name(run: Run, cube: xr.Dataset) -> str:
    """A file name that changes with whatever affects the readings, and with nothing else."""
    first = run.requests[0]
    if run.from_study:  # not by commits, so that a model that could not be fetched joins the same cube later
        parts: list[Any] = []
        for one in run.requests:
            parts += [[getattr(model, "repo_id", model) for model in one.models], one.layers, one.strengths]
            parts += [one.protocol.name, one.conditions, one.grid.swept, one.grid.fixed, one.trials, one.seed]
            parts.append(one.doses and one.doses.path.name)
    else:
        parts = [{name: cube[name].values.tolist() for name in (*schema.AXES, "commit")}, cube.sizes["trial"]]
        parts += [cube.attrs[name] for name in ("seed", "settings", "hashes")]
    parts += [cube.attrs["corrections"]] if "corrections" in cube.attrs else []
    shard = "" if first.shard == (0, 1) else "-{}-of-{}".format(*first.shard)
    return f"{run.name}-{digest(parts, first.where.remote, first.where.dtype)[:10]}{shard}.nc"


def _note_surprises(request: Request, work: Work) -> None:
    if work.reports and (prompts := min(map(work.count, work.arms))) < request.trials:
        log.warning("There are only %d prompts, and a greedy one is never repeated, so a cell has that many.", prompts)
    rounded = defaultdict(list)
    for arm in work.arms:
        if request.trials % work.size(arm):
            rounded[work.size(arm) * work.count(arm)].append(arm.name)
    for trials, names in rounded.items():
        which = ", ".join(dict.fromkeys(names))
        log.warning("Rounded %d trials up to %d for %s, to make whole items.", request.trials, trials, which)
    for name in _idle_settings(request, work):
        log.warning("Sweeping %s changes nothing in these conditions, so its cells are copies.", name)
    kinds, points = work.kinds, request.grid.points
    if kinds & set(DIRECTIONS) and any(point.site != ("residual",) for point in points):
        log.warning("site is for the other edits: a direction is always added to the block's output.")
    if kinds and any(point.noise_strength is not None for point in points):
        if "noise" not in kinds:
            log.warning("No trial has noise, so noise_strength changes nothing.")
        elif kinds == {"noise"} and len(request.strengths) > 1:
            log.warning("Every edit is noise, whose strength noise_strength sets, so strength changes nothing.")
        elif 0 in request.strengths:
            log.warning("noise_strength applies at strength 0 too, so those cells are not free of edits.")


def _idle_settings(request: Request, work: Work) -> list[str]:
    """The swept settings whose values all give the same passes, judged by the first few items."""
    swept = [name for name, values in request.grid.swept.items() if len(values) > 1]
    seen: dict[str, dict[str, set[str]]] = {name: defaultdict(set) for name in swept}
    layers = max(work.layers.values(), key=len)
    for arm in work.arms if swept else ():
        items = [work.item(arm, index) for index in range(min(4, work.count(arm)))]
        passes = digest(
            [
                work.to_pass(arm.settings, item.number, one, layers, 0.123).digest
                for item in items
                for one in item.prompts
            ]
        )
        for name in swept:
            seen[name][digest(arm.name, [getattr(arm.settings, other) for other in swept if other != name])].add(passes)
    same_arms = len(work.arms) == len(request.conditions) * len(request.grid.points)
    return [name for name in swept if same_arms and all(len(one) == 1 for one in seen[name].values())]
