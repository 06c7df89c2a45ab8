"""Arguments for `generate` under which a model's generation_config.json changes nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from transformers import GenerationConfig

if TYPE_CHECKING:
    from selfprobe.models.sites import Layout


def greedy_options(layout: Layout, new_tokens: int) -> dict[str, Any]:
    """Any setting that is not passed is taken from the model's file, so every one is passed, most as None."""
    settings = [
        name for name in GenerationConfig().to_dict() if name not in ("_from_model_config", "transformers_version")
    ]
    options = dict.fromkeys(settings) | {
        "max_new_tokens": new_tokens,
        "do_sample": False,
        "num_beams": 1,
        "num_return_sequences": 1,
        "use_cache": True,
        "disable_compile": True,
        "return_dict_in_generate": False,
        "pad_token_id": 0,
        # No token has this id, so every step runs and the loop of edits cannot be cut short.
        "eos_token_id": layout["vocabulary"],
    }
    # Told that only the last token's logits are wanted, Gemma 4 runs its later layers on that token alone.
    return options | {"logits_to_keep": 0} if layout["keeps_logits"] else options
