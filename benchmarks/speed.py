"""Times selfprobe beside the plain loop, and prints the table of docs/measurements.md. Use a quiet machine.

Both sides get the same prompts, weights, dtype and threads in one process, take turns, and leave out
loading. No strength is 0 and each round has a new seed. A trial costs the loop the same however many
there are, so it is timed on a random sample of them.

    python benchmarks/speed.py                          # the five rows, and the 1.7B model's share of the peak
    python benchmarks/speed.py --device cuda            # random weights of 1B and 8B shapes, in bfloat16
    python benchmarks/speed.py --only sweep --profile   # where the time goes
"""

import argparse
import copy
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from nnsight import TransformersModel
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.pytorch_utils import Conv1D

import loops
import selfprobe
from selfprobe.allocator import reuse_memory
from selfprobe.design.perturbations import gaussian
from selfprobe.diagnostics.hook_loop import forced_choice
from selfprobe.diagnostics.random_models import SHAPES, random_model, tokenizer
from selfprobe.engine.traced.randomness import uniform
from selfprobe.engine.traced.types import TrialView
from selfprobe.hashing import number

SMALL, LARGE, GPT2 = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "openai-community/gpt2",
)
SWEEP: dict[str, Any] = {"protocol": "localize", "strength": [0.1, 0.2, 0.3, 0.4, 0.5], "trials": 64}


@dataclass(frozen=True)
class Row:
    title: str
    model: str
    options: dict[str, Any]
    target: float | None
    sample: int = 40


ROWS = {
    "sweep": Row("`localize`, 5 strengths x 64 trials, 135M", SMALL, SWEEP, 3),
    "questions": Row("the same, four questions", SMALL, SWEEP | {"condition": "main,negated,coin,preference"}, 5),
    "layers": Row(
        "`localize --layer each`, 16 trials", SMALL, SWEEP | {"strength": 0.2, "layer": "each", "trials": 16}, 5
    ),
    "icl": Row(
        "`icl`, 3 pairs, `main,swapped`, 2 strengths x 16 trials",
        SMALL,
        {"protocol": "icl", "pairs": 3, "condition": "main,swapped", "strength": [0.1, 0.2], "trials": 16},
        2.5,
        16,
    ),
    "steer": Row(
        "`steer` `report`, gpt2, 64 completions",
        GPT2,
        {"protocol": "steer", "concept": "ocean", "condition": "concept,random", "strength": 0.5, "trials": 32},
        6,
        4,
    ),
    "large": Row("`localize`, 5 strengths x 4 trials, 1.7B", LARGE, SWEEP | {"trials": 4}, None, 4),
}
GPU_ROWS = {
    name: Row(f"`localize`, 5 strengths x 64 trials, {name} shape", name, SWEEP, target)
    for name, target in (("1B", 10), ("8B", 4))
}


class Pair:
    """One set of weights under two sets of modules, since nnsight's instruments would slow the loop."""

    def __init__(self, name: str, device: str) -> None:
        if name in SHAPES:
            self.tokenizer, self.plain = tokenizer(), random_model(name, device, torch.bfloat16)
        else:
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.plain = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
        wrapped = copy.deepcopy(self.plain, {id(one): one for one in self.plain.parameters()})
        self.flops = 0
        for module in wrapped.modules():
            if isinstance(module, torch.nn.Linear | Conv1D):
                module.register_forward_hook(self._count)
        self.model = TransformersModel(wrapped, tokenizer=self.tokenizer, task="text-generation", device=device)

    def _count(self, module: Any, _: Any, output: Any) -> None:
        self.flops += 2 * module.weight.numel() * output.shape[:-1].numel()


pair_of = lru_cache(1)(Pair)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start, found = time.perf_counter(), work()
    return time.perf_counter() - start, found


def peak_rate(module: Any) -> float:
    """FLOPs a second: the best of four large matrix products."""
    sizes = (2000, 576, 1536) if module.device.type == "cpu" else (8192, 8192, 8192)
    a, b, out = (
        torch.rand(sizes[i], sizes[j], dtype=module.dtype, device=module.device) for i, j in ((0, 1), (2, 1), (0, 2))
    )
    return 2 * a.numel() * len(b) / min(timed(lambda: float(torch.mm(a, b.T, out=out)[0, 0]))[0] for _ in range(4))


def choice_loop(pair: Pair, cube: Any, trials: list[TrialView], sample: int, seed: int) -> tuple[float, float]:
    """Seconds a trial, and the largest difference in a reading where the loop is given the same draws."""
    every = [
        (one, float(strength), layer) for one in trials for strength in cube.strength for layer in cube.layer.values
    ]
    chosen = random.Random(seed).sample(every, min(sample, len(every)))
    seconds, _ = timed(lambda: [forced_choice(pair.plain, *one) for one in chosen])
    gaps = [
        forced_choice(pair.plain, one, strength, layer, seed).numpy()
        - cube.logprob.sel(strength=strength, layer=layer, condition=one["condition"], trial=one["trial"]).values
        for one, strength, layer in chosen[: max(1, sample // 8)]
    ]
    return seconds / len(chosen), float(np.abs(gaps).max())


def report_loop(pair: Pair, cube: Any, trials: list[TrialView], sample: int, seed: int) -> tuple[float, float]:
    """A completion that differs in any word is an infinite difference."""
    cube, seconds, gaps = cube.squeeze(), 0.0, []
    layer, concept = (
        int(cube.first_layer),
        torch.tensor((cube.strength * cube.token_norm * cube.direction).values).float(),
    )
    for one in random.Random(seed).sample([one for one in trials if one["condition"] == "concept"], sample):
        key = torch.tensor([number(number(seed, one["item"], 0), cube.concept.item())])
        drawn = gaussian(uniform(key, key * 0, layer, "residual", len(concept)))[0]
        vectors = [vector.to(pair.plain.device) for vector in (concept, drawn * concept.norm() / drawn.norm())]
        start = time.perf_counter()
        found = loops.report(pair.plain, one["token_ids"], layer, vectors, int(cube.new_tokens))
        seconds += time.perf_counter() - start
        for condition, readings in zip(("concept", "random"), found, strict=True):
            ours = cube.sel(condition=condition, trial=one["trial"])
            same = pair.tokenizer.decode(readings.pop("completion")) == ours.completion.item()
            gaps += [abs(value - float(ours[name])) if same else np.inf for name, value in readings.items()]
    return seconds / (2 * sample), float(np.nanmax(gaps))


def one_round(row: Row, pair: Pair, seed: int) -> tuple[float, float, float, float, float]:
    """The loop's and selfprobe's seconds a trial, selfprobe's share of the peak, the peak, and their gap."""
    options: dict[str, Any] = row.options | {"model": pair.model, "seed": seed}
    # A shared machine's speed drifts, so the peak is measured after every batch, off the clock.
    probes: list[tuple[float, float]] = []
    pair.flops = 0
    seconds, cube = timed(
        lambda: selfprobe.run(progress=lambda *_: probes.append(timed(lambda: peak_rate(pair.plain))), **options)
    )
    seconds, peak = seconds - sum(spent for spent, _ in probes), statistics.mean(rate for _, rate in probes)
    share = pair.flops / seconds / peak
    loop = report_loop if "completion" in cube else choice_loop
    plain, gap = loop(pair, cube, list(selfprobe.trials(**options)), row.sample, seed)
    return plain, seconds / int(cube.done.sum()), share, peak, gap


def profile(row: Row, pair: Pair) -> None:
    with torch.profiler.profile() as profiler:
        seconds, _ = timed(lambda: selfprobe.run(model=pair.model, **row.options))
    events = sorted(profiler.key_averages(), key=lambda event: -event.self_cpu_time_total)
    shares = {event.key.removeprefix("aten::"): event.self_cpu_time_total / 1e6 / seconds for event in events}
    listed = ", ".join(f"{name} {share:.1%}" for name, share in list(shares.items())[:9])
    print(f"{row.title}, {seconds:.1f} s: {listed}; outside torch {1 - sum(shares.values()):.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=[*ROWS, *GPU_ROWS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--profile", action="store_true")
    asked, differ = parser.parse_args(), False
    reuse_memory()  # as the command line does; the loop gains from it too
    print(
        f"{asked.device}, {torch.get_num_threads()} threads, torch {torch.__version__}, median of {asked.rounds} rounds"
    )
    if not asked.profile:
        print(
            "| Work | Loop, s a trial | selfprobe | Faster by (range) | Target | Share of peak | Largest difference |"
        )
        print("|---|---|---|---|---|---|---|")
    for name in asked.only or (ROWS if asked.device == "cpu" else GPU_ROWS):
        row = (ROWS | GPU_ROWS)[name]
        pair = pair_of(row.model, asked.device)
        warm_up: dict[str, Any] = row.options | {"trials": 2, "strength": 0.1, "layer": 1}
        selfprobe.run(model=pair.model, **warm_up)
        if asked.profile:
            profile(row, pair)
            continue
        rounds = [one_round(row, pair, seed) for seed in range(asked.rounds)]
        plain, ours, share, peak, _ = map(statistics.median, zip(*rounds, strict=True))
        ratios, gap = sorted(one[0] / one[1] for one in rounds), max(one[-1] for one in rounds)
        faster = f"{statistics.median(ratios):.1f}x ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        figures = [f"{plain:.3g}", f"{ours:.3g}", faster, f"{row.target:g}x" if row.target else "-"]
        print(
            f"| {row.title} | {' | '.join(figures)} | {share:.0%} of {peak / 1e9:.0f} GFLOPs | {gap:.0e} |", flush=True
        )
        differ |= pair.plain.dtype == torch.float32 and not gap <= 1e-4
    if differ:
        raise SystemExit("The two sides differ by more than 1e-4.")


if __name__ == "__main__":
    main()
