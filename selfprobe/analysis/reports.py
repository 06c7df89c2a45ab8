"""Measures of generated text."""

from difflib import SequenceMatcher

FLUENT = -3.0
"""Nats a token under the clean model, a perplexity of about 20, above which a completion is fluent."""


def divergence(baseline: str, completion: str) -> float:
    return 1 - SequenceMatcher(None, baseline, completion).ratio()
