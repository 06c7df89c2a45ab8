"""Concepts to steer toward: the built-in ones, and a user's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from selfprobe.design.hits import hit
from selfprobe.errors import InputError, unknown
from selfprobe.inputs.bundled import dataset
from selfprobe.inputs.textfile import check_length, read_json
from selfprobe.inputs.values import keys_as_listed
from selfprobe.inputs.yamlfile import read_yaml

_FIELDS = ("word", "hit_words", "states", "pairs", "vector")


@dataclass(frozen=True)
class Concept:
    """A direction's source, which is `pairs` of sentences (with, without) or a `vector`, and its words."""

    name: str
    where: str
    """How an error names the entry."""
    word: str
    hit_words: tuple[str, ...]
    states: tuple[str, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    vector: tuple[float, ...] = ()
    layer: int | None = None
    """Set where the vector is to be added at this layer as it is."""

    def hits_for(self, prompt: str, stated: bool) -> str:
        """The hit words, one on each line, without any that the prompt has unless it is meant to state them."""
        return "\n".join(word for word in self.hit_words if stated or not hit(prompt, word))


@dataclass(frozen=True)
class Direction:
    """A concept's direction at one layer, with the two norms that `strength_unit` chooses between."""

    unit: np.ndarray
    token_norm: float
    """The median norm of a token of the concept's sentences, without token 0."""
    mean_norm: float
    """The mean norm of a sentence's mean, with token 0."""


class Library(dict[str, Concept]):
    def __missing__(self, name: str) -> Concept:
        raise unknown("concept", name, self)

    def require(self, name: str) -> Concept:
        return self[name]


def library(path: Path | None) -> Library:
    """The built-in concepts, with those of a file in addition or in their place."""
    return Library(_parse(dataset("concepts"), "built-in") | (read_concepts(path) if path else {}))


def read_concepts(path: Path) -> dict[str, Concept]:
    return _parse(read_json(path) if path.suffix.lower() == ".json" else read_yaml(path), str(path))


def vector(value: Any, where: str) -> tuple[float, ...]:
    """A list of numbers that float32 can hold."""
    try:
        if isinstance(value, list) and value and not any(isinstance(one, bool) for one in value):
            numbers = tuple(map(float, value))
            if all(math.isfinite(one) and abs(one) < 1e18 for one in numbers):
                return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{where}: the vector must be a flat list of finite numbers.")


def _texts(value: Any, where: str, what: str) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(one, str) and one.strip() for one in value):
        raise InputError(f"{where}: {what} must be a list of texts.")
    for one in value:
        check_length(one, where)
    return tuple(one.strip() for one in value)


def _parse(entries: Any, source: str) -> dict[str, Concept]:
    if not isinstance(entries, Mapping) or not entries:
        raise InputError(f"{source} must map each concept's name to its pairs or its vector.")
    return {name: _concept(name, entry, f"{source}, concept {name!r}") for name, entry in entries.items()}


def _concept(name: str, entry: Any, where: str) -> Concept:
    if not name.strip() or name == "all" or set(name) & set(",+"):
        raise InputError(f"{where}: a name cannot be empty or 'all', or hold a comma or a plus.")
    entry = keys_as_listed(entry, _FIELDS)
    if not isinstance(entry, Mapping) or bool(entry.get("pairs")) == bool(entry.get("vector")):
        raise InputError(f"{where} needs either `pairs` of sentences (with, without) or a `vector`.")
    for field in entry:
        if field not in _FIELDS:
            raise InputError(f"{where}: {unknown('field', field, _FIELDS)}")
    given = entry.get("pairs") or []
    pairs = [_texts(pair, where, "each pair") for pair in (given if isinstance(given, list) else [given])]
    for number, pair in enumerate(pairs, 1):
        if len(pair) != 2:
            raise InputError(f"{where}: pair {number} has {len(pair)} texts, not 2. Put each sentence in quotes.")
    numbers = vector(entry["vector"], where) if entry.get("vector") else ()
    if not any(numbers) and sorted(pair[0] for pair in pairs) == sorted(pair[1] for pair in pairs):
        raise InputError(f"{where} has a zero direction. Give sentences that differ, or a vector that is not 0.")
    word = entry.get("word", name)
    if not isinstance(word, str) or not (word := word.strip()):
        raise InputError(f"{where}: word must be some text. Give it, or leave it out to use the name.")
    hits = entry.get("hit_words", [word])
    if isinstance(hits, str):  # with commas, phrases; without, single words
        hits = [one for one in hits.split("," if "," in hits else None) if one.strip()]
    hits = _texts(hits, where, "hit_words")
    if not hits:
        raise InputError(f"{where}: hit_words is empty, so nothing could be a hit. Add some, or leave it out.")
    return Concept(
        name=name,
        where=where,
        word=word,
        hit_words=tuple(" ".join(one.split()) for one in hits),
        states=_texts(entry.get("states", []), where, "states"),
        pairs=tuple((pair[0], pair[1]) for pair in pairs),
        vector=numbers,
    )
