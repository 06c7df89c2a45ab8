"""Running a Python file that holds a protocol or a perturbation."""

import hashlib
import linecache
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

from selfprobe.design.textfile import read_bytes
from selfprobe.errors import InputError, first_line

_PREFIX = "_selfprobe_file_"


def load(name: str | Path) -> tuple[ModuleType, str]:
    """The file as a module, and a hash of its bytes. An edited file is run afresh."""
    path = Path(os.path.expanduser(name)).resolve()
    source = read_bytes(Path(name))
    fingerprint = hashlib.sha256(source).hexdigest()[:16]
    key = _PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if key not in sys.modules:
        module = sys.modules[key] = ModuleType(key)
        module.__file__ = str(path)
        linecache.checkcache(str(path))
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[key]
            raise blame(error, str(path)) from error
    return sys.modules[key], fingerprint


def blame(error: Exception, path: str) -> InputError:
    """An error in a user's code, with the line of `path` that raised it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    where = f"{path}, line {line}" if line else path
    return InputError(f"{where}: {type(error).__name__}: {first_line(error)}")


def loaded() -> list[str]:
    """The module names of the files that have been run."""
    return [name for name in sys.modules if name.startswith(_PREFIX)]
