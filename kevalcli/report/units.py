"""Figures as people read them. What was not measured is an empty string."""

import math
from collections.abc import Sequence


def duration(ms: float | None) -> str:
    return _scaled(ms, ("us", "ms", "s"))


def energy(mj: float | None) -> str:
    return _scaled(mj, ("uJ", "mJ", "J"))


def ratio(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}x" if 0.1 <= value < 10 else f"{digits(value)}x"


def ratio_range(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{ratio(low)[:-1]}-{ratio(high)[:-1]}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def quantity(value: float | None, unit: str) -> str:
    return "" if value is None else f"{digits(value)} {unit}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def first_few(names: Sequence[str], separator: str = ", ") -> str:
    return separator.join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def digits(value: float) -> str:
    """Three significant digits, with trailing zeros and no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    places = 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:,.{max(places, 0)}f}"


def _scaled(milli: float | None, units: tuple[str, str, str]) -> str:
    if milli is None:
        return ""
    size = abs(float(f"{milli:.3g}"))
    if size < 1:
        return quantity(milli * 1e3, units[0])
    return quantity(milli, units[1]) if size < 1e3 else quantity(milli / 1e3, units[2])
