"""Running a Python file that holds a protocol or a perturbation."""

import hashlib
import inspect
import linecache
import os
import re
import sys
import traceback
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from selfprobe.errors import InputError, first_line
from selfprobe.inputs.textfile import read_bytes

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


def contents(value: Any, within: tuple[object, ...] = ()) -> object:
    """What a user's function depends on, in builtins: its source, and the values and functions that it names."""
    is_own = inspect.isfunction(value) and all(value.__module__ == outer.__module__ for outer in within)
    if is_own and value not in within:
        source = inspect.getsource(value)
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        used |= {**inspect.getclosurevars(value).nonlocals, "defaults": value.__defaults__}
        return [source, {name: contents(one, (*within, value)) for name, one in used.items()}]
    if isinstance(value, list | tuple):
        return [contents(one, within) for one in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def _names(code: CodeType) -> set[str]:
    """Those that some code uses, its comprehensions and inner functions included."""
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
