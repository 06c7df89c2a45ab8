"""Wordings: the texts of one way to put a protocol's questions."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from selfprobe.errors import InputError
from selfprobe.inputs.textfile import check_length
from selfprobe.inputs.values import as_listed
from selfprobe.inputs.yamlfile import read_yaml

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")


class Wording(Mapping[str, str]):
    """Named texts. `wording("main", kind="noise")` is the text `main` with `{kind}` filled in."""

    def __init__(self, texts: dict[str, str], where: str) -> None:
        self._texts, self._where = texts, where

    def __call__(self, field: str, /, **values: object) -> str:
        """Values are put in once, so braces in a value stay text. `{{` and `}}` are single braces."""
        field = as_listed(field, self._texts)
        if field not in self._texts:
            raise InputError(f"{self._where} has no {field!r} text, which this run needs. Add it.")

        def fill(match: re.Match[str]) -> str:
            if match[1] is not None and match[1] not in values:
                known = ", ".join(f"{{{name}}}" for name in values) or "no placeholders"
                raise InputError(
                    f"{self._where}: {field!r} uses {match[0]}, but takes {known}. Double a brace to keep it."
                )
            return match[0][0] if match[1] is None else str(values[match[1]])

        return _PLACEHOLDER.sub(fill, self._texts[field])

    def __getitem__(self, field: str) -> str:
        return self._texts[as_listed(field, self._texts)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def read_wordings(path: Path) -> list[Wording]:
    """A YAML list with one mapping of names to texts for each wording."""
    entries = read_yaml(path)
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} must be a YAML list of wordings, each starting with '- '.")
    wordings: dict[frozenset[tuple[str, str]], Wording] = {}
    for number, entry in enumerate(entries, 1):
        where = f"{path}, wording {number}"
        if not isinstance(entry, dict):
            raise InputError(f'{where} must map names to texts, as in main: "Which one was it?".')
        for field, text in entry.items():
            if not isinstance(text, str) or not text.strip():
                raise InputError(f"{where}: {field!r} must be text. Put it in double quotes.")
            check_length(text, f"{where}, {field!r}")
        # Intervals count wordings as independent, so a copy would narrow them falsely.
        if frozenset(entry.items()) in wordings:
            raise InputError(f"{where} repeats an earlier wording. Delete it.")
        wordings[frozenset(entry.items())] = Wording({k: v.strip() for k, v in entry.items()}, where)
    return list(wordings.values())
