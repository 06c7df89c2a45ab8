"""Running batches on this machine."""

import gc
import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from selfprobe.engine import proof
from selfprobe.engine.batcher import batch_for, batches_of
from selfprobe.engine.measure import measure
from selfprobe.engine.plan import Limits, passes_of
from selfprobe.engine.work import Chunk, Finished, Work
from selfprobe.errors import InputError, RunError, first_line
from selfprobe.hashing import digest
from selfprobe.models import hardware
from selfprobe.models.kept import Kept
from selfprobe.models.sites import unsupported

log = logging.getLogger(__name__)


def read(model: Any, batch: dict[str, Any], dtype: str) -> dict[str, Any]:
    return dict(batch["read"](model, batch, dtype))


class LocalRunner:
    """Knows its device and dtype from the start; loads the weights only in `open`."""

    wants_checkpoint = False

    def __init__(self, work: Work, kept: Kept) -> None:
        where = work.request.where
        self._work, self._where, self._source = work, where, work.source
        self._device = hardware.pick_device(where.device)
        self._kept = kept
        self._model: Any = None
        if self._source.loaded is None:
            self.facts = {"dtype": hardware.pick_dtype(where.dtype, self._device, self._source.parameters)}
        elif (where.device, where.dtype) != ("auto", "auto"):
            raise InputError("A loaded model keeps its own device and dtype. Drop device and dtype.")
        else:
            self.facts = {}
        self._dtype = self.facts.get("dtype", "auto")

    @contextmanager
    def open(self, report: Callable[[str], None]) -> Iterator[None]:
        """Load and prove the model. A model that the user passed is left as it was found."""
        source = self._source
        report("loading")
        self._model = self._kept.model(source, self._device, self._dtype, self._where.trust_remote_code)
        training = [module for module in self._model._module.modules() if module.training]
        self._model._module.eval()
        try:
            self._prove()
            if self.facts["device"] == "cpu":
                hardware.reuse_memory()
            report("running")
            yield
        finally:
            for module in training:
                module.training = True
            self._model, training = None, []

    def _prove(self) -> None:
        layout, name, longest = self._source.layout, self._source.label, self._work.longest
        probe = proof.probe(layout, longest)
        key = digest([batch and batch["tokens"] for batch in (probe["whole"], probe["shared"])])
        try:
            found = self._kept.proofs[key] = self._kept.proofs.get(key) or self._measure(probe)
        except Exception as error:
            if hardware.out_of_memory(error):
                raise RunError(f"No memory is left beside the weights of {name}: {first_line(error)}") from error
            raise unsupported(name, f"its sites could not be traced ({first_line(error)})") from error
        shares = proof.judge(found, layout, name)
        devices, folds = self._model.devices, shares and proof.folds(found, layout)
        skipping = folds and len({chosen[0] for chosen in self._work.layers.values()}) > 1
        self._limits = Limits(
            tokens=max(hardware.batch_tokens(devices, layout["width"], skipping), 2 * len(longest)),
            passes=self._where.batch_size or 2**20,
            row=proof.widest_row(layout, len(longest)) if shares else 0,
            folds=folds,
        )
        self.facts = {
            "dtype": found["dtype"],
            "device": "+".join(sorted(map(str, devices))),
            "sharing": "prefixes+layers" if folds else "prefixes" if shares else "none",
        }

    def _measure(self, probe: dict[str, Any]) -> dict[str, Any]:
        layout = self._source.layout
        return measure(self._model, probe | ({"folded": proof.folded_probe(probe)} if layout["folds"] else {}))

    def call(self, function: Callable[..., dict[str, Any]], task: dict[str, Any]) -> dict[str, Any]:
        try:
            return function(self._model, task)
        except Exception as error:
            raise RunError(f"A forward pass failed: {first_line(error)}") from error

    def read(self, chunks: Iterable[Chunk], alone: bool = False) -> Generator[Finished]:
        self._limits = replace(self._limits, row=0, folds=False) if alone else self._limits
        for chunk in chunks:
            batches = deque(batches_of(self._work, chunk, self._limits))
            while batches:
                rows = batches.popleft()
                passes = passes_of(rows)
                try:
                    readings = read(self._model, batch_for(self._work, rows, self._limits), self.facts["dtype"])
                except Exception as error:
                    if not hardware.out_of_memory(error):
                        raise RunError(f"The forward pass failed: {first_line(error)}") from error
                    if len(passes) == 1:
                        raise RunError("Out of memory on a single trial. Try a smaller model, or --remote.") from error
                else:
                    yield [chunk[one] for one in passes], readings
                    continue
                # Only outside the handler has the traceback let go of the failed batch's tensors.
                gc.collect()
                hardware.release()
                self._limits = self._limits.below(rows)
                log.warning("Out of memory; going on with at most %d trials a batch.", self._limits.passes)
                rest = [one for batch in batches for one in passes_of(batch)]
                batches = deque(batches_of(self._work, passes + rest, self._limits))

    def saved(self) -> None:
        """Nothing here outlives a batch, so there is nothing to let go of."""
