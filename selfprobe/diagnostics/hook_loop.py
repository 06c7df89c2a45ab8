"""The loop that researchers write: one trial at a time, forward hooks, full logits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from selfprobe.engine.traced.randomness import uniform
from selfprobe.engine.traced.types import TrialView
from selfprobe.hashing import number


def forced_choice(module: Any, trial: TrialView, strength: float, layer: str, seed: int | None = None) -> Tensor:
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
