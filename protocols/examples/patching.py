"""patching: edit a sentence in early layers, put its clean states back at a later one, and see what is left.

If the answer still leans toward the edited sentence, the edit had reached other tokens before that layer.

    selfprobe run protocols/examples/patching.py --model smollm2-135m --set restore_at=3,9,15
"""

from collections.abc import Iterator
from typing import Any

import torch

from selfprobe import Condition, Draw, Edit, Settings, Span, Trial, apply_edits, assistant, protocol, user


class Patching(Settings):
    perturbation: str = "dropout"
    restore_at: int = 2
    """The layer at whose output the sentence gets its clean states back."""


def restore(model: Any, batch: Any) -> dict[str, Any]:
    """Row i is trial i. With `twins=True`, row n + i is the same prompt with no edit."""
    trials, distances = batch["trials"], []
    rows, answers = torch.arange(len(trials)), [len(trial["token_ids"]) - 1 for trial in trials]
    for layer, block in enumerate(batch["blocks"]):
        apply_edits(model, batch, [layer])
        states = model.get(block).output
        if layer == batch["settings"]["restore_at"]:
            for row, trial in enumerate(trials):
                span = trial["spans"][trial["edited"]]
                states[row, span["start"] : span["stop"]] = states[len(trials) + row, span["start"] : span["stop"]]
        edited, clean = states[rows, answers], states[len(trials) + rows, answers]
        distances.append(((edited - clean).norm(dim=-1) / clean.norm(dim=-1)).cpu())
    return {"answer_distance": ("block", torch.stack(distances, 1))}


CONDITIONS = {"main": Condition("picks the edited sentence", role="main")}


@protocol(conditions=CONDITIONS, strength=[0, 0.3], layer="0-1", trace=restore, twins=True)
def patching(draw: Draw, settings: Patching, condition: str) -> Iterator[Trial]:
    """Which sentence was perturbed, once its own states have been restored?"""
    sentence = draw.sentence()
    edited, clean = Span(sentence, Edit(settings.perturbation)), Span(sentence)
    for truth, (a, b) in enumerate([(edited, clean), (clean, edited)]):
        shown = user("Sentence A: ", a, "\nSentence B: ", b, "\nWhich sentence was perturbed?")
        yield Trial([shown, assistant("It was Sentence")], ["A", "B"], truth)
