"""The protocols, datasets and adapters that ship with selfprobe."""

from functools import cache
from pathlib import Path
from typing import Any

from selfprobe.errors import unknown
from selfprobe.inputs.yamlfile import read_yaml

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
PROTOCOLS = _ROOT / "protocols"
DATASETS = _ROOT / "datasets"
ADAPTERS = _ROOT / "adapters"


@cache
def dataset(name: str) -> Any:
    """A built-in dataset, as lists and dicts of text. Do not change it in place.

    Args:
        name: The name of a file in datasets/, without its ending.

    Example:
        pairs = dataset("topics")
    """
    names = sorted(path.stem for path in DATASETS.glob("*.yaml"))
    if name not in names:
        raise unknown("dataset", name, names)
    return read_yaml(DATASETS / f"{name}.yaml")
