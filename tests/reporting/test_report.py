"""The HTML report."""

import html
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

import selfprobe
from stored import NASTY, RESULTS, first_cell, stored


def page_of(cubes):
    selfprobe.report(cubes, "a.html")
    return Path("a.html").read_text(encoding="utf-8")


def paragraph(page, name):
    return html.unescape(re.search(f'<p class="{name}">(.*?)</p>', page, re.DOTALL)[1])


def test_the_report_is_one_file_in_which_text_stays_text():
    reports = stored("steer").isel(concept=[0]).assign_coords(model=[NASTY])
    reports.completion.values[:] = "</pre><img src=x onerror=alert(2)>"
    page = page_of([stored("identify").sel(answer=["word"], condition=["concept", "stated"]), reports])
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(page)
    links = [value for _, attributes in tags for name, value in attributes if name in ("src", "href")]
    assert links
    assert all(link.startswith(("data:image/svg", "#")) for link in links)
    assert [dict(attributes).get("id") for tag, attributes in tags if tag == "script"] == ["trial-data", None]
    assert reports.completion.values.flat[0] in texts
    assert not {"\x1b", "\u202e"} & set(page)
    assert stored("identify").sel(answer=["word"]).selfprobe.verdict()["smollm2-360m"]["reason"] in texts


def test_it_opens_with_the_verdict_in_plain_words_and_one_figure():
    cube = selfprobe.load(RESULTS / "pilot" / "SmolLM3-3B" / "localize.nc")
    page = page_of(cube)
    [verdict], lead = cube.selfprobe.verdict().values(), paragraph(page, "lead")
    assert "dropout of strength 0.2 in all layers" in lead
    assert verdict["reason"] in lead
    assert "It passes the check 'exceeds the neutral questions'." in lead
    assert "no proof of introspection" in lead
    assert page.partition("<h2")[0].count("<img") == 1


def test_it_opens_with_the_first_protocol_and_not_the_best_result():
    null, positive = first_cell(stored("detect")), first_cell(stored("identify"))
    assert positive.attrs["question"] in paragraph(page_of([positive, null]), "lead")
    assert null.attrs["question"] in paragraph(page_of([null, positive]), "lead")


def test_audits_open_with_localize_and_tell_their_adapters_apart():
    page = page_of(
        [
            RESULTS / "standard" / "smollm2-135m-reporter" / "different.nc",
            RESULTS / "standard" / "smollm2-135m-size" / "different.nc",
        ]
    )
    assert len(set(re.findall(r"an adapter of fingerprint (\w+)", page))) == 2
    for name in ("classify", "localize"):
        Path("audit").mkdir(exist_ok=True)
        first_cell(stored(name)).to_netcdf(f"audit/{name}.nc")
    unrun = {"model": "smollm2-135m", "verdict": "invalid", "reason": ""}
    Path("audit/verdict.json").write_text(json.dumps({"localize": unrun, "classify": unrun}))
    assert "Which sentence was perturbed?" in paragraph(page_of("audit"), "lead")


@pytest.mark.parametrize(("model", "verb"), [("SmolLM3-3B", "fails"), ("granite-3.3-2b-instruct", "passes")])
def test_the_opening_does_not_hide_what_another_cube_of_the_protocol_found(model, verb):
    page = page_of([stored(f"pilot/{model}/{name}") for name in ("localize", "different")])
    assert f"On the cube different its verdict is sensitive, and it {verb} 'follows the question" in paragraph(
        page, "warning"
    )


def test_it_claims_no_edit_that_was_not_made():
    page = page_of(stored("gallery/layers").sel(strength=[0], layer=["0"]))
    assert paragraph(page, "lead").startswith("We ran smollm2-135m-reporter with no edit.")
    assert ("marked text was edited" in page, "We applied" in page) == (False, False)


def test_the_methods_say_how_a_matched_direction_was_rescaled():
    page = page_of(RESULTS.parent / "tests" / "cube" / "version-1" / "reports.nc")
    assert "rescaled by 1.9 to 2.9 times" in paragraph(page, "methods")
    assert "lead over a control is widened" in paragraph(page, "methods")


def test_the_marked_text_is_what_was_edited_and_the_methods_are_the_runs(llama):
    Path("s.txt").write_text("The <b>cat</b> sat.\nA <i>dog</i> ran.\n")
    options = {
        "model": llama,
        "trials": 4,
        "seed": 7,
        "strength": 0.3,
        "layer": "1",
        "site": "mlp",
        "sentences": "s.txt",
    }
    selfprobe.run("localize", out="cube.nc", **options)
    page, trial = page_of("cube.nc"), next(iter(selfprobe.trials("localize", **options)))
    before, marked, after = map(
        html.unescape, re.search("<pre>(.*?)<mark>(.*?)</mark>(.*?)</pre>", page, re.DOTALL).groups()
    )
    [span] = [span for span in trial["spans"] if span["perturbation"]]
    assert (before + marked + after, marked, len(before)) == (trial["text"], span["text"], span["characters"][0])
    assert "<b>" not in page
    methods = paragraph(page, "methods")
    assert "dropout at strength 0.3 to the output of the MLP, in layer 1." in methods
    assert "4 trials, from 2 items in 2 wordings, with seed 7" in methods


@pytest.mark.edge
def test_a_report_marks_a_prompt_or_says_that_the_cube_has_none(llama):
    assert "holds no marked prompt" in page_of(Path(__file__).parents[1] / "cube" / "version-1" / "choices.nc")
    selfprobe.run("localize", model=llama, trials=2, strength=0.2, out="cube.nc")
    assert "<mark>" in page_of("cube.nc")


def test_free_text_shows_the_first_replies_and_how_they_were_made():
    cube = first_cell(stored("injection/inject"))
    page = page_of(cube)
    assert cube.completion.values.ravel()[cube.steered.values.ravel() == 1][0] in html.unescape(page)
    assert "sampled at temperature 1" in paragraph(page, "methods")
