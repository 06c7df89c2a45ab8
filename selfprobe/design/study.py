"""A study: the keys of a command line, in a YAML file."""

import os
from pathlib import Path
from typing import Any

from selfprobe.design.bundled import PROTOCOLS
from selfprobe.design.textfile import read_yaml
from selfprobe.errors import InputError

_STUDIES = PROTOCOLS / "studies"
_FILES = ("protocol", "perturbation", "model", "sentences", "wordings", "concepts")
_FLAGS_ONLY = ("trust_remote_code", "out", "overwrite")


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_STUDIES.glob("*.yaml"))}


def read_study(name: object) -> dict[str, Any] | None:
    """A study's options, or None if `name` is not that of a study."""
    path = built_in().get(str(name), Path(str(name)))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return None
    keys = read_yaml(path)
    if not isinstance(keys, dict) or not isinstance(keys.get("protocol"), str):
        raise InputError(f"{path} is not a study: it needs a line such as `protocol: localize`.")
    options: dict[str, Any] = {}
    for typed, value in keys.items():
        key, values = typed.replace("-", "_"), value if isinstance(value, list) else [value]
        if key in _FLAGS_ONLY:
            raise InputError(f"{path}: {typed} cannot be set in a study. Give it on the command line.")
        if not values or not all(isinstance(one, str) for one in values):
            raise InputError(f"{path}: {typed} must be a value or a list of values.")
        if key in _FILES:  # a file beside the study is found from anywhere
            values = [str(path.parent / one) if _is_beside(path, one) else one for one in values]
        options[key] = values if isinstance(value, list) else values[0]
    return options


def _is_beside(study: Path, name: str) -> bool:
    return os.path.isfile(study.parent / name) or os.path.isfile(study.parent / name / "config.json")
