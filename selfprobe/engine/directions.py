"""Concepts' directions: measured in a trace, kept on disk and in the cube, and handed to batches."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from selfprobe.design.concepts import Concept, Direction, Library
from selfprobe.engine.passes import Aim
from selfprobe.engine.traced.contrast import contrast
from selfprobe.engine.traced.types import ConceptSentences, Contrast, ContrastTask
from selfprobe.errors import InputError, RunError
from selfprobe.files import replacing
from selfprobe.hashing import digest
from selfprobe.inputs.bundled import dataset
from selfprobe.models.source import Source
from selfprobe.models.tokens import Encoder


def sentences_of(concept: Concept, encoder: Encoder) -> tuple[list[list[int]], list[list[int]]]:
    """The tokens of the sentences with the concept, and of those without."""
    if concept.layer is not None:
        return [], []
    # A vector has no sentences of its own to measure a token's norm on, so it borrows ordinary ones.
    pairs = concept.pairs or list(zip(*dataset("topics")["animals_cities"].values(), strict=True))[:16]
    return [encoder.plain(having) for having, _ in pairs], [encoder.plain(lacking) for _, lacking in pairs]


def check_concept(concept: Concept, source: Source, encoder: Encoder) -> None:
    """Refuse what can be refused without weights."""
    layout = source.layout
    if concept.vector and len(concept.vector) != layout["width"]:
        raise InputError(
            f"{concept.where}: the vector has {len(concept.vector)} numbers, but {source.label} "
            f"has a width of {layout['width']}. Use a vector made for this model."
        )
    having, lacking = sentences_of(concept, encoder)
    if not all(2 <= len(tokens) <= (layout["context"] or len(tokens)) for tokens in having + lacking):
        raise InputError(f"{concept.where}: each sentence needs 2 tokens or more, within the context.")


class Directions:
    """The directions that one model's trials aim at, by concept and layer."""

    def __init__(self, source: Source, encoder: Encoder, concepts: Library, needed: Mapping[str, set[int]]) -> None:
        self._source, self._encoder, self._concepts, self.needed = source, encoder, concepts, needed
        self.known: dict[tuple[str, int], Direction] = {}
        self._vectors: dict[tuple[str, str, int], torch.Tensor] = {}

    def vector(self, aim: Aim, layer: int) -> torch.Tensor:
        """What strength 1 adds. One tensor serves every batch, so that a job carries it once."""
        key = aim.concept, aim.unit, layer
        if key not in self._vectors:
            direction = self.known[aim.concept, layer]
            norm = direction.token_norm if aim.unit == "token" else direction.mean_norm
            self._vectors[key] = torch.tensor(direction.unit * norm)
        return self._vectors[key]

    def complete(self, call: Callable[[Callable[..., Any], Any], Any], facts: Mapping[str, str]) -> None:
        """Find every needed direction that is not yet `known`. `call` runs a function where the model is."""
        tasks: dict[str, ConceptSentences] = {}
        for name, layers in self.needed.items():
            concept = self._concepts[name]
            for layer in (layer for layer in layers if (name, layer) not in self.known):
                if concept.layer is not None:
                    norm = float(np.linalg.norm(concept.vector))
                    self.known[name, layer] = _direction(np.array([*np.divide(concept.vector, norm or 1), norm, norm]))
                elif cached := _read(self._file(concept, layer, facts)):
                    self.known[name, layer] = cached
                else:
                    having, lacking = sentences_of(concept, self._encoder)
                    tasks.setdefault(name, {"having": having, "lacking": lacking, "layers": []})["layers"].append(layer)
        if not tasks:
            return
        for name, by_layer in call(contrast, ContrastTask(layout=self._source.layout, concepts=tasks)).items():
            for layer, found in by_layer.items():
                self.known[name, layer] = _measured(self._concepts[name], layer, found)
                _write(self._file(self._concepts[name], layer, facts), self.known[name, layer])

    def _file(self, concept: Concept, layer: int, facts: Mapping[str, str]) -> Path | None:
        if self._source.loaded is not None:
            return None  # its owner may have changed it in ways that no fingerprint sees
        sentences = sentences_of(concept, self._encoder)
        key = digest(self._source.commit, facts["dtype"], facts["device"], sentences, concept.vector, layer)
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "selfprobe", "directions-1")
        return folder / f"{key}.npy"


def _measured(concept: Concept, layer: int, found: Contrast) -> Direction:
    along = np.array(concept.vector or found["difference"].tolist())
    if not np.isfinite([*along, found["token_norm"], found["mean_norm"]]).all():
        raise RunError(f"{concept.where} has activations that are not finite. Try --dtype float32.")
    if concept.pairs and np.linalg.norm(along) <= 1e-6 * found["token_norm"]:
        raise InputError(f"{concept.where} has a zero direction at layer {layer}. Give sentences that differ.")
    return _direction(np.array([*along / np.linalg.norm(along), found["token_norm"], found["mean_norm"]]))


def _direction(numbers: np.ndarray) -> Direction:
    """From the unit vector followed by its two norms, as a file has them. A cube holds float32, so this does too."""
    *_, token_norm, mean_norm = rounded = numbers.astype("float32")
    return Direction(rounded[:-2], float(token_norm), float(mean_norm))


def _read(path: Path | None) -> Direction | None:
    with suppress(OSError, ValueError, EOFError):
        return _direction(np.load(path)) if path else None
    return None


def _write(path: Path | None, direction: Direction) -> None:
    if path:
        with suppress(OSError):  # a cache that cannot be written costs only time
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, f"{os.getpid()}.part") as draft, draft.open("wb") as file:
                np.save(file, np.array([*direction.unit, direction.token_norm, direction.mean_norm], "float32"))
