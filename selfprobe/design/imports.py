"""The modules of a user's own that a protocol's or a perturbation's file imports."""

import ast
import logging
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from selfprobe.files import PathLike

log = logging.getLogger(__name__)

_LIBRARIES = [
    Path(str(folder)).resolve()
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
]


def own_imports(file: PathLike) -> dict[str, Path]:
    """By name, the files that `file` imports, directly or not, but for installed libraries. Runs none of them."""
    start = Path(os.path.expanduser(file)).resolve()
    invalidate_caches()
    found: dict[str, Path] = {}
    waiting = [(start, "")]
    while waiting:
        path, package = waiting.pop()
        for name in _imported_names(path, package):
            for spec in _along(name, start.parent):
                if spec.name not in found and spec.has_location:
                    found[spec.name] = Path(str(spec.origin))
                    waiting.append((found[spec.name], spec.parent or ""))
    return dict(sorted(found.items()))


def is_own(module: str | None) -> bool:
    """Whether an imported module is no library. A notebook's is, as is one that `read_afresh` has had forgotten."""
    spec = getattr(sys.modules.get(str(module)), "__spec__", None)
    return module == "__main__" or spec is None or not _is_installed(spec)


@contextmanager
def read_afresh(modules: Mapping[str, Path], folder: Path) -> Iterator[None]:
    """Have imports look in `folder` first, and read `modules` from their files, whatever was imported before.

    Afterwards Python has forgotten them again, so two folders can each have a module of one name.
    """
    tops = {name.partition(".")[0] for name in modules}

    def take_out() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}

    for path in modules.values():
        with suppress(OSError):  # cached bytecode misses an edit of the same size within the same second
            os.unlink(cache_from_source(str(path)))
    earlier, first = take_out(), [str(folder)] if modules else []
    sys.path[:0] = first
    try:
        yield
    finally:
        for entry in first:
            sys.path.remove(entry)
        fresh = take_out()
        # One that only a function imports stays forgotten, so that the function too will read it from its file.
        sys.modules.update(
            {name: module for name, module in earlier.items() if fresh.keys() & {name, name.partition(".")[0]}}
        )
        for name in earlier.keys() & fresh.keys():
            if _constants(earlier[name]) != _constants(fresh[name]):
                log.warning("The module %s that you imported differs from its file now. The file is used.", name)


def _constants(module: ModuleType) -> dict[str, object]:
    return {name: one for name, one in vars(module).items() if isinstance(one, int | float | str) and name[0] != "_"}


def _imported_names(path: Path, package: str) -> Iterator[str]:
    """All that could be a module, in functions too. A file that cannot be parsed fails when it is run."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            yield from (".".join(filter(None, (above, node.module, alias.name))) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (str(one.value) for one in node.args[:1] if isinstance(one, ast.Constant))


def _along(name: str, folder: Path) -> Iterator[ModuleSpec]:
    """The user's own modules among `a`, `a.b` and `a.b.c`."""
    top, *rest = name.split(".")
    spec = _top_level(top, folder)
    while spec and not _is_installed(spec):
        yield spec
        within = list(spec.submodule_search_locations or [])
        if not rest or not within:
            return
        # By its last name alone, as the finder would look for a longer name's package among those imported.
        inner, package = PathFinder.find_spec(rest.pop(0), within), spec.name
        if inner:
            inner.submodule_search_locations = inner.submodule_search_locations and _folders(inner, within)
            inner.name = f"{package}.{inner.name}"
        spec = inner


def _folders(package: ModuleSpec, within: list[str]) -> list[str]:
    return [os.path.join(folder, package.name) for folder in within]


def _top_level(name: str, folder: Path) -> ModuleSpec | None:
    """A file beside the user's own hides no library, and selfprobe least of all."""
    elsewhere = next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    if elsewhere and _is_installed(elsewhere):
        return None
    return PathFinder.find_spec(name, [str(folder)]) or elsewhere


def _is_installed(spec: ModuleSpec) -> bool:
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])
    if not places or not str(spec.origin if spec.has_location else ".py").endswith(".py"):
        return True
    return any(Path(str(place)).resolve().is_relative_to(library) for place in places for library in _LIBRARIES)
