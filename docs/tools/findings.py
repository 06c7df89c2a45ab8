"""Write the figures of docs/findings.md and the README afresh from the cubes in results/standard.

python docs/tools/findings.py

A page marks each place with `<!-- from the cubes: NAME -->` and `<!-- end -->`, where NAME is a function or a check.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import pandas as pd
import yaml
from scipy import stats

import selfprobe
from selfprobe.analysis.checks import CHECKS
from selfprobe.analysis.comparisons import Check, Part
from selfprobe.analysis.inference import BOUND
from selfprobe.analysis.intervals import share_interval, t_interval
from selfprobe.analysis.scoring.base import SLIGHT
from selfprobe.analysis.verdict import Verdict, verdicts
from selfprobe.auditing.standard import STAGES
from selfprobe.reporting.format import ends_of, with_interval

ROOT = Path(__file__).parents[2]
PAGES = (ROOT / "README.md", ROOT / "docs" / "findings.md")
PILOT, STUDY = ROOT / "results" / "pilot", ROOT / "results" / "standard"
FOLDERS = {"Granite": "granite-3.3-2b-instruct", "SmolLM3": "SmolLM3-3B"}
FORMS = {"localize": "identical", "different": "different"}
WORDINGS = pd.DataFrame(yaml.safe_load((ROOT / "protocols/wordings/localize.yaml").read_text(encoding="utf-8")))
ALPHA, POWER = 0.008, 0.8


@cache
def row(model: str) -> dict[str, Verdict]:
    """Return the verdicts on a model's stages. One that may still grow is left out, since it has not had its look."""
    folder = STUDY / FOLDERS[model]
    begun = [name for name in STAGES if name in json.loads((folder / "audit.json").read_text())["stages"]]
    stopped = begun if (folder / "verdict.json").exists() else begun[:-1]
    judged = verdicts([selfprobe.load(folder / f"{name}.nc") for name in stopped], BOUND)
    return {name: verdict for name, by_model in zip(stopped, judged, strict=True) for verdict in by_model.values()}


def forms() -> Iterator[tuple[str, str, str]]:
    """Yield the title, the model and the stage of each form of `localize` that has stopped."""
    for model in FOLDERS:
        for stage in (stage for stage in FORMS if stage in row(model)):
            yield f"{model}, {FORMS[stage]}", model, stage


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def accuracy(verdict: Verdict) -> str:
    return with_interval(ends_of(verdict["accuracy"]), "share", ".0f")


def answer() -> str:
    trials = trials_in(STUDY, "Granite", "different").query("condition == 'negated'")
    reversed_rightly = share_interval(trials["correct"].to_numpy(), pd.factorize(trials["wording"])[0], ALPHA)
    return (
        "In a study that was fixed beforehand, Granite 3.3 2B, with no training for the task, picked which of two "
        f"different sentences it had read under dropout in {accuracy(row('Granite')['different'])} of trials, and the "
        f"other one in {with_interval(reversed_rightly, 'share', '.0f')} when the question was reversed."
    )


def in_short() -> str:
    rows = []
    for model in (model for model in FOLDERS if "different" in row(model)):
        verdict = row(model)["different"]
        counts = Counter(check["result"] if check["parts"] else "not run" for check in verdict["checks"].values())
        rows.append([model, accuracy(verdict), ", ".join(f"{count} {word}" for word, count in counts.items())])
    return table(["Model", "Finds the edit", "Checks"], rows)


def sensitivity() -> str:
    rows = []
    for title, model, stage in forms():
        verdict = row(model)[stage]
        word = f"`{verdict['verdict']}` by {verdict['basis']}"
        rows.append([title, word, accuracy(verdict), f"{verdict['accuracy']['trials']:.0f}"])
    return table(["Model, sentences", "Verdict", "Accuracy", "Trials"], rows)


def by_style() -> str:
    """Give the weakest lead of a reversal, and over a neutral question, with the wordings' styles as clusters."""
    rows = []
    for title, model, stage in forms():
        items = effects(STUDY, model, stage)
        main, styles = items["main"], pd.factorize(wordings_of(items)["style"])[0]
        reversals = [items[name] - SLIGHT * main for name in ("negated", "crossed")]
        neutrals = [(1 - SLIGHT) * main - sign * items[name] for name in ("coin", "nonsense") for sign in (1, -1)]
        cells = []
        for leads in (reversals, neutrals):
            intervals = [t_interval(one.to_numpy(), styles, ALPHA) for one in leads]
            cells.append(with_interval(min(intervals, key=lambda interval: interval[1]), "nats"))
        rows.append([title, *cells])
    return table(["Model, sentences", "`negated` or `crossed`", "Neutral questions"], rows)


def left_alone() -> str:
    rows = []
    for title, model, stage in forms():
        cells = []
        for folder in (PILOT, STUDY):
            items = effects(folder, model, stage)
            is_of_action = wordings_of(items)["negated"].str.contains("alone|in peace|untouched").to_numpy()
            these, others = items["negated"][is_of_action], items["negated"][~is_of_action]
            count = these.index.get_level_values("wording").nunique()
            cells.append(f"{these.mean():+.2f} ({count}) against {others.mean():+.2f}")
        rows.append([title, *cells])
    return table(["Model, sentences", "Pilot", "Study"], rows)


def copied() -> str:
    counts = []
    for model in FOLDERS:
        whole = trials_in(STUDY, model, "different").query("condition == 'main'").groupby("item")["copied"].min()
        counts.append(f"{whole.sum():.0f} of {model}'s {len(whole)} items")
    return f"The edited sentence would be copied exactly in both trials of {', and '.join(counts)}."


@cache
def trials_in(folder: Path, model: str, stage: str) -> pd.DataFrame:
    trials: pd.DataFrame = selfprobe.load(folder / FOLDERS[model] / f"{stage}.nc").selfprobe.trials()
    return trials


def effects(folder: Path, model: str, stage: str) -> pd.DataFrame:
    """Return each item's effect under each condition."""
    return trials_in(folder, model, stage).pivot_table("effect", ["wording", "item"], "condition")


def wordings_of(items: pd.DataFrame) -> pd.DataFrame:
    return WORDINGS.iloc[items.index.get_level_values("wording")]


def of_check(name: str) -> str:
    """Give each result beside the comparison that is furthest from passing."""
    rows = []
    for title, model, stage in forms():
        check = row(model)[stage]["checks"][name]
        is_borrowed = name == "holds_where_the_text_is_read_whole" and stage != "different"
        if not is_borrowed and (parts := [part for part in check["parts"] if part["result"] != "shown"]):
            end = "high" if check["result"] == "failed" else "low"
            weakest = min(parts, key=lambda part: lead(part)[end])
            figures = with_interval(ends_of(lead(weakest)), "nats")
            rows.append([title, result(check), weakest["name"].replace("|", r"\|"), figures])
    return table(["Model, sentences", "Result", "Weakest comparison", "Lead, nats"], rows)


def lead(part: Part) -> dict[str, float]:
    ends = {"value": part["value"], "low": part["low"], "high": part["high"]}
    return {name: end - part["exceed"] for name, end in ends.items()}


def result(check: Check) -> str:
    """A check fails by any comparison, and passes by all of them."""
    open_parts = [part for part in check["parts"] if part["result"] == "undecided"]
    if check["result"] != "undecided" or not open_parts:
        return check["result"]
    most = max(part["trials"] for part in check["parts"])
    if failing := [part for part in open_parts if lead(part)["value"] < 0]:
        return f"undecided; to fail, {rounded(most * min(map(growth, failing)))} trials"
    return f"undecided; to pass, {rounded(most * max(map(growth, open_parts)))} trials"


def growth(part: Part) -> float:
    """Return how many times as many trials, in new wordings, would decide a comparison if its lead stayed the same."""
    value, low, high = lead(part).values()
    reach, needed = stats.norm.ppf(1 - ALPHA / 2), stats.norm.ppf(POWER)
    error = (value - low if value > 0 else high - value) / reach
    return float(((reach + needed) * error / value) ** 2)


def rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def filled(text: str) -> str:
    def block(found: re.Match[str]) -> str:
        figures = of_check(found[1]) if found[1] in CHECKS else BLOCKS[found[1]]()
        return f"<!-- from the cubes: {found[1]} -->\n\n{figures}\n\n<!-- end -->"

    return re.sub(r"<!-- from the cubes: (\w+) -->.*?<!-- end -->", block, text, flags=re.DOTALL)


BLOCKS = {block.__name__: block for block in (answer, in_short, sensitivity, by_style, left_alone, copied)}

if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
