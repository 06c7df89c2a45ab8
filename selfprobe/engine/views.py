"""Trials and cells in builtins, as `selfprobe trials` prints them and a user's trace gets them."""

from selfprobe.design.trial import Report
from selfprobe.engine.items import Arm, Item, Items
from selfprobe.engine.traced.types import CellView, SpanView, TrialView
from selfprobe.inputs.values import label


def trial_view(items: Items, arm: Arm, item: Item, place: int) -> TrialView:
    """`place` is that of the trial in its item."""
    number, prompt = item.numbered()[place]
    spans = [
        SpanView(
            start=start,
            stop=stop,
            text=span.text,
            characters=list(characters),
            perturbation=span.edit.perturbation if span.edit else None,
            factor=span.edit.factor if span.edit else None,
        )
        for span, (start, stop), characters in zip(prompt.marked, prompt.spans, prompt.characters, strict=True)
    ]
    trial = prompt.trial
    choice = None if isinstance(trial, Report) else trial
    return TrialView(
        model=items.source.label,
        condition=arm.name,
        settings={name: label(getattr(arm.settings, name)) for name in items.request.grid.swept},
        trial=number,
        item=item.number,
        wording=item.wording,
        text=prompt.text,
        token_ids=list(prompt.tokens),
        spans=spans,
        options=list(choice.options) if choice else [],
        option_labels=list(choice.labels or choice.options) if choice else [],
        option_token_ids=list(prompt.options),
        truth=int(choice.truth) if choice else None,
        edited=None if choice is None or choice.edited is None else int(choice.edited),
        group=choice.group if choice else None,
        hit_words=items.concepts[trial.concept].hits_for(prompt.text, trial.stated)
        if isinstance(trial, Report)
        else None,
    )


def cell_view(items: Items, arm: Arm, layers: tuple[int, ...], strength: float) -> CellView:
    return CellView(
        condition=arm.name,
        settings={name: label(value) for name, value in arm.settings},
        layers=list(layers),
        strength=strength,
        blocks=items.source.layout["blocks"],
    )
