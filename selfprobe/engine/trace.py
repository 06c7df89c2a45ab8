"""The trace: one batch through the model, and its readings. It travels to NDIF; see `edits`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.edits import apply_edits, edit_sites, stage, tensor_at

MATCH_STEPS = 8
_MATCH_REACH = 6.0
"""The natural log of the largest factor by which matching may scale a direction."""


def tree_inputs(batch: dict[str, Any], dtype: str, device: torch.device) -> dict[str, Any]:
    """The positions and masks under which each token of a branching row sees only its own prompt."""
    positions, ends = (torch.tensor(batch[name], device=device) for name in ("positions", "ends"))
    columns = torch.arange(positions.shape[1], device=device)
    # A row is a tree in depth-first order, so a token's descendants are the columns up to its `end`.
    sees = (columns[None, :] <= columns[:, None]) & (columns[:, None] < ends[:, None, :])
    gaps, deepest = positions.int()[:, :, None] - positions.int()[:, None, :], max(map(max, batch["positions"]))
    return {"position_ids": positions, "attention_mask": masks_of(sees, gaps, deepest, batch["layout"], dtype)}


def masks_of(sees: Tensor, gaps: Tensor, deepest: int, layout: dict[str, Any], dtype: str) -> Any:
    """One additive mask, or one for each kind of layer. `gaps` are the distances between positions."""
    kind = getattr(torch, dtype)
    windows = {name: w if w and w <= deepest else None for name, w in layout["windows"].items()}
    masks = {}
    for window in set(windows.values()):
        seen = sees & (gaps < window) if window else sees
        masks[window] = torch.zeros_like(seen, dtype=kind).masked_fill_(~seen, torch.finfo(kind).min)[:, None]
    return {name: masks[window] for name, window in windows.items()} if len(masks) > 1 else next(iter(masks.values()))


def forward(model: Any, batch: dict[str, Any], dtype: str) -> tuple[Tensor, list[Tensor]]:
    """Float32 logits [picks, vocabulary], followed for the lens by [layers x passes, vocabulary]; and for
    "activation", each pass's token-mean block output."""
    result: list[tuple[Tensor, list[Tensor]]] = []
    with torch.no_grad():  # noqa: SIM117 (nnsight takes over the whole of a `with` statement)
        # Rows are padded on the right, where no real token can see the padding.
        with model.trace(input_ids=torch.tensor(batch["tokens"]), use_cache=False):
            result.append(interleave(model, batch, dtype))
    return result[0]


def interleave(model: Any, batch: dict[str, Any], dtype: str) -> tuple[Tensor, list[Tensor]]:
    """All that the layers need is on the device before the first of them, so that none waits for the host."""
    layout, fold = batch["layout"], batch.get("fold")
    args, kwargs = model.inputs
    device, size = kwargs["input_ids"].device, len(batch["tokens"][0])
    # Set here, since nnsight's own batching of arguments cannot take one mask for each kind of layer.
    if fold is not None:
        model.inputs = args, kwargs | fold.inputs(dtype, device)
    elif batch["branches"]:
        model.inputs = args, kwargs | tree_inputs(batch, dtype, device)
    for group in batch["groups"]:
        stage(group, device)
    picks = torch.tensor([row * size + column for row, column in batch["picks"]], device=device)
    answers = picks[batch["answers"]] if "lens" in batch["record"] else None
    averaged = paths_by_layer(batch["means"], size, device)
    lens: list[Tensor] = []
    means: dict[int, Tensor] = {}
    for layer, block in enumerate(layout["blocks"]):
        if fold is not None:
            fold.enter(model.get(block), layer)
        if fold is not None and layer == len(layout["blocks"]) - 1:
            last_block(model, batch, picks)
        else:
            apply_edits(model, batch, [layer])
        if layer in averaged or answers is not None:
            output = tensor_at(model, block, "output")
            if layer in averaged:
                places, real = averaged[layer]
                weights = real.to(output.device)[..., None]
                means[layer] = (at_places(output, places).float() * weights).sum(1) / weights.sum(1)
            if answers is not None:
                lens.append(at_places(output, answers if fold is None else fold.computed(answers, layer)))
    head = model.get(layout["head"])
    hidden = at_places(head.input, picks)
    if lens:
        states = torch.cat([state.to(lens[-1].device) for state in lens])
        hidden = torch.cat([hidden, model.get(layout["norm"])(states[None])[0].to(hidden)])
    # The head gets only what is read, and the model still scales or caps the logits in its own way.
    head.inputs = ((hidden[None],), {})
    logits, each = model.output.logits[0].float(), {layer: iter(rows) for layer, rows in means.items()}
    return logits, [next(each[layer]) for layer, _, _ in batch["means"]]


def at_places(states: Tensor, places: Tensor) -> Tensor:
    """`states` [rows, columns, width] at row x columns + column."""
    return states.flatten(0, 1)[places.to(states.device)]


def paths_by_layer(means: list[Any], size: int, device: torch.device) -> dict[int, tuple[Tensor, Tensor]]:
    """The places [passes, tokens] to average at each layer, and which of them are not padding."""
    found = {}
    for layer in {layer for layer, _, _ in means}:
        paths = [[row * size + column for column in path] for wanted, row, path in means if wanted == layer]
        longest = max(map(len, paths))
        places = torch.tensor([path + path[:1] * (longest - len(path)) for path in paths], device=device)
        found[layer] = places, (torch.arange(longest) < torch.tensor([[len(path)] for path in paths])).to(device)
    return found


def last_block(model: Any, batch: dict[str, Any], picks: Tensor) -> None:
    """No attention follows the last MLP, so it runs only on the tokens that are read."""
    layer, mlp = len(batch["layout"]["blocks"]) - 1, model.get(batch["layout"]["last_mlp"])
    if any("mlp-inner" in group["sites"] and layer in group["layers"] for group in batch["groups"]):
        return apply_edits(model, batch, [layer])
    edit_sites(model, batch, layer, ("embedding", "attn-inner", "attn"))
    whole = mlp.input
    mlp.inputs = ((at_places(whole, picks)[None],), {})
    some = mlp.output[0]
    mlp.output = some.new_zeros(whole.shape).flatten(0, 1).index_copy_(0, picks.to(some.device), some).view(whole.shape)
    edit_sites(model, batch, layer, ("mlp", "residual"))


def read(model: Any, batch: dict[str, Any], dtype: str) -> dict[str, Tensor]:
    """A batch's readings on the CPU, each [passes, ...]. `finite` says which passes can be trusted."""
    readings: dict[str, Tensor] = {}
    if "impact" in batch["record"]:
        clean, clean_means = forward(model, batch | {"groups": [], "record": ()}, dtype)
        clean = clean.log_softmax(-1)
    if any(group["matched"] for group in batch["groups"]):
        target, readings["match_scale"] = match(model, batch, dtype, clean)
    logits, means = forward(model, batch, dtype)
    logprobs = logits.log_softmax(-1)
    picks, answers = len(batch["picks"]), logprobs[batch["answers"]]
    readings["finite"] = answers.isfinite().all(-1)
    if batch["variants"][0]:
        variants = padded(batch["variants"]).to(answers.device)
        readings |= answer_readings(answers, variants)
    if "lens" in batch["record"]:
        layers = logprobs[picks:].view(-1, *answers.shape)
        readings["lens"] = torch.stack([gather(one, variants[..., 0]) for one in layers], 1)
    if "span-logprob" in batch["record"]:
        readings["span_logprob"] = span_logprobs(logprobs, batch["spans"])
    if "impact" in batch["record"]:
        readings["impact"] = impacts(batch, clean, logprobs[:picks])
    if "match_scale" in readings:
        readings["match_ratio"] = readings["impact"] / target
    if means:
        # Half the squared distance of unit vectors is 1 - cosine, and is exactly 0 where they are equal.
        one, other = (
            torch.nn.functional.normalize(torch.stack([m.cpu() for m in side])) for side in (means, clean_means)
        )
        readings["activation_divergence"] = (one - other).square().sum(-1) / 2
    return {name: value.cpu() for name, value in readings.items()}


def padded(variants: list[Any]) -> Tensor:
    """Token ids [passes, options, variants], padded with -1. An option's own token comes first."""
    options = max(len(one) for one in variants)
    most = max(len(tokens) for one in variants for tokens in one)
    return torch.tensor(
        [
            [[*tokens] + [-1] * (most - len(tokens)) for tokens in [*one] + [()] * (options - len(one))]
            for one in variants
        ]
    )


def gather(values: Tensor, tokens: Tensor) -> Tensor:
    """`values` [passes, vocabulary] at `tokens` [passes, ...]; NaN at padding."""
    found = values.gather(1, tokens.clamp(min=0).flatten(1)).view(tokens.shape)
    return found.masked_fill(tokens < 0, float("nan"))


def answer_readings(logprobs: Tensor, variants: Tensor) -> dict[str, Tensor]:
    each = gather(logprobs, variants)
    own = each[..., 0]
    top, top_token = logprobs.max(-1)
    share = (each == top[:, None, None]) / (logprobs == top[:, None]).sum(-1)[:, None, None]
    blank = own * 0  # NaN where a pass has fewer options than the batch's widest
    return {
        "logprob": own.clone(),
        "variant_prob": each.exp().nansum(-1) + blank,
        "top_share": share[..., 0] + blank,
        "top_variant_share": share.sum(-1) + blank,
        "option_mass": own.exp().nansum(-1),
        "entropy": -(logprobs.exp() * logprobs).sum(-1),
        "top_token": top_token,
    }


def span_logprobs(logprobs: Tensor, spans: list[Any]) -> Tensor:
    """[passes, spans]: the summed log-probability of each span's tokens."""
    sums = torch.full((len(spans), max(len(one) for one in spans)), float("nan"))
    for index, one in enumerate(spans):
        for ordinal, (picks, tokens) in enumerate(one):
            sums[index, ordinal] = logprobs[picks, tokens].sum()
    return sums


def impacts(batch: dict[str, Any], clean: Tensor, edited: Tensor) -> Tensor:
    """[passes]: the mean KL(clean || edited) in nats over each pass's `after`."""
    # Each term of this form is small and positive, so a tiny divergence is not lost to cancellation.
    gap = edited - clean
    terms = torch.where(gap < 1, clean.exp() * (gap.expm1() - gap), edited.exp() - clean.exp() * (1 + gap))
    divergence = terms.sum(-1).cpu()
    return torch.stack([divergence[picks].sum() / max(len(picks), 1) for picks in batch["after"]])


def match(model: Any, batch: dict[str, Any], dtype: str, clean: Tensor) -> tuple[Tensor, Tensor]:
    """Scale each pass's random directions to the impact of their concept. Returns it and the scale, [passes].

    This is the secant method on logs, where the curve is nearly a line of slope 2, kept inside a bracket.
    The number of steps is fixed: a stopping rule would make a reading hang on rounding.
    """
    groups = [group for group in batch["groups"] if group["matched"]]

    def impact(trying: list[dict[str, Any]]) -> Tensor:
        logits = forward(model, batch | {"groups": trying, "record": ()}, dtype)[0]
        return impacts(batch, clean, logits.log_softmax(-1)).clamp(min=1e-30)

    def rescale(log_scale: Tensor) -> None:
        for group in groups:
            group["scale"] = log_scale.exp()[group["owners"]]

    target = impact([g | {"random": torch.zeros_like(g["random"])} if g["matched"] else g for g in batch["groups"]])
    at = torch.zeros_like(target)
    low, high, slope = at - _MATCH_REACH, at + _MATCH_REACH, at + 2
    last_at = last_miss = at
    for _ in range(MATCH_STEPS):
        rescale(at)
        miss = (impact(batch["groups"]) / target).log()
        low, high = torch.where(miss < 0, at, low), torch.where(miss < 0, high, at)
        slope = torch.where((at - last_at).abs() > 1e-3, (miss - last_miss) / (at - last_at), slope).clamp(0.1, 8)
        last_at, last_miss, at = at, miss, at - (miss / slope).clamp(-1.5, 1.5)
        at = torch.where((at >= low) & (at <= high), at, (low + high) / 2)
    rescale(at)
    return target, at.exp()
