"""95% intervals for a mean over trials that come in clusters.

Items that share a wording are not independent, and intervals that treat them so are far too narrow.
"""

import numpy as np
from scipy.special import betaincinv, stdtrit

Interval = tuple[float, float, float]
"""An estimate, and its lower and upper ends."""


def clusters(wording: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Each trial's cluster, numbered from 0: its wording, or its item where there is one wording."""
    return np.unique(wording if len(np.unique(wording)) > 1 else item, return_inverse=True)[1]


def _variance(values: np.ndarray, cluster: np.ndarray) -> float:
    """The cluster-robust variance of the mean. With equal clusters, that of the mean of cluster means."""
    totals = np.bincount(cluster, values - values.mean())
    return float(len(totals) / (len(totals) - 1) * (totals**2).sum() / len(values) ** 2)


def t_interval(values: np.ndarray, cluster: np.ndarray) -> Interval:
    mean = float(values.mean())
    if cluster.max() == 0:
        return mean, np.nan, np.nan
    half = float(stdtrit(cluster.max(), 0.975)) * _variance(values, cluster) ** 0.5
    return mean, mean - half, mean + half


def korn_graubard(credit: np.ndarray, cluster: np.ndarray) -> Interval:
    """Clopper-Pearson at the effective sample size, which is capped at the number of trials."""
    mean, size = float(credit.mean()), float(len(credit))
    if cluster.max() == 0:
        return mean, 0.0, 1.0
    variance = _variance(credit, cluster)
    if variance > 1e-18:
        few_clusters = (stdtrit(size - 1, 0.975) / stdtrit(cluster.max(), 0.975)) ** 2
        size = min(size, mean * (1 - mean) / variance * few_clusters)
    hits = mean * size
    low = betaincinv(hits, size - hits + 1, 0.025) if mean > 0 else 0.0
    high = betaincinv(hits + 1, size - hits, 0.975) if mean < 1 else 1.0
    return mean, float(low), float(high)
