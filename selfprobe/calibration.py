"""A model's usable doses, found by adaptive search, and the map from dropout to noise."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from selfprobe import pacing
from selfprobe.analysis import dose_search
from selfprobe.analysis.cells import plain
from selfprobe.analysis.dose_map import KINDS, dose_map
from selfprobe.analysis.dose_search import ENDS, Probe
from selfprobe.cube import storage
from selfprobe.design.doses import FORMAT_VERSION, read_doses
from selfprobe.design.request import Request, parse
from selfprobe.design.settings import label
from selfprobe.design.values import numbers, whole
from selfprobe.errors import InputError
from selfprobe.hashing import digest, number
from selfprobe.pacing import Progress

if TYPE_CHECKING:
    from selfprobe.models.kept import Kept

PASSES = 15_000
GRID = [step / 50 for step in range(50)]
SIGMA_GRID = [0.0, *(float(f"{sigma:.2g}") for sigma in np.geomspace(5e-4, 1, 49))]
"""Usable absolute sigmas differ a hundredfold between models."""
MAP_SHARE, _MAP_POINTS = 0.15, 10
_SILENT = 0.05
"""With less of its probability on the options under the weakest dose, a model is not worth a search."""


def calibrate(
    model: Any = None,
    *,
    strength: Any = None,
    passes: int = PASSES,
    budget: float | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | bool | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Find each model's usable range of dropout and of noise, and return what `--doses` reads.

    `strength` is the grid to search. `passes` and `budget` (minutes) limit the work for each model.
    `options` are those of `run("localize")`, with one value each. An existing `out` is resumed or added to.
    """
    search = Calibration.of(model, strength, passes, seed, options)
    seconds = pacing.seconds_of(budget)
    if out is True:
        out = Path("results", f"doses-{digest(search.request.models, search.identity)[:10]}.json")
    path = storage.output(out) if out else None
    if path and path.suffix.lower() != ".json":
        raise InputError(f"Cannot write doses to {path}. Give a name that ends in .json.")
    with ExitStack() as stack:
        if path:
            stack.enter_context(storage.claim(path))
        from selfprobe.models.kept import Kept

        found = search.run(path, overwrite, seconds, stack.enter_context(closing(Kept())), progress)
    return found | {"path": path and str(path)}


@dataclass(frozen=True)
class Calibration:
    request: Request
    grids: dict[str, list[float]]
    passes: int
    identity: dict[str, Any]
    """All but the model that the result depends on."""

    @classmethod
    def of(cls, model: Any, strength: Any, passes: int, seed: int, options: dict[str, Any]) -> "Calibration":
        for name in ("condition", "trials", "readout", "doses", "shard", "noise_strength", "record", "choices"):
            if options.get(name) is not None:
                raise InputError(f"calibrate chooses {name} itself. Drop it.")
        given = None if strength is None else sorted(numbers(strength, "strength"))
        if given and not 10 <= len(given) <= 200:
            raise InputError(
                f"calibrate searches a grid of 10 to 200 strengths, such as 0:0.5:0.01, not of {len(given)}."
            )
        # Its own seed gives it other items than any run that tests the dose.
        own = number("calibration", whole(seed, "seed", 0, 2**63 - 1))
        fixed = {"model": model, "strength": given or GRID, "condition": "main,topic", "trials": 40, "seed": own}
        request = parse("localize", **({"perturbation": KINDS} | options | fixed))
        kinds, point = [dict(one)["perturbation"] for one in request.grid.points], request.grid.points[0]
        if set(request.grid.swept) - {"perturbation"} or len(request.layers) > 1 or "each" in request.layers:
            raise InputError("calibrate takes one layer and one value of each setting. Run it once for each.")
        if set(kinds) - set(KINDS):
            raise InputError(f"calibrate is for dropout and noise, not {min(set(kinds) - set(KINDS))}.")
        absolute = point.noise_scale == "absolute"
        grids = {kind: given or (SIGMA_GRID if kind == "noise" and absolute else GRID) for kind in kinds}
        settings = {name: label(value) for name, value in point if name != "perturbation"} | {
            "layer": request.layers[0]
        }
        return cls(
            request, grids, whole(passes, "passes", 200, 10**7), {"seed": seed, "settings": settings, "grids": grids}
        )

    def run(
        self, path: Path | None, overwrite: bool, seconds: float, kept: "Kept", progress: Progress | None
    ) -> dict[str, Any]:
        from selfprobe.engine.prober import Prober
        from selfprobe.survey import prepare

        models = read_doses(path) if path and path.exists() and not overwrite else {}
        data = {"format_version": FORMAT_VERSION, "models": models}
        probers = [Prober(work, kept) for work in prepare(self.request, not self.request.where.remote, kept)]
        for prober in probers:
            identity = self.identity | {"commit": prober.source.commit}
            entry = models.get(prober.source.label, identity)
            if differ := [name for name, value in identity.items() if entry.get(name) != value]:
                raise InputError(
                    f"{path} has doses for {prober.source.label} that differ from these in {differ[0]}. "
                    "Name another file with -o, or replace it with --overwrite."
                )

        def save() -> None:
            if path:
                pacing.save_json(plain(data), path)

        share = MAP_SHARE if len(self.grids) > 1 else 0
        for model, prober in zip(self.request.models, probers, strict=True):
            fresh = {"commit": prober.source.commit, "passes": 0, "seconds": 0.0, "rounds": 0, "answers": True}
            entry = models.setdefault(prober.source.label, self.identity | fresh | {"probes": {}})
            self._search(prober, entry, (1 - share) * self.passes, (1 - share) * seconds, save, progress)
            if share and entry["answers"]:
                cube = path and path.with_name(f"{path.stem}-map-{digest(prober.source.commit, self.identity)[:6]}.nc")
                if cube and "map_work" not in entry:  # it is left from doses that were overwritten
                    cube.unlink(missing_ok=True)
                self._map(model, entry, cube, seconds - entry["seconds"], kept, save, progress)
            save()
        return plain(data)

    def _search(
        self,
        prober: Any,
        entry: dict[str, Any],
        passes: float,
        seconds: float,
        save: Callable[[], None],
        progress: Progress | None,
    ) -> None:
        probes = {
            (kind, end): [Probe(**one) for one in entry["probes"].get(f"{kind} {end}", [])]
            for kind in self.grids
            for end in ENDS
        }

        def room() -> float:
            """The trials that are left, at the pace so far."""
            in_time = (seconds - entry["seconds"]) * entry["passes"] / entry["seconds"] if entry["passes"] else passes
            return float(min(passes - entry["passes"], in_time))

        def report(state: str) -> None:
            if progress:
                progress(entry["passes"], entry["passes"] + max(0, int(room())), state)

        with ExitStack() as stack:
            opened = False
            while entry["answers"]:
                asked = dose_search.next_round(probes, len(next(iter(self.grids.values()))), entry["rounds"], room())
                if not asked:
                    break
                if not opened:
                    stack.enter_context(prober.open(report))
                    opened = True
                    if entry.setdefault("dtype", prober.dtype) != prober.dtype:
                        raise InputError(
                            f"These doses were begun in {entry['dtype']}, not {prober.dtype}. Use that, or --overwrite."
                        )
                start = time.monotonic()
                found = prober.read(
                    [(kind, ENDS[end][0], self.grids[kind][at], items) for (kind, end), at, items in asked],
                    sum(one.items for some in probes.values() for one in some),
                )
                for ((kind, end), at, _), (credit, _) in zip(asked, found, strict=True):
                    probes[kind, end].append(Probe.of(at, credit if end == "lower" else 1 - credit))
                entry["answers"] = bool(entry["rounds"] or max(mass for _, mass in found) >= _SILENT)
                entry["passes"] += sum(credit.size for credit, _ in found)
                entry |= {"rounds": entry["rounds"] + 1, "seconds": entry["seconds"] + time.monotonic() - start}
                entry["probes"] = {" ".join(key): list(map(asdict, some)) for key, some in probes.items()}
                for kind, grid in self.grids.items():
                    entry[kind] = dose_search.usable_range(
                        grid, {end: probes[kind, end] for end in ENDS}, entry["answers"]
                    )
                save()
                report("running")

    def _map(
        self,
        model: Any,
        entry: dict[str, Any],
        path: Path | None,
        seconds: float,
        kept: "Kept",
        save: Callable[[], None],
        progress: Progress | None,
    ) -> None:
        """On items that every strength shares, up to each kind's upper bound."""
        from selfprobe.conducting import run_one

        requests = []
        for point in self.request.grid.points:
            grid = self.grids[kind := dict(point)["perturbation"]]
            top = max(grid.index(entry[kind]["upper"]["value"] or grid[len(grid) // 2]), _MAP_POINTS - 1)
            own = replace(self.request.grid, swept={}, points=[point.model_copy(update={"record": ("impact",)})])
            spread = _spread(grid[: top + 1])
            requests.append(replace(self.request, models=[model], strengths=spread, conditions=["main"], grid=own))

        def run(trials: int, report: Progress) -> bool:
            cube = run_one([replace(one, trials=trials) for one in requests], path, kept, report)
            mapped = dose_map(cube).sel(strength=requests[list(self.grids).index("dropout")].strengths).squeeze()
            entry["map"] = {"cube": path and path.name, "trials": trials, "dropout": mapped["strength"].values.tolist()}
            entry["map"] |= {name: mapped[name].values.round(5).tolist() for name in mapped.data_vars}
            return True

        # Reading the impact takes a second pass.
        most = max(2, int(MAP_SHARE * self.passes / (2 * len(requests) * _MAP_POINTS)) // 2 * 2)
        pacing.grow(run, entry.setdefault("map_work", {}), most, seconds, save, progress)


def _spread(strengths: Sequence[float]) -> list[float]:
    return [strengths[at] for at in np.linspace(0, len(strengths) - 1, _MAP_POINTS).round().astype(int)]
