"""Time and memory as the work grows. Each row is a fresh process, and times are CPU times. It needs Linux.

python benchmarks/scale.py cubes     # 100,000 and 1,000,000 readings of a tiny model
python benchmarks/scale.py memory    # memory beside the weights, for real models
"""

import argparse
import importlib
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import selfprobe
from selfprobe._run.cube_run import CubeRun
from selfprobe.models.source import resolve

MEMORY: list[dict[str, Any]] = [
    {
        "model": "distilgpt2",
        "strength": "0.1:1:0.1",
        "trials": 1000,
        "perturbation": "scale",
        "frame": "bare",
        "sentence_tokens": 5,
    },
    {"model": "smollm2-1.7b", "strength": 0.2, "layer": "each", "trials": 2},
]


def resident() -> float:
    """Gigabytes that this process holds. Pages of files, which the system can drop at will, are left out."""
    [kilobytes] = re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def watched(options: dict[str, Any]) -> dict[str, float]:
    samples, done, marks, spent, checkpoint = [(0.0, resident())], [0.0], list[float](), [0.0], CubeRun._checkpoint

    def sample() -> None:
        while True:
            samples.append((done[0], resident()))
            time.sleep(0.02)

    def progress(count: int, total: int, _: str) -> None:
        done[0] = count / total
        marks.append(time.process_time())

    def timed(filling: CubeRun) -> Any:
        start, cube = time.process_time(), checkpoint(filling)
        spent[0] += time.process_time() - start
        return cube

    threading.Thread(target=sample, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, patch.object(CubeRun, "_checkpoint", timed):
        start, out = time.process_time(), Path(folder, "cube.nc")
        cube = selfprobe.run("localize", out=out, progress=progress, **options)
        seconds, size = time.process_time() - start, out.stat().st_size
    found = {"readings": int(cube.done.sum()), "seconds": seconds, "planning": marks[0] - start, "file": size / 1e6}
    quarters = {
        name: max((gb for at, gb in samples if low <= at <= low + 0.25), default=0)
        for name, low in (("first", 0), ("last", 0.75))
    }
    return found | quarters | {"checkpoints": spent[0] / seconds, "peak": max(gb for _, gb in samples)}


def apart(options: dict[str, Any]) -> dict[str, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(watched, (options,))


def cubes() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    tiny = importlib.import_module("tiny")
    print(
        "| Readings | Time | A reading | Planning | Checkpoints | Peak memory | File |\n|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        model = tiny.save(tiny.build("llama", hidden_size=16, num_attention_heads=2, num_hidden_layers=2), folder)
        for trials in (5_000, 50_000):
            one = apart(
                {"model": model, "strength": "0.02:0.4:0.02", "trials": trials, "frame": "bare", "sentence_tokens": 8}
            )
            print(
                f"| {one['readings']:,} | {one['seconds']:.0f} s | {1000 * one['seconds'] / one['readings']:.2f} ms | "
                f"{one['planning']:.0f} s | {one['checkpoints']:.1%} | {one['peak']:.2f} GB | {one['file']:.0f} MB |",
                flush=True,
            )


def memory() -> None:
    print("| Model | Trials | Weights | Peak beside them | First quarter | Last quarter |\n|---|---|---|---|---|---|")
    for options in MEMORY:
        one, weights = apart(options), 4 * resolve(options["model"], False, False).parameters / 1e9
        beside = " | ".join(f"{one[name] - weights:.2f} GB" for name in ("peak", "first", "last"))
        print(f"| {options['model']} | {one['readings']:,} | {weights:.2f} GB | {beside} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["cubes", "memory"])
    {"cubes": cubes, "memory": memory}[parser.parse_args().what]()
