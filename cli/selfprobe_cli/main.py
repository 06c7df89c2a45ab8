"""The commands, and the exit status: 0 done, 2 bad input, 1 failure on the way, 130 interrupted."""

import inspect
import json
import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer import Argument, Option

import selfprobe
from selfprobe_cli import tables, terminal

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_NOT_SHARED = ("protocol", "out", "overwrite", "settings")

Many = list[str] | None
Protocol = Annotated[
    str,
    Argument(help="A name from `selfprobe list`, or a .py protocol, .yaml study or .json suite.", metavar="PROTOCOL"),
]
Model = Annotated[
    Many,
    Option(
        help="Hub ids (id@revision), folders, PEFT adapters or short names.  "
        "[default: smollm2-1.7b, or llama-3.3-70b with --remote]",
        metavar="LIST",
    ),
]
Layer = Annotated[
    Many,
    Option(help="From 0: all, 12, 4-9, 4+9, 50%, early, middle, late, each, 10%:90%:10%.", metavar="LIST"),
]
Strength = Annotated[Many, Option(help="Numbers, or START:STOP:STEP with both ends included.", metavar="LIST")]
Condition = Annotated[Many, Option(help="The protocol's arms, or all.", metavar="LIST")]
Trials = Annotated[int | None, Option(help="Trials per cell, rounded up to whole items.  [default: 32]")]
Seed = Annotated[int | None, Option(help="Fixes the sentences, the orders and every random draw.  [default: 0]")]
Set = Annotated[Many, Option("--set", help="Any other setting. Several values make a dimension.", metavar="KEY=VALUE")]
Readout = Annotated[
    str | None, Option(help="What counts as the answer: option (the default), variants, top or top-variants.")
]
Remote = Annotated[bool, Option("--remote", help="Run on NDIF (NDIF_HOST, NDIF_API_KEY).")]
Device = Annotated[str | None, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Dtype = Annotated[str | None, Option(help="auto, float32, bfloat16 or float16.")]
BatchSize = Annotated[int | None, Option(help="The most trials in one forward pass.")]
Trust = Annotated[bool, Option("--trust-remote-code", help="Run code from the model's repository.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"selfprobe {version('selfprobe')}")
        raise typer.Exit


@app.callback()
def about(
    _: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Test whether a language model's reports about its own state track edits to its activations."""


def _options(parameters: dict[str, Any]) -> dict[str, Any]:
    """A command's parameters as the arguments that `run`, `trials` and `estimate` share."""
    reserved = inspect.signature(selfprobe.run).parameters
    # A flag that is left out says nothing, so that a study's value stands.
    given = {name: value for name, value in parameters.items() if value is not False and value not in (None, (), [])}
    options = {name: given[name] for name in reserved if name in given and name not in _NOT_SHARED}
    for pair in parameters["settings"] or ():
        key, equals, value = pair.partition("=")
        key = key.strip().replace("-", "_")
        if not key or not equals:
            raise selfprobe.InputError(f"--set takes KEY=VALUE, such as perturbation=noise, not {pair!r}.")
        if key in reserved:
            raise selfprobe.InputError(f"{key} is not a setting. See `selfprobe run --help` for its option.")
        options.setdefault(key, []).append(value)
    return options


def _show(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(found))
    else:
        tables.summary(found)


@app.command()
def run(
    context: typer.Context,
    protocol: Protocol,
    model: Model = None,
    layer: Layer = None,
    strength: Strength = None,
    condition: Condition = None,
    trials: Trials = None,
    seed: Seed = None,
    settings: Set = None,
    readout: Readout = None,
    remote: Remote = False,
    device: Device = None,
    dtype: Dtype = None,
    batch_size: BatchSize = None,
    trust_remote_code: Trust = False,
    out: Annotated[
        str | None,
        Option("-o", "--out", help="The cube to write, resume or grow.  [default: results/PROTOCOL-HASH.nc]"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start afresh, replacing the cube.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the trials, tokens and jobs.")] = False,
    as_json: Json = False,
) -> None:
    """Run a protocol, print what was found, and write a cube."""
    options = _options(context.params)
    if dry_run:
        sizes = selfprobe.estimate(protocol, **options)
        if as_json:
            print(json.dumps(sizes))
        else:
            headers = ["model", "trials", "distinct passes", "prompt tokens", "tokens computed", "NDIF jobs"]
            tables.table(headers, ([f"{n:,}" if isinstance(n, int) else n for n in one.values()] for one in sizes))
        return
    with terminal.progress() as progress:
        cube = selfprobe.run(
            protocol,
            out=True if out is None else out,
            overwrite=overwrite,
            progress=progress,
            **options,
        )
    _show(selfprobe.summarize(cube), as_json)


@app.command("trials")
def show_trials(
    context: typer.Context,
    protocol: Protocol,
    model: Model = None,
    layer: Layer = None,
    strength: Strength = None,
    condition: Condition = None,
    trials: Trials = None,
    seed: Seed = None,
    settings: Set = None,
    readout: Annotated[str | None, Option(hidden=True)] = None,
    remote: Remote = False,
    device: Annotated[str | None, Option(hidden=True)] = None,
    dtype: Annotated[str | None, Option(hidden=True)] = None,
    batch_size: Annotated[int | None, Option(hidden=True)] = None,
    trust_remote_code: Trust = False,
    as_json: Json = False,
) -> None:
    """Show the prompts, with their edited tokens marked. Loads no weights."""
    for one in selfprobe.trials(protocol, **_options(context.params)):
        if as_json:
            print(json.dumps(one))
        else:
            tables.trial(one)


@app.command()
def show(
    cube: Annotated[str, Argument(help="A file that `run` wrote.", metavar="CUBE")],
    choice: Annotated[
        str | None, Argument(help="For a cube of reports, one of task=choice, for dissociation.", metavar="[CHOICE]")
    ] = None,
    readout: Annotated[str | None, Option(help="Score it afresh: option, variants, top or top-variants.")] = None,
    as_json: Json = False,
) -> None:
    """Print a cube's tables."""
    _show(
        selfprobe.summarize(selfprobe.load(cube), readout, choice=selfprobe.load(choice) if choice else None), as_json
    )


@app.command()
def export(
    cube: Annotated[str, Argument(help="A cube of reports, or of a suite.", metavar="CUBE")],
    out: Annotated[str, Option("-o", "--out", help="The .csv file to write.")],
    form: Annotated[str, Option("--format", help="echostate: EchoState's columns.")],
) -> None:
    """Write a cube as a table."""
    selfprobe.export(selfprobe.load(cube), out, format=form)
    terminal.say(f"Wrote {out}")


@app.command("list")
def list_all(as_json: Json = False) -> None:
    """List the protocols with their conditions and settings, the studies, and short names for models."""
    if as_json:
        print(json.dumps(selfprobe.catalog()))
    else:
        tables.catalog(selfprobe.catalog())


@app.command()
def doctor(
    remote: Annotated[bool, Option("--remote", help="Also check NDIF, and list its deployed models.")] = False,
    model: Annotated[str | None, Option(help="Also check this model. Loads no weights.")] = None,
    as_json: Json = False,
) -> None:
    """Show the device and the versions in use. The exit status is 1 if a check fails."""
    checks = selfprobe.doctor(remote, model)
    if as_json:
        print(json.dumps(checks))
    else:
        for check in checks:
            state = "ok    " if check["ok"] else "FAILED"
            terminal.say(f"{state} {check['name']}: {check['detail']}", "" if check["ok"] else "red")
    raise typer.Exit(0 if all(check["ok"] for check in checks) else 1)


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("selfprobe").addHandler(terminal.Notes())
    # A scheduler's SIGTERM keeps the finished trials, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="selfprobe")
    except (selfprobe.InputError, selfprobe.RunError) as error:
        terminal.say(f"Error: {error}", "red", terminal.err)
        sys.exit(2 if isinstance(error, selfprobe.InputError) else 1)
