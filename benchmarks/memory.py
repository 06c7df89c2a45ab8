"""The peak resident memory of whole `selfprobe run` processes, with loading and the pages of mapped files."""

import argparse
import os
import subprocess
import sys
import tempfile

MODELS = {"HuggingFaceTB/SmolLM2-1.7B-Instruct": 5.5, "HuggingFaceTB/SmolLM3-3B": 8.5}
"""Each with its goal in GB."""


def peak(model: str, trials: int) -> float:
    """Gigabytes, on Linux."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "selfprobe_cli", "run", "localize", "--model", model, "--device", "cpu"]
        command += ["--dtype", "float32", "--strength", "0.1:0.5:0.1", "--trials", str(trials), "-o", "cube.nc"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"The run of {model} failed.")
    return usage.ru_maxrss * 1024 / 1e9


def table(trials: int) -> None:
    print("| Model | Peak memory | Goal |\n|---|---|---|")
    for model, goal in MODELS.items():
        print(f"| {model} | {peak(model, trials):.1f} GB | {goal} GB |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8, help="at each of five strengths; 8 fill several batches")
    table(parser.parse_args().trials)
