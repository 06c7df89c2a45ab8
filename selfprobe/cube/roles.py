"""The roles of a cube's conditions.

A cube stores them. One from the first release does not, and its conditions have the roles that their names
had then, which depended on its `scores`. So do those that a protocol declares as plain strings.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache

import xarray as xr

_BY_NAME = {
    "localize": {
        "main": "main",
        "negated": "reversal",
        "coin": "neutral",
        "nonsense": "neutral",
        "preference": "neutral",
    },
    "detect": {
        "main": "main",
        "reversed": "reversal",
        "true-fact": "neutral",
        "false-fact": "neutral",
        "unknowable": "neutral",
    },
    "icl": {"main": "main", "swapped": "reversal", "empty": "neutral", "random": "neutral"},
    "steer": {"concept": "main", "random": "neutral"},
}
_KEPT_APART = {"steer": ["task"]}
_POSITIVE = "stated"


def resolve(conditions: Sequence[str], declared: Mapping[str, str | None], scores: str) -> dict[str, str]:
    """The role of each condition that has one. There is always a main condition, if any is free to be it."""
    roles = {name: role for name, role in declared.items() if role}
    for name, role in _BY_NAME.get(scores, {}).items():
        if role != "main" and name not in declared and (name in conditions or not declared):
            roles[name] = role
    if "positive" not in roles.values() and _POSITIVE not in declared:
        roles[_POSITIVE] = "positive"
    free = [name for name in conditions if name not in roles]
    if "main" not in roles.values() and free:
        roles["main" if "main" in free else free[0]] = "main"
    return roles


def expected_main(scores: str) -> str | None:
    """The name of the main condition in the protocol that `scores` names, if its scores go by conditions."""
    return next((name for name, role in _BY_NAME.get(scores, {}).items() if role == "main"), None)


def roles(cube: xr.Dataset) -> Mapping[str, str]:
    return _parsed(cube.attrs.get("roles"), cube.attrs["conditions"], cube.attrs["scores"])


def with_role(cube: xr.Dataset, role: str) -> list[str]:
    """The conditions that have a role, whether or not they were run."""
    return [name for name, own in roles(cube).items() if own == role]


def main_condition(cube: xr.Dataset) -> str:
    return next(iter(with_role(cube, "main") or json.loads(cube.attrs["conditions"])))


def kept_apart(cube: xr.Dataset) -> list[str]:
    """The protocol's own settings whose values cannot share a cube."""
    stored = cube.attrs.get("kept_apart")
    return list(json.loads(stored)) if stored else _KEPT_APART.get(cube.attrs["scores"], [])


@lru_cache(64)
def _parsed(stored: str | None, conditions: str, scores: str) -> Mapping[str, str]:
    return dict(json.loads(stored)) if stored else resolve(list(json.loads(conditions)), {}, scores)
