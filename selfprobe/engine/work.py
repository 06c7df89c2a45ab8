"""One model's part of a request: its items as tokens, checked, and then handed out as passes."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from selfprobe.design import layers, perturbations
from selfprobe.design.concepts import Library, library
from selfprobe.design.draw import Draw
from selfprobe.design.perturbations import Perturbation
from selfprobe.design.request import Request
from selfprobe.design.sentences import Pool
from selfprobe.design.settings import Settings, label, sites
from selfprobe.design.trial import DIRECTIONS, Edit, Report, Trial
from selfprobe.design.wordings import Wording, read_wordings
from selfprobe.engine.passes import Aim, Pass, Placed
from selfprobe.engine.plugin_check import check_perturbation
from selfprobe.engine.steering import Directions
from selfprobe.errors import InputError
from selfprobe.hashing import digest, number
from selfprobe.models.source import Source
from selfprobe.models.tokens import Encoder, Prompt

log = logging.getLogger(__name__)

Slot = tuple[int, int, int, int, int]
"""Where a reading belongs: the indexes of its layer, strength, condition, settings and trial."""
Chunk = dict[Pass, list[Slot]]
Finished = tuple[list[list[Slot]], dict[str, Any]]
"""The slots of some passes, and their readings."""

_CHUNK = 1024
"""Passes planned together: enough to find shared prefixes, and few enough to keep memory flat."""


@dataclass(frozen=True)
class Arm:
    """A condition under one combination of settings. Its cells differ only in layer and strength."""

    condition: int
    point: int
    name: str
    settings: Settings
    wordings: list[Wording]
    pool: Pool


@dataclass(frozen=True)
class Item:
    number: int
    wording: int
    material: tuple[str, ...]
    prompts: list[Prompt]


class Work:
    def __init__(self, request: Request, source: Source) -> None:
        self.request, self.source = request, source
        self.depth = len(source.layout["blocks"])
        self.concepts = Library(request.protocol.concepts or library(request.grid.points[0].concepts))
        for concept in self.concepts.values():
            self._check_layer(concept.layer, concept.where, "target_layer")
        self.layers = layers.resolve(request.layers, self.depth, source.label)
        self.encoder = Encoder(source.tokenizer, source.label)
        self.directions = Directions(source, self.encoder, self.concepts)
        self.kinds: set[str] = set()
        """The perturbations that the trials have."""
        self.record = tuple(name for name in request.grid.points[0].record if name != "none")
        self.hashes = {"protocol": request.source}
        """Of the files behind the run, by what names them."""
        self.ranges: dict[str, tuple[float, float]] = {}
        """With doses, each perturbation's usable range."""
        self.reports = False
        """Whether the protocol yields Reports; known once an item has been made."""
        self.longest: tuple[int, ...] = ()
        self._sizes: dict[tuple[int, int], int] = {}
        self._checked: set[tuple[int, Edit]] = set()
        self._perturbation = cache(perturbations.find)
        self._read_wordings = cache(read_wordings)
        pool = cache(lambda path, tokens: Pool(path, tokens, self.encoder.count, request.seed))
        self.arms: list[Arm] = []
        for index, point in enumerate(request.grid.points):
            self._check_sites(point)
            for name in () if request.protocol.concepts else point.concept.split("+"):
                self.concepts.require(name)
            # A misspelling is refused even where the conditions that were asked for have no edit.
            if isinstance(kind := getattr(point, "perturbation", None), str) and kind != "none":
                self._perturbation(kind, point.noise_scale)
            material = self._wordings(point), pool(point.sentences, point.sentence_tokens)
            self.hashes[f"sentences={label(point.sentences)}"] = material[1].hash
            conditions = [(c, name) for c, name in enumerate(request.conditions) if not point.refuses(name)]
            self.arms += [Arm(c, index, name, point, *material) for c, name in conditions]

    def _wordings(self, settings: Settings) -> list[Wording]:
        protocol = self.request.protocol
        declared = settings.own_wordings() or protocol.wordings
        if isinstance(declared, list):
            return declared
        path = settings.wordings or (protocol.file(declared) if declared else None)
        if path is None:
            return [Wording({}, f"{self.request.protocol.name}, which declares no wordings file,")]
        every = self._read_wordings(path)
        self.hashes[f"wordings={label(settings.wordings)}"] = digest([dict(one) for one in every])
        kept = [one for one in every if settings.keeps(one)]
        if not kept:
            raise InputError(f"No wording in {path} suits these settings. Add one, or change the settings.")
        return kept

    def _check_sites(self, settings: Settings) -> None:
        layout, name, wanted = self.source.layout, self.source.label, sites(settings)
        if "lens" in self.record and layout["norm"] is None:
            raise InputError(f"{name} has no final norm that selfprobe knows, so it has no lens. Drop record=lens.")
        for typed, chosen in self.layers.items():
            if wanted == ("embedding",) and 0 not in chosen:
                raise InputError(f"site=embedding is the input of layer 0, which layer {typed!r} leaves out.")
            for site in set(wanted) - {"embedding"}:
                if not all(site in layout["points"][layer] for layer in chosen):
                    raise InputError(f"{name} has no site {site!r}. Use both, attn, mlp or residual.")

    def item(self, arm: Arm, index: int) -> Item:
        draw = Draw(self.request.seed, index, arm.wordings, arm.pool, self.concepts, arm.settings.frame)
        trials = self.request.protocol.trials(draw, arm.settings, arm.name)
        if len(trials) != self._sizes.setdefault((arm.condition, arm.point), len(trials)):
            raise InputError(f"Every item of condition {arm.name!r} must yield the same number of trials.")
        prompts = [self.encoder.prompt(trial, arm.settings.system) for trial in trials]
        self.reports |= isinstance(trials[0], Report)
        return Item(index, index % len(arm.wordings), draw.material, prompts)

    def size(self, arm: Arm) -> int:
        """Trials in one item."""
        return self._sizes.get((arm.condition, arm.point)) or len(self.item(arm, 0).prompts)

    def count(self, arm: Arm) -> int:
        """Items in one cell. Generation is greedy, so a report's prompt is never repeated."""
        items = -(-self.request.trials // self.size(arm))
        return min(items, len(arm.wordings)) if self.reports else items

    def numbers(self, arm: Arm) -> range:
        """The items of this shard. An item is never split, as its passes share their prefixes."""
        return range(self.request.shard[0], self.count(arm), self.request.shard[1])

    def checked_items(self, arm: Arm) -> Iterator[Item]:
        """Every item of an arm, refusing any that the model could not run as declared."""
        layout = self.source.layout
        for index in range(self.count(arm)):
            item = self.item(arm, index)
            for prompt in item.prompts:
                self._check_kind(prompt.trial)
                length = len(prompt.tokens) + getattr(prompt.trial, "new_tokens", 0)
                if layout["context"] and length > layout["context"]:
                    raise InputError(
                        f"A prompt of item {index} needs {length:,} tokens, past the context of "
                        f"{self.source.label} ({layout['context']:,}). Use fewer or shorter sentences."
                    )
                if max((*prompt.tokens, *prompt.options)) >= layout["vocabulary"]:
                    raise InputError(f"The tokenizer of {self.source.label} has tokens that its model lacks.")
                self.longest = max(self.longest, prompt.tokens, key=len)
                for span in prompt.marked:
                    if span.edit and (arm.point, span.edit) not in self._checked:
                        self._check_edit(arm.settings, span.edit)
                        self._checked.add((arm.point, span.edit))
            yield item

    def _check_kind(self, trial: Trial | Report) -> None:
        if isinstance(trial, Report) != self.reports:
            raise InputError(f"{self.request.protocol.name} must yield only Trials or only Reports.")
        if isinstance(trial, Report):
            if self.record:
                raise InputError("record is for forced choices. A report has readings of its own, impact among them.")
            self._check_layer(trial.read_layer, self.concepts[trial.concept].where, "read_layer")

    def _check_layer(self, layer: int | None, where: str, what: str) -> None:
        if layer is not None and not -self.depth <= layer < self.depth:
            raise InputError(
                f"{where}: {what} {layer} is out of range: {self.source.label} has layers 0 to {self.depth - 1}."
            )

    def dose(self, settings: Settings, edit: Edit, strength: float) -> tuple[Perturbation, float]:
        """What an edit comes to in a cell of that strength."""
        if edit.perturbation == "noise" and settings.noise_strength is not None:
            strength = settings.noise_strength
        if self.request.doses:
            lower, upper = self.ranges[edit.perturbation]
            strength = round(lower + strength * (upper - lower), 12)
        return self._perturbation(edit.perturbation, settings.noise_scale), strength * edit.factor

    def _check_edit(self, settings: Settings, edit: Edit) -> None:
        if doses := self.request.doses:
            kind, source = edit.perturbation, self.source
            self.ranges[kind] = doses.range(source.label, source.commit, kind, settings, list(self.layers))
            self.hashes[f"the doses of {kind} for {source.label}"] = digest(self.ranges[kind])
        perturbation, most = self.dose(settings, edit, max(self.request.strengths))
        # A trace holds strengths in float32, where one just under the bound can round up to it.
        if not 0 <= most < min(perturbation.below * (1 - 1e-7), 1e30):
            noise = f" with noise_scale={settings.noise_scale}" if edit.perturbation == "noise" else ""
            raise InputError(
                f"A strength of {most:g} is out of range for {edit.perturbation}{noise}: "
                f"it must be at least 0 and below {min(perturbation.below, 1e30):g}."
            )
        self.kinds.add(edit.perturbation)
        if edit.perturbation in DIRECTIONS:
            if label(settings.site) not in ("residual", "both"):
                raise InputError("A direction is added to the block's output. Drop site, or set site=residual.")
            concept = self.concepts[edit.concept or settings.concept]
            self.directions.need(concept.name, {layer for chosen in self.layers.values() for layer in chosen})
            self.hashes[f"concept={concept.name}"] = digest(concept.pairs, concept.vector)
        if perturbation.source:
            self.hashes[f"perturbation={edit.perturbation}"] = perturbation.source
            if most:
                check_perturbation(perturbation, most)

    def to_pass(self, settings: Settings, item: int, prompt: Prompt, chosen: tuple[int, ...], strength: float) -> Pass:
        edits = []
        for ordinal, (span, (start, stop)) in enumerate(zip(prompt.marked, prompt.spans, strict=True)):
            perturbation, dose = self.dose(settings, span.edit, strength) if span.edit else (None, 0.0)
            if span.edit and perturbation and dose:
                placed = Placed(
                    start, stop, perturbation, dose, chosen, sites(settings), number(self.request.seed, item, ordinal)
                )
                steers = span.edit.perturbation in DIRECTIONS
                edits.append(self._aimed(placed, span.edit, settings, prompt) if steers else placed)
        if isinstance(prompt.trial, Report):
            return Pass(prompt.tokens, tuple(edits), (), (), prompt.trial.new_tokens, self.read_layer(prompt.trial))
        return Pass(prompt.tokens, tuple(edits), prompt.variants, prompt.spans)

    def read_layer(self, report: Report) -> int:
        return (-1 if report.read_layer is None else report.read_layer) % self.depth

    def _aimed(self, placed: Placed, edit: Edit, settings: Settings, prompt: Prompt) -> Placed:
        concept, kind = self.concepts[edit.concept or settings.concept], edit.perturbation
        random, matched = kind in ("random", "matched"), digest(prompt.tokens, placed.key) if kind == "matched" else ""
        draws = placed.key if edit.direction is None else (self.request.seed, edit.direction)
        return replace(
            placed,
            strength=-placed.strength if kind == "flipped" else placed.strength,
            layers=placed.layers if concept.layer is None else (concept.layer,),
            sites=("residual",),
            key=number(draws, concept.name) if random else 0,
            aim=Aim(concept.name, self.hashes[f"concept={concept.name}"], settings.strength_unit, random, matched),
        )

    def chunks(self, pending: Callable[[int, int, slice], np.ndarray]) -> Iterator[Chunk]:
        """The passes still to run, in whole items. `pending` is the method of a cube's Recorder."""
        chunk: Chunk = {}
        chosen, strengths = list(self.layers.values()), self.request.strengths
        for index in max(map(self.numbers, self.arms), key=len):
            for arm in self.arms:
                first = index * self.size(arm)
                trials = slice(first, first + self.size(arm) * (index < self.count(arm)))
                cells = np.argwhere(pending(arm.condition, arm.point, trials)).tolist()
                prompts = self.item(arm, index).prompts if cells else []
                for layer, strength, trial in cells:
                    one = self.to_pass(arm.settings, index, prompts[trial], chosen[layer], strengths[strength])
                    chunk.setdefault(one, []).append((layer, strength, arm.condition, arm.point, first + trial))
            if len(chunk) >= _CHUNK:
                yield chunk
                chunk = {}
        if chunk:
            yield chunk
