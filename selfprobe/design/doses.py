"""Usable ranges of strength, as `calibrate` writes them or as someone has typed them."""

import logging
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfprobe.design.model_names import full_name
from selfprobe.design.settings import Settings, label
from selfprobe.design.textfile import read_json
from selfprobe.errors import InputError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def read_doses(path: Path) -> dict[str, dict[str, Any]]:
    """Each model's entry."""
    data = read_json(path)
    models = data.get("models") if isinstance(data, dict) else None
    if not isinstance(models, dict) or not all(isinstance(one, dict) for one in models.values()):
        raise InputError(f"{path} is not a file of doses: it needs an object of `models`. Use `selfprobe calibrate`.")
    if data.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has format {data['format_version']!r}, which this selfprobe cannot read. Upgrade it.")
    return models


@dataclass(frozen=True)
class Doses:
    path: Path
    models: dict[str, dict[str, Any]]
    _said: set[tuple[str, str]] = field(default_factory=set)

    def range(self, model: str, commit: str, kind: str, settings: Settings, layers: list[str]) -> tuple[float, float]:
        """The strengths that the fractions 0 and 1 stand for."""
        named = [one for name, one in self.models.items() if full_name(name) == full_name(model)]
        entry = next((one for one in self.models.values() if one.get("commit") == commit), named[0] if named else None)
        if entry is None:
            raise InputError(
                f"{self.path} has no doses for {model}. Add them with `selfprobe calibrate -o {self.path}`."
            )
        if entry.get("commit", commit) != commit:
            raise InputError(f"The doses in {self.path} are for other weights of {model}. Calibrate it again.")
        if kind not in ("dropout", "noise") or not isinstance(found := entry.get(kind), dict):
            raise InputError(f"{self.path} has no range of {kind} for {model}. Doses are for dropout and noise.")
        if found.get("usable") is False:
            raise InputError(
                f"{model} has no usable range of {kind}. {found.get('note', '')} Give --strength without --doses."
            )
        ends: list[Any] = [
            end.get("value") if isinstance(end, dict) else end for end in map(found.get, ("lower", "upper"))
        ]
        lower, upper = (float(end) if type(end) in (int, float) and abs(end) < 1e30 else math.nan for end in ends)
        if not 0 <= lower < upper:
            raise InputError(f"{self.path}: {kind} for {model} needs numbers with 0 <= lower < upper; it has {ends}.")
        self._compare(entry.get("settings"), kind, settings, layers)
        return lower, upper

    def _compare(self, measured: Any, kind: str, settings: Settings, layers: list[str]) -> None:
        measured = measured if isinstance(measured, dict) else {}
        scale = measured.get("noise_scale", settings.noise_scale)
        if kind == "noise" and scale != settings.noise_scale:
            raise InputError(f"The doses in {self.path} are for noise_scale={scale}. Set that, or calibrate again.")
        for name, used in (("layer", ",".join(layers)), ("site", label(settings.site))):
            if measured.get(name, used) != used and (name, used) not in self._said:
                self._said.add((name, used))
                log.warning("The doses were found at %s %s, and may not suit %s.", name, measured[name], used)
