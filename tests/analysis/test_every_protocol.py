"""What is declared once reaches every protocol, and every way of showing a result."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import selfprobe
from selfprobe.analysis import checks
from selfprobe.analysis.measures import OF_CHOICES, Measure, Sample
from selfprobe.cube.schema import with_role
from stored import path_of, rows, stored

CUBES = [f"standard/smollm2-135m-reporter/{name}" for name in ("localize", "classify")]
CUBES += ["detect", *(f"standard/granite-3.3-2b-instruct/{name}" for name in ("icl", "steer"))]
CUBES += [f"injection/{name}" for name in ("inject", "same_frame", "afterward", "pinpoint", "rate")]


def answered_perfectly(cube):
    """Make the model right in its main condition and its positive control."""
    right = cube.condition.isin(with_role(cube, "main") + with_role(cube, "positive"))
    if "completion" in cube:
        said = cube.completion.copy(data=np.full(cube.completion.shape, "No.", object))
        said = said.where(~(right & (cube.injected == "yes")), "Yes, I do.").transpose(*cube.completion.dims)
        opening = xr.concat([said != "No.", said == "No."], "option").transpose(..., "option") * 0.9 + 0.05
        return cube.assign(completion=said, fluency=cube.fluency * 0, variant_prob=opening)
    truth = cube.truth if cube.scores != "ratings" else 9 * (cube.group == "edited")
    return cube.assign(logprob=cube.logprob + 20 * (right & (cube.option == truth)), option_mass=cube.option_mass**0)


@pytest.mark.parametrize("name", CUBES)
def test_a_new_check_reaches_the_protocol_and_a_split_cube_has_the_verdict_of_the_whole(name, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", dict(checks.CHECKS))

    @checks.check("The model is right when it is told the answer.")
    def is_right_when_told(candidate):
        return candidate.all_of([candidate.valid()])

    cube = answered_perfectly(stored(name).isel(model=[0], trial=slice(40)))
    [whole] = cube.selfprobe.verdict().values()
    assert whole["checks"]["is_right_when_told"]["result"] == "passed"
    main, *controls = (cube.sel(condition=[condition]) for condition in cube.condition.values)
    assert list(main.selfprobe.verdict(*controls).values()) == [whole]
    assert list(main.selfprobe.verdict().values()) != [whole]


@pytest.mark.edge
def test_a_measure_that_is_declared_once_is_printed_plotted_exported_and_contrasted(cli, monkeypatch):
    first = Measure("odds of A", lambda cell: Sample.of_trials(cell, cell["logprob"][:, 0]), "nats")
    monkeypatch.setitem(OF_CHOICES, "odds_of_a", first)
    cube, path = stored("injection/pinpoint").isel(model=[0], layer=[0], strength=[-1]), Path("cube.nc")
    cube = cube.isel({dim: [0] for dim in cube.done.dims if dim not in ("condition", "trial")})
    cube.to_netcdf(path)
    main, other = cube.condition.values[:2].tolist()
    wanted, others = (cube.logprob.sel(condition=name, option=0).mean().item() for name in (main, other))

    assert f"{wanted:+.2f}" in cli("show", path, "--measure", "odds_of_a")[1]
    assert cli("plot", path, "--measure", "odds_of_a", "--csv", "figure.csv", "-o", "figure.svg")[0] == 0
    assert cli("export", path, "--measure", "odds_of_a", "-o", "table.csv")[0] == 0
    assert float(rows("figure.csv")[0]["value"]) == float(rows("table.csv")[0]["odds_of_a"]) == pytest.approx(wanted)
    found = cube.selfprobe.contrast({"condition": main}, {"condition": other}, "odds_of_a")
    assert found["difference"] == pytest.approx(wanted - others, abs=1e-5)


@pytest.mark.parametrize("name", CUBES)
def test_every_trials_prompt_and_spans_can_be_read_with_no_tokenizer(name):
    cube = selfprobe.load(path_of(name))
    assert (cube.prompt != "").equals(cube.item >= 0)
    if "sentence" in cube:
        spans = [
            array.values.ravel()
            for array in cube[["prompt", "span_start", "span_stop", "sentence"]]
            .broadcast_like(cube.sentence)
            .transpose(*cube.sentence.dims)
            .data_vars.values()
        ]
        assert all(prompt[start:stop] == text for prompt, start, stop, text in zip(*spans, strict=True) if start >= 0)
