"""The commands in the manual work as they are printed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import findings
import selfprobe
from stored import RESULTS

DOCS = RESULTS.parent / "docs"


def follow(page, *changes):
    """Save each of a page's named Python files, and run its shell blocks in order."""
    text = (DOCS / page).read_text()
    for name, code in re.findall(r"```python\n# (\S+\.py)\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(code)
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    for old, new in changes:
        assert old in script
        script = script.replace(old, new)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    return text, done.stdout


@pytest.mark.slow
def test_the_tutorial_gives_what_it_says():
    text, printed = follow("tutorial.md")
    shown = re.findall(r"^0(?:\.\d)? +([\d.]+% \[\d+, \d+\])", text, re.MULTILINE)
    assert len(shown) == 6
    assert all(accuracy in printed for accuracy in shown)
    verdicts = selfprobe.load("controls.nc").selfprobe.verdict().values()
    assert [verdict["verdict"] for verdict in verdicts] == ["sensitive", "sensitive"]
    assert [[check["result"] for check in verdict["checks"].values()] for verdict in verdicts] == [
        ["passed", "passed", "undecided", "undecided", "undecided"],
        ["failed", "failed", "undecided", "undecided", "undecided"],
    ]
    assert all(Path(name).stat().st_size for name in ("report.html", "trials.png", "controls.md", "harder.png"))
    of_controls = printed.split("Cube: ")[1]
    assert of_controls.count("Verdict on") == 2
    assert len(of_controls.splitlines()) < 2 * 30
    assert "With no edit: It answered" in printed
    assert "Mixed Linear Model" in printed


@pytest.mark.slow
def test_a_short_form_of_the_page_on_routes_finds_heads_that_carry_the_report():
    follow(
        "routes.md",
        ("--trials 32", "--trials 4"),
        ("--trials 80", "--trials 20"),
        ("--layer each", "--layer 0,9"),
        ("3:29:2", "3,residual@29"),
    )
    [verdict] = selfprobe.load("cut.nc").selfprobe.verdict().values()
    named, *drawn = (one["removed"] for one in verdict["interventions"].values())
    assert named["low"] > 0.5 > max(one["high"] for one in drawn)
    assert all(Path(f"{name}.svg").stat().st_size for name in ("felt", "route", "ranks", "cut"))


def test_the_manual_shows_the_trace_that_runs():
    shown = re.search(r"def trace\(model, batch\):\n(.*?)```", (DOCS / "traces.md").read_text(), re.DOTALL)[1]
    assert (DOCS.parent / "protocols/traces/in_place.py").read_text().endswith(shown)


@pytest.mark.parametrize("page", findings.PAGES, ids=lambda page: page.name)
def test_the_findings_are_those_of_the_stored_cubes(page):
    text = page.read_text(encoding="utf-8")
    emptied, places = re.subn(r"(<!-- from the cubes: \w+ -->).*?(<!-- end -->)", r"\1\2", text, flags=re.DOTALL)
    assert places > 0
    assert findings.filled(emptied) == text


def words_in(picture):
    """A picture's labels, ticks and note. Where they stand depends on the machine's fonts."""
    return sorted("".join(text.itertext()) for text in ElementTree.parse(picture).findall(".//{*}text"))


@pytest.mark.slow
def test_the_gallerys_commands_draw_its_pictures(monkeypatch, cli):
    for folder in ("gallery", "pilot", "reference"):
        shutil.copytree(RESULTS / folder, folder, ignore=shutil.ignore_patterns("*.svg", "*.tex", "*.csv"))
    monkeypatch.chdir("gallery")
    text = (DOCS / "gallery.md").read_text()
    for command in re.findall(r"^selfprobe (.*)", text, re.MULTILINE):
        status, _, err = cli(*shlex.split(command))
        assert status == 0, err
    pictures = set(re.findall(r"gallery/(\w+\.svg)", text))
    for name in pictures:
        assert words_in(Path(name)) == words_in(RESULTS / "gallery" / name), name
    assert (
        pictures
        == {path.name for path in Path().glob("*.svg")}
        == {path.name for path in RESULTS.glob("gallery/*.svg")}
    )
    assert Path("hits.tex").read_text() == (RESULTS / "gallery" / "hits.tex").read_text()
    pd.testing.assert_frame_equal(pd.read_csv("column.csv"), pd.read_csv(RESULTS / "gallery" / "column.csv"))


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["standard", "exploratory"])
def test_the_findings_pictures_are_those_of_the_stored_cubes(folder):
    shutil.copytree(RESULTS / folder, folder, ignore=shutil.ignore_patterns("*.svg"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run([f"{folder}/draw.sh"], check=True, env=os.environ | {"PATH": path})
    shown = set(re.findall(rf"{folder}/(\w+\.svg)", (DOCS / "findings.md").read_text()))
    assert shown == {picture.name for picture in Path(folder).glob("*.svg")}
    for name in shown:
        assert words_in(Path(folder, name)) == words_in(RESULTS / folder / name), name
