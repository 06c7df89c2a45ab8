"""The cubes that a report is given, loose or in the folders of audits; their verdicts; and the table of models."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from selfprobe.analysis.cells import cells
from selfprobe.analysis.checks import CHECKS
from selfprobe.analysis.comparisons import describe
from selfprobe.analysis.estimates import measure_named
from selfprobe.analysis.scoring import score_whole
from selfprobe.analysis.verdict import Verdict, verdicts_of_scored
from selfprobe.cube import storage
from selfprobe.cube.identity import under_the_same_labels
from selfprobe.errors import InputError
from selfprobe.inputs.text import read_json
from selfprobe.private import bare, without_folders
from selfprobe.reporting.format import ends_of, with_interval
from selfprobe.reporting.tables import Table


@dataclass(frozen=True)
class Judged:
    """Scored cubes that take their controls from each other."""

    cubes: Mapping[str, xr.Dataset]
    verdicts: list[tuple[str, Verdict]]
    """Each with the name of its cube."""
    folder: str = ""
    standard: int = 0
    """The version of the standard study, if the folder is of that."""

    def titled(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name


def judge(given: Sequence[storage.Given], bound: float, left_out: Sequence[storage.Given] = ()) -> list[Judged]:
    """Judge each folder apart, and then all the loose cubes together."""

    def kept(cubes: Iterable[storage.Given]) -> list[storage.Given]:
        return [cube for cube in cubes if not any(_is_same(cube, other) for other in left_out)]

    folders = dict.fromkeys(Path(str(one)).expanduser() for one in given if _is_folder(one))
    found: list[Judged] = []
    for folder in folders:
        if not (every := cubes_in([folder])):
            raise InputError(f"The folder {folder} has no cube. Give one that `selfprobe audit` wrote.")
        if some := kept(every):
            found.append(_of_folder(folder, some, _unused(bare(folder), [one.folder for one in found]), bound))
    if len(versions := {one.standard for one in found} - {0}) > 1:
        raise InputError(f"Rows of versions {min(versions)} and {max(versions)} of the standard study do not compare.")
    if (loose := kept(one for one in given if not _is_folder(one))) or not folders:
        named = _named(loose)
        found.append(Judged(named, _by_name(named, bound)))
    return found


def cubes_in(given: Iterable[storage.Given]) -> list[storage.Given]:
    """Put each folder's cubes in its place."""
    cubes: list[storage.Given] = []
    for one in given:
        cubes += sorted(Path(str(one)).expanduser().glob("*.nc")) if _is_folder(one) else [one]
    return cubes


def name_of(cube: storage.Given) -> str:
    return str(cube.encoding.get("source", cube.attrs.get("protocol")) if isinstance(cube, xr.Dataset) else cube)


def _is_same(cube: storage.Given, other: storage.Given) -> bool:
    return cube is other or (isinstance(cube, Path) and isinstance(other, Path) and cube == other)


def _unused(name: str, taken: Collection[str]) -> str:
    return f"{name} ({len(taken) + 1})" if name in taken else name


def _named(given: Sequence[storage.Given]) -> dict[str, xr.Dataset]:
    named: dict[str, xr.Dataset] = {}
    for cube in under_the_same_labels(storage.several(given)):
        named[_unused(Path(name_of(cube)).stem, named)] = score_whole(cube)
    return named


def flattened(by_protocol: Mapping[str, Verdict]) -> Iterator[tuple[str, Verdict]]:
    """An audit's verdicts, each followed by those on its other forms."""
    for name, verdict in by_protocol.items():
        yield name, verdict
        yield from verdict.get("forms", {}).items()


def _is_folder(given: storage.Given) -> bool:
    return not isinstance(given, xr.Dataset) and os.path.isdir(os.path.expanduser(given))


def _by_name(cubes: Mapping[str, xr.Dataset], bound: float) -> list[tuple[str, Verdict]]:
    by_cube = zip(cubes, verdicts_of_scored(list(cubes.values()), bound), strict=True)
    return [(name, one) for name, by_model in by_cube for one in by_model.values()]


def _of_folder(folder: Path, given: Sequence[storage.Given], title: str, bound: float) -> Judged:
    """An audit is judged afresh, by today's rules. Its verdict.json says which of its cubes get a verdict."""
    cubes = _named(given)
    # The plain form of a protocol, which is named for it, comes before any other.
    cubes = dict(sorted(cubes.items(), key=lambda named: named[0] != named[1].attrs["protocol"]))
    judged, listing = _by_name(cubes, bound), folder / "verdict.json"
    state = read_json(folder / "audit.json") if (folder / "audit.json").exists() else None
    standard = state.get("standard", 0) if isinstance(state, dict) else 0
    if standard and not listing.exists():
        raise InputError(f"The standard study in {folder} is not finished. Run its command again to go on.")
    if not listing.exists():
        return Judged(cubes, judged, title)
    try:
        listed = dict(flattened(read_json(listing)))
        # A verdict on a cell is never taken on trust, so it goes if its cube does.
        unrun = {
            name: (one["model"], one["verdict"], one["reason"]) for name, one in listed.items() if "cell" not in one
        }
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{listing} is not as `selfprobe audit` wrote it. Run the audit again, or move it.") from None
    found = dict(judged)
    for name, (model, word, reason) in unrun.items():
        if not (folder / f"{name}.nc").exists():
            shown = judged[0][1]["model"] if judged else model
            found[name] = Verdict(model=shown, verdict=word, reason=without_folders(reason))
    return Judged(cubes, [(name, found[name]) for name in listed if name in found], title, standard)


_CAPTION = (
    "Each verdict stands under the name of its cube, with its accuracy, its effect in nats, and its trials. Brackets "
    "are the intervals by which it was judged: 95% or wider. A check names the sensitive cubes that have each "
    "result, unless they all have the same."
)
_OF_STANDARD = (
    " A row with an impact is of the standard study, version {}. That is how far the one dose moved the model's "
    "predictions (KL divergence). It differs between models, so their accuracies are no ranking."
)


def model_table(groups: Sequence[Judged]) -> Table:
    by_row: dict[tuple[str, str], dict[str, Verdict]] = {}
    for group in groups:
        for name, verdict in group.verdicts:
            by_row.setdefault((verdict["model"], group.folder), {})[name] = verdict
    columns = list(dict.fromkeys(name for row in by_row.values() for name in row))
    made = {name for row in by_row.values() for verdict in row.values() for name in verdict.get("checks", ())}
    checks = [name for name in CHECKS if name in made]
    impacts = {group.folder: [_impact(group)] for group in groups if any(one.standard for one in groups)}
    times, rows = Counter(model for model, _ in by_row), []
    for (model, folder), row in by_row.items():
        checked = {name: row[name] for name in columns if "checks" in row.get(name, {})}
        rows.append(
            [
                f"{model} ({folder})" if times[model] > 1 and folder else model,
                *impacts.get(folder, []),
                *(_cell(row[name]) if name in row else "-" for name in columns),
                *(_check_cell(name, checked) for name in checks),
            ]
        )
    headers = ["model", *["impact, nats"] * bool(impacts), *columns, *(name.replace("_", " ") for name in checks)]
    standard = _OF_STANDARD.format(max(group.standard for group in groups)) if impacts else ""
    return Table.of_words(_CAPTION + standard, headers, rows, 1)


def _impact(group: Judged) -> str:
    if not group.standard or "impact" not in group.cubes:
        return "-"
    cube = group.cubes["impact"]
    measure, [cell] = measure_named(cube, "impact"), cells(cube)
    return with_interval(measure.interval(measure.sample(cell)), "nats", ".3f")


def basis_of(verdict: Verdict) -> str:
    """Return what follows a verdict's word in a table, where the answers themselves do not show it."""
    return " by odds" if verdict.get("basis") == "odds" else ""


def _cell(verdict: Verdict) -> str:
    word = verdict["verdict"] + basis_of(verdict)
    if "shift" in verdict:
        return f"{word}\nshift {describe(verdict['shift'])}"
    if "accuracy" not in verdict:
        return word
    accuracy, effect = (
        with_interval(ends_of(verdict["accuracy"]), "share", ".0f"),
        with_interval(ends_of(verdict["effect"]), "nats"),
    )
    return "\n".join([word, accuracy, effect, f"{verdict['accuracy']['trials']} trials"])


def _check_cell(check: str, checked: dict[str, Verdict]) -> str:
    """A check's result in every verdict of a row that has it."""
    cubes_by_result: dict[str, list[str]] = {}
    for name, verdict in checked.items():
        if check in verdict["checks"]:
            cubes_by_result.setdefault(verdict["checks"][check]["result"], []).append(name)
    if len(cubes_by_result) < 2:
        return next(iter(cubes_by_result), "-")
    return "\n".join(f"{result} in {', '.join(names)}" for result, names in cubes_by_result.items())
