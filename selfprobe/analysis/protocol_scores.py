"""The scores that a protocol has beyond accuracy and effect."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from selfprobe.analysis.cells import Cell, at_option, margin
from selfprobe.analysis.intervals import Interval, clusters, korn_graubard, t_interval
from selfprobe.analysis.scores import answers

Scores = dict[str, Any]


def further_scores(cell: Cell) -> Scores:
    """Each score is a number, a `value` with `low` and `high`, or a dict of these by class."""
    scorers = {"localize": _localize, "classify": _classes, "icl": _classes, "detect": _detect, "steer": _concepts}
    scorer = scorers.get(cell.cube.attrs["scores"])
    return scorer(cell) if scorer and cell.counted.any() else {}


def learning(main: Cell, swapped: Cell) -> Scores:
    """What `icl`'s examples taught, and what the model brought with it, paired by item."""
    both, first, second = np.intersect1d(np.unique(main["item"]), np.unique(swapped["item"]), return_indices=True)
    if not len(both):
        return {}
    k = int(main.every_trial("n_options"))
    cluster = clusters(main.by_item(main["wording"])[first], both)
    straight, rotated = main.by_item(main["correct"])[first], swapped.by_item(swapped["correct"])[second]
    return {
        "learning": _interval(t_interval((straight + (k - 1) * rotated - 1) / k, cluster)),
        "prior": _interval(t_interval(straight - rotated, cluster)),
    }


def auroc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive trial outscores a negative one; ties count half."""
    ordered = np.sort(negative)
    below = np.searchsorted(ordered, positive, "left") + np.searchsorted(ordered, positive, "right")
    return float(below.mean() / (2 * len(negative)))


def evidence_for(cell: Cell) -> tuple[str, np.ndarray, np.ndarray] | None:
    """What an ROC curve is of: an edit in `detect`, and otherwise the first class. Then each trial's
    log-odds of the answer that is right when that is present, and whether it was."""
    if cell.cube.attrs["scores"] == "detect":
        what, present = "edited", cell["group"] == "edited"
        option = np.where(present, cell["truth"], 1 - cell["truth"])
    else:
        truth = at_option(cell["option_label"], cell["truth"])
        what = min(truth)
        present, option = truth == what, (cell["option_label"] == what).argmax(1)
    return (what, margin(cell["logprob"], option), present) if present.any() and not present.all() else None


def _interval(interval: Interval) -> dict[str, float]:
    return dict(zip(("value", "low", "high"), interval, strict=True))


def _rate(cell: Cell, credit: np.ndarray, among: np.ndarray) -> dict[str, float]:
    return _interval(korn_graubard(credit[among], clusters(cell["wording"][among], cell["item"][among])))


def _signal(said: np.ndarray, evidence: np.ndarray, present: np.ndarray) -> Scores:
    """Signal detection. Half a trial is added to each count, so that a rate of 0 or 1 stays finite."""
    hit, false = (float(ndtri((said[among].sum() + 0.5) / (among.sum() + 1))) for among in (present, ~present))
    return {
        "auroc": auroc(evidence[present], evidence[~present]),
        "d_prime": hit - false,
        "criterion": -(hit + false) / 2,
    }


def _letter_bias(picked: np.ndarray, options: int) -> float:
    return float(picked[:, 0].mean() - picked.sum(1).mean() / options)


def _localize(cell: Cell) -> Scores:
    picked, edited, group = answers(cell), cell["edited"], cell["group"]
    if cell.setting("condition") == "topic":
        return {"pull": _rate(cell, at_option(picked, edited), edited >= 0)}
    if cell.setting("condition") == "source":
        return {"asked": {name: _rate(cell, cell["correct"], group == name) for name in dict.fromkeys(group)}}
    return {}


def _classes(cell: Cell) -> Scores:
    picked, labels = answers(cell), cell["option_label"]
    truth = at_option(labels, cell["truth"])
    names = sorted(set(truth))
    scores: Scores = {name: {} for name in ("recall", "precision", "f1", "auroc", "d_prime", "criterion")}
    said = {name: (picked * (labels == name)).sum(1) for name in names}
    for name in names:
        present = truth == name
        hits = said[name][present].sum()
        scores["recall"][name] = _rate(cell, said[name], present)
        scores["precision"][name] = float(hits / said[name].sum()) if said[name].any() else np.nan
        scores["f1"][name] = float(2 * hits / (said[name].sum() + present.sum()))
        if not present.all():
            evidence = margin(cell["logprob"], (labels == name).argmax(1))
            for score, value in _signal(said[name], evidence, present).items():
                scores[score][name] = value
    scores["confusion"] = {real: {name: float(said[name][truth == real].mean()) for name in names} for real in names}
    return scores | {"letter_bias": _letter_bias(picked, int(cell.every_trial("n_options")))}


def _concepts(cell: Cell) -> Scores:
    if not cell.setting("strength") and cell.setting("condition") != "stated":
        return {}
    matching = cell["match_ratio"] if "match_ratio" in cell.cube else np.array([np.nan])
    match = {} if np.isnan(matching).all() else {"match_ratio": float(np.nanmedian(matching))}
    return {"confusion": _classes(cell)["confusion"], **match}


def _detect(cell: Cell) -> Scores:
    picked, logprob, present = answers(cell), cell["logprob"], cell["group"] == "edited"
    if present.all() or not present.any():
        return {}
    alarm = np.where(present, cell["truth"], 1 - cell["truth"])  # the answer that is right after an edit
    said = at_option(picked, alarm)
    yes = margin(logprob, (cell["option_label"] == "yes").argmax(1))
    return {
        "hits": _rate(cell, said, present),
        "false_alarms": _rate(cell, said, ~present),
        **_signal(said, margin(logprob, alarm), present),
        "yes_shift": _interval(t_interval(np.where(present, 2 * yes, -2 * yes), cell.cluster)),
        "letter_bias": _letter_bias(picked, 2),
    }
