"""Whether a concept's words are in a text."""

import re

_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
"""Thai, Lao, kana and Han, where no space marks the end of a word."""


def hit(text: str, words: str) -> bool:
    """Whether `text` has one of `words`, whole and in any case. They are words or phrases, one on each line."""
    patterns = (r"\s+".join(map(re.escape, phrase.split())) for phrase in words.splitlines())
    return any(
        re.search(rf"(?:(?<!\w)|(?={_UNSPACED})){one}(?:(?!\w)|(?<={_UNSPACED}))", text, re.IGNORECASE)
        for one in patterns
    )
