"""What an NDIF server runs for one job. It travels there as source; see `edits`."""

from __future__ import annotations

import time
from typing import Any

from selfprobe.engine.measure import dtype_of


def run_job(model: Any, job: dict[str, Any]) -> dict[str, Any]:
    """Call one function, or read batches until they or the job's seconds run out."""
    if "call" in job:
        return dict(job["call"](model, job["task"]))
    start = time.monotonic()
    # The server may have restarted with another dtype since the proof.
    dtype, readings = dtype_of(model, job["batches"][0]["layout"]), []
    for batch in job["batches"]:
        readings.append(batch["read"](model, batch, dtype))
        if time.monotonic() - start > job["seconds"]:
            break
    return {"readings": readings, "dtype": dtype}
