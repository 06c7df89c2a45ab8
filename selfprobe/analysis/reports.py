"""The scores of generated reports. A concept hit shows that words leaked, not that the model noticed."""

import re
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import xarray as xr

from selfprobe.analysis.cells import Cell, cells
from selfprobe.analysis.intervals import korn_graubard
from selfprobe.cube.schema import REPORT_SCORES, blank

FLUENT = -3.0
"""Nats a token under the clean model, a perplexity of about 20, above which a completion is fluent."""
_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
"""Thai, Lao, kana and Han, where no space marks the end of a word."""
MEANS = ("activation_divergence", "output_divergence", "impact", "fluency", "match_ratio")


def hit(text: str, words: str) -> bool:
    """Whether `text` has one of `words`, whole and in any case. They are words or phrases, one on each line."""
    patterns = (r"\s+".join(map(re.escape, phrase.split())) for phrase in words.splitlines())
    return any(
        re.search(rf"(?:(?<!\w)|(?={_UNSPACED})){one}(?:(?!\w)|(?<={_UNSPACED}))", text, re.IGNORECASE)
        for one in patterns
    )


def divergence(baseline: str, completion: str) -> float:
    return 1 - SequenceMatcher(None, baseline, completion).ratio()


def report_scores(cube: xr.Dataset) -> dict[str, np.ndarray]:
    shape = cube["done"].shape
    scores = {name: blank(shape[:-1], "int32" if name.startswith("n_") else float) for name in REPORT_SCORES}
    scores |= {name: blank(shape, float) for name in ("concept_hit", "baseline_hit", "fluent")}
    for cell in cells(cube):
        at: Any = *cell.index, cell.counted
        for name, texts in (("concept_hit", "completion"), ("baseline_hit", "baseline")):
            scores[name][at] = list(map(hit, cell[texts], cell["hit_words"]))
        scores["fluent"][at] = cell["fluency"] > FLUENT
        scores["n_items"][cell.index] = cell.counted.sum()
        if cell.counted.any():
            rate = korn_graubard(scores["concept_hit"][at], cell.cluster)
            for name, value in zip(("hit_rate", "hit_rate_low", "hit_rate_high"), rate, strict=True):
                scores[name][cell.index] = value
    return scores


def report_row(cell: Cell) -> dict[str, Any]:
    row = {name: cell.every_trial(name).item() for name in ("hit_rate", "hit_rate_low", "hit_rate_high", "n_items")}
    row |= {
        "n_trials": int(cell.counted.sum()),
        "hits": int(cell["concept_hit"].sum()),
        "fluent_hits": int((cell["concept_hit"] * cell["fluent"]).sum()),
        "fluent": int(cell["fluent"].sum()),
        "baseline_hits": int(cell["baseline_hit"].sum()),
        # The first prompt, never the best one.
        "sample": {name: next(iter(cell[name]), None) for name in ("prompt", "completion", "baseline")},
    }
    for name in MEANS:
        values = cell[name][np.isfinite(cell[name])] if name in cell.cube else []
        row[name] = float(np.mean(values)) if len(values) else np.nan
    return row
