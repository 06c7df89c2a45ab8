"""Reading text and YAML as people really save them, or saying at which line that fails."""

import codecs
import json
import os
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from selfprobe.errors import InputError

MAX_BYTES = 20 * 2**20
MAX_JSON_BYTES = 64 * 2**20
MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 16
_TOO_DEEP = f"nested deeper than the limit of {MAX_YAML_DEPTH} levels."

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]")
# Western text seldom has three accented letters in a row, or a sign or a capital inside a word.
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{3}|[\x80-\xff]{4}|[a-z][\x86-\x8c\x8e\x98\x9b\x9f\xa1-\xac\xaf-\xb3\xb8-\xde][a-z]"
)
_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path} is over the limit of {limit // 2**20} MiB for such a file. Shorten it.")
    return data


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The file's text, with line feeds for line ends and with accents composed."""
    text = _decode(read_bytes(path, limit), path).replace("\ufeff", "").rstrip("\x1a")
    text = re.sub("\r*\n|\r", "\n", text)
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{path}, line {line}: the character U+{ord(control[0]):04X} is not text. "
            "Remove it, or save the file as plain UTF-8."
        )
    return unicodedata.normalize("NFC", text)


def _decode(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and data.count(0) > len(data) / 8:
        encoding = "utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding or "utf-8", "replace").count("\n") + 1
    # Any bytes decode as Windows-1252, so it is accepted only where nothing speaks against it.
    if encoding is None and data.decode("utf-8", "ignore").isascii():
        western = data.decode("cp1252", "replace")
        if "\ufffd" not in western and not _NOT_WESTERN.search(data):
            return western
    raise InputError(f"{path}, line {line}: not UTF-8, UTF-16 or Windows-1252 text. Save the file as UTF-8.")


def read_json(path: Path) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise InputError(f"{path}: {repeated[0]!r} is given twice in one object. Keep one.")
        return dict(pairs)

    text = read_text(path, MAX_JSON_BYTES)
    try:
        data = json.loads(text, object_pairs_hook=distinct)
        written = json.dumps(data, ensure_ascii=False)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    _check_escapes(written, path)
    return data


def _check_escapes(written: str, path: Path) -> None:
    """An escape can spell what no file's text holds, and what would cut a string short in a cube."""
    if re.search("[\ud800-\udfff]", written) or "\\u0000" in written.replace("\\\\", ""):
        raise InputError(f"{path}: an escape stands for NUL or for half a character. Remove it.")


def read_yaml(path: Path) -> Any:
    """Lists, dicts and text. Scalars stay text: YAML would read `no` as false and `0:1:0.1` as 60.1."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_shape(text, path)
        data = yaml.load(text, _LOADER)
        _check_escapes(json.dumps(data, ensure_ascii=False), path)
        return data
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        if "nesting depth" in str(error):  # the parser has a limit too, and can look ahead to it
            raise InputError(f"{where}: {_TOO_DEEP}") from None
        raise InputError(
            f"{where}: not valid YAML ({getattr(error, 'problem', error)}). Indent with spaces, "
            "and put text that holds a colon or starts with a brace in double quotes."
        ) from None


def _check_shape(text: str, path: Path) -> None:
    """Refuse, before anything is built, deep nesting, aliases and keys that would overwrite each other."""
    open_nodes: list[tuple[set[str] | None, list[bool]]] = []
    for event in yaml.parse(text, _LOADER):
        where = f"{path}, line {event.start_mark.line + 1}" if event.start_mark else path
        if isinstance(event, yaml.AliasEvent):
            raise InputError(f"{where}: YAML aliases (*name) are not read. Write the value out.")
        if isinstance(event, yaml.NodeEvent) and open_nodes:
            keys, at_key = open_nodes[-1]
            if keys is not None and at_key[0] and isinstance(event, yaml.ScalarEvent):
                if event.value in keys:
                    raise InputError(f"{where}: {event.value!r} is given twice. Keep one.")
                keys.add(event.value)
            at_key[0] = not at_key[0]
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((set() if isinstance(event, yaml.MappingStartEvent) else None, [True]))
            if len(open_nodes) > MAX_YAML_DEPTH:
                raise InputError(f"{where}: {_TOO_DEEP}")
        elif isinstance(event, yaml.CollectionEndEvent):
            open_nodes.pop()
