"""What a release wrote opens in every later one. The files in version-1/ are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import selfprobe
from selfprobe.cube import storage
from selfprobe.cube.schema import roles

FOLDER = Path(__file__).with_name("version-1")
CUBES = ["choices", "reports", "graded", "imported", "shard-0", "audit/detect"]


@pytest.mark.parametrize("name", CUBES)
@pytest.mark.edge
def test_a_version_1_cube_opens_whole_scores_as_it_did_and_can_be_saved(name):
    path = FOLDER / f"{name}.nc"
    cube, released = selfprobe.load(path), xr.load_dataset(path)
    assert (released.format_version, cube.format_version, bool(released.done.any())) == (1, 2, True)
    for variable in released.variables:
        np.testing.assert_array_equal(cube.sel(trial=released.trial)[variable], released[variable])
    for again in (selfprobe.score(cube), selfprobe.merge([path, path])):
        xr.testing.assert_allclose(again[list(cube.data_vars)], cube[list(cube.data_vars)])
    storage.save(cube, Path("again.nc"))
    xr.testing.assert_identical(selfprobe.load("again.nc"), cube)


@pytest.mark.parametrize("name", ["choices", "graded"])
@pytest.mark.edge
def test_it_is_plotted_exported_and_reported(name, cli):
    for command, out in (("plot", "c.svg"), ("export", "c.csv"), ("report", "c.md")):
        assert cli(command, FOLDER / f"{name}.nc", "-o", out)[0] == 0


SLICES = {
    "one model": lambda cube: cube.isel(model=0),
    "one strength": lambda cube: cube.isel(strength=-1),
    "squeezed": lambda cube: cube.squeeze(),
    "transposed": lambda cube: cube.transpose("trial", ...),
}


@pytest.mark.parametrize(("name", "how"), [*(("audit/detect", how) for how in SLICES), ("graded", "squeezed")])
def test_a_slice_of_it_is_that_slice_of_the_whole(name, how):
    path = FOLDER / f"{name}.nc"
    opened, wanted = (SLICES[how](read(path)) for read in (xr.load_dataset, selfprobe.load))
    opened.to_netcdf("slice.nc")
    saved = selfprobe.load("slice.nc")
    for variable in ("prompt", "span_strength", "span_start"):
        np.testing.assert_array_equal(saved[variable].squeeze(), wanted[variable].squeeze())
    assert saved.selfprobe.verdict() == opened.selfprobe.verdict() == wanted.selfprobe.verdict()
    assert selfprobe.score(opened).n_items.shape == opened.n_items.shape


def test_its_reports_get_the_strength_of_their_own_perturbation():
    released = xr.load_dataset(FOLDER / "graded.nc").assign_coords(noise_strength=0.5)
    released.attrs["prompts"] = released.prompts.replace('"perturbation": "concept"', '"perturbation": "noise"')
    cube = selfprobe.score(released).sel(condition="concept")
    assert (set(cube.span_perturbation.values.flat), cube.span_strength.max()) == ({"", "noise"}, 0.5)


def test_it_gets_the_roles_and_settings_that_it_did_not_record():
    cube = selfprobe.load(FOLDER / "choices.nc")
    assert (roles(cube)["main"], roles(cube)["negated"], roles(cube)["stated"]) == ("main", "reversal", "positive")
    assert (cube.temperature, cube.heads) == (0, "all")


def test_its_shards_merge_and_have_the_real_strengths_of_their_doses():
    cube = selfprobe.merge([FOLDER / "shard-0.nc", FOLDER / "shard-1.nc"])
    assert cube.done.all()
    for kind in ("dropout", "noise"):
        real = cube.span_strength.sel(perturbation=kind).max(["trial", "span"]).squeeze()
        assert real.values.tolist() == [cube[f"{kind}_lower"].item(), cube[f"{kind}_upper"].item()]


def test_it_is_not_grown_and_merges_only_with_its_like(llama):
    shutil.copy(FOLDER / "shard-0.nc", "old.nc")
    with pytest.raises(selfprobe.InputError, match="from an earlier release"):
        selfprobe.run("localize", model=llama, trials=8, out="old.nc")
    assert Path("old.nc").read_bytes() == (FOLDER / "shard-0.nc").read_bytes()
    with pytest.raises(selfprobe.InputError, match="format"):
        selfprobe.merge(["old.nc", selfprobe.run("localize", model=llama, trials=2)])
    for attribute in ({"study_edition": 2}, {"corrections": json.dumps({"m": ["prompts"]})}):
        xr.load_dataset(FOLDER / "shard-1.nc").assign_attrs(attribute).to_netcdf("other.nc")
        with pytest.raises(selfprobe.InputError, match=r"edition|corrected"):
            selfprobe.merge(["old.nc", "other.nc"])


def test_version_1_doses_are_read(llama):
    shutil.copytree(llama, "m")
    options = {"model": "m", "strength": 0.5, "trials": 2}
    with pytest.raises(selfprobe.InputError, match="The model does not answer the question"):
        selfprobe.run("localize", doses=FOLDER / "doses.json", **options)
    doses = json.loads((FOLDER / "doses.json").read_text())
    doses["models"]["m"]["dropout"] |= {"usable": True, "lower": {"value": 0.1}, "upper": {"value": 0.3}}
    Path("doses.json").write_text(json.dumps(doses))
    assert selfprobe.run("localize", doses="doses.json", **options).span_strength.max() == 0.2
    Path("typed.json").write_text('{"models": {"m": {"dropout": {"lower": 0.1, "upper": 0.3}}}}')
    by_path = options | {"model": Path("m").absolute()}
    assert selfprobe.run("localize", doses="typed.json", **by_path).span_strength.max() == 0.2


def test_a_version_1_audit_is_reported_and_not_continued(llama, cli):
    shutil.copytree(FOLDER / "audit", "audit")
    shutil.copytree(llama, "m")
    assert cli("report", "audit", "-o", "table.md")[0] == 0
    [verdict] = selfprobe.load("audit/detect.nc").selfprobe.verdict().values()
    assert verdict["verdict"] == json.loads(Path("audit/verdict.json").read_text())["detect"]["verdict"]
    with pytest.raises(selfprobe.InputError, match="earlier release"):
        selfprobe.audit("m", strength=0.2, trials=4, out="audit")


@pytest.mark.edge
def test_text_is_stored_compactly_and_plain_xarray_reads_it_back(llama):
    cube = selfprobe.run("localize", model=llama, strength=0.2, trials=2, condition="main,negated")
    cube = cube.isel(trial=[0, 1] * 500).assign_coords(trial=np.arange(1000)).drop_encoding()
    cube["prompt"] = cube.prompt + " é漢" * 20
    assert (cube.span_concept == "").all()
    storage.save(cube, Path("cube.nc"))
    xr.testing.assert_identical(xr.load_dataset("cube.nc"), cube)
    assert (cube.prompt.encoding, Path("cube.nc").stat().st_size < 300_000) == ({}, True)
