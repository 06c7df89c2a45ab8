"""Runs from end to end: check them all, resume their cubes, and then take the models in turn."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import xarray as xr

from selfprobe import survey
from selfprobe.analysis.scores import score
from selfprobe.cube import storage
from selfprobe.cube.combine import Disagreement, combine, note_failure, record_provenance
from selfprobe.design.request import Request, Run
from selfprobe.engine.runner import runner_for
from selfprobe.errors import InputError, RunError
from selfprobe.filling import Filling, Progress, Tally
from selfprobe.models.kept import Kept

log = logging.getLogger(__name__)


class UnreachableError(InputError):
    """None of a run's models can be fetched."""


def ready(run: Run, path: Path | bool, overwrite: bool, kept: Kept, stack: ExitStack, here: bool = True) -> Filling:
    """Loads no weights and writes nothing. A path must have been claimed; True picks and claims one on `stack`.

    Unless it is to run `here`, this machine need not have the device or reach the server.
    """
    requests, missing = _reachable(run, kept)
    groups = [survey.prepare(request, not request.where.remote, kept) for request in requests]
    survey.check_size([work for some in groups for work in some])
    planned = list(map(survey.planned_cube, requests, groups))
    cube, works = planned[0] if len(planned) == 1 else combine(planned), [work for some in groups for work in some]
    if path is True:
        path = Path("results", survey.default_name(run, cube))
        stack.enter_context(storage.claim(path))
    out = path or None
    runners = [runner_for(work, out, kept) for work in works] if here else []
    with _refusing(out):
        if out and out.exists() and not overwrite:
            cube = combine([earlier(out), cube])
            for commit in set(commits := cube["commit"].values.tolist()):
                if commits.count(commit) > 1:
                    names = " and ".join(cube["model"].values[cube["commit"].values == commit])
                    log.warning("%s are the same weights. A cube goes by names, so each is run for itself.", names)
        for work, runner in zip(works, runners, strict=False):
            record_provenance(cube, work.source.label, runner.facts)
    for model, reason in missing.items():
        note_failure(cube, model, reason)
    if out:
        storage.try_saving(score(cube), out)
    return Filling(cube, out, works, runners, missing)


def conduct(fillings: Sequence[Filling], progress: Progress | None, announce: bool = True) -> list[str]:
    """Fill the cubes, loading each model once. Returns what went wrong with the models that failed."""
    tally = Tally(sum(filling.missing() for filling in fillings), progress)
    for filling in fillings if announce else ():
        if kept := int(filling.cube["done"].sum()):
            log.warning("%s already holds %d trials; %d are left to run.", filling.path, kept, filling.missing())
    failures = [f"{model} failed: {reason}" for one in fillings for model, reason in one.unreachable.items()]
    models = list(dict.fromkeys(work.source.label for filling in fillings for work in filling.works))
    alone = len(models) == len(fillings) == 1 and not failures
    try:
        for model in models:
            for filling in fillings:
                try:
                    with _refusing(filling.path):
                        filling.fill(model, tally)
                except (InputError, RunError) as error:
                    if alone or isinstance(error, storage.WriteError):
                        raise
                    log.warning("%s failed; going on with the rest. %s", model, error)
                    note_failure(filling.cube, model, str(error))
                    failures.append(f"{model} failed: {error}")
                if not alone:
                    filling.keep()
    except BaseException:
        for filling in fillings:
            if filling.keep():
                log.warning("Finished trials are kept in %s. Run the same command to go on.", filling.path)
        raise
    return failures


def run_one(requests: list[Request], path: Path | None, kept: Kept, progress: Progress | None) -> xr.Dataset:
    """One model's cube, for callers that make many runs of it."""
    with ExitStack() as stack:
        if path:
            stack.enter_context(storage.claim(path))
        filling = ready(Run(requests[0].protocol.name, requests), path or False, False, kept, stack)
        conduct([filling], progress, announce=False)
        return filling.finish()


def earlier(path: Path) -> xr.Dataset:
    try:
        return storage.load(path)
    except InputError as error:
        raise InputError(f"{error} Name another file with -o, or replace it with --overwrite.") from None


def _reachable(run: Run, kept: Kept) -> tuple[list[Request], dict[str, str]]:
    """A study goes on without the models that cannot be fetched. On a command line, one is a slip of the hand."""
    missing: dict[str, str] = {}
    for request in run.requests if run.from_study else ():
        for model in request.models:
            try:
                kept.source(model, request.where.trust_remote_code, not request.where.remote)
            except InputError as error:
                missing[str(model)] = str(error)
    left = [replace(one, models=[model for model in one.models if str(model) not in missing]) for one in run.requests]
    if not any(one.models for one in left):
        raise UnreachableError("\n".join(missing.values()))
    for model, reason in missing.items():
        log.warning("Going on without %s. %s", model, reason)
    return [one for one in left if one.models], missing


@contextmanager
def _refusing(path: Path | None) -> Iterator[None]:
    try:
        yield
    except Disagreement as error:
        raise InputError(
            f"{path} holds a run that differs from this one in {error}. "
            "Name another file with -o, or replace it with --overwrite."
        ) from None
