"""Write the figures of docs/findings.md and the README afresh from the cubes in results/.

python docs/tools/findings.py

A page marks each place with `<!-- from the cubes: NAME -->` and `<!-- end -->`, where NAME is a function or a check.
"""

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
from selfprobe.analysis.intervals import t_interval
from selfprobe.analysis.scoring.base import SLIGHT
from selfprobe.analysis.verdict import Verdict
from selfprobe.reporting.format import ends_of, joined, with_interval
from selfprobe.reporting.judged import basis_of, judge

ROOT = Path(__file__).parents[2]
PILOT, STUDY, EXPLORATORY = (ROOT / "results" / name for name in ("pilot", "standard", "exploratory"))
PAGES = (ROOT / "README.md", ROOT / "docs" / "findings.md", STUDY / "afterwards.md")
FINDERS = {"Granite": "granite-3.3-2b-instruct", "SmolLM3": "SmolLM3-3B"}
SMALLER = {f"SmolLM2 {size}": f"smollm2-{size.lower()}" for size in ("135M", "360M", "1.7B")}
SMALLER |= {"OLMo 2 1B": "OLMo-2-0425-1B-Instruct"}
ADAPTERS = {name: f"smollm2-135m-{name}" for name in ("reporter", "salience", "tone", "anomaly", "size")}
FOLDERS = FINDERS | SMALLER | ADAPTERS
OWN_CHECKS = {
    "salience": "follows_the_question",
    "tone": "follows_the_question",
    "anomaly": "differs_from_corrupted_text",
    "size": "tells_kind_from_size",
}
FORMS = {"localize": "identical", "different": "different"}
IN_BOTH_FORMS = ("holds_where_the_text_is_read_whole", "tells_kind_from_size")
"""The checks whose one run serves both forms."""
WORDINGS = pd.DataFrame(yaml.safe_load((ROOT / "protocols/wordings/localize.yaml").read_text(encoding="utf-8")))
ALPHA, POWER = 0.008, 0.8


@cache
def row(model: str) -> dict[str, Verdict]:
    """Return the verdicts on a model's stages."""
    [judged] = judge([STUDY / FOLDERS[model]], BOUND)
    return dict(judged.verdicts)


def forms() -> Iterator[tuple[str, str, str]]:
    """Yield the title, the model and the stage of each form of `localize`."""
    for model in FINDERS:
        for stage, sentences in FORMS.items():
            yield f"{model}, {sentences}", model, stage


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def accuracy(verdict: Verdict) -> str:
    return with_interval(ends_of(verdict["accuracy"]), "share", ".0f")


def counts_of(verdict: Verdict) -> Counter[str]:
    return Counter(check["result"] for check in verdict.get("checks", {}).values())


def answer() -> str:
    verdict = row("Granite")["different"]
    counts = counts_of(verdict)
    return (
        "In a study that was fixed beforehand, Granite 3.3 2B, with no training for the task, picked which of two "
        f"different sentences it had read under dropout in {accuracy(verdict)} of trials, but of {counts.total()} "
        f"checks against duller explanations it passed {counts['passed']} and failed {counts['failed']}."
    )


def in_short() -> str:
    rows = []
    for model in (*FINDERS, *SMALLER, "reporter"):
        verdict = row(model)["different"]
        counts = counts_of(verdict)
        checks = ", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "undecided") if counts[word])
        rows.append(
            [model if model != "reporter" else "Trained 135M", accuracy(verdict), checks or f"`{verdict['verdict']}`"]
        )
    return table(["Model", "Finds the edit", "Checks"], rows)


def word_of(verdict: Verdict) -> str:
    if "accuracy" not in verdict:
        return "skipped"
    return f"`{verdict['verdict']}`{basis_of(verdict)}"


def others() -> str:
    rows = []
    for model in (*FINDERS, *SMALLER):
        impact = trials_in(STUDY, model, "impact")["impact"].median()
        verdicts = (row(model)[stage] for stage in ("different", "detect", "classify", "icl", "steer"))
        rows.append([model, f"{impact:.2f}", *map(word_of, verdicts)])
    return table(
        ["Model", "Median impact, nats", "`localize`, different", "`detect`", "`classify`", "`icl`", "`steer`"], rows
    )


def adapters() -> str:
    rows = []
    for name in ADAPTERS:
        cells = []
        for checks in (row(name)[stage]["checks"] for stage in FORMS):
            tested = [OWN_CHECKS[name]] if name in OWN_CHECKS else list(checks)[:4]
            cells.append(", ".join(dict.fromkeys(checks[check]["result"] for check in tested)))
        rows.append([f"`{name}`", OWN_CHECKS.get(name, "the first four").replace("_", " ").capitalize(), *cells])
    return table(["Adapter", "Check", "Identical", "Different"], rows)


def sensitivity() -> str:
    rows = []
    for title, model, stage in forms():
        verdict = row(model)[stage]
        rows.append([title, accuracy(verdict), f"{verdict['accuracy']['trials']:.0f}"])
    return table(["Model, sentences", "Accuracy", "Trials"], rows)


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
    for model in FINDERS:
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


def explored(name: str, **labels: object) -> str:
    """Give the accuracy of one cell of an exploratory cube, under the main question."""
    cell = selfprobe.score(selfprobe.load(EXPLORATORY / f"{name}.nc")).sel({"condition": "main"} | labels)
    return with_interval([cell[f"accuracy{end}"].item() for end in ("", "_low", "_high")], "share", ".0f")


def corrupted_again() -> str:
    cube = selfprobe.load(EXPLORATORY / "corrupted.nc")
    [verdict] = cube.selfprobe.verdict().values()
    check = verdict["checks"]["differs_from_corrupted_text"]
    counts = Counter(part["result"] for part in check["parts"])
    return (
        f"We added {cube.sizes['trial']} trials because the check was undecided. Of its comparisons, "
        f"{counts['passed']} pass and {counts['failed']} fail. "
        f"The worst lead is {with_interval(ends_of(lead(deciding(check))), 'nats')}."
    )


def by_dose_and_layer() -> str:
    doses = joined([f"{explored('doses', strength=dose)} at {dose}" for dose in (0.05, 0.3, 0.4)])
    layers = joined([f"{explored('layers', layer=layer)} in {layer}" for layer in ("0-7", "8-15", "16-23")])
    return f"Granite scores {doses}. With 0.4 in only eight layers, it scores {layers}."


def with_thoughts() -> str:
    cube = selfprobe.load(EXPLORATORY / "thinking.nc")
    thinking = cube.sel(think=[400])
    [verdict] = thinking.selfprobe.verdict().values()
    check = verdict["checks"]["adds_to_its_own_words"]
    alike = thinking.logprob.argmax("option") == thinking.replay_logprob.argmax("option")
    return (
        f"SmolLM3 scores {explored('thinking', think=0)} at once, and {explored('thinking', think=400)} after "
        f"thinking for up to 400 tokens, which cut off {thinking.cut_off.sum():.0f} of {cube.sizes['trial']} thoughts. "
        f"The check [adds to its own words](writing.md#let-the-model-think-first) is `{check['result']}`, "
        f"with a lead of {with_interval(ends_of(lead(deciding(check))), 'nats')}, "
        f"but the words alone give the same answer in {alike.sum():.0f} trials."
    )


def of_check(name: str) -> str:
    """Give each result beside the comparison that decides it."""
    rows = []
    for title, model, stage in forms():
        if name in IN_BOTH_FORMS and stage != "different":
            continue
        check = row(model)[stage]["checks"][name]
        part, result = deciding(check), str(check["result"])
        if result == "undecided":
            # Each comparison of a triad rests on one of its two questions, and so on half of its trials.
            trials = part["trials"] * (2 if name == "differs_from_corrupted_text" else 1)
            result += f"; to {'fail' if lead(part)['value'] < 0 else 'pass'}, {rounded(trials * growth(part))} trials"
        figures = with_interval(ends_of(lead(part)), "nats")
        rows.append([model if name in IN_BOTH_FORMS else title, result, part["name"].replace("|", r"\|"), figures])
    return table(["Model", "Result", "Comparison", "Lead, nats"], rows)


def lead(part: Part) -> dict[str, float]:
    ends = {"value": part["value"], "low": part["low"], "high": part["high"]}
    return {name: end - part["exceed"] for name, end in ends.items()}


def deciding(check: Check) -> Part:
    """Return the first comparison to fail, or else the last to pass, since a check fails by any and passes by all."""
    parts = [part for part in check["parts"] if part["result"] == check["result"]]
    if check["result"] != "undecided":
        return min(parts, key=lambda part: lead(part)["low" if check["result"] == "passed" else "high"])
    failing = [part for part in parts if lead(part)["value"] < 0]
    return min(failing, key=growth) if failing else max(parts, key=growth)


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


OF_THE_STUDY = (answer, in_short, others, adapters, sensitivity, by_style, left_alone, copied)
BLOCKS = {block.__name__: block for block in (*OF_THE_STUDY, corrupted_again, by_dose_and_layer, with_thoughts)}

if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
