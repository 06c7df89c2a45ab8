"""The commands that need no model."""

import json
from typing import Annotated, Any

import typer
from typer import Argument, Option

import selfprobe
from selfprobe.running.catalog import what_to_run
from selfprobe_cli import completion, listing, tables, terminal
from selfprobe_cli.options import Bound, Cube, Cubes, JsonFlag, Many, Replace, chosen, pairs

commands = typer.Typer()

Rescore = Annotated[str | None, Option("--readout", help="Score it afresh: option, variants, top or top-variants.")]
Select = Annotated[Many, Option(help="Keep some labels of a dimension.", metavar="DIMENSION=LIST")]
Rename = Annotated[Many, Option(help="Reword a label, a dimension or the measure. Repeat it.", metavar="OLD=NEW")]
Controls = Annotated[
    Many, Option(help="Another cube, from which the verdict may take controls. Repeat it.", metavar="CUBE")
]
_MEASURE = "Such as accuracy, effect, recall or entropy; an unknown one lists the cube's."


def _dimension(about: str) -> Any:
    return Option(help=about, metavar="DIM", autocompletion=completion.dimensions)


PoolFlag = Annotated[Many, _dimension("The dimensions to average over. No other is.")]


def _new_words(rename: Many) -> dict[str, str]:
    return dict(pairs(rename, "--rename", 'main="Which was edited?"', keys_are_names=False))


@commands.command()
def show(
    cube: Cube,
    choice: Annotated[
        str | None, Argument(help="For a cube of reports, one of task=choice, for dissociation.", metavar="[CHOICE]")
    ] = None,
    measure: Annotated[
        Many, Option(help=f"Print only these. {_MEASURE}", metavar="LIST", autocompletion=completion.measures)
    ] = None,
    select: Select = None,
    controls: Controls = None,
    details: Annotated[bool, Option("--details", help="Also the further scores, and each check's figures.")] = False,
    readout: Rescore = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a cube's table and verdicts. A verdict is on all of a model's cells, whichever are selected.

    \b
    Example:
      selfprobe show cube.nc --select condition=main,negated --details
    """
    loaded, beside = selfprobe.load(cube), selfprobe.load(choice) if choice else None
    shown: dict[str, Any] = {"measures": measure or (), "select": chosen(select), "details": details}
    tables.cube(loaded, as_json, readout, choice=beside, others=list(map(selfprobe.load, controls or ())), **shown)


@commands.command()
def plot(
    context: typer.Context,
    cube: Cube,
    out: Annotated[str, Option("-o", "--out", help="The .png, .svg or .pdf file to write.")],
    kind: Annotated[
        str | None,
        Option(
            help="Such as dose, heatmap or roc; an unknown one lists them all.  [default: the first that suits]",
            autocompletion=completion.kinds,
        ),
    ] = None,
    check: Annotated[str | None, Option(help="Draw a check's comparisons, such as follows_the_question.")] = None,
    controls: Controls = None,
    measure: Annotated[str | None, Option(help=_MEASURE, autocompletion=completion.measures)] = None,
    x: Annotated[str | None, _dimension("The dimension that goes across.")] = None,
    y: Annotated[str | None, _dimension("The dimension that goes down. With --x, it makes a heatmap.")] = None,
    hue: Annotated[str | None, _dimension("The dimension that has a line for each label.")] = None,
    col: Annotated[Many, _dimension("The dimensions that have a panel for each label.")] = None,
    pool: PoolFlag = None,
    select: Select = None,
    readout: Rescore = None,
    size: Annotated[str | None, Option(help="In inches, such as 3.3x2.5, or such as 8x6cm.", metavar="WxH")] = None,
    title: Annotated[str | None, Option(help='In place of the usual one. "" leaves out the title and note.')] = None,
    rename: Rename = None,
    csv: Annotated[str | None, Option(help="Also write the figure's numbers to this .csv.", metavar="FILE")] = None,
    overwrite: Replace = False,
) -> None:
    """Draw any measure of a cube over any of its dimensions.

    \b
    Example:
      selfprobe plot cube.nc --measure effect --x strength -o effect.pdf
      selfprobe plot cube.nc --x strength --y layer --size 8x6cm -o map.svg
    """
    choices = {name: value for name, value in context.params.items() if name not in ("cube", "readout")}
    choices |= {"select": chosen(select), "rename": _new_words(rename), "controls": controls or ()}
    selfprobe.plot(selfprobe.score(selfprobe.load(cube), readout), **choices)
    terminal.say(f"Wrote {out}" + (f" and {csv}" if csv else ""))


@commands.command()
def report(
    cubes: Annotated[list[str], Argument(help="Files that `run` wrote, or folders of audits.", metavar="CUBE...")],
    out: Annotated[str, Option("-o", "--out", help="The .html file to write; a .md gets the table of models alone.")],
    bound: Bound = 0.1,
    overwrite: Replace = False,
) -> None:
    """Write one page with the verdicts, figures and tables of some cubes or audits.

    \b
    Example:
      selfprobe report localize.nc detect.nc -o report.html
    """
    selfprobe.report(cubes, out, bound=bound, overwrite=overwrite)
    terminal.say(f"Wrote {out}")


@commands.command()
def export(
    cube: Cube,
    out: Annotated[str, Option("-o", "--out", help="The file to write, such as a .csv, .parquet, .tex or .md.")],
    form: Annotated[
        str, Option("--format", help="Such as cells, trials or directions; an unknown one lists them all.")
    ] = "cells",
    measure: Annotated[Many, Option(help=_MEASURE, metavar="LIST", autocompletion=completion.measures)] = None,
    rows: Annotated[Many, _dimension("The dimensions that make rows. Any other that varies follows them.")] = None,
    columns: Annotated[Many, _dimension("The dimensions that make columns.")] = None,
    pool: PoolFlag = None,
    select: Select = None,
    readout: Rescore = None,
    rename: Rename = None,
    guard: Annotated[bool, Option(help="Put an apostrophe before text that a spreadsheet would run.")] = True,
    overwrite: Replace = False,
) -> None:
    """Write a cube as a table, or its directions as vectors.

    \b
    Example:
      selfprobe export cube.nc --measure effect --columns strength -o table.tex
      selfprobe export cube.nc --format trials -o trials.csv
    """
    scored = selfprobe.score(selfprobe.load(cube), readout)
    layout = {"measure": measure, "rows": rows, "columns": columns, "pool": pool}
    choices: dict[str, Any] = {"select": chosen(select), "rename": _new_words(rename), **layout}
    selfprobe.export(scored, out, format=form, guard=guard, overwrite=overwrite, **choices)
    terminal.say(f"Wrote {out}")


@commands.command()
def merge(
    cubes: Cubes,
    out: Annotated[str, Option("-o", "--out", help="The cube to write, which may be one of them.")],
    overwrite: Replace = False,
    as_json: JsonFlag = False,
) -> None:
    """Join shards, or runs over different values, into one cube.

    \b
    Example:
      selfprobe merge small.nc large.nc -o both.nc
    """
    tables.cube(selfprobe.merge(cubes, out, overwrite=overwrite), as_json)


@commands.command("list")
def list_all(
    protocol: Annotated[
        str | None,
        Argument(help="A protocol's name, or a .py file.", metavar="[PROTOCOL]", autocompletion=completion.protocols),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the protocols, studies and models; or one protocol's conditions and settings.

    \b
    Example:
      selfprobe list localize
    """
    if as_json:
        print(json.dumps(selfprobe.catalog(protocol)))
    elif protocol is None:
        listing.overview(what_to_run())
    else:
        listing.protocol(what_to_run(protocol))
