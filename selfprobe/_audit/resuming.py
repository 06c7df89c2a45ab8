"""Going on from a file of doses or from an audit's folder."""

from collections.abc import Mapping


def first_difference(stored: object, identity: Mapping[str, object]) -> str | None:
    """The first part of a work's identity that a stored record does not share, if there is one."""
    record = stored if isinstance(stored, Mapping) else {}
    return next((name for name, value in identity.items() if name not in record or record[name] != value), None)
