"""Reading and writing cubes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xarray as xr

from selfprobe.cube.schema import FORMAT_VERSION
from selfprobe.errors import InputError, first_line
from selfprobe.files import PathLike, WriteError, beside, replacing

Given = xr.Dataset | PathLike
"""A cube, or its file."""


def load(path: PathLike) -> xr.Dataset:
    """Read a whole cube into memory, and close its file.

    Args:
        path: A file that a run wrote.

    Example:
        selfprobe.load("cube.nc").accuracy.sel(condition="main")
    """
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


def save(cube: xr.Dataset, path: Path) -> None:
    try:
        with replacing(path) as draft:
            cube.to_netcdf(draft, engine="netcdf4")
    except (OSError, RuntimeError) as error:
        raise WriteError(
            f"Could not write {path} ({first_line(error)}). Any earlier checkpoint is intact: "
            "free some space, and run the same command to go on."
        ) from error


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
