"""Whatever ends a run, the last checkpoint opens, and the same command ends in the unbroken run's cube."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import selfprobe


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has loaded torch")
@pytest.mark.slow
def test_twenty_kills_two_signals_and_a_full_disk(llama):
    script = Path(__file__).with_name("crashing.py")
    ran = subprocess.run([sys.executable, script, llama], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr[-3000:]
    seen = json.loads(ran.stdout)
    assert [one["status"] for one in seen] == [-9] * 20 + [130, 130, 1]
    assert "free some space" in ran.stderr
    assert any(one["mid_write"] for one in seen)
    done = [one["done"] for one in seen]
    assert done == sorted(set(done))
    resumed = selfprobe.run("localize", model=llama, trials=120, frame="bare", out="cube.nc")
    xr.testing.assert_allclose(resumed, selfprobe.load("unbroken.nc"), atol=1e-4)
