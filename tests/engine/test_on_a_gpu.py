"""A real GPU gives what the CPU gives."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import selfprobe
import tiny
from every_run import BARE, RUNS

pytestmark = pytest.mark.gpu


def same_as_on_the_cpu(protocol, **options):
    wanted, found = (selfprobe.run(protocol, device=device, **options) for device in ("cpu", "cuda:0"))
    assert (found.device.item(), found.sharing.item()) == ("cuda:0", wanted.sharing.item())
    xr.testing.assert_allclose(found.reset_coords(drop=True), wanted.reset_coords(drop=True), atol=1e-3)


@pytest.mark.parametrize("run", RUNS)
def test_each_kind_of_run(folder_of, run):
    family, protocol, options = RUNS[run]
    same_as_on_the_cpu(protocol, model=folder_of(family), **options)


def test_attribution(llama):
    same_as_on_the_cpu("localize", model=llama, heads=1, record="attribution", **BARE)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_each_family(folder_of, family):
    same_as_on_the_cpu("localize", model=folder_of(family), condition="main,negated", **BARE)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_in_half_precision_each_family_is_about_as_near_to_float32_as_on_the_cpu(folder_of, family):
    options = {"model": folder_of(family), "strength": 0.3, "trials": 16}
    exact = selfprobe.run("localize", device="cpu", dtype="float32", **options).logprob.values
    cpu, gpu = (selfprobe.run("localize", device=on, dtype="bfloat16", **options) for on in ("cpu", "cuda:0"))
    cpu_error, gpu_error = (np.median(abs(cube.logprob.values - exact)) for cube in (cpu, gpu))
    assert gpu_error <= 3 * cpu_error


@pytest.mark.parametrize(("dtype", "allowed"), [("float32", 1e-3), ("bfloat16", 0.05), ("float16", 0.05)])
def test_training_has_the_cpus_losses(llama, dtype, allowed):
    options = {"model": llama, "steps": 4, "trials": 2, "learning_rate": 0.01}
    selfprobe.train("localize", out="cpu", device="cpu", dtype="float32", **options)
    selfprobe.train("localize", out="gpu", device="cuda:0", dtype=dtype, **options)
    wanted, found = (json.loads(Path(folder, "training.json").read_text())["losses"] for folder in ("cpu", "gpu"))
    assert found == pytest.approx(wanted, rel=allowed)
