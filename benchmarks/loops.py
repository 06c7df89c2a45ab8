"""The loops that researchers write: one trial at a time, forward hooks, full logits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.randomness import uniform
from selfprobe.hashing import number


def forced_choice(module: Any, trial: dict[str, Any], strength: float, layer: str, seed: int | None = None) -> Tensor:
    """The options' log-probabilities. It draws from torch, or with `seed` takes selfprobe's (slower) draws."""

    def editor(index: int, site: str) -> Callable[..., None]:
        def edit(_module: Any, _args: Any, output: Any) -> None:
            for ordinal, span in enumerate(trial["spans"]):
                if not span["perturbation"]:
                    continue
                x = (output[0] if isinstance(output, tuple) else output)[0, span["start"] : span["stop"]]
                if seed is None:
                    draws = torch.rand_like(x) if span["perturbation"] == "dropout" else torch.randn_like(x)
                else:
                    offsets = torch.arange(len(x), device=x.device)
                    key = torch.full_like(offsets, number(seed, trial["item"], ordinal))
                    draws = uniform(key, offsets, index, site, x.shape[-1])
                    draws = draws if span["perturbation"] == "dropout" else torch.special.ndtri(draws)
                if span["perturbation"] == "dropout":
                    x *= (draws >= strength) / (1 - strength)
                else:
                    x += draws * (x.square().mean(-1, keepdim=True) * strength / (1 - strength)).sqrt()

        return edit

    hooks = [
        part.register_forward_hook(editor(index, site))
        for index, block in enumerate(module.model.layers)
        if layer in ("all", str(index))
        for site, part in (("attn", block.self_attn), ("mlp", block.mlp))
    ]
    with torch.no_grad():
        logits = module(torch.tensor([trial["token_ids"]], device=module.device), use_cache=False).logits
    for hook in hooks:
        hook.remove()
    return torch.as_tensor(logits[0, -1].float().log_softmax(-1)[trial["option_token_ids"]].cpu())


def report(module: Any, prompt: list[int], layer: int, vectors: list[Tensor], new_tokens: int) -> list[dict[str, Any]]:
    """For GPT-2: a prompt's baseline, once, and then its completion and readings under each vector."""
    ids = torch.tensor([prompt], device=module.device)

    def complete(vector: Tensor | None) -> tuple[list[int], float, Tensor, Tensor]:
        seen: list[Tensor] = []
        hooks = [module.transformer.h[-1].register_forward_hook(lambda _m, _a, output: seen.append(output))]
        if vector is not None:
            hooks.append(module.transformer.h[layer].register_forward_hook(lambda _m, _a, output: output + vector))
        logprobs = module(ids).logits[0].log_softmax(-1)
        whole = module.generate(
            ids,
            max_new_tokens=new_tokens,
            do_sample=False,
            no_repeat_ngram_size=3,
            pad_token_id=module.config.eos_token_id,
        )
        for hook in hooks:
            hook.remove()
        written = [token for token in whole[0, len(prompt) :].tolist() if token != module.config.eos_token_id]
        clean = module(whole).logits[0, len(prompt) - 1 :].log_softmax(-1)
        return written, float(clean[range(len(written)), written].mean()), logprobs, seen[0][0].mean(0)

    with torch.no_grad():
        _, baseline_fluency, clean, state = complete(None)
        return [
            {
                "completion": written,
                "fluency": fluency,
                "baseline_fluency": baseline_fluency,
                "impact": float((clean.exp() * (clean - logprobs)).sum(-1).mean()),
                "activation_divergence": float(1 - torch.cosine_similarity(state, steered, 0)),
            }
            for written, fluency, logprobs, steered in map(complete, vectors)
        ]
