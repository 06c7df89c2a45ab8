"""Reading and writing cubes."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr

from selfprobe.cube.migrate import migrated
from selfprobe.cube.schema import FORMAT_VERSION, WHOLE_SIZE, blank
from selfprobe.errors import InputError, first_line
from selfprobe.files import PathLike, WriteError, beside, note_input, replacing
from selfprobe.signals import held

# HDF5 refuses a file system without locks. It needs none here, as a file is never changed once it is in place.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

Given = xr.Dataset | PathLike
"""A cube, or its file."""
_PROBE_BYTES = 2**20
_WORTH_COMPRESSING, _MOST_CHARACTERS = 6000, 2**28
"""Sizes in bytes. A compressed variable has an index of 4 KB, and a padded one is held in memory as it is written."""
_WITHIN_SIGHT = 16_000
"""How many bytes back zlib still finds a text that it has seen, with room to spare."""


def load(path: PathLike) -> xr.Dataset:
    """Read a whole cube into memory, and close its file.

    Args:
        path: A file that a run wrote.

    Example:
        selfprobe.load("cube.nc").accuracy.sel(condition="main")
    """
    return _unpacked(read(path))


def read(path: PathLike) -> xr.Dataset:
    """A cube as its file has it: for a shard, only its own trials."""
    path = Path(os.path.expanduser(path))
    if not os.path.isfile(path):
        raise InputError(f"There is no file {path}. Give the path that `selfprobe run` printed.")
    note_input(path)
    try:
        with held(), xr.open_dataset(path, engine="netcdf4") as opened:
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
    cube = _with_plain_text(cube).drop_encoding()
    if int(cube.attrs["format_version"]) < FORMAT_VERSION:
        cube = _migrated(cube, path)
    cube.encoding["source"] = str(path)
    return cube


def is_cube(path: Path) -> bool:
    try:
        read(path)
    except InputError:
        return False
    return True


def one(cube: Given) -> xr.Dataset:
    if not isinstance(cube, xr.Dataset):
        return load(cube)
    note_input(cube.encoding.get("source", ""))
    return current(cube)


def current(cube: xr.Dataset) -> xr.Dataset:
    """Return the cube in today's format. One that xarray opened has not been through `read`."""
    if int(cube.attrs.get("format_version", FORMAT_VERSION)) == FORMAT_VERSION:
        return cube
    return _migrated(_with_plain_text(cube), cube.encoding.get("source", "The cube"))


def _migrated(cube: xr.Dataset, name: object) -> xr.Dataset:
    try:
        return migrated(cube)
    except (LookupError, ValueError, TypeError) as error:
        raise InputError(f"{name} is a cube with a part missing or changed ({first_line(error)}).") from None


def _with_plain_text(cube: xr.Dataset) -> xr.Dataset:
    """Text may arrive with a fixed width, which would cut any longer text that joins it later."""
    texts = {name: variable.astype(object) for name, variable in cube.variables.items() if variable.dtype.kind == "U"}
    return cube.assign_coords({name: texts.pop(name) for name in list(texts) if name in cube.coords}).assign(texts)


def several(cubes: Given | Iterable[Given], reader: Callable[[PathLike], xr.Dataset] = load) -> list[xr.Dataset]:
    given = [cubes] if isinstance(cubes, xr.Dataset | str | os.PathLike) else list(cubes)
    if not given:
        raise InputError("Give at least one cube.")
    return [one(cube) if isinstance(cube, xr.Dataset) else reader(cube) for cube in given]


def save(cube: xr.Dataset, path: Path) -> None:
    try:
        with held(), replacing(path) as draft:
            _write(cube, draft)
    except (OSError, RuntimeError) as error:
        raise WriteError(
            f"Could not write {path} ({_reason(error)}). Any earlier checkpoint is intact: "
            "free some space, and run the same command to go on."
        ) from error


def try_saving(cube: xr.Dataset, path: Path) -> None:
    """Find out now, not after the work, whether this cube can be written there."""
    draft = beside(path, "part")
    with held():
        try:
            _write(cube, draft)
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise InputError(f"Cannot write {path}: {_reason(error)}. Name another file with -o.") from None
        finally:
            with suppress(OSError):
                draft.unlink()


def _write(cube: xr.Dataset, draft: Path) -> None:
    try:
        packed = _packed(cube).copy()
        for name, variable in packed.data_vars.items():
            # The coordinates are then listed once for the file, and not for each variable.
            packed[name].encoding = _encoding(variable.values) | {"coordinates": None}
        packed.to_netcdf(draft, engine="netcdf4")
    except (OSError, RuntimeError):
        # netCDF calls every fault "Permission denied" or "HDF error". A plain write gets the system's own word.
        with draft.open("ab") as file:
            file.write(os.urandom(_PROBE_BYTES))
            os.fsync(file.fileno())
        raise


def _encoding(values: np.ndarray) -> dict[str, object]:
    """Say how to compress a variable. netCDF compresses text only as arrays of characters, which are padded alike."""
    size, encoding = values.nbytes, dict[str, object]()
    if values.dtype.kind in "OU":
        width = max(1, max(map(len, values.flat), default=0))
        size, encoding = values.size * width, {"dtype": "S1"}
        if not size or size > _MOST_CHARACTERS:
            return {}
        if values.ndim and values.shape[-1] * width > _WITHIN_SIGHT:
            # An item's prompts differ little between conditions, so a chunk has a few trials of every condition.
            encoding["chunksizes"] = (*values.shape[:-1], max(1, _WITHIN_SIGHT // width), width)
    return encoding | ({"zlib": True, "complevel": 4} if size > _WORTH_COMPRESSING else {})


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or first_line(error)


def _packed(cube: xr.Dataset) -> xr.Dataset:
    """Return the cube without the trials that no cell has, which are those of other shards."""
    described = (cube["item"].values >= 0).reshape(-1, cube.sizes["trial"]).any(0)
    if described.all():
        return cube
    return cube.isel(trial=described).assign_attrs({WHOLE_SIZE: cube.attrs.get(WHOLE_SIZE, cube.sizes["trial"])})


def _unpacked(cube: xr.Dataset) -> xr.Dataset:
    if WHOLE_SIZE not in cube.attrs:
        return cube
    padding = {name: blank((), variable.dtype)[()] for name, variable in cube.data_vars.items()}
    whole = cube.reindex(trial=np.arange(cube.attrs.pop(WHOLE_SIZE)), fill_value=padding)
    whole.encoding["source"] = cube.encoding["source"]
    return whole
