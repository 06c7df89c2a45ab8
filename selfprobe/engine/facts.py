"""A trial and its readings in the words of a cube, and of `selfprobe trials`."""

from typing import Any

import numpy as np

from selfprobe.analysis.reports import divergence, hit
from selfprobe.design.settings import label
from selfprobe.design.trial import Report, Trial
from selfprobe.engine.work import Arm, Item, Work
from selfprobe.hashing import number
from selfprobe.models.tokens import Prompt


def design_facts(work: Work, item: Item, prompt: Prompt) -> dict[str, Any]:
    """What a cube records of a trial, whatever its layer and strength."""
    trial = prompt.trial
    own = _report(work, trial, prompt) if isinstance(trial, Report) else _forced_choice(trial, prompt)
    edits = [span.edit and (span.edit.perturbation, span.edit.factor, span.edit.concept) for span in prompt.marked]
    return own | {
        "item": item.number,
        "wording": item.wording,
        "item_hash": number(work.request.seed, item.number, item.wording, item.material),
        "prompt_hash": number(
            prompt.tokens, prompt.spans, edits, prompt.options, own.get("truth"), own.get("hit_words")
        ),
    }


def _forced_choice(trial: Trial, prompt: Prompt) -> dict[str, Any]:
    return {
        "truth": trial.truth,
        "edited": trial.edited,
        "group": trial.group,
        "sentence": [span.text for span in prompt.marked],
        "span_perturbation": [span.edit.perturbation if span.edit else "" for span in prompt.marked],
        "option_text": list(trial.options),
        "option_label": list(trial.labels or trial.options),
        "option_token": list(prompt.options),
    }


def _report(work: Work, report: Report, prompt: Prompt) -> dict[str, Any]:
    concept = work.concepts[report.concept]
    return {
        "prompt": prompt.text,
        "hit_words": "\n".join(word for word in concept.hit_words if report.stated or not hit(prompt.text, word)),
        "steered": int(report.edit is not None),
        "activation_layer": work.read_layer(report),
        "target_layer": -1 if concept.layer is None else concept.layer,
        **report.labels,
    }


def describe(work: Work, arm: Arm, item: Item, prompt: Prompt, index: int) -> dict[str, Any]:
    """Spans run from `start` to `stop` in tokens, and over `characters` in `text`. A report has no options."""
    facts = design_facts(work, item, prompt)
    spans = [
        {
            "start": start,
            "stop": stop,
            "text": span.text,
            "characters": list(characters),
            "perturbation": span.edit and span.edit.perturbation,
            "factor": span.edit and span.edit.factor,
        }
        for span, (start, stop), characters in zip(prompt.marked, prompt.spans, prompt.characters, strict=True)
    ]
    return {
        "model": work.source.label,
        "condition": arm.name,
        "settings": {name: label(getattr(arm.settings, name)) for name in work.request.grid.swept},
        "trial": index,
        "item": item.number,
        "wording": item.wording,
        "text": prompt.text,
        "token_ids": list(prompt.tokens),
        "spans": spans,
        "options": facts.get("option_text", []),
        "option_labels": facts.get("option_label", []),
        "option_token_ids": list(prompt.options),
        **{name: facts.get(name) for name in ("truth", "edited", "group", "hit_words")},
    }


def as_arrays(work: Work, readings: dict[str, Any]) -> dict[str, np.ndarray]:
    """A batch's readings as a cube holds them: completions become text, and are set against their baselines."""
    texts = {
        name: np.array([work.encoder.completion(tokens) for tokens in readings[name]], object)
        for name in ("completion", "baseline")
        if name in readings
    }
    arrays = {name: value.numpy() for name, value in readings.items() if name not in texts} | texts
    if texts:
        arrays["output_divergence"] = np.array(list(map(divergence, texts["baseline"], texts["completion"])))
    return arrays
