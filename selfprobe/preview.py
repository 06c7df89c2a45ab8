"""Looking at a run without making it: its prompts, its size, and batches for a user's own trace."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import xarray as xr

from selfprobe.design.protocols import Protocol
from selfprobe.design.request import Request, Run, parse, parse_runs
from selfprobe.errors import InputError

if TYPE_CHECKING:
    from selfprobe.models.kept import Kept

Name = str | os.PathLike[str] | Protocol


def trials(protocol: Name, **options: Any) -> Iterator[dict[str, Any]]:
    """Each trial that `run(protocol, **options)` would make, as `selfprobe trials --json` prints it."""
    runs = parse_runs(protocol, **options)
    from selfprobe.engine.facts import describe

    for run, works in _works(runs):
        for work, arm in ((one, arm) for one in works for arm in one.arms):
            for item in (item for item in work.checked_items(arm) if item.number in work.numbers(arm)):
                for number, prompt in enumerate(item.prompts, item.number * len(item.prompts)):
                    yield {"run": run.name} | describe(work, arm, item, prompt, number)


def _works(runs: list[Run]) -> Iterator[tuple[Run, list[Any]]]:
    from selfprobe.models.kept import Kept
    from selfprobe.survey import prepare

    kept = Kept()
    return ((run, prepare(request, False, kept)) for run in runs for request in run.requests)


def estimate(protocol: Name, **options: Any) -> list[dict[str, Any]]:
    """For each run and model, the trials, tokens and NDIF jobs of `run(protocol, **options)` from scratch.

    A remote run also has `socket_bytes`, which cross the sandbox's socket under an ordinary key if the server
    computes in `server_dtype`.
    """
    runs = parse_runs(protocol, **options)
    from selfprobe.models.kept import Kept

    kept = Kept()
    return [size for run in runs for request in run.requests for size in sizes_of(run.name, request, kept)]


def sizes_of(name: str, request: Request, kept: "Kept") -> list[dict[str, Any]]:
    from selfprobe.survey import planned_cube, prepare

    works = prepare(request, False, kept)
    cube = planned_cube(request, works)
    return [{"run": name, "model": work.source.label} | _size(work, cube) for work in works]


def _size(work: Any, cube: xr.Dataset) -> dict[str, Any]:
    from selfprobe.cube.recorder import Recorder
    from selfprobe.engine.batcher import batches_of, computed_tokens
    from selfprobe.engine.ndif.estimate import Estimate

    size = dict.fromkeys(("trials", "passes", "prompt_tokens", "tokens"), 0)
    ndif, remote = Estimate(work), work.request.where.remote
    for chunk in work.chunks(Recorder(cube, work.request, work.source.label, work.layers).pending):
        size["trials"] += sum(map(len, chunk.values()))
        size["passes"] += len(chunk)
        size["prompt_tokens"] += sum(len(one.tokens) * len(slots) for one, slots in chunk.items())
        for rows in batches_of(work, chunk, ndif.limits):
            size["tokens"] += computed_tokens(work, rows)
            if remote:
                ndif.add(rows)
    if not remote:
        return size | {"jobs": 0}
    return size | {"jobs": ndif.jobs, "socket_bytes": ndif.socket_bytes, "server_dtype": ndif.dtype}


def batches(protocol: Name, *, batch_size: int = 8, **options: Any) -> Iterator[dict[str, Any]]:
    """One cell's trials, for `apply_edits` in a trace of your own, with the draws that `run` would use.

    Each batch has `inputs` for `model.trace(**inputs)`, and `trials`, as `trials()` describes them. Row i
    is trial i, padded on the right, so its answer is read at `len(trial["token_ids"]) - 1`.
    """
    request = parse(protocol, batch_size=batch_size, **options)
    import torch

    from selfprobe.engine.batch import lay_out
    from selfprobe.engine.facts import describe
    from selfprobe.engine.local import LocalRunner
    from selfprobe.models.kept import Kept
    from selfprobe.survey import prepare

    work, *others = prepare(request, needs_weights=False)
    if others or len(work.arms) * len(work.layers) * len(request.strengths) > 1:
        raise InputError("batches() makes one cell. Give one model, layer, strength, condition and setting.")
    [arm], [layers], [strength] = work.arms, work.layers.values(), request.strengths
    prompts = [(item, prompt) for item in work.checked_items(arm) for prompt in item.prompts]
    if work.reports or "matched" in work.kinds:
        raise InputError("batches() is for one forward pass, so not for reports or matched directions.")
    if work.directions.needed:
        with closing(Kept()) as kept, (runner := LocalRunner(work, kept)).open(lambda state: None):
            work.directions.complete(runner.call, runner.facts)
    for start in range(0, len(prompts), batch_size):
        some = prompts[start : start + batch_size]
        rows = [[(work.to_pass(arm.settings, item.number, one, layers, strength), 0)] for item, one in some]
        batch = lay_out(rows, work.source.layout, (), work.directions.vector)
        described = [describe(work, arm, item, one, number) for number, (item, one) in enumerate(some, start)]
        yield {**batch, "inputs": {"input_ids": torch.tensor(batch["tokens"])}, "trials": described}
