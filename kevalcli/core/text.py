"""Rules for users' text that hold in every output."""

import itertools
from collections.abc import Sequence

UNSAFE_CHARACTERS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
"""For a regular expression's class. It leaves out tabs and newlines.

Controls drive terminals and are illegal in XML, direction marks reorder what a reader sees, and surrogates and
non-characters cannot be written at all.
"""


def told_apart(names: Sequence[str]) -> list[str]:
    """The names, with a number after each that an earlier one has."""
    taken, unique = set(names), dict[str, None]()
    numbers = {name: itertools.count(2) for name in taken}
    for name in names:
        free = (other for number in numbers[name] if (other := f"{name} #{number}") not in taken)
        unique[next(free) if name in unique else name] = None
    return list(unique)
