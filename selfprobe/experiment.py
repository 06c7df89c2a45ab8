"""A run from end to end: check, resume, compute what is missing, checkpoint."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from selfprobe.analysis.scores import check_readout, score
from selfprobe.cube import storage
from selfprobe.cube.combine import Disagreement, combine, record_provenance
from selfprobe.cube.recorder import Recorder
from selfprobe.cube.schema import attribute, set_attribute
from selfprobe.design.protocols import Protocol
from selfprobe.design.request import parse
from selfprobe.errors import InputError, RunError

if TYPE_CHECKING:
    from selfprobe.engine.runner import Runner
    from selfprobe.engine.work import Work

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
Progress = Callable[[int, int, str], None]


def run(
    protocol: str | os.PathLike[str] | Protocol,
    *,
    model: Any = None,
    layer: Any = None,
    strength: Any = None,
    condition: str | Sequence[str] | None = None,
    trials: int = 32,
    seed: int = 0,
    readout: str = "option",
    remote: bool = False,
    device: str = "auto",
    dtype: str = "auto",
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    out: str | os.PathLike[str] | bool | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Run a protocol and return its cube. The arguments are the options of `selfprobe run`.

    `model` may also be a loaded nnsight model. Any other keyword is a setting, and one that is given
    several values becomes a dimension. `out=None` writes no file, and `out=True` picks a name in
    `results/`; an existing cube is resumed or grown. `progress(done, total, state)` is called as trials
    finish. Raises InputError for bad input, and RunError for a failure on the way.
    """
    check_readout(readout)
    request = parse(
        protocol,
        model=model,
        layer=layer,
        strength=strength,
        condition=condition,
        trials=trials,
        seed=seed,
        remote=remote,
        device=device,
        dtype=dtype,
        batch_size=batch_size,
        trust_remote_code=trust_remote_code,
        **settings,
    )
    with ExitStack() as stack:
        path = None if out is None or isinstance(out, bool) else Path(out).expanduser()
        if path:
            stack.enter_context(storage.claim(path))
        # These import torch, which takes seconds: what can be refused without it has been by now.
        from selfprobe import survey
        from selfprobe.engine.runner import runner_for

        works = survey.prepare(request, needs_weights=not remote)
        cube = survey.planned_cube(request, works)
        if out is True:
            path = Path("results", survey.default_name(request, cube))
            stack.enter_context(storage.claim(path))
        runners = [runner_for(work, path) for work in works]
        cube.attrs["readout"] = readout
        try:
            if path and path.exists() and not overwrite:
                cube = combine([_earlier(path), cube])
            for work, runner in zip(works, runners, strict=True):
                record_provenance(cube, work.source.label, runner.facts)
            if path:
                storage.try_saving(score(cube), path)
            return _Filling(cube, path, progress, survey.versions()).fill(works, runners)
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


class _Filling:
    """Computes a cube's missing readings, and keeps its file no more than a checkpoint behind."""

    def __init__(self, cube: xr.Dataset, path: Path | None, progress: Progress | None, versions: str) -> None:
        self._cube, self._path, self._progress, self._versions = cube, path, progress, versions
        self._tokens = attribute(cube, "tokens")
        self._done = self._total = self._saved = 0
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def fill(self, works: Sequence["Work"], runners: Sequence["Runner"]) -> xr.Dataset:
        recorders = [Recorder(self._cube, work.request, work.source.label, work.layers) for work in works]
        missing = [
            sum(int(recorder.pending(arm.condition, arm.point, slice(None)).sum()) for arm in work.arms)
            for work, recorder in zip(works, recorders, strict=True)
        ]
        self._total = sum(missing)
        if kept := int(self._cube["done"].sum()):
            log.warning("%s already holds %d trials; %d are left to run.", self._path, kept, self._total)
        try:
            for work, runner, recorder, count in zip(works, runners, recorders, missing, strict=True):
                if count:
                    self._run_model(work, runner, recorder)
        except BaseException:
            if self._path and self._done > self._saved:
                self._checkpoint()
            if self._path and self._saved:
                log.warning("Finished trials are kept in %s. Run the same command to go on.", self._path)
            raise
        cube = self._checkpoint()
        for runner in runners:
            runner.saved()
        return cube

    def _run_model(self, work: "Work", runner: "Runner", recorder: Recorder) -> None:
        name = work.source.label
        spelled = self._tokens.setdefault(name, {})
        with runner.open(self._report):
            record_provenance(self._cube, name, {"versions": self._versions, **runner.facts})
            with closing(runner.read(work.chunks(recorder.pending))) as batches:
                for slots, tensors in batches:
                    readings = {key: tensor.numpy() for key, tensor in tensors.items()}
                    finite = readings.pop("finite")
                    for token in np.unique(readings["top_token"]).tolist():
                        spelled[str(token)] = work.encoder.decode(token)
                    sound = [some if good else [] for some, good in zip(slots, finite, strict=True)]
                    self._done += recorder.store(sound, readings)
                    if not finite.all():
                        raise RunError(
                            f"{name} gave logits that are not finite, which are no answer. "
                            "Lower the strength, or try --dtype float32."
                        )
                    if self._path and (time.monotonic() >= self._due or runner.wants_checkpoint):
                        self._checkpoint()
                        runner.saved()
                    self._report("running")

    def _report(self, state: str) -> None:
        if self._progress:
            self._progress(self._done, self._total, state)

    def _checkpoint(self) -> xr.Dataset:
        start = time.monotonic()
        set_attribute(self._cube, "tokens", self._tokens)
        cube = score(self._cube)
        if self._path:
            storage.save(cube, self._path)
            cube.encoding["source"] = str(self._path)
        # A cube so large that writing it is slow is written less often, to keep that under 5% of the time.
        now = time.monotonic()
        self._saved, self._due = self._done, now + max(CHECKPOINT_SECONDS, 25 * (now - start))
        return cube
