"""What doses, audits and trainings record of their inputs, so that they go on only with the same."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from selfprobe._run.records import design_facts
from selfprobe.engine.model_plan import ModelPlan
from selfprobe.hashing import digest


def inputs_of(plans: Sequence[ModelPlan], run: str = "") -> dict[str, str]:
    """A cube's hashes, under names that hold no path, and one of the first trials, as a cube has for each.

    `run` names the plans, where their protocol's name would not tell them from others.
    """
    found: dict[str, list[object]] = defaultdict(list)
    for plan in plans:
        protocol = run or plan.request.protocol.name
        for name, value in plan.hashes.items():
            found[f"{name.partition('=')[0].partition(' for ')[0]} in {protocol}"].append(value)
        for arm in plan.items.arms:
            item = plan.items.item(arm, 0)
            hashes = [design_facts(plan.items, item, one, plan.programs)["design_hash"] for one in item.prompts]
            found[f"the prompts of {protocol} {arm.name}"].append(hashes)
    return {name: digest(sorted(values, key=str)) for name, values in found.items()}


def files_of(plan: ModelPlan) -> list[str]:
    """The settings that name a file."""
    return [name for name, value in plan.request.grid.points[0] if isinstance(value, Path)]
