"""From a model's name to a verdict: calibrate, freeze the dose, and run every protocol with its controls."""

import logging
import os
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from selfprobe import pacing
from selfprobe.analysis.statistics import BOUND, check_bound
from selfprobe.analysis.verdict import verdicts
from selfprobe.calibration import PASSES, Calibration
from selfprobe.cube import storage
from selfprobe.design.request import Request, parse
from selfprobe.design.textfile import read_json
from selfprobe.design.values import numbers
from selfprobe.errors import InputError, RunError
from selfprobe.pacing import Progress
from selfprobe.preview import sizes_of

if TYPE_CHECKING:
    from selfprobe.models.kept import Kept

log = logging.getLogger(__name__)

TRIALS = 400
FALLBACK_DOSE = 0.2
_WEAK = 0.25
_CALIBRATION_SHARE = 0.15
_CALIBRATION_PASSES = PASSES // 2
_SILENT = 0.05
"""With less of its probability on the options in every cell, a model will not be valid however long it runs."""


@dataclass(frozen=True)
class Stage:
    protocol: str
    share: float
    """Of the budget that calibration leaves. What a stage does not use goes to the next."""
    options: dict[str, Any] = field(default_factory=lambda: {"condition": "all"})


STAGES = {
    "localize": Stage("localize", 0.46),
    "detect": Stage("detect", 0.12),
    "classify": Stage("classify", 0.10, {"condition": "all", "weak": _WEAK}),
    # Whether the strong kind is really felt more than the weak one, which classify's check needs.
    "size": Stage("localize", 0.05, {"perturbation": "dropout,noise"}),
    "icl": Stage("icl", 0.17),
    # A direction's strength is in the model's own unit already, so it needs no calibration.
    "steer": Stage(
        "steer",
        0.10,
        {"task": "identify", "answer": "word,letter", "condition": "concept,random,stated", "strength": 1},
    ),
}


def stage_request(name: str, dose: float, options: dict[str, Any]) -> Request:
    strength = [_WEAK * dose, dose] if name == "size" else dose
    return parse(STAGES[name].protocol, **(options | {"strength": strength} | STAGES[name].options))


def _sizes(dose: float | None, options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A stage that the model cannot be given is left out, as the audit would leave it out."""
    from selfprobe.models.kept import Kept

    requests = {name: stage_request(name, dose or FALLBACK_DOSE, options) for name in STAGES}
    if dose is None:
        search = {"condition": "main,topic", "strength": FALLBACK_DOSE, "trials": _CALIBRATION_PASSES // 2}
        requests = {"calibrate": parse("localize", **(options | search))} | requests
    kept, sizes = Kept(), {}
    for name, request in requests.items():
        try:
            [sizes[name]] = sizes_of(name, request, kept)
        except InputError as error:
            if name in ("calibrate", "localize"):
                raise
            log.warning("Leaving out %s. %s", name, error)
    return sizes


def audit(
    model: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    budget: float | None = None,
    strength: float | None = None,
    trials: int = TRIALS,
    seed: int = 0,
    bound: float = BOUND,
    remote: bool = False,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> dict[str, dict[str, Any]]:
    """Audit one model into the folder `out`, and return what it writes to verdict.json. The same call resumes.

    `budget` is in minutes, over all calls; `trials` is the most for a cell. `strength` fixes the dose.
    With `dry_run`, nothing is run or written, and each stage's greatest size is returned, as `estimate` gives it.
    """
    where = {
        "remote": remote,
        "device": device,
        "dtype": dtype,
        "batch_size": batch_size,
        "trust_remote_code": trust_remote_code,
    }
    options = {"model": model, "trials": trials, "seed": seed} | where
    seconds, first = pacing.seconds_of(budget), parse("localize", **options)
    check_bound(bound)
    dose, *others = [None] if strength is None else numbers(strength, "strength")
    if len(first.models) > 1 or others or (dose is not None and not 0 < dose < 1):
        raise InputError("An audit takes one model, and at most one strength, above 0 and below 1.")
    if dry_run:
        return _sizes(dose, options)
    name = first.models[0] if isinstance(first.models[0], str) else "model"
    folder = storage.output(out or Path("results", "audit-" + re.sub(r"[^\w.-]+", "-", Path(name).name)))
    with ExitStack() as stack:
        stack.enter_context(storage.claim(folder / "audit.json"))
        from selfprobe.models.kept import Kept

        kept = stack.enter_context(closing(Kept()))
        work = Audit(folder, options, first, dose, kept, progress)
        work.choose_dose(
            Calibration.of(model, None, _CALIBRATION_PASSES, seed, where | {"perturbation": "dropout"}), seconds
        )
        work.run(seconds)
        found = work.conclude(bound)
    log.warning("The report is %s.", folder / "report.html")
    if work.failures:
        raise RunError("\n".join(f"{name} failed: {reason}" for name, reason in work.failures.items()))
    return found


class Audit:
    def __init__(
        self,
        folder: Path,
        options: dict[str, Any],
        first: Request,
        dose: float | None,
        kept: "Kept",
        progress: Progress | None,
    ) -> None:
        """Refuses bad input, and a folder that holds another audit. Loads no weights."""
        from selfprobe import survey

        self._folder, self._options, self._kept, self._progress, self._most = (
            folder,
            options,
            kept,
            progress,
            first.trials,
        )
        source = kept.source(first.models[0], first.where.trust_remote_code, not first.where.remote)
        identity = {"model": source.label, "commit": source.commit, "seed": first.seed, "strength": dose}
        path = folder / "audit.json"
        self._state: Any = read_json(path) if path.exists() else identity | {"stages": {}}
        earlier = self._state if isinstance(self._state, dict) and "stages" in self._state else {}
        if differ := [name for name, value in identity.items() if earlier.get(name, "") != value]:
            raise InputError(f"{folder} holds an audit with another {differ[0]}. Name another folder with -o.")
        self._cubes: dict[str, xr.Dataset] = {}
        self._refused: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        for name in STAGES:
            request = replace(stage_request(name, dose or FALLBACK_DOSE, options), trials=40)
            try:
                survey.planned_cube(request, survey.prepare(request, not request.where.remote, kept))
            except InputError as error:  # such as a context too short for icl
                if name == "localize":
                    raise
                self._refused[name] = str(error)

    def _save(self) -> None:
        pacing.save_json(self._state, self._folder / "audit.json")

    def _reporter(self, stage: str) -> Progress:
        def report(done: int, total: int, state: str) -> None:
            if self._progress:
                self._progress(done, total, state if state == "loading" else f"{stage}: {state}")

        return report

    def choose_dose(self, calibration: Calibration, seconds: float) -> None:
        if "dose" in self._state:
            return
        dose, origin, spent = self._state["strength"], "It was given.", 0.0
        if dose is None:
            allowed, report = _CALIBRATION_SHARE * seconds, self._reporter("calibrate")
            found = calibration.run(self._folder / "doses.json", False, allowed, self._kept, report)
            entry = found["models"][self._state["model"]]
            (dose, origin), spent = _dose(entry["dropout"]), entry["seconds"]
            origin += f" The search ran {entry['passes']:,} trials, on other items than these."
        self._state |= {"dose": dose, "dose_origin": origin, "calibration_seconds": spent}

    def run(self, seconds: float) -> None:
        from selfprobe.conducting import run_one

        left, share, spent = seconds - self._state["calibration_seconds"], 0.0, 0.0
        for name, stage in STAGES.items():
            share += stage.share
            if name in self._refused:
                continue

            def run(trials: int, report: Progress, name: str = name) -> bool:
                request = replace(stage_request(name, self._state["dose"], self._options), trials=trials)
                cube = self._cubes[name] = run_one([request], self._folder / f"{name}.nc", self._kept, report)
                return bool(cube["option_mass"].mean("trial").max() >= _SILENT)

            record = self._state["stages"].setdefault(name, {})
            try:
                pacing.grow(run, record, self._most, left * share - spent, self._save, self._reporter(name))
            except RunError as error:
                if not self._cubes or isinstance(error, storage.WriteError):
                    raise
                self.failures[name] = str(error)
            spent += record["seconds"]

    def conclude(self, bound: float) -> dict[str, dict[str, Any]]:
        from selfprobe.presenting.report import write_report

        model, dose = self._state["model"], self._state["dose"]
        judged = {
            name: one[model] for name, one in zip(self._cubes, verdicts(list(self._cubes.values()), bound), strict=True)
        }
        judged |= {
            name: {"verdict": "invalid", "reason": f"The model cannot be given this task. {reason}", "model": model}
            for name, reason in self._refused.items()
        }
        judged |= {
            name: {"verdict": "inconclusive", "reason": f"Its run failed. {reason}", "model": model}
            for name, reason in self.failures.items()
        }
        found = {name: judged[name] for name in STAGES if name != "size"}
        pacing.save_json(found, self._folder / "verdict.json")
        note = f"The dose is {dose:g}, of dropout and of noise of the same size. {self._state['dose_origin']}"
        write_report(self._cubes, list(found.items()), self._folder / "report.html", [note])
        return found


def _dose(found: dict[str, Any]) -> tuple[float, str]:
    lower, upper = found["lower"], found["upper"]
    if found["usable"]:
        middle = round((lower["value"] + upper["value"]) / 2, 2)
        return middle, f"It is the middle of the usable range, {lower['value']:g} to {upper['value']:g}."
    if upper["low"]:
        half = round(upper["value"] / 2, 2)
        return half, f"It is half of {upper['value']:g}, the most under which topics were understood. {found['note']}"
    return FALLBACK_DOSE, f"It is the default, as no usable range was found. {found['note']}"
