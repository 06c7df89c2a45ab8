"""What an NDIF server runs for one job. It travels there as source; see `edits`."""

from __future__ import annotations

import time
from typing import Any

from selfprobe.engine.measure import dtype_of, measure
from selfprobe.engine.trace import read


def run_job(model: Any, job: dict[str, Any]) -> dict[str, Any]:
    """Prove the model, or read batches until they or the job's seconds run out."""
    if "probe" in job:
        return measure(model, job["probe"])
    start = time.monotonic()
    # The server may have restarted with another dtype since the proof.
    dtype, readings = dtype_of(model, job["batches"][0]["layout"]), []
    for batch in job["batches"]:
        readings.append(read(model, batch, dtype))
        if time.monotonic() - start > job["seconds"]:
            break
    return {"readings": readings, "dtype": dtype}
