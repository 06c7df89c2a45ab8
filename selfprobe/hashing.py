"""Hashes that are the same in every process and release."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """Sixteen hex digits for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def number(*parts: object) -> int:
    """The same hash as a non-negative integer that fits int64."""
    return int(digest(*parts), 16) >> 1


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
