"""A check as a chart: how far each of its comparisons is from its margin, with the intervals that judged it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from selfprobe.analysis.checks import CHECKS
from selfprobe.analysis.estimates import Estimate
from selfprobe.analysis.inference import BOUND
from selfprobe.analysis.measures import Unit
from selfprobe.analysis.scoring import score_whole
from selfprobe.analysis.verdict import verdicts_of_scored
from selfprobe.cube.identity import under_the_same_labels
from selfprobe.errors import InputError, unknown
from selfprobe.reporting.charts import Chart, Scale
from selfprobe.reporting.format import Renaming, capital
from selfprobe.reporting.kinds import Subject


def check_charts(subject: Subject, name: str, controls: Sequence[xr.Dataset], words: Renaming) -> list[Chart]:
    """Return a chart for each unit in which the check compares. As in `show`, a selection changes no verdict."""
    if name not in CHECKS:
        raise unknown("check", name, CHECKS)
    whole, *others = under_the_same_labels([subject.whole, *controls])
    [by_model] = verdicts_of_scored([whole, *map(score_whole, others)], BOUND, only_first=True)
    points: dict[Unit, list[Estimate]] = {}
    results = []
    for model, verdict in by_model.items():
        if not (own := [cell for cell in subject.cells if cell.setting("model") == model]):
            continue
        shown = words.label("model", model)
        if (check := verdict.get("checks", {}).get(name)) is None:
            place = f" at {words.place(verdict['cell'])}, on which its checks rest" if "checks" in verdict else ""
            results.append(f"{shown} is {verdict['verdict']}{place}, and has no such check")
            continue
        judged = [cell for cell in own if verdict["cell"].items() <= cell.where.items()]
        if not judged:
            raise InputError(f"The checks of {model} rest on {words.place(verdict['cell'])}. Select that too.")
        results.append(f"{shown}: {check['result']}. {check['reason']}".rstrip(". "))
        for part in (part for part in check["parts"] if part["result"] != "shown"):
            leads = np.array([part["value"], part["low"], part["high"]], float) - part["exceed"]
            point = Estimate(judged[0].where | {"comparison": part["name"]}, judged, *leads)
            points.setdefault(part["unit"], []).append(replace(point, n=part["trials"]))
    if not points:
        raise InputError(f"There is no comparison to draw. {'. '.join(results)}.")
    note = ". ".join(["Intervals are the check's own. A comparison passes if all of its interval is above 0", *results])
    title = capital(name.replace("_", " "))
    scales = {unit: Scale(f"lead over the margin, {unit}", is_share=False, centre="zero") for unit in points}
    return [
        Chart(title, points[unit], scale, y="comparison", names={"comparison": ""}, note=note)
        for unit, scale in scales.items()
    ]
