"""The models whose prompts or completions are not those that the first release gave them.

A cube records each correction that applies, and joins no cube that has the same model without it.
"""

from typing import Any

from selfprobe.hashing import digest
from selfprobe.models.chat import Chat
from selfprobe.models.source import Source

_ONCE_OBEYED = (
    "bad_words_ids",
    "begin_suppress_tokens",
    "encoder_no_repeat_ngram_size",
    "encoder_repetition_penalty",
    "exponential_decay_length_penalty",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "sequence_bias",
    "suppress_tokens",
    "watermarking_config",
)
"""Settings of generation_config.json that could change a completion and raise no error."""


def corrections(source: Source, chat: Chat, *, templated: bool, generates: bool) -> dict[str, str]:
    """By what was corrected, a hash of how it is now."""
    found: dict[str, Any] = {}
    if templated and ((opening := chat.new_reply()) or source.template_apart):
        found["prompts"] = opening
    if generates and any(_is_set(source.generation_config, name) for name in _ONCE_OBEYED):
        found["completions"] = "greedy"
    return {what: digest(how) for what, how in found.items()}


def _is_set(config: Any, name: str) -> bool:
    neutral: object = {"encoder_repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0}.get(name, [])
    return getattr(config, name, None) not in (None, neutral)
