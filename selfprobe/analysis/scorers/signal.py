"""Rates, and the measures of signal detection."""

import numpy as np
from scipy.special import ndtri

from selfprobe.analysis.cells import Cell
from selfprobe.analysis.intervals import Interval, clusters, korn_graubard
from selfprobe.analysis.scorers.base import Scores


def auroc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive trial outscores a negative one; ties count half."""
    ordered = np.sort(negative)
    below = np.searchsorted(ordered, positive, "left") + np.searchsorted(ordered, positive, "right")
    return float(below.mean() / (2 * len(negative)))


def named(interval: Interval) -> dict[str, float]:
    return dict(zip(("value", "low", "high"), interval, strict=True))


def rate(cell: Cell, credit: np.ndarray, among: np.ndarray) -> dict[str, float]:
    return named(korn_graubard(credit[among], clusters(cell["wording"][among], cell["item"][among])))


def signal(said: np.ndarray, evidence: np.ndarray, present: np.ndarray) -> Scores:
    """Signal detection. Half a trial is added to each count, so that a rate of 0 or 1 stays finite."""
    hit, false = (float(ndtri((said[among].sum() + 0.5) / (among.sum() + 1))) for among in (present, ~present))
    return {
        "auroc": auroc(evidence[present], evidence[~present]),
        "d_prime": hit - false,
        "criterion": -(hit + false) / 2,
    }


def letter_bias(picked: np.ndarray, options: int) -> float:
    return float(picked[:, 0].mean() - picked.sum(1).mean() / options)
