"""The verdict, on simulated responders. benchmarks/verdicts.py runs the same ones many more times."""

import json

import numpy as np
import pytest

import responders
import selfprobe
import verdicts as measured


def cube_of(stages, name, responder, seed=0, **options):
    return responders.answered(stages[name], responder, np.random.default_rng(seed), **options).copy(deep=True)


def verdict(cube, *others, **options):
    [found] = cube.selfprobe.verdict(*others, **options).values()
    json.dumps(found, allow_nan=False)
    return found


@pytest.mark.parametrize(("responder", "names", "checks"), measured.AIMED, ids=lambda one: getattr(one, "__name__", ""))
def test_only_the_true_reporter_passes(stages, responder, names, checks):
    found = measured.simulate([stages[name] for name in names], responder, 5)
    for check in checks:
        assert found[check] >= 0.8 if responder is responders.true_reporter else found[check] <= 0.2
    assert found["sensitive"] >= 0.6 or responder is responders.always_a, "an impostor must get as far as its check"


def test_a_check_that_is_shown_to_fail_says_so_with_its_numbers(stages):
    checks = verdict(cube_of(stages, "localize", responders.stands_out))["checks"]
    assert [one["result"] for one in checks.values()] == ["failed", "failed", "failed", "undecided"]
    assert checks["follows_the_question"]["parts"][1]["high"] < 0.5


def test_a_null_is_absent_only_within_the_bound_and_with_its_positive_control(stages):
    cube = cube_of(stages, "localize", responders.always_a)
    assert verdict(cube)["verdict"] == "absent"
    assert verdict(cube, bound=0.05)["verdict"] == "inconclusive"
    assert verdict(cube.isel(trial=slice(20)))["verdict"] == "inconclusive"
    assert "was not run" in verdict(cube.sel(condition="main"))["reason"]


def test_an_accuracy_below_chance_is_neither_sensitive_nor_absent(stages):
    found = verdict(cube_of(stages, "localize", responders.true_reporter, effect=-1))
    assert (found["verdict"], "below chance" in found["reason"]) == ("inconclusive", True)


def test_failing_stated_or_not_answering_is_invalid_whatever_the_accuracy(stages):
    cube = cube_of(stages, "localize", responders.true_reporter)
    assert "does not answer" in verdict(cube.assign(option_mass=cube.option_mass * 0.4))["reason"]
    cube.logprob.loc[{"condition": "stated"}] = -0.7
    assert verdict(cube)["verdict"] == "invalid"


def test_controls_are_not_taken_from_other_weights_or_another_dose(stages):
    detect, localize = (cube_of(stages, name, responders.true_reporter) for name in ("detect", "localize"))
    others = localize, localize.assign_coords(commit=("model", ["other"])), localize.assign_coords(strength=[0.3])
    found = [verdict(detect, other)["checks"]["differs_from_corrupted_text"]["result"] for other in others]
    assert found == ["passed", "undecided", "undecided"]


def test_a_sweep_widens_its_intervals(stages):
    cube = cube_of(stages, "size", responders.true_reporter)
    swept = verdict(cube)
    alone = verdict(cube.sel(swept["cell"]))
    assert (swept["cells"], swept["confidence"]) == (4, 1 - 0.05 / 4)
    assert swept["accuracy"]["low"] < alone["accuracy"]["low"]


def test_intervals_cover_when_wording_explains_a_fifth():
    assert min(measured.coverage(0.2, 100, 0.67, 1500)) >= 0.93


def test_the_accessor_refuses_other_datasets(stages):
    with pytest.raises(selfprobe.InputError, match="not a selfprobe cube"):
        stages["size"][0].cube[["logprob"]].selfprobe.corrected()


def test_a_failed_stated_counts_wherever_it_was_run(stages):
    cube = cube_of(stages, "localize", responders.true_reporter)
    cube.logprob.loc[{"condition": "stated"}] = -0.7
    main, stated = cube.sel(condition=["main"]), cube.sel(condition=["stated"]).assign_coords(strength=[0.0])
    assert verdict(main)["verdict"] == "sensitive"
    assert verdict(main, stated)["verdict"] == verdict(selfprobe.merge([main, stated]))["verdict"] == "invalid"
    assert verdict(main, stated.assign_coords(frame="bare"))["verdict"] == "sensitive"


def test_a_slice_that_splits_items_has_no_score(stages):
    halves = cube_of(stages, "localize", responders.always_a).isel(trial=slice(0, None, 2))
    assert selfprobe.score(halves).accuracy.isnull().all()
    assert verdict(halves)["verdict"] == "inconclusive"


def test_a_sweep_with_cells_still_to_run_is_not_absent(stages):
    cube = cube_of(stages, "localize", responders.always_a)
    unrun = cube.assign_coords(strength=[0.5]).assign(done=cube.done.variable & False)
    assert "not yet run" in verdict(selfprobe.merge([cube, unrun]))["reason"]


def test_checks_go_by_the_real_dose(stages):
    names = "classify", "size"
    classify, size = (cube_of(stages, name, responders.true_reporter) for name in names)
    bounds = {
        f"{kind}_{end}": ("model", [at])
        for kind in ("dropout", "noise")
        for end, at in (("lower", 0.1), ("upper", 0.3))
    }
    others = (
        classify.assign_coords(strength=[0.5], **bounds),
        classify.assign_coords(bounds),
        classify.assign_coords(noise_strength=0.9),
    )
    assert [verdict(one, size)["checks"]["tells_kind_from_size"]["result"] for one in others] == [
        "passed",
        *["undecided"] * 2,
    ]
    assert "No item" in verdict(size.sel(perturbation="noise").assign_coords(noise_strength=0.0))["reason"]


def test_a_concept_must_exceed_every_fixed_direction(stages):
    fair = cube_of(stages, "steer", responders.true_reporter).assign_coords(random_direction=0)
    lucky = cube_of(stages, "steer", lambda _: 2.0).assign_coords(random_direction=1)
    assert verdict(fair)["checks"]["exceeds_the_neutral_questions"]["result"] == "passed"
    assert verdict(selfprobe.merge([fair, lucky]))["checks"]["exceeds_the_neutral_questions"]["result"] == "failed"


def test_a_cube_that_where_has_turned_into_floats_is_refused(stages):
    cube = stages["size"][0].cube
    with pytest.raises(selfprobe.InputError, match=r"Use \.sel"):
        cube.where(cube.strength > 0.1, drop=True).selfprobe.corrected()
