"""Reading and writing cubes so that no failure can cost the last good one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xarray as xr
from filelock import FileLock, Timeout

from selfprobe.cube.schema import FORMAT_VERSION
from selfprobe.errors import InputError, RunError, first_line

Given = xr.Dataset | str | os.PathLike[str]
"""A cube, or its file."""


class WriteError(RunError):
    """The disk's fault, and no model's."""


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a whole cube into memory, and close its file."""
    path = Path(os.path.expanduser(path))
    if not os.path.isfile(path):
        raise InputError(f"There is no file {path}. Give the path that `selfprobe run` printed.")
    try:
        with xr.open_dataset(path, engine="netcdf4") as opened:
            version = opened.attrs.get("format_version")
            ours = "protocol" in opened.attrs and "done" in opened and str(version).isdigit()
            cube = opened.load() if ours else None
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is not a netCDF file, or is cut short or damaged ({first_line(error)}).") from None
    if cube is None:
        raise InputError(f"{path} is a netCDF file, but not a selfprobe cube.")
    if int(cube.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has cube format {version}, and this selfprobe reads up to {FORMAT_VERSION}. Upgrade selfprobe."
        )
    # Text arrives with a fixed width, which would cut any longer text that joins it later.
    texts = {name: variable.astype(object) for name, variable in cube.variables.items() if variable.dtype.kind == "U"}
    cube = cube.assign_coords({name: texts.pop(name) for name in list(texts) if name in cube.coords}).assign(texts)
    cube = cube.drop_encoding()
    cube.encoding["source"] = str(path)
    return cube


def several(cubes: Given | Iterable[Given]) -> list[xr.Dataset]:
    given = [cubes] if isinstance(cubes, xr.Dataset | str | os.PathLike) else list(cubes)
    if not given:
        raise InputError("Give at least one cube.")
    return [one if isinstance(one, xr.Dataset) else load(one) for one in given]


def output(name: str | os.PathLike[str]) -> Path:
    """Where an output goes. A link is followed, as renaming onto it would replace the link."""
    path = os.path.expanduser(name)
    return Path(os.path.realpath(path) if os.path.islink(path) else path)


def beside(path: Path, suffix: str) -> Path:
    """A hidden working file that belongs to an output."""
    return path.with_name(f".{path.name}.{suffix}")


@contextmanager
def replacing(path: Path, suffix: str = "part") -> Iterator[Path]:
    """Yield a file to write, and then put it in place in one step. A reader keeps the old one whole."""
    draft = beside(path, suffix)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def save(cube: xr.Dataset, path: Path) -> None:
    try:
        with replacing(path) as draft:
            cube.to_netcdf(draft, engine="netcdf4")
    except (OSError, RuntimeError) as error:
        raise WriteError(
            f"Could not write {path} ({first_line(error)}). Any earlier checkpoint is intact: "
            "free some space, and run the same command to go on."
        ) from error


def write_bytes(path: Path, data: bytes) -> None:
    try:
        with replacing(path) as draft:
            draft.write_bytes(data)
    except OSError as error:
        raise WriteError(f"Could not write {path}: {error.strerror}.") from error


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Hold an output against other runs. Folders made for it go again if nothing is written."""
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is a folder or is read-only. Name another file with -o.")
    made = [folder for folder in path.parents if not os.path.lexists(folder)]
    lock = FileLock(beside(path, "lock"), timeout=0)
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing {path}. Wait for it, or name another file with -o.") from None
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Name another file with -o.") from None
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def try_saving(cube: xr.Dataset, path: Path) -> None:
    """Find out now, not after the work, whether this cube can be written there."""
    draft = beside(path, "part")
    try:
        cube.to_netcdf(draft, engine="netcdf4")
    except (OSError, RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot write {path}: {first_line(error)}. Name another file with -o.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
