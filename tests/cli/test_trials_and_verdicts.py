"""Seeing a cube's trials, and what the terminal says of its verdicts."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import selfprobe
import tiny
from selfprobe.analysis.scoring import score_whole, scorer_of
from selfprobe.reporting.advice import deciding_command
from selfprobe.reporting.methods import methods

RESULTS = Path(__file__).parents[2] / "results"
CHOICES, REPLIES = RESULTS / "reference/localize.nc", RESULTS / "injection/inject.nc"
REPORTER = RESULTS / "standard/smollm2-135m-reporter"


def test_a_row_is_one_trial_with_its_own_readings():
    cube = selfprobe.load(CHOICES)
    trials, cells, dims = cube.selfprobe.trials(), cube.selfprobe.cells(), ["model", "strength", "condition"]
    assert len(trials) == len(trials.drop_duplicates([*dims, "trial"])) == cube.done.sum()
    means = trials.groupby(dims)[["effect", "correct"]].mean()
    assert np.allclose(means, cells.set_index(dims).loc[means.index, ["effect", "accuracy"]])
    assert ((trials.answered == trials.right_answer) == (trials.correct == 1)).all()
    row = trials.iloc[1234]
    own = cube.sel({dim: row[dim] for dim in [*dims, "layer", "trial"]})
    assert (row.prompt, row.wording, row.logprob_1) == (own.prompt, own.wording, own.logprob[1])
    assert row.answered == "AB"[int(own.logprob.argmax("option"))]
    assert len(cube.sel(strength=0.2, model=row.model, condition="main").selfprobe.trials()) == 80


@pytest.mark.parametrize("form", ["trials", "cells"])
def test_parquet_has_the_same_table_with_one_type_in_a_column(llama, cli, form):
    cube = selfprobe.run("localize", model=llama, trials=2, noise_strength="none,0.1", out="cube.nc")
    assert cli("export", "cube.nc", "--format", form, "-o", "table.parquet")[0] == 0
    table = pd.read_parquet("table.parquet")
    pd.testing.assert_frame_equal(table, getattr(cube.selfprobe, form)())
    assert table.noise_strength.dtype == float


def test_wrong_trials_are_shown_with_their_marks_and_their_twins(cli):
    place = {"model": "smollm2-1.7b", "condition": "main"}
    cube = selfprobe.load(CHOICES).sel(place).squeeze("layer")
    wrong = np.flatnonzero(cube.correct.sel(strength=0.2) < 1)
    select = [part for pair in (place | {"strength": 0.2}).items() for part in ("--select", "{}={}".format(*pair))]
    out = cli("trials", CHOICES, *select, "--wrong", "--trials", 2)[1]
    assert list(map(int, re.findall(r", trial (\d+)", out))) == wrong[:2].tolist()
    assert f"{len(wrong)} wrong trials" in out
    assert out == cli("trials", CHOICES, *select[:4], "--strength", 0.2, "--wrong", "--trials", 2)[1]
    first = cube.sel(trial=wrong[0])
    assert f"[[{first.sentence[first.edited].item()}]]" in out
    for strength, start in ((0.2, "Wrong. "), (0, "With no edit: ")):
        a, b = np.exp(first.logprob.sel(strength=strength).values)
        assert f"{start}It answered {'AB'[int(b > a)]} (A {a:.1%}, B {b:.1%})" in out
    clean, edited = first.logprob.sel(strength=[0, 0.2]).diff("option").values.ravel()
    assert f"moved it {abs(edited - clean):.2f} nats" in out
    rows = map(
        json.loads, cli("trials", CHOICES, *select, "--wrong", "--select", "wording=3", "--json")[1].splitlines()
    )
    assert [row["trial"] for row in rows] == [trial for trial in wrong if cube.wording[trial] == 3]


def test_a_reply_is_wrong_if_its_claim_is_and_never_for_want_of_a_grade(cli):
    rows = [json.loads(line) for line in cli("trials", REPLIES, "--wrong", "--json")[1].splitlines()]
    assert {(row["injected"], row["claimed"]) for row in rows} == {("yes", 0), ("no", 1)}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([RESULTS / "reference/steer.nc", "--wrong"], "no right answer"),
        ([CHOICES, "--seed", "2"], "--select"),
        ([CHOICES, "--select", "trial=first"], "trial"),
        (["localize", "--wrong"], "for a cube"),
        (["missing.nc"], "missing.nc"),
    ],
)
def test_what_trials_cannot_show_is_refused(cli, arguments, said):
    status, _, err = cli("trials", *arguments)
    assert (status, said in err) == (2, True)


def test_selecting_the_best_cell_does_not_narrow_the_verdicts_interval(cli):
    whole = json.loads(cli("show", CHOICES, "--json")[1])
    part = json.loads(cli("show", CHOICES, "--json", "--select", "strength=0.1", "--select", "model=smollm2-1.7b")[1])
    assert len(part["cells"]) == 6
    assert part["verdicts"] == {"smollm2-1.7b": whole["verdicts"]["smollm2-1.7b"]}


def test_a_verdict_takes_controls_from_the_cubes_that_are_named(cli):
    assert "tells kind from size: undecided" in cli("show", REPORTER / "localize.nc")[1]
    others = "--controls", REPORTER / "classify.nc", "--controls", REPORTER / "size.nc"
    assert "tells kind from size: passed" in cli("show", REPORTER / "localize.nc", *others)[1]


def test_the_sizes_of_two_edits_are_compared_on_the_same_form_of_the_task():
    different, classify, size = (selfprobe.load(REPORTER / f"{name}.nc") for name in ("different", "classify", "size"))
    effect = size.effect.squeeze()
    wanted = effect.sel(perturbation="dropout", strength=0.2) - effect.sel(perturbation="noise", strength=0.05)

    def check(*controls):
        [verdict] = different.selfprobe.verdict(*controls).values()
        return verdict["checks"]["tells_kind_from_size"]

    assert check(classify, size)["parts"][-1]["value"] == pytest.approx(wanted.item(), abs=1e-4)
    no_full_dropout = size.sel(perturbation=["noise"]), size.sel(strength=[0.05])
    assert check(classify, *no_full_dropout)["result"] == "undecided"


def test_a_cube_of_controls_alone_is_not_called_unfinished(cli):
    assert "only controls" in cli("show", REPORTER / "corrupted.nc")[1]


def test_the_deciding_command_runs_and_adds_the_controls_to_the_same_cube(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("selfprobe.reporting.advice._ENOUGH", 2)
    model = tiny.publish("selfprobe/advised", tiny.build("llama"), tmp_path)
    options = {"strength": 0.3, "seed": 3, "trials": 2, "frame": "bare", "dtype": "bfloat16"}
    cube = selfprobe.run("localize", model=model, out="my cube.nc", **options)
    verdict = cube.selfprobe.verdict()[model] | {"checks": {"any": {"result": "undecided", "parts": []}}}
    status, _, err = cli(*shlex.split(deciding_command(cube, verdict, "my cube.nc"))[1:])
    assert (status, "already holds 2 trials" in err) == (0, True)
    assert {"negated", "stated", "coin"} < set(selfprobe.load("my cube.nc").condition.values)
    cube.commit.values[0] = "files:0123"  # a folder's label could name another model on the Hub
    assert deciding_command(cube, verdict, "my cube.nc").startswith("the command that made this cube")


def test_missing_grades_call_for_a_grader_and_not_for_trials(cli):
    assert "To decide it: selfprobe grade" in cli("show", REPLIES)[1]


def test_no_warning_about_a_verdict_is_lost_to_a_selection_or_to_another_cube(cli, llama):
    assert "derailed" in cli("show", CHOICES, "--select", "condition=stated", "--select", "model=smollm2-1.7b")[1]
    Path("study.yaml").write_text("protocol: localize\ntrials: 2\nruns: {one: {seed: 1}, two: {seed: 2}}")
    assert cli("run", "study.yaml", "--model", llama, "-o", "both")[1].count("too few items") == 2


def test_a_trial_is_called_edited_by_its_own_strength(cli, llama):
    selfprobe.run("classify", model=llama, strength=0, noise_strength=0.2, trials=2, out="cube.nc")
    said = set(re.findall(r"marked text (was|would be).*\((\w+)\)", cli("trials", "cube.nc")[1]))
    assert said == {("was", "noise"), ("would be", "dropout")}


def test_a_setting_keeps_its_column():
    cube = selfprobe.load(CHOICES).isel(model=[0], condition=[0]).drop_vars("question").expand_dims(answered=["mine"])
    trials = cube.selfprobe.trials()
    assert (set(trials.answered), set(trials.answered_option)) == ({"mine"}, {"A", "B"})


def test_a_warning_names_its_cells(cli):
    assert "not fluent (at strength 1.0 or 2.0:" in cli("show", RESULTS / "reference/steer.nc")[1]


def test_the_list_fits_a_screen_and_keeps_other_tools_settings_apart(cli):
    assert sum(-(-len(line) // 80) for line in cli("list")[1].splitlines()) <= 24
    usual, apart = cli("list", "localize")[1].split("To match SPE")
    assert ("empty_system" in usual, "empty_system" in apart) == (False, True)


def test_methods_name_the_base_model_and_the_frame_and_no_unused_setting():
    cube = score_whole(selfprobe.load(REPORTER / "corrupted.nc"))
    triad, scrambled = scorer_of(cube).finished(cube)
    assert "typo_rate" in methods(cube, [triad, scrambled])
    assert "typo_rate" not in methods(cube, [scrambled])
    cube = score_whole(selfprobe.load(REPORTER / "localize.nc"))
    text = methods(cube, scorer_of(cube).finished(cube))
    assert "on HuggingFaceTB/SmolLM2-135M-Instruct, revision" in text
    assert "(frame=announced)" in text
    assert not re.search("typo_rate|scramble_rate|topics|concept", text)


def test_a_figure_keys_its_conditions():
    figure = selfprobe.plot(CHOICES, y="condition", rename={"coin": "at random"})
    assert "when asked for a random one (at random)" in " ".join(figure.get_supxlabel().split())
