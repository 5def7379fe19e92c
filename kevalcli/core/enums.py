"""`enum.StrEnum`, which Python 3.10 lacks."""

from enum import Enum


class StrEnum(str, Enum):
    """An enum whose members are strings, and print as their values."""

    __str__ = str.__str__
    __format__ = str.__format__  # type: ignore[assignment]
