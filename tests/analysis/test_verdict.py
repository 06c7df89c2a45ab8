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
