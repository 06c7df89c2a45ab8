"""Concepts' directions: measured in a trace, kept on disk and in the cube, and handed to batches."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from selfprobe.cube.storage import replacing
from selfprobe.design.bundled import dataset
from selfprobe.design.concepts import Concept, Library
from selfprobe.engine.passes import Aim
from selfprobe.engine.traced.contrast import contrast
from selfprobe.engine.traced.types import ConceptSentences
from selfprobe.errors import InputError, RunError
from selfprobe.hashing import digest
from selfprobe.models.source import Source
from selfprobe.models.tokens import Encoder

Direction = np.ndarray
"""Float32 [width + 2]: the unit vector, a typical token's norm, and EchoState's norm."""


class Directions:
    """The directions that one model's trials aim at, by concept and layer."""

    def __init__(self, source: Source, encoder: Encoder, concepts: Library) -> None:
        self._source, self._encoder, self.concepts = source, encoder, concepts
        self.needed: dict[str, set[int]] = {}
        self.known: dict[tuple[str, int], Direction] = {}
        self._vectors: dict[tuple[str, str, int], torch.Tensor] = {}

    def need(self, name: str, layers: Iterable[int]) -> None:
        """Refuses what can be refused without weights."""
        concept, layout = self.concepts[name], self._source.layout
        if name not in self.needed:
            if concept.vector and len(concept.vector) != layout["width"]:
                raise InputError(
                    f"{concept.where}: the vector has {len(concept.vector)} numbers, but {self._source.label} "
                    f"has a width of {layout['width']}. Use a vector made for this model."
                )
            for tokens in (tokens for side in self.sentences(concept) for tokens in side):
                if not 2 <= len(tokens) <= (layout["context"] or len(tokens)):
                    raise InputError(f"{concept.where}: each sentence needs 2 tokens or more, within the context.")
        self.needed.setdefault(name, set()).update(layers if concept.layer is None else [concept.layer])

    def vector(self, aim: Aim, layer: int) -> torch.Tensor:
        """What strength 1 adds. One tensor serves every batch, so that a job carries it once."""
        key = aim.concept, aim.unit, layer
        if key not in self._vectors:
            direction = self.known[aim.concept, layer]
            self._vectors[key] = torch.tensor(direction[:-2] * direction[-1 if aim.unit == "echostate" else -2])
        return self._vectors[key]

    def complete(self, call: Callable[[Callable[..., Any], Any], Any], facts: dict[str, str]) -> None:
        """Find every needed direction that is not yet `known`. `call` runs a function where the model is."""
        tasks: dict[str, ConceptSentences] = {}
        for name, layers in self.needed.items():
            concept = self.concepts[name]
            for layer in layers - {layer for known, layer in self.known if known == name}:
                if concept.layer is not None:
                    norm = np.linalg.norm(concept.vector)
                    self.known[name, layer] = np.array([*np.divide(concept.vector, norm or 1), norm, norm], "float32")
                elif (cached := self._read(self._file(concept, layer, facts))) is not None:
                    self.known[name, layer] = cached
                else:
                    having, lacking = self.sentences(concept)
                    tasks.setdefault(name, {"having": having, "lacking": lacking, "layers": []})["layers"].append(layer)
        if not tasks:
            return
        for name, by_layer in call(contrast, {"layout": self._source.layout, "concepts": tasks}).items():
            concept = self.concepts[name]
            for layer, found in by_layer.items():
                along = np.array(concept.vector or found["difference"].tolist())
                typical, echostate = found["token_norm"], found["echostate_norm"]
                if not np.isfinite([*along, typical, echostate]).all():
                    raise RunError(f"{concept.where} has activations that are not finite. Try --dtype float32.")
                if concept.pairs and np.linalg.norm(along) <= 1e-6 * typical:
                    raise InputError(
                        f"{concept.where} has a zero direction at layer {layer}. Give sentences that differ."
                    )
                self.known[name, layer] = np.array([*along / np.linalg.norm(along), typical, echostate], "float32")
                self._write(self._file(concept, layer, facts), self.known[name, layer])

    def sentences(self, concept: Concept) -> list[list[list[int]]]:
        """The tokens of the sentences with the concept, and of those without."""
        if concept.layer is not None:
            return []
        # A vector has no sentences of its own to measure a token's norm on, so it borrows ordinary ones.
        pairs = concept.pairs or list(zip(*dataset("topics")["animals_cities"].values(), strict=True))[:16]
        return [[self._encoder.plain(pair[side]) for pair in pairs] for side in (0, 1)]

    def _file(self, concept: Concept, layer: int, facts: dict[str, str]) -> Path | None:
        if self._source.loaded is not None:
            return None  # its owner may have changed it in ways that no fingerprint sees
        key = digest(
            self._source.commit, facts["dtype"], facts["device"], self.sentences(concept), concept.vector, layer
        )
        return Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "selfprobe", "directions-1", f"{key}.npy"
        )

    def _read(self, path: Path | None) -> Direction | None:
        with suppress(OSError, ValueError, EOFError):
            return np.load(path) if path else None
        return None

    def _write(self, path: Path | None, direction: Direction) -> None:
        if path:
            with suppress(OSError):  # a cache that cannot be written costs only time
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path, f"{os.getpid()}.part") as draft, draft.open("wb") as file:
                    np.save(file, direction)
