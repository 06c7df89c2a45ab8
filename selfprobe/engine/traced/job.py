"""What an NDIF server runs for one job."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from selfprobe.engine.traced.measure import dtype_of

if TYPE_CHECKING:
    from selfprobe.engine.traced.types import Model, Task


def run_job(model: Model, job: dict[str, Any]) -> dict[str, Any]:
    """Call one function, or read batches until they or the job's seconds run out."""
    if "call" in job:
        return dict(job["call"](model, job["task"]))
    start = time.monotonic()
    tasks: list[Task] = job["tasks"]
    # The server may have restarted with another dtype since the proof.
    dtype, readings = dtype_of(model, tasks[0]["batch"]["layout"]), []
    for task in tasks:
        readings.append(task["read"](model, task["batch"], dtype))
        if time.monotonic() - start > job["seconds"]:
            break
    return {"readings": readings, "dtype": dtype}
