"""Running the checks in turn, so that one that fails or is slow costs none of the others' results."""

import gc
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from selfprobe.diagnostics.doctor import doctor
from selfprobe.diagnostics.gpu_checks import Checks, Outcome, Skipped
from selfprobe.errors import first_line
from selfprobe.models import hardware

_LAST_START = 8 * 60
"""No check begins after this many seconds, so that all end within ten minutes."""


def check_gpu(device: str = "auto") -> Iterator[dict[str, str]]:
    """Try all that only a GPU can show, on random models and with no network, yielding a row for each check.

    A row has a `name`, a `result` ("ok", "FAILED" or "skipped") and a `detail`. On a CPU, the checks that need
    CUDA are skipped.

    Args:
        device: As for `run`.

    Example:
        for row in selfprobe.check_gpu():
            print(row["name"], row["result"])
    """
    picked, deadline = hardware.pick_device(device), time.monotonic() + _LAST_START
    yield from ({"name": one["name"], "result": "ok", "detail": one["detail"]} for one in doctor()[:2])
    with TemporaryDirectory() as folder:
        for name, check in Checks(picked, Path(folder)).by_name().items():
            result, detail = _attempt(check) if time.monotonic() < deadline else ("skipped", "no time was left")
            yield {"name": name, "result": result, "detail": detail}
            gc.collect()
            hardware.release()


def _attempt(check: Callable[[], Outcome]) -> tuple[str, str]:
    try:
        passed, detail = check()
    except Skipped as reason:
        return "skipped", str(reason)
    except Exception as error:  # whatever it is, it belongs in the table
        return "FAILED", f"{type(error).__name__}: {first_line(error)}"
    return "ok" if passed else "FAILED", detail
