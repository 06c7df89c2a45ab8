"""Declaring a protocol, and finding one by name or path."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfprobe.design import plugins
from selfprobe.design.bundled import PROTOCOLS
from selfprobe.design.concepts import Concept
from selfprobe.design.draw import Draw
from selfprobe.design.settings import Settings
from selfprobe.design.trial import Report, Trial
from selfprobe.design.wordings import Wording
from selfprobe.errors import InputError, unknown

Function = Callable[[Draw, Any, str], Iterable[Trial | Report]]

_OTHER_NAMES = {"steer-vs-random": "steer"}


@dataclass(frozen=True)
class Protocol:
    """A function that yields the trials of one item, with its defaults."""

    function: Function
    settings: type[Settings]
    conditions: dict[str, str]
    default: Sequence[str]
    strength: Sequence[float]
    layer: str
    wordings: str | list[Wording] | None
    scores: str
    count: int = 32
    """Trials per cell, by default."""
    concepts: dict[str, Concept] = field(default_factory=dict)
    """A suite's vectors."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def question(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def file(self, name: str) -> Path:
        """A wordings file: the one beside the protocol's own file, or else the built-in one."""
        own, built_in = Path(self.function.__code__.co_filename).parent / name, PROTOCOLS / "wordings" / name
        return built_in if built_in.exists() and not own.exists() else own

    def trials(self, draw: Draw, settings: Settings, condition: str) -> list[Trial | Report]:
        """One item's trials. A fault in the protocol's code is reported with its line."""
        try:
            trials = list(self.function(draw, settings, condition))
        except InputError:
            raise
        except Exception as error:
            raise plugins.blame(error, self.function.__code__.co_filename) from error
        if not trials or not all(isinstance(trial, Trial | Report) for trial in trials):
            raise InputError(f"{self.name} must yield one or more Trials for condition {condition!r}.")
        return trials


def protocol(
    *,
    conditions: Sequence[str] | Mapping[str, str] = ("main",),
    default: Sequence[str] = (),
    strength: Sequence[float] = (0, 0.1, 0.2),
    layer: str = "all",
    wordings: str | None = None,
    scores: str = "",
) -> Callable[[Function], Protocol]:
    """Declare `function(draw, settings, condition)`, which yields the trials of one item.

    The annotation of `settings` is the protocol's Settings class. `conditions` may map each name to a
    description. `default` (or else the first condition), `strength` and `layer` are the defaults.
    `wordings` is a YAML file
    beside the protocol's own, or a built-in one such as "localize.yaml". `scores` names a built-in
    protocol whose further scores suit this one.
    """

    def declare(function: Function) -> Protocol:
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
        if len(parameters) != 3:
            raise InputError(f"{function.__name__} must take (draw, settings, condition).")
        kind = parameters[1].annotation
        if kind is inspect.Parameter.empty:
            kind = Settings
        if not (isinstance(kind, type) and issubclass(kind, Settings)):
            raise InputError(f"The settings of {function.__name__} must be annotated with a Settings class.")
        described = dict(conditions) if isinstance(conditions, Mapping) else dict.fromkeys(conditions, "")
        return Protocol(function, kind, described, default or list(described)[:1], strength, layer, wordings, scores)

    return declare


def built_in() -> list[str]:
    return sorted(path.stem for path in PROTOCOLS.glob("*.py"))


def find(name: "str | os.PathLike[str] | Protocol") -> tuple[Protocol, str]:
    """A protocol, and a hash of its file if that is a user's. Built-in ones load by the same route."""
    if isinstance(name, Protocol):
        return name, ""
    name = _OTHER_NAMES.get(str(name), str(name))
    if not name.endswith(".py") and name not in built_in():
        raise unknown("protocol", name, built_in(), ", a study, or the path of a .py, .yaml or .json file")
    module, source = plugins.load(name if name.endswith(".py") else PROTOCOLS / f"{name}.py")
    found = [value for value in vars(module).values() if isinstance(value, Protocol)]
    if len(found) != 1:
        raise InputError(f"{name} must hold one function marked @protocol(...); it has {len(found)}.")
    return found[0], source if name.endswith(".py") else ""
