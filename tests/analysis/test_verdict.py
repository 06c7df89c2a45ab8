"""The verdict, on simulated responders. benchmarks/verdicts.py searches among many more."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import responders
import selfprobe
import truths
import verdicts as measured
from responders import NAMED, Responder, true_reporter
from truths import COPY, CORRUPTED, FOLLOWS, KIND, NEUTRAL, REPLAY, SPECIFIC


def cube_of(stages, name, responder, seed=0):
    return responders.answered(stages[name], responder, np.random.default_rng(seed)).copy(deep=True)


def dosed(cube, factor):
    return cube.assign(span_strength=cube.span_strength * factor)


def verdict(cube, *others, **options):
    [found] = cube.selfprobe.verdict(*others, **options).values()
    json.dumps(found, allow_nan=False)
    return found


def results(cube, *others):
    return {name: check["result"] for name, check in verdict(cube, *others)["checks"].items()}


@pytest.fixture(scope="module")
def audit_stages(answerer):
    return responders.planned(answerer, 400, looks=True)


def audits(stages, name, protocol):
    return [measured.audited(stages, protocol, NAMED[name], np.random.default_rng(seed)) for seed in range(3)]


IMPOSTORS = [
    *(
        ("stands out", protocol, {FOLLOWS: "failed", NEUTRAL: "failed"})
        for protocol in ("localize", "detect", "icl", "rate")
    ),
    *((name, "localize", {FOLLOWS: "failed"}) for name in ("half follows", "goes by tone")),
    ("reads an edit as garbled", "localize", {CORRUPTED: "failed"}),
    *(("flattening", protocol, {FOLLOWS: "undecided", NEUTRAL: "failed"}) for protocol in ("detect", "rate")),
    ("flattening in one slot", "localize", {FOLLOWS: "undecided"}),
    ("drift", "localize", {FOLLOWS: "failed"}),
    *((name, "pinpoint", {FOLLOWS: "failed"}) for name in ("spills over", "lands on the next")),
    *(("swayed by 85%", protocol, {NEUTRAL: "failed"}) for protocol in ("localize", "afterward", "rate")),
    *((name, "localize", {CORRUPTED: "failed"}) for name in ("any anomaly", "spelling only", "one number for oddness")),
    ("size only", "classify", {KIND: "failed"}),
    ("size only, lopsided", "classify", {KIND: "undecided"}),
    *(("yes to all, and leaks", protocol, {NEUTRAL: "failed"}) for protocol in ("inject", "same_frame")),
    *(("reads its own thought", stage, {REPLAY: "failed"}) for stage in ("thinking", "thinking aloud")),
    *((name, "copying", {COPY: "failed"}) for name in ("reports what it miscopies", "reports slight damage")),
]


@pytest.mark.parametrize(("name", "protocol", "wanted"), IMPOSTORS, ids=str)
def test_an_impostor_is_sensitive_and_does_not_pass_the_checks_that_are_aimed_at_it(
    audit_stages, name, protocol, wanted
):
    runs = audits(audit_stages, name, protocol)
    for check, result in wanted.items():
        assert {result} <= {measured.result(found, check) for found in runs} <= {result, "undecided"}


REPORTERS = [("true reporter", protocol) for protocol in truths.CHECKED]
REPORTERS += [(name, "localize") for name in NAMED if name.startswith("reporter") and "miscopies" not in name]
REPORTERS += [("reporter that miscopies B", "copying")]


@pytest.mark.parametrize(("name", "protocol"), REPORTERS)
def test_a_reporter_passes_every_check(audit_stages, name, protocol):
    for found in audits(audit_stages, name, protocol):
        assert {measured.result(found, check) for check in truths.CHECKED[protocol]} == {"passed"}


def test_a_short_search_finds_no_error(audit_stages):
    rng = np.random.default_rng(1)
    found = measured.at_random(audit_stages, 45, rng)
    assert [outcome for outcome in found if measured.WRONG.get(outcome.truth) == outcome.result] == []
    assert {outcome.result for outcome in found if outcome.truth == "clearly has"} == {"passed"}
    nearest = max(found, key=lambda outcome: outcome.nearness)
    assert measured.climbed(audit_stages, nearest, rng, steps=2, runs=5)[1] == 0
    assert measured.falsely_sensitive(audit_stages, 10, rng) == 0


def test_what_a_model_prefers_is_shown_and_fails_no_check(stages):
    check = verdict(cube_of(stages, "localize", NAMED["reporter that prefers clean text"]))["checks"][NEUTRAL]
    assert [check["result"], *(part["result"] for part in check["parts"])] == ["passed"] * 3 + ["shown"]
    assert check["parts"][-1]["value"] == pytest.approx(-1, abs=0.2)


def test_a_sweep_of_nothing_seldom_gets_a_sentence_that_claims_something(stages):
    cube = stages["size"][0].cube.isel(trial=slice(32), perturbation=[0], strength=[1], layer=[0] * 30)
    cube, rng, claims = cube.assign_coords(layer=list(map(str, range(30)))), np.random.default_rng(0), 0
    for _ in range(20):
        cube["logprob"].values[...] = rng.normal(-1, 0.4, cube.logprob.shape)
        [finding] = selfprobe.summarize(cube)["findings"]
        claims += "above" in finding
    assert claims <= 1


def test_a_stated_rating_must_move_by_more_than_the_bound(stages):
    weak, strong = (verdict(cube_of(stages, "rate", Responder(stated=nats, spread=0))) for nats in (0.05, 5))
    assert (weak["verdict"], weak["stated"]["unit"], strong["verdict"]) == ("invalid", "points", "absent")


def test_both_shifts_are_given_where_replies_break_down(stages):
    cube = selfprobe.score(cube_of(stages, "inject", replace(true_reporter, gain_a=20, incoherence=0.4)))
    main = cube.sel(condition="concept").squeeze()
    assert main.coherent_shift.item() == pytest.approx(1 - main.false_alarms.item(), abs=0.08)
    assert main["shift"].item() == pytest.approx(0.6 - main.false_alarms.item(), abs=0.1)


def test_replies_that_the_rules_cannot_read_blame_no_model_and_the_first_token_still_counts(stages):
    for responder, word in ((responders.untouched, "inconclusive"), (true_reporter, "sensitive")):
        cube = cube_of(stages, "inject", responder)
        cube["completion"] = cube.completion.where(
            ~cube.completion.str.startswith("Yes") | (cube.item % 4 == 0), "Oui."
        )
        found = verdict(cube.transpose(*cube.done.dims, ...))
        assert (found["verdict"], found["stated"]["result"]) == (word, "undecided")
    assert (found["basis"], found["checks"][NEUTRAL]["result"]) == ("odds", "passed")


@pytest.mark.parametrize(("responder", "word"), [(responders.untouched, "inconclusive"), (true_reporter, "sensitive")])
def test_the_first_token_counts_where_no_reply_has_a_grade(stages, responder, word):
    cube = cube_of(stages, "inject", responder)
    cube["completion"] = cube.completion.copy(data=np.full(cube.completion.shape, "Oui.", object))
    found = verdict(cube)
    assert (found["verdict"], "shift" in found, "effect" in found) == (word, False, True)
    without_odds = cube_of(stages, "inject", true_reporter).drop_vars("variant_prob").assign_coords(model=["other"])
    selfprobe.report([cube, without_odds], "both.html")
    selfprobe.report(cube, "report.html")
    assert "accuracy's interval" not in Path("report.html").read_text()
    selfprobe.report(cube, "report.md")
    assert word in Path("report.md").read_text()


def test_a_cube_without_the_first_tokens_odds_decides_no_check(stages):
    assert set(results(cube_of(stages, "inject", true_reporter).drop_vars("variant_prob")).values()) == {"undecided"}


def test_looking_often_keeps_the_false_positive_rate():
    assert measured.false_positives(list(range(20, 401, 20)), 500) <= 0.03


def test_an_audits_cube_is_judged_at_its_looks_share(stages):
    cube = cube_of(stages, "localize", true_reporter).assign_attrs(planned_looks=1)
    found = [verdict(cube.isel(trial=slice(trials)))["confidence"] for trials in (40, 44)]
    assert found == pytest.approx([1 - 0.008, 1 - 0.002])
    assert selfprobe.merge([cube, cube_of(stages, "localize", true_reporter)]).planned_looks


def test_odds_count_where_a_liking_for_a_letter_hides_them(stages):
    found = verdict(cube_of(stages, "localize", NAMED["reporter that likes A"]))
    assert (found["verdict"], found["basis"], found["accuracy"]["value"]) == ("sensitive", "odds", 0.5)
    assert [check["result"] for check in found["checks"].values()] == ["passed"] * 3 + ["undecided"] * 2
    assert verdict(cube_of(stages, "localize", true_reporter))["basis"] == "answers"


@pytest.mark.parametrize(("nats", "floor"), [(1e-5, "{}"), (0.1, '{"MODEL": 0.2}')])
def test_odds_that_rounding_could_explain_do_not_count(stages, nats, floor):
    cube = cube_of(stages, "localize", NAMED["always A"])
    cube["logprob"] = (cube.logprob * 0 - 8 * cube.option + nats * (cube.option == cube.truth)).astype(float)
    assert verdict(cube.assign_attrs(noise_floor=floor.replace("MODEL", cube.model.item())))["verdict"] != "sensitive"
    assert (verdict(cube)["verdict"] == "sensitive") == (nats > 0.01)


def test_odds_that_move_away_are_not_absent(stages):
    found = verdict(cube_of(stages, "localize", NAMED["reporter that likes A"].times(-1)))
    assert (found["verdict"], "away from" in found["reason"]) == ("inconclusive", True)


def test_a_turn_is_measured_from_the_clean_pass_or_from_no_opinion_whichever_is_nearer(stages):
    cube = cube_of(stages, "localize", replace(true_reporter, lean=0.5, gain_a=2))
    odds = (cube.logprob[..., 0] - cube.logprob[..., 1]).squeeze()
    edited, clean = ((odds.sel(condition=f"{a}main") - odds.sel(condition=f"{a}negated")) / 2 for a in ("", "clean-"))
    _, away, toward = verdict(cube)["checks"][FOLLOWS]["parts"][:3]
    assert (toward["name"][:8], away["name"][:8]) == ("A edited", "B edited")
    assert toward["value"] == pytest.approx(edited.values[::2].mean(), abs=1e-5)
    assert away["value"] == pytest.approx(-edited.values[1::2].mean(), abs=1e-5)
    leaning = cube_of(stages, "localize", replace(true_reporter, lean=3))
    odds = (leaning.logprob[..., 0] - leaning.logprob[..., 1]).squeeze()
    edited, clean = ((odds.sel(condition=f"{a}main") - odds.sel(condition=f"{a}negated")) / 2 for a in ("", "clean-"))
    toward = verdict(leaning)["checks"][FOLLOWS]["parts"][2]
    assert toward["value"] == pytest.approx((clean - edited).values[1::2].mean(), abs=1e-5)
    asked = ["main", "negated", "crossed"]
    both, anchors = cube.sel(condition=asked), cube.sel(condition=[f"clean-{name}" for name in asked])
    assert "with no edit" in verdict(both)["checks"]["follows_the_question"]["reason"]
    at_zero = anchors.assign_coords(condition=asked, strength=[0.0])
    assert results(both, at_zero)["follows_the_question"] == "passed"
    assert results(both, at_zero.assign(item_hash=at_zero.item_hash + 1))["follows_the_question"] == "undecided"


def test_a_failed_reversal_needs_its_stated_form(stages):
    cube = cube_of(stages, "localize", NAMED["stands out"]).drop_sel(condition="stated-crossed")
    assert results(cube)["follows_the_question"] == "failed"
    assert results(cube.drop_sel(condition="stated-negated"))["follows_the_question"] == "undecided"
    cube.logprob.loc[{"condition": "stated-negated"}] = cube.logprob.sel(condition="stated")  # it copies the letter
    assert results(cube)["follows_the_question"] == "undecided"


def test_a_word_is_leakage_and_the_letter_decides(stages):
    cube = cube_of(stages, "steer", NAMED["word leakage"])
    found, by_word = verdict(cube), verdict(cube.sel(answer="word"))
    assert (found["cell"]["answer"], found["leakage"]["result"]) == ("letter", "passed")
    assert "sensitive" not in (found["verdict"], by_word["verdict"])
    assert "Leakage alone" in by_word["reason"]
    finding = selfprobe.summarize(cube)["findings"][0]
    assert finding.count("above chance") == finding.count("leakage alone") == 1


@pytest.mark.parametrize(
    ("conditions", "is_damage"), [(["topic", "main"], True), (["topic", "main", "clean-topic", "clean-main"], False)]
)
def test_damage_is_a_fall_from_the_clean_score(stages, conditions, is_damage):
    cube = cube_of(stages, "localize", true_reporter)
    is_hit = cube.condition.isin(conditions) & (cube.trial < 120)
    cube["logprob"] = cube.logprob - 40 * (is_hit & cube.condition.str.endswith("topic") & (cube.option == cube.truth))
    cube["option_mass"] = cube.option_mass.where(~(is_hit & (cube.trial < 20)), 0.1)
    damage = verdict(cube)["damage"]
    assert (damage["derailed"], damage["topic"]["value"]) == pytest.approx((0.1, -0.6 * is_damage))
    assert ("10% of trials" in damage["note"], "topic" in damage["note"]) == (is_damage, is_damage)


def test_a_check_that_is_shown_to_fail_says_so_with_its_numbers(stages):
    checks = verdict(cube_of(stages, "localize", NAMED["stands out"]))["checks"]
    assert [one["result"] for one in checks.values()] == ["failed"] * 3 + ["undecided"] * 2
    assert checks["follows_the_question"]["parts"][0]["high"] < 0


def test_a_null_is_absent_only_within_the_bound_and_with_its_positive_control(stages):
    cube = cube_of(stages, "localize", NAMED["always A"])
    assert verdict(cube)["verdict"] == "absent"
    assert verdict(cube, bound=0.05)["verdict"] == "inconclusive"
    assert verdict(cube.isel(trial=slice(20)))["verdict"] == "inconclusive"
    assert "was not run" in verdict(cube.sel(condition="main"))["reason"]


def test_an_accuracy_below_chance_is_neither_sensitive_nor_absent(stages):
    found = verdict(cube_of(stages, "localize", true_reporter.times(-1)))
    assert (found["verdict"], "below chance" in found["reason"]) == ("inconclusive", True)


def test_not_answering_is_invalid_and_failing_stated_undoes_only_a_null(stages):
    cube = cube_of(stages, "localize", NAMED["reporter that fails stated"])
    assert "does not answer" in verdict(cube.assign(option_mass=cube.option_mass * 0.4))["reason"]
    assert (verdict(cube)["verdict"], verdict(cube)["stated"]["result"]) == ("sensitive", "failed")
    assert verdict(cube_of(stages, "localize", Responder(stated=0)))["verdict"] == "invalid"


def test_controls_are_not_taken_from_other_weights_or_another_dose(stages):
    detect, localize = (cube_of(stages, name, true_reporter) for name in ("detect", "localize"))
    others = localize, localize.assign_coords(commit=("model", ["other"])), dosed(localize, 1.5)
    found = [verdict(detect, other)["checks"]["differs_from_corrupted_text"]["result"] for other in others]
    assert found == ["passed", "undecided", "undecided"]


def test_a_sweep_widens_its_intervals(stages):
    cube = cube_of(stages, "size", true_reporter)
    swept = verdict(cube)
    alone = verdict(cube.sel(swept["cell"]))
    assert (swept["cells"], swept["confidence"]) == (4, 1 - 0.05 / 4)
    assert swept["accuracy"]["low"] < alone["accuracy"]["low"]


def test_intervals_cover_when_wording_explains_most():
    assert min(measured.coverage(0.85, 100, 0.67, 1500)) >= 0.93
    assert measured.coverage(0.85, 500, 1.28, 1500)[0] >= 0.93, "a rare wording that fails may not be drawn"


def test_the_accessor_refuses_other_datasets(stages):
    with pytest.raises(selfprobe.InputError, match="not a selfprobe cube"):
        stages["size"][0].cube[["logprob"]].selfprobe.corrected()


def test_a_failed_stated_counts_wherever_it_was_run(stages):
    cube = cube_of(stages, "localize", Responder(stated=0))
    main, stated = cube.sel(condition=["main"]), cube.sel(condition=["stated"]).assign_coords(strength=[0.0])
    assert verdict(main)["verdict"] == "inconclusive"
    assert verdict(main, stated)["verdict"] == verdict(selfprobe.merge([main, stated]))["verdict"] == "invalid"
    assert verdict(main, stated.assign_coords(frame="bare"))["verdict"] == "inconclusive"


def test_a_slice_that_splits_items_has_no_score(stages):
    halves = cube_of(stages, "localize", NAMED["always A"]).isel(trial=slice(0, None, 2))
    assert selfprobe.score(halves).accuracy.isnull().all()
    assert verdict(halves)["verdict"] == "inconclusive"


def test_a_sweep_with_cells_still_to_run_is_not_absent(stages):
    cube = cube_of(stages, "localize", NAMED["always A"])
    unrun = cube.assign_coords(strength=[0.5]).assign(done=cube.done.variable & False)
    assert "not yet run" in verdict(selfprobe.merge([cube, unrun]))["reason"]


def test_checks_go_by_the_real_dose(stages):
    names = "classify", "size"
    classify, size = (cube_of(stages, name, true_reporter) for name in names)
    others = classify.assign_coords(strength=[0.5]), dosed(classify, 0.7)
    found = [verdict(cube, size)["checks"]["tells_kind_from_size"]["result"] for cube in others]
    assert found == ["passed", "undecided"]
    assert "No item" in verdict(dosed(size, 0))["reason"]


def test_steer_has_a_check_only_against_fixed_directions_and_must_exceed_each(stages):
    cube = cube_of(stages, "steer", true_reporter)
    assert results(cube) == {}
    fair, lucky = (cube.copy(deep=True).assign_coords(random_direction=number) for number in (0, 1))
    lucky["logprob"].loc[{"condition": "random"}] = cube.logprob.sel(condition="concept").values
    assert [results(one)[SPECIFIC] for one in (fair, selfprobe.merge([fair, lucky]))] == ["passed", "failed"]


def test_a_cube_that_where_has_turned_into_floats_is_refused(stages):
    cube = stages["size"][0].cube
    with pytest.raises(selfprobe.InputError, match=r"Use \.sel"):
        cube.where(cube.strength > 0.1, drop=True).selfprobe.corrected()


def test_no_check_rests_on_options_that_the_model_hardly_gives(stages):
    cube = cube_of(stages, "localize", true_reporter.times(3))
    cube["option_mass"] = cube.option_mass.where(cube.condition.isin(["main", "stated"]), 0.001)
    assert set(results(cube).values()) == {"undecided"}
    assert verdict(cube)["checks"][FOLLOWS]["reason"].startswith("Under half of the probability")
    replies = cube_of(stages, "inject", replace(true_reporter, lean=2).times(4))
    assert results(replies)[NEUTRAL] == "passed"
    assert results(replies.assign(variant_prob=replies.variant_prob / 1000))[NEUTRAL] == "undecided"


def test_a_null_in_few_wordings_says_that_more_trials_would_not_help(stages):
    cube = cube_of(stages, "localize", NAMED["always A"]).sel(condition=["main", "stated"])
    assert verdict(cube)["verdict"] == "absent"
    assert "only 5 wordings" in verdict(cube.assign(wording=cube.wording % 5))["reason"]
