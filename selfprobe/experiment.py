"""A run from end to end: check, resume, compute what is missing, checkpoint."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import xarray as xr

from selfprobe.analysis.scores import score
from selfprobe.cube import storage
from selfprobe.cube.combine import Disagreement, combine, record_provenance
from selfprobe.design.protocols import Protocol
from selfprobe.design.request import parse
from selfprobe.errors import InputError


def run(
    protocol: str | os.PathLike[str] | Protocol,
    *,
    model: Any = None,
    layer: Any = None,
    strength: Any = None,
    condition: str | Sequence[str] | None = None,
    trials: int | None = None,
    seed: int | None = None,
    readout: str | None = None,
    remote: bool | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    out: str | os.PathLike[str] | bool | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int, str], None] | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Run a protocol and return its cube. The arguments are the options of `selfprobe run`.

    None leaves an option to the study or the protocol: by default 32 trials, seed 0, on this machine.
    `model` may also be a loaded nnsight model. Any other keyword is a setting, and one that is given
    several values becomes a dimension. `out=None` writes no file, and `out=True` picks a name in
    `results/`; an existing cube is resumed or grown. `progress(done, total, state)` is called as trials
    finish. Raises InputError for bad input, and RunError for a failure on the way.
    """
    request = parse(
        protocol,
        model=model,
        layer=layer,
        strength=strength,
        condition=condition,
        trials=trials,
        seed=seed,
        readout=readout,
        remote=remote,
        device=device,
        dtype=dtype,
        batch_size=batch_size,
        trust_remote_code=trust_remote_code,
        **settings,
    )
    with ExitStack() as stack:
        path = None if out is None or isinstance(out, bool) else storage.output(out)
        if path:
            stack.enter_context(storage.claim(path))
        # These import torch, which takes seconds: what can be refused without it has been by now.
        from selfprobe import survey
        from selfprobe.engine.runner import runner_for
        from selfprobe.filling import Filling

        works = survey.prepare(request, needs_weights=not request.where.remote)
        cube = survey.planned_cube(request, works)
        if out is True:
            path = Path("results", survey.default_name(request, cube))
            stack.enter_context(storage.claim(path))
        runners = [runner_for(work, path) for work in works]
        try:
            if path and path.exists() and not overwrite:
                cube = combine([_earlier(path), cube])
            for work, runner in zip(works, runners, strict=True):
                record_provenance(cube, work.source.label, runner.facts)
            if path:
                storage.try_saving(score(cube), path)
            return Filling(cube, path, progress).fill(works, runners)
        except Disagreement as error:
            raise InputError(
                f"{path} holds a run that differs from this one in {error}. "
                "Name another file with -o, or replace it with --overwrite."
            ) from None


def _earlier(path: Path) -> xr.Dataset:
    try:
        return storage.load(path)
    except InputError as error:
        raise InputError(f"{error} Name another file with -o, or replace it with --overwrite.") from None
