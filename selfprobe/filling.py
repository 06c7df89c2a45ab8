"""Computing the readings that a cube lacks, with checkpoints."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from selfprobe.analysis.scores import score
from selfprobe.cube import storage
from selfprobe.cube.combine import add_notes, note_failure, record_provenance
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


@dataclass
class Tally:
    """The trials that a command has to run, over all its cubes."""

    total: int
    progress: Progress | None
    done: int = 0

    def report(self, state: str) -> None:
        if self.progress:
            self.progress(self.done, self.total, state)


class Filling:
    """Computes a cube's missing readings, and keeps its file no more than a checkpoint behind."""

    def __init__(
        self,
        cube: xr.Dataset,
        path: Path | None,
        works: Sequence[Work],
        runners: Sequence[Runner],
        unreachable: dict[str, str],
    ) -> None:
        self.cube, self.path, self.works, self._runners, self.unreachable = cube, path, works, runners, unreachable
        self._tokens: dict[str, dict[str, str]] = {}
        self._unsaved = self._saved = False
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def missing(self) -> int:
        return sum(map(self._missing, self.works))

    def _recorder(self, work: Work) -> Recorder:
        return Recorder(self.cube, work.request, work.source.label, work.layers)

    def _missing(self, work: Work) -> int:
        recorder, count = self._recorder(work), 0
        for arm in work.arms:
            pending = recorder.pending(arm.condition, arm.point, slice(work.size(arm) * work.count(arm)))
            count += int(pending.sum((0, 1)).reshape(-1, work.size(arm))[work.numbers(arm)].sum())
        return count

    def fill(self, model: str, tally: Tally) -> None:
        self._tally = tally
        for work, runner in zip(self.works, self._runners, strict=True):
            if work.source.label == model and self._missing(work):
                self._run_model(work, runner, self._recorder(work))
                note_failure(self.cube, model, None)

    def hurry(self) -> None:
        """Have the next batch end in a checkpoint."""
        self._due = 0

    def keep(self) -> bool:
        """Write any readings that the file lacks. Returns whether this run has added to it."""
        if self.path and self._unsaved:
            self._checkpoint()
        return bool(self.path and self._saved)

    def finish(self) -> xr.Dataset:
        cube = self._checkpoint()
        for runner in self._runners:
            runner.saved()
        return cube

    def _run_model(self, work: Work, runner: Runner, recorder: Recorder) -> None:
        with runner.open(self._tally.report):
            record_provenance(self.cube, work.source.label, {"versions": versions(), **runner.facts})
            add_notes(self.cube, work.source.label, runner.notes)
            for note in runner.notes:
                log.warning("%s: %s", work.source.label, note)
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
                self._unsaved |= any(sound)
                self._tally.done += recorder.store(sound, readings)
                if not (finite.all() or failed or alone):
                    log.warning("Some logits are not finite. The other trials will be finished first.")
                failed += [slot for some, good in zip(slots, finite, strict=True) if not good for slot in some]
                if self.path and (time.monotonic() >= self._due or runner.wants_checkpoint):
                    self._checkpoint()
                    runner.saved()
                self._tally.report("running")
        return failed

    def _checkpoint(self) -> xr.Dataset:
        start = time.monotonic()
        known = attribute(self.cube, "tokens")
        set_attribute(
            self.cube, "tokens", known | {model: known.get(model, {}) | new for model, new in self._tokens.items()}
        )
        cube = score(self.cube)
        if self.path:
            storage.save(cube, self.path)
            cube.encoding["source"] = str(self.path)
        # A cube so large that writing it is slow is written less often, to keep that under 5% of the time.
        now = time.monotonic()
        self._saved, self._unsaved = True, False
        self._due = now + max(CHECKPOINT_SECONDS, 25 * (now - start))
        return cube
