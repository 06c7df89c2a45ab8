"""Turns laid out as one text, with the place of every span known by construction."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from selfprobe.design.trial import Span, Turn
from selfprobe.errors import InputError, first_line

# Templates that print today's date get this one, so that a seed gives the same tokens tomorrow.
_DATE = datetime(2024, 7, 26)
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_MARK = re.compile("\ue000([0-9]+)\ue001")

Range = tuple[int, int]


@dataclass(frozen=True)
class Rendered:
    """A prompt's text. `contents` are the turns' character ranges, as opposed to the template's."""

    text: str
    contents: list[Range]
    spans: list[Range]


class Chat:
    """A model's chat template, or a plain transcript for a base model.

    The template sees only marks in place of the turns' text, so nothing in that text can steer it.
    """

    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer, self._name = tokenizer, name
        self._frames: dict[tuple[str, ...], list[str]] = {}
        self.templated = bool(tokenizer.chat_template)

    def render(self, turns: Sequence[Turn], system: str | None) -> Rendered:
        """The text up to the end of the last turn, which is left open."""
        if system:
            turns = [Turn("system", (system,)), *turns]
        text, contents, spans = "", [], []
        for glue, turn in zip(self._frame(tuple(turn.role for turn in turns)), turns, strict=True):
            text += glue
            start = len(text)
            for part in turn.parts:
                if isinstance(part, Span):
                    spans.append((len(text), len(text) + len(part.text)))
                text += part.text if isinstance(part, Span) else part
            contents.append((start, len(text)))
        # A space belongs to the token after it, which here is the answer.
        return Rendered(text.rstrip(" "), contents, spans)

    def _frame(self, roles: tuple[str, ...]) -> list[str]:
        """The template's own text before each turn."""
        if roles not in self._frames:
            self._frames[roles] = self._from_template(roles) if self.templated else _transcript(roles)
        return self._frames[roles]

    def _from_template(self, roles: tuple[str, ...]) -> list[str]:
        messages = [{"role": role, "content": f"\ue000{index}\ue001"} for index, role in enumerate(roles)]
        attempts = [messages]
        if roles[0] == "system":  # which some templates refuse, and some drop without a word
            joined = {**messages[1], "content": f"{messages[0]['content']}\n\n{messages[1]['content']}"}
            attempts.append([joined, *messages[2:]])
        template = _NOW.sub(lambda call: json.dumps(_DATE.strftime(call[2])), self._tokenizer.get_chat_template())
        reason = "it drops, repeats or reorders turns"
        for attempt in attempts:
            try:
                text = self._tokenizer.apply_chat_template(
                    attempt, chat_template=template, tokenize=False, enable_thinking=False
                )
            except Exception as error:  # a template is a program, and may raise anything
                reason = first_line(error)
                continue
            pieces = _MARK.split(text)
            if pieces[1::2] == [str(index) for index in range(len(roles))]:
                return pieces[:-1:2]
        raise InputError(f"The chat template of {self._name} cannot lay out {', '.join(roles)}: {reason}")


def _transcript(roles: tuple[str, ...]) -> list[str]:
    names = {"system": "", "user": "User: ", "assistant": "Assistant: "}
    return [("\n\n" if index else "") + names[role] for index, role in enumerate(roles)]
