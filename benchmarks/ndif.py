"""Times a default localize run on the NDIF test server beside the same run here, and counts its traffic.

tests/ndif/stack run python benchmarks/ndif.py                   # trusted
STACK_SANDBOX=1 tests/ndif/stack run python benchmarks/ndif.py   # sandboxed
"""

import argparse
import os
import statistics
import time
from typing import Any
from unittest.mock import patch

import torch
from nnsight.intervention.backends.remote import RemoteBackend

import selfprobe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def timed(**options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    cube = selfprobe.run("localize", model=MODEL, **options)
    return time.perf_counter() - start, cube.logprob


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    if not os.environ.get("SELFPROBE_TEST_STACK"):
        raise SystemExit("Run this under `tests/ndif/stack run`, so that it cannot load a shared service.")
    for remote in (True, False):  # the server deploys the model, and both sides warm up
        timed(trials=2, remote=remote)
    with (
        patch.object(RemoteBackend, "_post", autospec=True, side_effect=RemoteBackend._post) as post,
        patch.object(RemoteBackend, "finalize", autospec=True, side_effect=RemoteBackend.finalize) as finalize,
    ):
        rounds = [
            [timed(trials=asked.trials, seed=seed, remote=remote) for remote in (False, True)]
            for seed in range(asked.rounds)
        ]
    here, there = (statistics.median(one[side][0] for one in rounds) for side in (0, 1))
    gap = max(float(abs(local[1] - remote[1]).max()) for local, remote in rounds)
    sent, received = (sum(len(call.args[-1]) for call in one.call_args_list) / asked.rounds for one in (post, finalize))
    mode = "sandboxed" if os.environ.get("STACK_SANDBOX") == "1" else "trusted"
    print(f"{MODEL}, {mode}, {torch.get_num_threads()} threads, {asked.trials} trials, median of {asked.rounds}")
    print(f"local {here:.1f} s; remote {there:.1f} s; {there / here:.2f}x; largest difference {gap:.1e}")
    print(
        f"{post.call_count / asked.rounds:g} jobs; {sent / 1000:.0f} kB out (with code), {received / 1000:.0f} kB back"
    )


if __name__ == "__main__":
    main()
