"""A report over several audits."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import responders
import selfprobe
import tiny
from stored import RESULTS, stored


@pytest.fixture(scope="module")
def stage(llama):
    return responders.planned(llama, 80, only=["localize"])["localize"]


@pytest.fixture
def folders(stage):
    for folder, responder, name in (
        ("a", responders.true_reporter, "<b>|_x"),
        ("b", responders.NAMED["stands out"], "other"),
    ):
        Path(folder).mkdir()
        cube = responders.answered(stage, responder.times(3), np.random.default_rng(0))
        selfprobe.score(cube).assign_coords(model=[name]).to_netcdf(f"{folder}/localize.nc")
    return ["a", "b"]


def test_each_model_has_a_row_with_its_verdicts_and_checks(folders, cli):
    Path("c").mkdir()
    stored("identify").to_netcdf("c/steer.nc")
    assert cli("report", *folders, "c", "-o", "table.md")[0] == 0
    header, _, *rows = (line[2:-2].split(" | ") for line in Path("table.md").read_text().splitlines()[:5])
    reporter, impostor, leaking = (dict(zip(header, row, strict=True)) for row in rows)
    [verdict] = selfprobe.load("a/localize.nc").selfprobe.verdict().values()
    assert reporter["localize"].startswith(f"sensitive<br>{verdict['accuracy']['value']:.0%} [")
    assert (reporter["model"], reporter["steer"]) == (r"\<b\>\|\_x", "-")
    assert [one["follows the question"] for one in (reporter, impostor)] == ["passed", "failed"]
    assert leaking["steer"].startswith("invalid<br>25%"), "its words leak, and its letters are at chance"
    selfprobe.report(folders, "report.html")
    assert "<td>&lt;b&gt;|_x</td>" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("first", "second", "cell"),
    [("a", "b", "passed in localize<br>failed in different"), ("b", "a", "failed in localize<br>passed in different")],
)
def test_no_result_of_a_later_form_is_hidden(folders, first, second, cell):
    Path("both").mkdir()
    for folder, name in ((first, "localize"), (second, "different")):
        selfprobe.load(f"{folder}/localize.nc").assign_coords(model=["m"]).to_netcdf(f"both/{name}.nc")
    selfprobe.report("both", "table.md")
    header, _, row, *_ = (line[2:-2].split(" | ") for line in Path("table.md").read_text().splitlines())
    assert header[1:4] == ["localize", "different", "follows the question"]
    assert row[3] == cell


def test_a_verdict_goes_with_its_cube_and_one_that_never_had_a_cube_stays():
    shutil.copytree(RESULTS / "standard/smollm2-135m", "row")
    Path("row/localize.nc").unlink()
    selfprobe.report("row", "table.md")
    header = Path("table.md").read_text().splitlines()[0][2:-2].split(" | ")
    assert header[2:] == ["different", "detect", "icl", "steer", "classify"]


@pytest.mark.slow
def test_a_folder_that_is_no_audit_is_refused(folders, cli):
    Path("empty").mkdir()
    Path("a/verdict.json").write_text("[1]")
    assert "has no cube" in cli("report", "empty", "-o", "table.md")[2]
    assert "not as `selfprobe audit` wrote it" in cli("report", "a", "-o", "table.md")[2]


def test_two_models_of_one_name_have_a_row_each():
    for folder, seed, protocol in (("a", 0, "localize"), ("b", 1, "detect")):
        model = tiny.save(tiny.build("llama", seed), Path(folder, "final"))
        selfprobe.run(protocol, model=model, strength=0.2, trials=2, out=f"{protocol}.nc")
    selfprobe.report(["localize.nc", "detect.nc"], "table.md")
    first, second = (line[2:-2].split(" | ") for line in Path("table.md").read_text().splitlines()[2:4])
    assert (first[0], first[2], second[1]) == ("final", "-", "-")
    assert re.fullmatch(r"final\\?#\w{4}", second[0])
