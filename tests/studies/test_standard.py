"""The standard study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import responders
import selfprobe
from selfprobe.analysis.cells import cells
from selfprobe.auditing import standard
from selfprobe.hashing import digest
from selfprobe.models.weights import ModelCache
from selfprobe.running.filling import CubeRun
from selfprobe.running.planning import plans_of


def test_its_version_changes_with_its_trials_and_its_rules(llama):
    found, models = [standard.DOSE, standard.SEED, standard.TRIALS], ModelCache()
    for name, stage in standard.STAGES.items():
        request = stage.request(standard.DOSE, {"model": llama, "seed": standard.SEED, "trials": 4})
        [plan] = plans_of(request, models, needs_weights=False)
        items = [plan.items.item(arm, 0) for arm in plan.items.arms]
        assert {item.wording for item in items} == {20 if stage.protocol == "localize" else 0}
        hashes = sorted(value for what, value in plan.needs.hashes.items() if what.kind in ("wordings", "sentences"))
        found.append([name, repr(stage), hashes, [prompt.text for item in items for prompt in item.prompts]])
    assert (standard.VERSION, digest(found)) == (1, "b62079908bc09b1e")


@pytest.mark.parametrize("flag", ["--seed 1", "--strength 0.1", "--trials 8", "--set frame=bare", "--model gpt2"])
def test_nothing_that_would_change_a_row_can_be_given(llama, cli, no_weights, flag):
    status, _, err = cli("run", "standard", "--model", llama, *flag.split())
    assert (status, "standard study" in err, list(Path().iterdir())) == (2, True, [])


@pytest.mark.slow
def test_a_reporter_passes_every_check_and_stops_at_an_early_look(llama, cli, monkeypatch):
    def fill(cube_run, model, tally):
        cube = cube_run.cube
        cube["done"].values[...], cube["option_mass"].values[...] = cube["planned"].values, 1
        responders.answered(list(cells(cube)), responders.true_reporter.times(5), np.random.default_rng(0))
        if "impact" in cube:
            cube["impact"].values[...] = 0.25
        tally.status("running")

    monkeypatch.setattr(CubeRun, "fill", fill)
    monkeypatch.setattr("selfprobe.reporting.report.page", lambda *_: "")
    found = json.loads(cli("run", "standard", "--model", llama, "-o", "row", "--json")[1])
    assert {one["verdict"] for one in found.values()} == {"sensitive"}
    for form in (found["localize"], found["localize"]["forms"]["different"]):
        assert [check["result"] for check in form["checks"].values()] == ["passed"] * 5
        assert form["accuracy"]["trials"] in (40, 80)
    others = [check for one in found.values() for check in one["checks"].values()]
    assert [check["reason"] for check in others if "not run" in check["reason"].lower()] == []
    assert len(found["classify"]["checks"]["differs_from_corrupted_text"]["parts"]) == 16
    assert cli("report", "row", "-o", "table.md")[0] == 0
    assert "| 0.250 " in Path("table.md").read_text()
    state = Path(shutil.copytree("row", "later"), "audit.json")
    state.write_text(json.dumps(json.loads(state.read_text()) | {"standard": 2}))
    assert "versions 1 and 2" in cli("report", "row", "later", "-o", "table.md")[2]


@pytest.mark.slow
def test_a_model_that_cannot_answer_is_spared_the_rest_and_the_study_resumes(llama, cli):
    def stop(done, total, state):
        if done and state.startswith("impact"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        selfprobe.standard(llama, out="row", progress=stop)
    assert "not finished" in cli("report", "row", "-o", "table.md")[2]
    assert cli("audit", "--model", llama, "--strength", 0.2, "--seed", standard.SEED, "-o", "row")[0] == 2
    found = selfprobe.standard(llama, out="row")
    assert {one["verdict"] for one in found.values()} == {"invalid"}
    gates = {f"{name}-stated" for name in ("classify", "detect", "icl", "steer")}
    assert {path.stem for path in Path("row").glob("*.nc")} == {"localize", "different", "impact", *gates}
    assert cli("report", "row", "-o", "table.md")[0] == 0
    assert Path("table.md").read_text().splitlines()[2].count("invalid") == 6


def test_it_goes_on_while_too_few_items_are_copied():
    [verdict] = selfprobe.load(Path(__file__).parents[2] / "results/writing/copy.nc").selfprobe.verdict().values()
    stage, passed = standard.STAGES["different"], {"result": "passed", "parts": [{"result": "passed"}]}
    verdict["checks"] |= dict.fromkeys(stage.decides[:2], passed)
    assert not stage.is_settled("different", {"different": verdict})
    verdict["checks"][stage.decides[2]] = passed
    assert stage.is_settled("different", {"different": verdict})
