"""The cubes that a report is given, loose or in the folders of audits, with their verdicts."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from selfprobe.analysis.verdict import Verdict, verdicts
from selfprobe.cube import storage
from selfprobe.errors import InputError
from selfprobe.inputs.textfile import read_json


@dataclass(frozen=True)
class Judged:
    """Cubes that take their controls from each other."""

    cubes: Mapping[str, xr.Dataset]
    verdicts: list[tuple[str, Verdict]]
    """Each with the name of its cube."""
    folder: str = ""

    def titled(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name


def judge(given: storage.Given | Iterable[storage.Given], bound: float) -> list[Judged]:
    """Each folder apart, and then all the loose cubes together."""
    every = [given] if isinstance(given, xr.Dataset | str | os.PathLike) else list(given)
    folders = dict.fromkeys(Path(str(one)).expanduser() for one in every if _is_folder(one))
    found = [_of_folder(folder, bound) for folder in folders]
    if (loose := [one for one in every if not _is_folder(one)]) or not folders:
        named: dict[str, xr.Dataset] = {}
        for number, cube in enumerate(storage.several(loose), 1):
            name = Path(cube.encoding.get("source", cube.attrs["protocol"])).stem
            named[f"{name} ({number})" if name in named else name] = cube
        found.append(Judged(named, _by_name(named, bound)))
    return found


def flattened(by_protocol: Mapping[str, Verdict]) -> Iterator[tuple[str, Verdict]]:
    """An audit's verdicts, each followed by those on its other forms."""
    for name, verdict in by_protocol.items():
        yield name, verdict
        yield from verdict.get("forms", {}).items()


def _is_folder(given: storage.Given) -> bool:
    return not isinstance(given, xr.Dataset) and os.path.isdir(os.path.expanduser(given))


def _by_name(cubes: Mapping[str, xr.Dataset], bound: float) -> list[tuple[str, Verdict]]:
    by_cube = zip(cubes, verdicts(list(cubes.values()), bound), strict=True)
    return [(name, one) for name, by_model in by_cube for one in by_model.values()]


def _of_folder(folder: Path, bound: float) -> Judged:
    """An audit is judged afresh, by today's rules. Its verdict.json says which of its cubes get a verdict."""
    cubes = {path.stem: storage.load(path) for path in sorted(folder.glob("*.nc"))}
    if not cubes:
        raise InputError(f"The folder {folder} has no cube. Give one that `selfprobe audit` wrote.")
    # The plain form of a protocol, which is named for it, comes before any other.
    cubes = dict(sorted(cubes.items(), key=lambda named: named[0] != named[1].attrs["protocol"]))
    judged, listing = _by_name(cubes, bound), folder / "verdict.json"
    if not listing.exists():
        return Judged(cubes, judged, str(folder))
    try:
        listed = {name: (one["model"], one["verdict"], one["reason"]) for name, one in flattened(read_json(listing))}
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{listing} is not as `selfprobe audit` wrote it. Run the audit again, or move it.") from None
    unrun = {name: Verdict(model=model, verdict=word, reason=reason) for name, (model, word, reason) in listed.items()}
    return Judged(cubes, [(name, dict(judged).get(name, unrun[name])) for name in listed], str(folder))
