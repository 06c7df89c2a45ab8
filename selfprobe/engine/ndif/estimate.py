"""What a run would take on NDIF, from its plan alone."""

from collections.abc import Sequence

from selfprobe.engine import proof
from selfprobe.engine.ndif import jobs
from selfprobe.engine.ndif.client import Server
from selfprobe.engine.ndif.traffic import Meter
from selfprobe.engine.plan import Row
from selfprobe.engine.work import Work

USUAL_DTYPE = "bfloat16"
_PATIENCE = 5.0


class Estimate:
    """Counts jobs and the sandbox's traffic, supposing that the model passes all of its proof."""

    def __init__(self, work: Work) -> None:
        self._work, layout = work, work.source.layout
        self.dtype = _dtype(work) if work.request.where.remote else USUAL_DTYPE
        attempt = proof.possible(proof.REMOTE if work.request.where.remote else proof.LOCAL, layout)[0]
        self.limits = jobs.first_limits(work, proof.Proven(self.dtype, None, frozenset(attempt.ways)))
        meter = Meter(jobs.itemsize(self.dtype))
        meter.proof(proof.probe(attempt, layout, work.longest))
        measured = {
            name: layers for name, layers in work.directions.needed.items() if work.concepts[name].layer is None
        }
        for name, layers in measured.items():
            having, lacking = work.directions.sentences(work.concepts[name])
            meter.contrast(layout, having + lacking, len(layers))
        self.socket_bytes = meter.bytes
        self.jobs = 2 if measured else 1
        self._room = 0

    def add(self, rows: Sequence[Row]) -> None:
        if self._room <= 0:
            self._room, self.jobs = jobs.JOB_TOKENS, self.jobs + 1
        traffic = jobs.socket_bytes(self._work, rows, self.limits, self.dtype)
        self._room -= jobs.load(self._work, rows, traffic)
        self.socket_bytes += traffic


def _dtype(work: Work) -> str:
    """The one that was asked for, or else the one in which the server has the model now."""
    if work.request.where.dtype != "auto":
        return work.request.where.dtype
    deployment = Server(_PATIENCE).deployment_of(work.source.hub_id)
    known = deployment and deployment.dtype in ("float32", "float16")
    return deployment.dtype if deployment and known else USUAL_DTYPE
