"""Times a strength sweep of localize: the plain loop beside selfprobe.run. Run it on a quiet machine.

Both sides get the same prompts, weights, dtype and threads in one process, take turns, and leave out
loading. No strength is 0 and each round has a new seed, so no pass repeats.
"""

import argparse
import statistics
import time
from typing import Any

import torch
from nnsight import TransformersModel
from transformers import AutoModelForCausalLM, AutoTokenizer

import selfprobe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STRENGTHS = [0.1, 0.2, 0.3, 0.4, 0.5]


def plain_loop(module: Any, trials: list[dict[str, Any]], perturbation: str) -> torch.Tensor:
    """One trial at a time, forward hooks, full logits. Returns log-probabilities [strengths, trials, options]."""
    span, strength = slice(0), 0.0

    def edit(_module: Any, _args: Any, output: Any) -> None:
        x = (output[0] if isinstance(output, tuple) else output)[:, span]
        x.copy_(x * (1 - strength) if perturbation == "scale" else torch.nn.functional.dropout(x, strength))

    hooks = [site.register_forward_hook(edit) for layer in module.model.layers for site in (layer.self_attn, layer.mlp)]
    readings = []
    with torch.no_grad():
        for strength in STRENGTHS:  # noqa: B007 (the hook reads it)
            for trial in trials:
                edited = trial["spans"][trial["edited"]]
                span = slice(edited["start"], edited["stop"])
                logits = module(torch.tensor([trial["token_ids"]], device=module.device), use_cache=False).logits
                readings.append(logits[0, -1].float().log_softmax(-1)[trial["option_token_ids"]].cpu())
    for hook in hooks:
        hook.remove()
    return torch.stack(readings).view(len(STRENGTHS), len(trials), -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    asked = parser.parse_args()
    # Two copies, since nnsight instruments the one that it wraps and would slow the loop.
    plain, wrapped = (AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).to(asked.device) for _ in "ab")
    model = TransformersModel(
        wrapped, tokenizer=AutoTokenizer.from_pretrained(MODEL), task="text-generation", device=asked.device
    )

    def both(perturbation: str, count: int, seed: int) -> tuple[float, float, float]:
        options: dict[str, Any] = {"model": model, "perturbation": perturbation, "trials": count, "seed": seed}
        trials = list(selfprobe.trials("localize", **options))
        start = time.perf_counter()
        expected = plain_loop(plain, trials, perturbation)
        middle = time.perf_counter()
        cube = selfprobe.run("localize", strength=STRENGTHS, **options)
        end, readings = time.perf_counter(), len(STRENGTHS) * len(trials)
        gap = abs(cube.logprob.squeeze().values - expected.numpy()).max()
        return (middle - start) / readings, (end - middle) / readings, float(gap)

    gap = both("scale", 2, 0)[2]  # also the warm-up
    print(f"{MODEL}, float32, {asked.device}, {torch.get_num_threads()} threads")
    print(f"largest difference in a reading, under scale: {gap:.1e}")
    if gap > 1e-4:
        raise SystemExit("The two sides do not compute the same thing.")
    rounds = [both("dropout", asked.trials, seed) for seed in range(asked.rounds)]
    loop, ours = (statistics.median(one[side] for one in rounds) for side in (0, 1))
    each = ", ".join(f"{one[0] / one[1]:.2f}" for one in rounds)
    print(f"dropout, {len(STRENGTHS)} strengths x {asked.trials} trials, median of {asked.rounds} rounds")
    print(f"plain loop {loop:.3f} s a trial; selfprobe {ours:.3f} s a trial; {loop / ours:.2f}x (rounds: {each})")


if __name__ == "__main__":
    main()
