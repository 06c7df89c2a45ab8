"""A setting of the whole process that cannot be undone, and so is for the command line and its workers alone."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def reuse_memory() -> None:
    """Have glibc keep freed activations for the next layer. By default it hands them back to the system, and
    faulting them in again costs about a tenth of a small model's time on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 256 * 2**20)
