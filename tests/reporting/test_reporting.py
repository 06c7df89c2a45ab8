"""Figures, tables and the report, from the reference cubes."""

import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import selfprobe
from selfprobe.analysis.cells import cells
from selfprobe.reporting.panels import KINDS

REFERENCE = Path(__file__).parents[2] / "results" / "reference"
NASTY = "=<script>alert(1)</script> $\\frac{$ & 100% _x \x1b[2J\u202e"
SUITS = {
    "grid": "icl",
    "aliases": "classify",
    "pairs": "icl",
    "layers": "layers",
    "steering": "steer",
    "dose": "doses",
    "conditions": "detect",
    "confusion": "identify",
    "roc": "detect",
    "lens": "layers",
    "equivalence": "doses",
}


def reference(name):
    return selfprobe.load(REFERENCE / f"{name}.nc")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "probe"])
def test_every_kind_draws_data_on_labelled_axes(kind):
    axes = selfprobe.plot(reference(SUITS[kind]), kind=kind).axes[0]
    assert axes.get_xlabel()
    assert axes.has_data()


def test_a_dose_curve_is_the_cubes_accuracy_with_its_band_and_chance():
    cube = reference("localize")
    [axes] = selfprobe.plot(cube, select={"model": "smollm2-1.7b", "condition": "main"}).axes
    one, (line, chance) = cube.sel(model="smollm2-1.7b", condition="main").squeeze(), axes.lines
    assert_allclose(line.get_xydata(), np.c_[one.strength, one.accuracy])
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(
        [band.min(), band.max(), chance.get_ydata()[0]], [one.accuracy_low.min(), one.accuracy_high.max(), 0.5]
    )


def test_the_heatmaps_have_dropout_across_and_noise_up():
    one = reference("icl").sel(pairs=[1])
    maps = [axes.collections[0].get_array() for axes in selfprobe.plot(one).axes if axes.get_title()]
    main, swapped = one.accuracy.squeeze().transpose("condition", "noise_strength", "strength").values
    assert_allclose(maps, [main, swapped, main - swapped])


def test_the_roc_curve_encloses_the_auroc():
    cube = reference("detect").sel(condition="main")
    false, hits = selfprobe.plot(cube, kind="roc").axes[0].lines[0].get_data()
    assert np.trapezoid(hits, false) == pytest.approx(selfprobe.summarize(cube)["cells"][0]["scores"]["auroc"])


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_each_format_takes_any_label(suffix, start):
    selfprobe.plot(reference("detect").assign_coords(model=[NASTY]), f"a.{suffix}")
    assert Path(f"a.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plot -o a.gif", ".png"),
        ("plot -o a.png --kind lens", "It can show: conditions, roc"),
        ("plot -o a.png --select condition=mian", "Did you mean 'main'"),
        ("export -o a.nc", ".csv or .tex"),
        ("export -o a.tex --format trials", ".csv"),
        ("report -o a.nc", ".html"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, message):
    status, _, err = cli(*arguments.split(), REFERENCE / "detect.nc")
    assert (status, message in err, list(Path().iterdir())) == (2, True, [])


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "each", "mean"), [("layers", "correct", "accuracy"), ("steer", "concept_hit", "hit_rate")]
)
def test_tidy_rows_give_back_the_cubes_figures(name, each, mean):
    cube = reference(name).assign_coords(model=[NASTY])
    selfprobe.export(cube, "cells.csv")
    selfprobe.export(cube, "trials.csv", format="trials")
    assert_allclose([float(row[mean]) for row in rows("cells.csv")], cube[mean].values.ravel())
    assert_allclose([float(row[each]) for row in rows("trials.csv")], cube[each].values.ravel())
    assert {row["model"] for row in rows("cells.csv") + rows("trials.csv")} == {f"'{NASTY}"}


def test_latex_escapes_labels():
    cube = reference("classify").assign_coords(alias=["a_b", "\\input{x}", "[50%] & $"])
    selfprobe.export(cube, "a.tex")
    text = Path("a.tex").read_text()
    assert all(one in text for one in (r"a\_b", r"\textbackslash{}input\{x\}", r"{[}50\%{]} \& \$"))
    assert {len(re.findall(r"(?<!\\)&", line)) for line in text.splitlines() if line.endswith("\\\\")} == {6}


def test_the_report_is_one_file_in_which_text_stays_text():
    reports = reference("steer").isel(concept=[0]).assign_coords(model=[NASTY])
    reports.completion.values[:] = "</pre><img src=x onerror=alert(2)>"
    selfprobe.report([reference("identify").sel(answer=["word"], condition=["concept", "stated"]), reports], "a.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(page := Path("a.html").read_text(encoding="utf-8"))
    links = [value for _, attributes in tags for name, value in attributes if name in ("src", "href")]
    assert links
    assert all(link.startswith(("data:image/svg", "#")) for link in links)
    assert "script" not in dict(tags)
    assert reports.completion.values.flat[0] in texts
    assert not {"\x1b", "\u202e"} & set(page)
    assert reference("identify").sel(answer=["word"]).selfprobe.verdict()["smollm2-360m"]["reason"] in texts


def lines_of(axes):
    return [line.get_xydata() for line in axes.lines if line.get_linestyle() != "--"]


def first_cell(cube, **labels):
    """Selections that leave one label of every dimension but those given, at the greatest strength."""
    dims = [dim for dim in cube.done.dims if dim != "trial"]
    return {dim: [cube[dim].values.tolist()[-1 if dim == "strength" else 0]] for dim in dims} | {
        dim: cube[dim].values.tolist() if wanted is None else wanted for dim, wanted in labels.items()
    }


@pytest.mark.parametrize(
    ("kind", "dim", "column"),
    [
        ("pairs", "pairs", 1),
        ("layers", "layer", 1),
        ("steering", "strength", 1),
        ("aliases", "alias", 0),
        ("conditions", "condition", 0),
    ],
)
def test_a_curve_or_a_row_of_dots_is_the_cubes_own_rate(kind, dim, column):
    cube = reference(SUITS[kind])
    cube = cube.sel(first_cell(cube, **{dim: None}))
    [drawn] = lines_of(selfprobe.plot(cube, kind=kind).axes[0])
    assert len(drawn) > 1
    assert_allclose(drawn[:, column], cube["hit_rate" if "completion" in cube else "accuracy"].squeeze())


def test_the_lens_ends_at_the_cubes_effect():
    cube = reference("layers")
    cube = cube.sel(first_cell(cube))
    [drawn] = lines_of(selfprobe.plot(cube, kind="lens").axes[0])
    assert_allclose(drawn[-1], [cube.n_layers.item() - 1, cube.effect.item()], atol=1e-4)


def test_the_roc_curve_and_the_confusion_matrix_are_those_of_the_summary():
    detect, identify = (cube.sel(first_cell(cube)) for cube in map(reference, ("detect", "identify")))
    [drawn] = lines_of(selfprobe.plot(detect, kind="roc").axes[0])
    assert_allclose(np.trapezoid(drawn[:, 1], drawn[:, 0]), selfprobe.summarize(detect)["cells"][0]["scores"]["auroc"])
    matrix = selfprobe.plot(identify, kind="confusion").axes[0].collections[0].get_array()
    assert_allclose(np.diag(matrix[::-1]).mean(), identify.accuracy.item())


def test_the_map_of_doses_is_drawn_as_it_is_computed():
    cube = reference("doses")
    drawn = lines_of(selfprobe.plot(cube, kind="equivalence").axes[0])[-1]
    assert_allclose(drawn[:, 1], cube.selfprobe.dose_map().impact.squeeze().dropna("strength"))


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
