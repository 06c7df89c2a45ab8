"""Prints what the standard study can decide, from the variance between wordings in the stored cubes. Needs no model.

python benchmarks/standard_size.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import selfprobe

PILOT = Path(__file__).parents[1] / "results" / "pilot"
WORDINGS, ALPHA, POWER = 80, 0.008, 0.8


def sizes(lead: "pd.Series[float]") -> list[str]:
    """Return an item's lead over the margin, the wordings' share of its variance, and the least that is decided."""
    by_wording = lead.groupby("wording")
    within = by_wording.var().mean()
    between = max(0, by_wording.mean().var() - within / by_wording.size().mean())
    reach = stats.t.ppf(1 - ALPHA / 2, WORDINGS - 1) + stats.norm.ppf(POWER)
    least = [reach * np.sqrt(between / WORDINGS + within / (trials / 2)) for trials in (160, 400)]
    return [f"{lead.mean():+.2f}", f"{between / (between + within):.0%}", *(f"{one:.2f}" for one in least)]


for model in ("granite-3.3-2b-instruct", "SmolLM3-3B"):
    for form in ("localize", "different"):
        trials = selfprobe.load(PILOT / model / f"{form}.nc").selfprobe.trials()
        effects = trials.pivot_table("effect", ["wording", "item"], "condition")
        leads = {"negated": effects["negated"] - effects["main"] / 4}
        for name in {"coin", "nonsense"} & {*effects.columns}:
            leads[name] = 0.75 * effects["main"] - np.sign(effects[name].mean()) * effects[name]
        for name, lead in sorted(leads.items()):
            print(f"| {' | '.join([model, form, name, *sizes(lead)])} |")
