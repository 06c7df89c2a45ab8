"""Doses and verdicts, as the terminal shows them."""

from typing import Any

from selfprobe_cli.tables import Json, ranged, table
from selfprobe_cli.terminal import say

_STYLES = {"sensitive": "bold green", "invalid": "bold red"}


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.3g}"


def doses(found: Json) -> None:
    for model, entry in found["models"].items():
        kinds = [kind for kind in ("dropout", "noise") if kind in entry]
        say(f"{model}: usable doses, from {entry.get('passes', 0):,} trials", "bold")
        ends = {kind: [entry[kind][end] for end in ("lower", "upper")] for kind in kinds}
        table(
            ["", "lower [95%]", "upper [95%]"],
            ([kind, *map(_end, some)] for kind, some in ends.items()),
        )
        for kind in kinds:
            if entry[kind].get("note"):
                say(f"There is no usable range of {kind}. {entry[kind]['note']}", "yellow")
            elif entry[kind].get("basis") == "odds":
                say(f"The lower end of {kind} rests on the odds: the answers do not rise below the upper end.")
        if mapped := entry.get("map"):
            say(f"The noise that stands for dropout, from {mapped['trials']} trials a cell", "bold")
            rows = zip(*(map(_number, mapped[name]) for name in ("dropout", "localization", "impact")), strict=True)
            table(["dropout", "by localization", "by impact"], rows)
    say(f"Doses: {found['path']}")


def _end(end: Any) -> str:
    return (
        "{} [{}, {}]".format(*(_number(end.get(key)) for key in ("value", "low", "high")))
        if isinstance(end, dict)
        else str(end)
    )


def verdicts(found: Json) -> None:
    for protocol, one in found.items():
        say(f"{protocol}: {one['verdict']}", _STYLES.get(one["verdict"], "bold"))
        say(f"  {one['reason']}")
        if leakage := one.get("leakage"):
            figures = ranged(leakage["value"], leakage["low"], leakage["high"], share=True)
            say(f"  By word, which leakage alone can make right: {figures}.")
        if note := one.get("damage", {}).get("note"):
            say(f"  {note}", "yellow")
        for name, check in one.get("checks", {}).items():
            say(f"  {name.replace('_', ' ')}: {check['result']}. {check['reason']}".rstrip())
            for part in check["parts"]:
                figures = ranged(part["value"], part["low"], part["high"], share=part["unit"] == "share")
                say(f"    {part['name']}: {figures}, {part['trials']} trials", "dim")
        verdicts({f"{protocol}, {name}": other for name, other in one.get("forms", {}).items()})
