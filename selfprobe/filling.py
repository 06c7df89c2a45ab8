"""Computing the readings that a cube lacks, with checkpoints."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import xarray as xr

from selfprobe.analysis.scores import score
from selfprobe.cube import storage
from selfprobe.cube.combine import record_provenance
from selfprobe.cube.recorder import Recorder
from selfprobe.cube.schema import attribute, set_attribute
from selfprobe.engine.facts import as_arrays
from selfprobe.engine.runner import Runner
from selfprobe.engine.work import Slot, Work
from selfprobe.errors import RunError
from selfprobe.survey import versions

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
Progress = Callable[[int, int, str], None]


def _find_directions(work: Work, runner: Runner, recorder: Recorder) -> None:
    """Those that the cube has come first, so that a resumed run steers exactly as before."""
    directions = work.directions
    for concept, layers in directions.needed.items():
        for layer in layers:
            if (stored := recorder.direction(concept, layer, work.source.layout["width"])) is not None:
                directions.known[concept, layer] = stored
    directions.complete(runner.call, runner.facts)
    for (concept, layer), direction in directions.known.items():
        recorder.store_direction(concept, layer, direction)


class Filling:
    """Computes a cube's missing readings, and keeps its file no more than a checkpoint behind."""

    def __init__(self, cube: xr.Dataset, path: Path | None, progress: Progress | None) -> None:
        self._cube, self._path, self._progress = cube, path, progress
        self._tokens = attribute(cube, "tokens")
        self._done = self._total = self._saved = 0
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def fill(self, works: Sequence[Work], runners: Sequence[Runner]) -> xr.Dataset:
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

    def _run_model(self, work: Work, runner: Runner, recorder: Recorder) -> None:
        with runner.open(self._report):
            record_provenance(self._cube, work.source.label, {"versions": versions(), **runner.facts})
            _find_directions(work, runner, recorder)
            # A NaN crosses a mask, so it spoils the other passes of its row. Those get a second chance.
            if self._sweep(work, runner, recorder, alone=False) and (
                failed := self._sweep(work, runner, recorder, alone=True)
            ):
                layer, strength, condition, _, _ = min(failed, key=lambda slot: work.request.strengths[slot[1]])
                raise RunError(
                    f"{work.source.label} gave logits that are not finite in {len(failed)} trials, from strength "
                    f"{work.request.strengths[strength]:g} (layer {list(work.layers)[layer]}, condition "
                    f"{work.request.conditions[condition]}). Lower the strength, or try --dtype float32."
                )

    def _sweep(self, work: Work, runner: Runner, recorder: Recorder, alone: bool) -> list[Slot]:
        """Run what is pending, and return the slots whose logits were not finite."""
        spelled = self._tokens.setdefault(work.source.label, {})
        failed: list[Slot] = []
        with closing(runner.read(work.chunks(recorder.pending), alone)) as batches:
            for slots, tensors in batches:
                readings = as_arrays(work, tensors)
                finite = readings.pop("finite")
                for token in np.unique(readings.get("top_token", [])).tolist():
                    spelled[str(token)] = work.encoder.decode(token)
                sound = [some if good else [] for some, good in zip(slots, finite, strict=True)]
                self._done += recorder.store(sound, readings)
                if not (finite.all() or failed or alone):
                    log.warning("Some logits are not finite. The other trials will be finished first.")
                failed += [slot for some, good in zip(slots, finite, strict=True) if not good for slot in some]
                if self._path and (time.monotonic() >= self._due or runner.wants_checkpoint):
                    self._checkpoint()
                    runner.saved()
                self._report("running")
        return failed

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
