"""Runs and studies as users call them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import xarray as xr

from selfprobe import executors, tracking
from selfprobe.cube import storage
from selfprobe.design.protocols import Protocol
from selfprobe.design.request import Run, parse_runs
from selfprobe.errors import InputError, RunError

Out = str | os.PathLike[str] | bool | None
Progress = Callable[[int, int, str], None]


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
    doses: str | os.PathLike[str] | None = None,
    remote: bool | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    shard: str | None = None,
    executor: str | None = None,
    shards: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    wandb: str | None = None,
    out: Out = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Run a protocol and return its cube. The arguments are the options of `selfprobe run`.

    None leaves an option to the study or the protocol: by default 32 trials, seed 0, on this machine.
    `model` may also be a loaded nnsight model. Any other keyword is a setting, and one that is given
    several values becomes a dimension. `out=None` writes no file, and `out=True` picks a name in
    `results/`; an existing cube is resumed or grown. `progress(done, total, state)` is called as trials
    finish. Raises InputError for bad input, and RunError for a failure on the way.
    """
    options = {name: value for name, value in locals().items() if name not in ("protocol", "settings")}
    [cube] = _run(protocol, True, **options, **settings).values()
    return cube


def run_study(study: str | os.PathLike[str] | Protocol, **options: Any) -> dict[str, xr.Dataset]:
    """The cube of each of a study's `runs`, by name. It takes what `run` takes, and `out` is then a folder.

    A protocol, or a study without `runs`, gives one cube under its protocol's name.
    """
    return _run(study, False, **options)


def _run(
    protocol: Any,
    single: bool,
    /,
    *,
    executor: str | None = None,
    shards: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    wandb: str | None = None,
    out: Out = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, xr.Dataset]:
    runs = parse_runs(protocol, **options)
    if single and len(runs) > 1:
        raise InputError(f"{protocol} has {len(runs)} runs, and so as many cubes. Use selfprobe.run_study.")
    farm = executors.choose(executor, shards, slurm, runs, bool(out))
    if wandb is not None:
        tracking.check(wandb)
    with ExitStack() as stack:
        paths = [_path(one, out) for one in runs]
        for path in paths:
            if isinstance(path, Path):
                stack.enter_context(storage.claim(path))
        # These import torch, which takes seconds: what can be refused without it has been by now.
        from selfprobe.conducting import UnreachableError, conduct, ready
        from selfprobe.models.kept import Kept

        kept = stack.enter_context(closing(Kept()))
        fillings, failures = {}, []
        for one, path in zip(runs, paths, strict=True):
            try:
                fillings[one.name] = ready(one, path, overwrite, kept, stack, farm is None)
            except UnreachableError as error:
                failures.append(f"Run {one.name} failed: {error}" if len(runs) > 1 else str(error))
        if not fillings:
            raise InputError(failures[0])
        failures += (
            farm.fill(protocol, options, fillings, overwrite, progress)
            if farm
            else conduct(list(fillings.values()), progress)
        )
        cubes = {name: filling.finish() for name, filling in fillings.items()}
    if wandb is not None:
        failures += tracking.log_cubes(wandb, cubes)
    if failures:
        raise RunError("\n".join([*dict.fromkeys(failures), "All else is finished. The same command goes on."]), cubes)
    return cubes


def _path(one: Run, out: Out) -> Path | bool:
    if out is None or isinstance(out, bool):
        return bool(out)
    if one.in_folder and (os.path.isfile(out) or str(out).endswith(".nc")):
        raise InputError(f"This study writes a cube for each of its runs, so -o must be a folder, not {out}.")
    return storage.output(Path(out, f"{one.name}.nc") if one.in_folder else out)
