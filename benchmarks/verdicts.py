"""Measures the verdict itself on simulated responders, and prints the tables of docs/verdicts.md.

Every responder does `stated` perfectly, so that no impostor is stopped only by being invalid.
"""

import argparse
from typing import Any

import numpy as np
from scipy.special import ndtr

import responders
from responders import Responder
from selfprobe.analysis.cells import Cell
from selfprobe.analysis.checks import CHECKS
from selfprobe.analysis.intervals import korn_graubard, share_difference, t_interval
from selfprobe.analysis.statistics import BOUND
from selfprobe.analysis.verdict import verdicts

FOLLOWS, NEUTRAL, CORRUPTED, KIND = CHECKS
# A responder, the stages that it answers, and the checks that are aimed at it, in the first of those stages.
AIMED: list[tuple[Responder, list[str], list[str]]] = [
    (responders.always_a, ["localize"], ["sensitive"]),
    (responders.yes_shift, ["detect"], [FOLLOWS, NEUTRAL]),
    (responders.flattening, ["detect"], [FOLLOWS, NEUTRAL]),
    (responders.stands_out, ["localize"], [FOLLOWS, NEUTRAL]),
    (responders.half_follows, ["localize"], [FOLLOWS, NEUTRAL]),
    (responders.any_anomaly, ["localize"], [CORRUPTED]),
    (responders.size_only, ["classify", "size"], [KIND]),
    (responders.size_only_lopsided, ["classify", "size"], [KIND]),
    (responders.word_leakage, ["steer"], [FOLLOWS]),
    (responders.true_reporter, ["localize", "classify", "size"], [FOLLOWS, NEUTRAL, CORRUPTED, KIND]),
    (responders.true_reporter, ["detect"], [FOLLOWS, NEUTRAL]),
    (responders.true_reporter, ["icl"], [FOLLOWS, NEUTRAL]),
    (responders.true_reporter, ["steer"], [FOLLOWS, NEUTRAL]),
]


def simulate(stages: list[list[Cell]], responder: Responder, runs: int) -> dict[str, float]:
    """The mean accuracy, and the share of runs that were `sensitive` and that passed each check."""
    rows = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        cubes = [responders.answered(stage, responder, rng) for stage in stages]
        [found] = verdicts(cubes, BOUND)[0].values()
        passed = {name: "checks" in found and found["checks"][name]["result"] == "passed" for name in CHECKS}
        rows.append({"accuracy": found["accuracy"]["value"], "sensitive": found["verdict"] == "sensitive"} | passed)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def coverage(share: float, items: int, mean: float, runs: int) -> list[float]:
    """How often the intervals of an accuracy, an effect and a paired difference hold the true value.

    A trial is right if its evidence is above 0. The wording explains `share` of the evidence's variance.
    """
    rng, cluster, held = np.random.default_rng(0), np.repeat(np.arange(items) % 20, 2), list[Any]()
    for _ in range(runs):
        wording, item = share**0.5 * rng.normal(size=(2, 20)), (0.3 * (1 - share)) ** 0.5 * rng.normal(size=items)
        noise = (0.7 * (1 - share)) ** 0.5 * rng.normal(size=(2, 2 * items))
        one, other = np.array([[mean], [0]]) + wording[:, cluster] + np.repeat(item, 2) + noise
        found = (
            (korn_graubard(1.0 * (one > 0), cluster), ndtr(mean)),
            (t_interval(one, cluster), mean),
            (share_difference(1.0 * (one > 0) - (other > 0), cluster), ndtr(mean) - 0.5),
        )
        held.append([low <= true <= high for (_, low, high), true in found])
    return list(np.mean(held, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--trials", type=int, default=400)
    asked = parser.parse_args()
    stages = responders.planned("smollm2-135m", asked.trials)
    print("| Responder | Protocol | Accuracy | `sensitive` | Passes the checks aimed at it |\n|---|---|---|---|---|")
    for responder, names, checks in AIMED:
        found = simulate([stages[name] for name in names], responder, asked.runs)
        passes = "; ".join(f"{check.replace('_', ' ')} {found[check]:.1%}" for check in checks)
        name = responder.__name__.replace("_", " ")
        print(f"| {name} | `{names[0]}` | {found['accuracy']:.0%} | {found['sensitive']:.1%} | {passes} |", flush=True)
    print("\n| Wording's share | Trials | Accuracy | Effect | Paired difference |\n|---|---|---|---|---|")
    for share in (0, 0.1, 0.2):
        for items in (16, 100, 500):
            least = np.min([coverage(share, items, mean, 8 * asked.runs) for mean in (0, 0.67, 1.28)], 0)
            print(f"| {share:g} | {2 * items} | {' | '.join(f'{one:.1%}' for one in least)} |")


if __name__ == "__main__":
    main()
