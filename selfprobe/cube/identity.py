"""Whether stored work is the work that is asked for now. Cubes, doses and audits all decide it here.

An identity maps the name of each thing that can change a reading to its value, or to a hash of its contents.
"""

from collections.abc import Mapping

Identity = Mapping[str, object]


def first_difference(stored: Identity, now: Identity) -> str | None:
    """The first thing that both name, and differ in. One that an earlier release did not record cannot be checked."""
    return next((name for name, value in now.items() if stored.get(name, value) != value), None)


def in_words(name: str) -> str:
    """The name of a hash, for a message."""
    return name if name.startswith("the ") else f"the contents of {name.replace('=none', ' (built in)')}"


def unchecked(stored: Identity, now: Identity) -> list[str]:
    """What is known of a user's code now, and was not recorded with the same code then."""
    named = [name for name in now if name not in stored and " of " in name]
    return [name for name in named if name.partition(" of ")[2].removeprefix("the ") in stored]
