"""Runs under CUDA's rules. test_gpu_traps.py starts this file in a process of its own."""

import threading

import pytest
import torch
import xarray as xr

import selfprobe
import tiny
from every_run import BARE, EVERY_READING, INJECTED, RUNS
from pretend_cuda import pretend
from selfprobe.engine import local
from selfprobe.engine.traced import edits, readings
from selfprobe.models import hardware


@pytest.fixture(autouse=True)
def _on_the_cpu():
    """In place of conftest's."""


def split(family, monkeypatch):
    """Have layer 0 on one GPU, and the later ones on another."""
    module = tiny.build(family)
    stack = next(name for name, part in module.named_modules() if isinstance(part, torch.nn.ModuleList))
    parts = [name for name, _ in module.named_modules() if name.rpartition(".")[0] in (stack, stack.rpartition(".")[0])]
    late = [name for name in parts if name.startswith(f"{stack}.") and name != f"{stack}.0"]
    placed = {name: f"cuda:{int(name in late)}" for name in [*parts, "lm_head"] if name != stack}
    monkeypatch.setattr(hardware, "device_map", lambda *_: placed)


@pytest.mark.parametrize("gpus", [1, 2])
@pytest.mark.parametrize("run", RUNS)
def test_a_run_gives_the_cpus_readings(folder_of, monkeypatch, run, gpus):
    family, protocol, options = RUNS[run]
    wanted = selfprobe.run(protocol, model=folder_of(family), device="cpu", **options)
    if gpus > 1:
        split(family, monkeypatch)
    with pretend(gpus):
        found = selfprobe.run(protocol, model=folder_of(family), **options)
    assert (found.device.item(), found.sharing.item()) == ("cuda:0+cuda:1"[: 7 * gpus - 1], wanted.sharing.item())
    xr.testing.assert_allclose(found.reset_coords(drop=True), wanted.reset_coords(drop=True), atol=1e-3)


def waits_of_a_batch(model, protocol, **options):
    """The most in any batch of a run."""
    counts, run_task = [], local.run_task

    def counted(*arguments):
        before, found = machine.waits, run_task(*arguments)
        counts.append(machine.waits - before)
        return found

    with pretend() as machine, pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "run_task", counted)
        selfprobe.run(protocol, model=model, **options)
    return max(counts)


@pytest.mark.parametrize(
    ("protocol", "options", "most"),
    [("localize", BARE, 25), ("localize", BARE | {"record": EVERY_READING}, 50), ("inject", INJECTED, 110)],
)
def test_the_hosts_waits_grow_with_neither_the_trials_nor_the_layers(llama, protocol, options, most):
    deeper = tiny.save(tiny.build("llama", num_hidden_layers=6), "deeper")
    few, many = (waits_of_a_batch(model, protocol, **options | {"trials": n}) for model, n in ((llama, 2), (deeper, 8)))
    assert many <= few <= most


def test_a_planted_wait_and_a_planted_tensor_of_the_host_are_caught(llama, monkeypatch):
    usual, edited = waits_of_a_batch(llama, "localize", **BARE), edits.edited
    monkeypatch.setattr(edits, "edited", lambda *given: edited(*given) * bool(given[-1].isfinite().all()))
    assert waits_of_a_batch(llama, "localize", **BARE) == usual + 2 * 3
    monkeypatch.setattr(readings, "padded", lambda _: torch.zeros(2, 2, 1, dtype=torch.long).as_subclass(Stays))
    with pretend(), pytest.raises(selfprobe.RunError, match="same device"):
        selfprobe.run("localize", model=llama, **BARE)


class Stays(torch.Tensor):
    def to(self, *_):
        return self.as_subclass(torch.Tensor)


@pytest.mark.parametrize("more", [{}, {"think": 2}], ids=str)
def test_running_out_of_memory_halves_the_batches_and_a_thread_prepares_the_next(llama, monkeypatch, caplog, more):
    options, threads, task_for = BARE | {"trials": 24, "model": llama} | more, set(), local.task_for
    wanted = selfprobe.run("localize", device="cpu", **options)
    monkeypatch.setattr(local, "task_for", lambda *given: threads.add(threading.current_thread()) or task_for(*given))

    def tighten(done, total, state):
        machine.largest = 2**19 if state == "running" else machine.largest

    with pretend() as machine:
        found = selfprobe.run("localize", progress=tighten, **options)
    assert "Out of memory; going on" in caplog.text
    assert len(threads) == 2
    xr.testing.assert_allclose(found.logprob.variable, wanted.logprob.variable, atol=1e-4)


def test_a_gpu_that_cannot_be_asked_counts_as_full(llama):
    with pretend(gpus=2) as machine:
        machine.busy.add(0)
        assert selfprobe.run("localize", model=llama, **BARE).device.item() == "cuda:1"
