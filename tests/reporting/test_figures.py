"""What a figure draws is what the cube holds."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import selfprobe
from selfprobe.analysis.cells import cells
from selfprobe.cube.schema import DOSES
from selfprobe.reporting.drawing import CENTRED
from selfprobe.reporting.kinds import KINDS
from stored import NASTY, RESULTS, first_cell, path_of, rows, stored

CURVES = [
    ("dose", "localize", "strength", "accuracy"),
    ("pairs", "icl", "pairs", "accuracy"),
    ("layers", "layers", "layer", "accuracy"),
    ("steering", "steer", "strength", "hit_rate"),
]
DOTS = [
    ("aliases", "classify", "alias", "accuracy"),
    ("conditions", "detect", "condition", "accuracy"),
    ("shifts", "injection/inject", "condition", "shift"),
]
TESTED_ELSEWHERE = {"axes", "attribution", "interventions", "training"}
TESTED_BELOW = {"modulation", "grid", "heatmap", "claims", "confusion", "roc", "lens", "probe", "equivalence"}


def lines_of(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines if line.get_label() != "_guide"}


def drawn(cube, **options):
    """The points of a figure's one line."""
    [points] = lines_of(selfprobe.plot(cube, **options).axes[0]).values()
    return points


def numbers(cube, **options):
    selfprobe.plot(cube, csv="numbers.csv", **options)
    return np.array([[float(row[name]) for name in ("value", "low", "high")] for row in rows("numbers.csv")])


def with_ends(cube, name):
    return np.stack([cube[name + end].values.ravel() for end in ("", "_low", "_high")], 1)


def by_wording(cube, values):
    """The t interval over wordings' means, which is the clustered one where they are of one size."""
    wording = cube.wording.values.ravel()
    means = [values[wording == one].mean() for one in np.unique(wording)]
    return [np.mean(means), *stats.t.interval(0.95, len(means) - 1, np.mean(means), stats.sem(means))]


def test_every_kind_is_compared_with_a_cube_here():
    assert set(KINDS) == {case[0] for case in CURVES + DOTS} | TESTED_BELOW | TESTED_ELSEWHERE


@pytest.mark.parametrize(("kind", "name", "dim", "score"), CURVES)
def test_a_curve_is_the_cubes_score_with_its_band(kind, name, dim, score):
    cube = first_cell(stored(name), **{dim: None})
    [axes] = selfprobe.plot(cube, kind=kind).axes
    [curve], band = lines_of(axes).values(), axes.collections[0].get_paths()[0].vertices
    assert_allclose(curve, np.c_[cube[dim].values.astype(float), cube[score].values.ravel()])
    ends = [[band[band[:, 0] == x, 1].min(), band[band[:, 0] == x, 1].max()] for x in curve[:, 0]]
    assert_allclose(ends, with_ends(cube, score)[:, 1:])
    assert axes.get_xlabel()
    guides = [line.get_ydata()[0] for line in axes.lines if line.get_label() == "_guide"]
    assert guides == ([0.5] if score == "accuracy" else [])


@pytest.mark.parametrize(("kind", "name", "dim", "score"), DOTS)
def test_each_dot_and_its_bar_stand_at_their_own_label(kind, name, dim, score):
    cube = first_cell(stored(name), **{dim: None})
    [axes] = selfprobe.plot(cube, kind=kind).axes
    [dots] = lines_of(axes).values()
    labels = [axes.get_yticklabels()[round(y)].get_text() for y in dots[:, 1]]
    assert len(labels) > 2
    bars = [segment[:, 0] for segment in axes.collections[0].get_segments()]
    assert_allclose(np.c_[dots[:, 0], bars], with_ends(cube.sel({dim: labels}), score))


def test_modulation_is_the_words_lead_at_each_layer(llama):
    options = {"concept": "ocean+dog", "record": "cosine@0-1", "trials": 4, "condition": "think"}
    cube = selfprobe.run("modulate", model=llama, **options)
    cell = cube.squeeze()
    lead = 100 * cell.cosine.where(cell.direction_concept == cell.span_concept, -cell.cosine).sum("direction_concept")
    shift = lead.where(cell.group == "told").mean("trial") - lead.where(cell.group == "untold").mean("trial")
    assert_allclose(drawn(cube), np.c_[[0, 1], shift], atol=1e-4)
    assert cell["shift"] == pytest.approx(shift.mean().item(), abs=1e-4)


def test_the_grid_has_dropout_across_and_noise_up():
    cube = stored("icl").sel(pairs=[1])
    maps = [axes.collections[0].get_array() for axes in selfprobe.plot(cube).axes if axes.get_title()]
    main, swapped = cube.accuracy.squeeze().transpose("condition", "noise_strength", "strength").values
    assert_allclose(maps, [main, swapped, main - swapped])


@pytest.mark.parametrize(("measure", "centre"), [("effect", 0), ("accuracy", 0.5)])
def test_a_heatmap_is_the_cubes_own_values_with_its_colours_centred(measure, centre):
    cube = stored("gallery/layers")
    axes = selfprobe.plot(cube, kind="heatmap", measure=measure).axes[0]
    mesh = axes.collections[0]
    assert_allclose(mesh.get_array(), cube[measure].squeeze().transpose("layer", "strength"), atol=1e-6)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(cube.layer.values)
    assert mesh.norm(centre) == 0.5
    clear = (cube[f"{measure}_low"] > centre) | (cube[f"{measure}_high"] < centre)
    assert len(axes.lines) == clear.sum() > 0


def test_the_claims_are_the_cubes_rates():
    cube = first_cell(stored("injection/inject"))
    lines = lines_of(selfprobe.plot(cube, kind="claims").axes[0])
    expected = [cube[name].item() for name in ("claim_rate", "false_alarms", "named", "guessed")]
    assert_allclose([points[0, 0] for points in lines.values()], expected)


def test_the_roc_curve_encloses_the_auroc():
    cube = first_cell(stored("detect"))
    false, hits = drawn(cube, kind="roc").T
    assert np.trapezoid(hits, false) == pytest.approx(selfprobe.summarize(cube)["cells"][0]["scores"]["auroc"])


def test_the_confusion_matrix_counts_the_cubes_answers():
    cube = first_cell(stored("identify"))
    axes = selfprobe.plot(cube, kind="confusion").axes[0]
    labels, trials = cube.option_label.squeeze().values, np.arange(cube.sizes["trial"])
    right, answered = labels[trials, cube.truth.squeeze()], labels[trials, cube.logprob.squeeze().values.argmax(1)]
    across, down = ([label.get_text() for label in axis.get_ticklabels()] for axis in (axes.xaxis, axes.yaxis))
    expected = [[np.mean(answered[right == row] == column) for column in across] for row in down]
    assert_allclose(axes.collections[0].get_array(), expected)


def test_the_lens_is_each_layers_margin_and_ends_at_the_effect():
    cube = first_cell(stored("layers"))
    lens, sign = cube.lens.squeeze().values, 1 - 2 * cube.truth.squeeze().values
    curve = drawn(cube, kind="lens")
    assert_allclose(curve[:, 1], ((lens[..., 0] - lens[..., 1]) * sign[:, None]).mean(0), atol=1e-5)
    assert_allclose(curve[-1], [cube.n_layers.item() - 1, cube.effect.item()], atol=1e-4)


def test_the_probe_stands_beside_the_models_accuracy():
    cube = first_cell(stored("gallery/states"))
    lines, probed = lines_of(selfprobe.plot(cube, kind="probe").axes[0]), selfprobe.summarize(cube)["probes"]
    assert_allclose(lines["probe"], [[row["state_layer"], row["probe"]] for row in probed])
    assert_allclose(lines["shuffled labels"][:, 1], [row["shuffled"] for row in probed])
    assert_allclose(lines["the model's report"][:, 1], cube.accuracy.item())


def test_the_map_of_doses_is_drawn_as_it_is_computed():
    cube = stored("doses")
    curve = lines_of(selfprobe.plot(cube, kind="equivalence").axes[0])["equal impact"]
    assert_allclose(curve[:, 1], cube.selfprobe.dose_map().impact.squeeze().dropna("strength"))


@pytest.mark.parametrize(
    ("name", "measure"),
    [("localize", "effect"), ("identify", "effect"), ("identify", "accuracy"), ("steer", "hit_rate")]
    + [("injection/inject", name) for name in ("shift", "claim_rate", "false_alarms", "report_rate")]
    + [("injection/rate", "shift")],
)
def test_a_measure_that_the_cube_stores_has_the_cubes_interval(name, measure):
    cube = first_cell(stored(name))
    assert_allclose(numbers(cube, measure=measure), with_ends(cube, measure), atol=1e-6)


@pytest.mark.parametrize("measure", ["entropy", "impact"])
def test_a_reading_has_its_mean_and_a_clustered_interval(measure):
    cube = first_cell(stored("doses"))
    assert_allclose(numbers(cube, measure=measure), [by_wording(cube, cube[measure].values.ravel())], rtol=1e-5)


def test_the_logit_difference_is_against_the_other_options_together():
    cube = first_cell(stored("identify"))
    logprob, truth = cube.logprob.squeeze().values, cube.truth.values.ravel()
    values = np.array(
        [row[right] - logsumexp(np.delete(row, right)) for row, right in zip(logprob, truth, strict=True)]
    )
    assert_allclose(numbers(cube, measure="logit-difference"), [by_wording(cube, values)], atol=1e-5)
    assert abs(values.mean() - cube.effect.item()) > 0.5


def test_each_slots_shift_is_from_the_clean_pass_even_if_that_is_not_selected():
    cube = stored("localize").sel(model=["smollm2-1.7b"], condition=["main"])
    odds = (cube.logprob[..., 0] - cube.logprob[..., 1]).squeeze()
    toward_a, truth = (odds.sel(strength=0.2) - odds.sel(strength=0)).values, cube.truth.values.ravel()
    found = numbers(cube, measure="slot_shift", y="slot", select={"strength": 0.2})
    assert_allclose(found[:, 0], [toward_a[truth == 0].mean(), -toward_a[truth == 1].mean()], atol=1e-5)


def test_each_model_shifts_from_its_own_clean_pass():
    options = {"measure": "slot_shift", "select": {"strength": 0, "condition": "main"}}
    selfprobe.export(stored("localize"), "shifts.csv", **options)
    assert [float(row["slot_shift"]) for row in rows("shifts.csv")] == [0] * 6


def test_recall_and_hits_are_the_summarys():
    classify, detect = first_cell(stored("classify")), first_cell(stored("detect"))
    recall = selfprobe.summarize(classify)["cells"][0]["scores"]["confusion"]
    assert_allclose(
        numbers(classify, measure="recall", y="class")[:, 0], [recall[name][name] for name in sorted(recall)]
    )
    assert {row["n"] for row in rows("numbers.csv")} == {"20"}, "half of the cell's 40 trials"
    hits, false_alarms = (numbers(detect, measure=name)[0, 0] for name in ("hit_rate", "false_alarms"))
    assert (hits + 1 - false_alarms) / 2 == pytest.approx(detect.accuracy.item())


def test_no_dimension_is_averaged_unasked():
    cube = stored("localize")
    figure = selfprobe.plot(cube, measure="effect", x="strength", hue="model", csv="numbers.csv")
    assert [axes.get_title() for axes in figure.axes] == list(cube.condition.values)
    assert len(rows("numbers.csv")) == cube.effect.size
    for row in rows("numbers.csv"):
        cell = cube.sel(model=row["model"], condition=row["condition"], strength=float(row["x"]))
        assert float(row["value"]) == pytest.approx(cell.effect.item(), abs=1e-6)
        line = lines_of(figure.axes[int(row["panel"])])[row["model"]]
        assert [float(row["x"]), float(row["value"])] in line.tolist()


def test_a_pool_is_the_mean_and_copies_of_a_cell_do_not_narrow_its_interval():
    cube = stored("localize").sel(model=["smollm2-1.7b"], condition=["stated", "main"])
    pooled = numbers(cube, measure="effect", y="condition", pool="strength")
    assert_allclose(pooled[:, 0], cube.effect.mean("strength").values.ravel(), atol=1e-6)
    for measure in ("effect", "accuracy"):  # `stated` is the same passes at every strength
        pooled = numbers(cube, measure=measure, y="condition", pool="strength")
        assert_allclose(pooled[0], with_ends(first_cell(cube), measure)[0], atol=1e-6)


def test_pools_over_different_labels_are_refused():
    cube = stored("gallery/doses")
    cube.done.loc[{"perturbation": "noise", "strength": 0.6}] = False
    with pytest.raises(selfprobe.InputError, match=r"no value at .*perturbation noise, strength 0\.6"):
        selfprobe.plot(cube, y="perturbation", pool="strength")


def test_the_note_names_what_a_slice_fixed_and_says_when_strength_is_a_share():
    cube = stored("icl").sel(pairs=2, noise_strength=0.3)
    note = selfprobe.plot(cube, size="9x3").get_supxlabel()
    assert ("pairs 2" in note, "noise_strength 0.3" in note, "usable range" in note) == (True, True, False)
    dosed = stored("doses").assign_coords({name: ("model", [0.1 + 0.2 * name.endswith("upper")]) for name in DOSES})
    assert "share of the usable range" in selfprobe.plot(dosed, y="perturbation", size="12x4").get_supxlabel()


def test_long_names_stay_distinct_and_are_not_read_as_maths():
    names = [f"/a/long/path/to/checkpoints/$\\{rate}{{$/and/then/the/final-adapter-folder" for rate in "abc"]
    axes = Figure().subplots()
    axes.set_yticks([0, 1, 2])
    selfprobe.plot(first_cell(stored("localize"), model=None).assign_coords(model=names), y="model", ax=axes)
    assert [label.get_text().replace("\n", "") for label in axes.get_yticklabels()] == names


def test_a_heatmap_leaves_a_placed_dimension_to_its_panels():
    figure = selfprobe.plot(stored("localize"), kind="heatmap", col="model")
    assert [axes.get_title() for axes in figure.axes if axes.get_title()] == list(stored("localize").model.values)


def test_a_figure_takes_the_users_words_and_keeps_its_values():
    cube = stored("localize").sel(condition=["main", "coin"])
    layout = {"measure": "effect", "x": "strength", "hue": "condition", "col": "model"}
    words = {"main": "Edited?", "smollm2-360m": "Small", "strength": "Dropout", "effect": "Log-odds"}
    usual, renamed = (selfprobe.plot(cube, rename=rename, **layout).axes for rename in (None, words))
    place = list(cube.model.values).index("smollm2-360m")
    axes = renamed[place]
    assert (axes.get_title(), axes.get_xlabel(), axes.get_ylabel()) == ("Small", "Dropout", "Log-odds, nats")
    assert_allclose(lines_of(axes)["Edited?"], lines_of(usual[place])["main"])
    dots = selfprobe.plot(cube.sel(strength=[0.2]), y="condition", rename={"coin": "Toss"}).axes[0]
    assert [label.get_text() for label in dots.get_yticklabels()] == ["main", "Toss"]


def test_it_draws_into_the_users_own_axes():
    figure, cube = Figure(), first_cell(stored("localize"), strength=None)
    left, right = figure.subplots(1, 2)
    assert selfprobe.plot(cube, measure="effect", ax=right) is figure
    assert not left.has_data()
    assert_allclose(next(iter(lines_of(right).values()))[:, 1], cube.effect.values.ravel(), atol=1e-6)
    with pytest.raises(selfprobe.InputError, match="3 panels, and ax has 2"):
        selfprobe.plot(stored("localize"), ax=[left, right])


@pytest.mark.edge
def test_a_file_is_fit_to_print():
    cube = first_cell(stored("localize"), strength=None)
    figure = selfprobe.plot(cube, "a.pdf", size="8x6cm", measure="effect")
    figure.savefig("own.pdf")
    selfprobe.plot(cube, "a.svg", measure="effect")
    assert_allclose(figure.get_size_inches() * 2.54, [8, 6])
    for pdf in (Path("a.pdf").read_bytes(), Path("own.pdf").read_bytes()):
        assert (b"/Type3" in pdf, b"/FontFile2" in pdf) == (False, True)
    assert "effect, nats" in [text.text for text in ElementTree.parse("a.svg").findall(".//{*}text")]


def test_lines_and_signs_can_be_told_apart_in_grey():
    lines = [line for line in selfprobe.plot(stored("localize")).axes[0].lines if line.get_label() != "_guide"]
    assert len({line.get_marker() for line in lines}) == len(lines) == 6
    assert (np.diff(colormaps[CENTRED](np.linspace(0, 1, 20))[:, :3] @ [0.3, 0.59, 0.11]) > 0).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("localize", {"x": "condition", "hue": "model", "select": {"strength": 0.2}, "size": "3.3x3.3"}),
        ("localize", {"measure": "effect"}),
        ("gallery/layers", {"kind": "heatmap", "measure": "effect", "size": "3.3x2.8"}),
    ],
)
def test_labels_do_not_collide_or_leave_the_page(name, options):
    figure = selfprobe.plot(stored(name), **options)
    figure.draw_without_rendering()
    texts = [*figure.texts, *figure.subfigs[0].legends]
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            texts += [
                label
                for at, label in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
                if low <= at <= high
            ]
    boxes = [(text, text.get_window_extent()) for text in texts if text.get_window_extent().width > 1]
    assert len(boxes) > 10
    assert not [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for _, box in boxes)


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
@pytest.mark.edge
def test_each_format_takes_any_label(suffix, start):
    selfprobe.plot(stored("detect").assign_coords(model=[NASTY]), f"a.{suffix}", csv="a.csv")
    assert Path(f"a.{suffix}").read_bytes().startswith(start)
    assert rows("a.csv")[0]["model"] == f"'{NASTY}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plot -o a.gif", ".png"),
        ("plot -o a.png --csv a.txt", ".csv"),
        ("plot -o a.png --kind lens", "It can show: conditions, roc"),
        ("plot -o a.png --select condition=mian", "Did you mean 'main'"),
        ("plot -o a.png --measure efect", "Did you mean 'effect'"),
        ("plot -o a.png --measure impact", "record=impact"),
        ("plot -o a.png --measure slot_shift", "It needs the same items with no edit"),
        ("plot -o a.png --x strenght", "Did you mean 'strength'"),
        ("plot -o a.png --x condition --hue condition", "two places"),
        ("plot -o a.png --x condition --pool condition", "cannot be pooled"),
        ("plot -o a.png --kind roc --measure effect", "values of its own"),
        ("plot -o a.png --size 800x600", "1.5 to 40 inches"),
        ("plot -o a.png --x strength --col condition --size 3.3x2", "no room for 7 panel"),
        ("plot -o a.png --rename mian=Main", "Did you mean 'main'"),
        ("plot -o a.png --rename main=reversed", "would both be called 'reversed'"),
        ("export -o a.csv --rows condition --rename main=Main", ".tex or .md"),
        ("export -o a.nc", ".csv or .parquet or .tex"),
        ("export -o a.tex --format trials", ".csv"),
        ("export -o a.csv --format trials --rows condition", "takes none"),
        ("export -o a.md --rows condition --columns condition", "two places"),
        ("export -o a.md --measure recall,effect", "Export it alone"),
        ("report -o a.nc", ".html"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, message):
    status, _, err = cli(*arguments.split(), path_of("detect"))
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in err


def test_a_path_does_for_a_cube(llama):
    selfprobe.run("localize", model=llama, trials=2, out="cube.nc")
    selfprobe.plot("cube.nc", "figure.svg")
    selfprobe.export(Path("cube.nc"), "cells.csv")
    assert len(Path("cells.csv").read_text().splitlines()) == 4
    assert "<svg" in Path("figure.svg").read_text()
    assert selfprobe.summarize("cube.nc")["done"] == 6


@pytest.mark.parametrize(("own", "shown"), [(0.3, [0, 0.2]), (None, [0.2])])
def test_noise_of_its_own_strength_is_an_edit_at_strength_0(llama, own, shown):
    options = {"perturbation": "noise", "noise_strength": own, "condition": "main,stated"}
    cube = selfprobe.run("localize", model=llama, trials=2, strength=[0, 0.2], **options)
    [axes] = selfprobe.plot(cube, kind="conditions").axes
    assert len(axes.collections) == len(shown), "a series of intervals for each strength that is shown"
    assert [cell.setting("strength") for cell in cells(cube) if cell.is_dosed] == sorted(shown * 2)


def test_a_check_is_drawn_with_the_intervals_that_judged_it():
    cube = selfprobe.load(RESULTS / "standard" / "granite-3.3-2b-instruct" / "localize.nc")
    main, negated = (cube.sel(condition=name) for name in ("main", "negated"))
    right, wrong = (cube.logprob.where((cube.option == cube.truth) == side).sum("option") for side in (True, False))
    odds = right - wrong
    leads = (odds.sel(condition="negated") - odds.sel(condition="main") / 4).values.ravel()
    assert (main.wording.values == negated.wording.values).all()
    means = [leads[main.wording.values.ravel() == one].mean() for one in np.unique(main.wording)]
    expected = [np.mean(means), *stats.t.interval(0.992, len(means) - 1, np.mean(means), stats.sem(means))]
    assert_allclose(numbers(cube, check="follows_the_question")[0], expected, atol=1e-4)


def test_a_check_takes_controls_from_other_cubes_and_says_what_it_lacks():
    cube = selfprobe.load(RESULTS / "standard" / "granite-3.3-2b-instruct" / "localize.nc")
    main, name = cube.sel(condition=["main"]), "exceeds_the_neutral_questions"
    rest = cube.drop_sel(condition="main").assign_coords(model=["another label"])
    assert_allclose(numbers(main, check=name, controls=rest), numbers(cube, check=name))
    assert next(iter(main.selfprobe.verdict(rest).values()))["checks"][name]["result"] == "passed"
    for options, message in (
        ({"cube": main}, "undecided. Not run: coin, nonsense"),
        ({"select": {"condition": "coin"}}, "rest on .*main"),
        ({"check": "adds_to_its_own_words"}, "at .*strength 0.2.*, on which its checks rest"),
        ({"measure": "effect"}, "values and axes of its own"),
        ({"check": "follows"}, "follows_the_question"),
        ({"check": None, "controls": rest}, "Only a check"),
    ):
        with pytest.raises(selfprobe.InputError, match=message):
            selfprobe.plot(**{"cube": cube, "check": name} | options)
