"""Figures over problems with their 95% intervals, which say how much a figure depends on the choice of problems."""

import math
from collections.abc import Collection

import msgspec

from kevalcli.stats.estimate import Z95


class Statistic(msgspec.Struct, frozen=True):
    """A figure with its 95% interval."""

    value: float
    low: float | None
    high: float | None
    """None where one ratio alone gives a geometric mean."""

    def excludes(self, value: float) -> bool:
        return self.low is not None and self.high is not None and not self.low <= value <= self.high


def share(total: float, problems: int) -> Statistic:
    """Wilson's interval, which has a width at 0 and at 1. For pass@k's fractions it errs on the wide side."""
    value, pull = total / problems, Z95**2 / problems
    centre = (value + pull / 2) / (1 + pull)
    half = Z95 * math.sqrt(max(value * (1 - value), 0) / problems + pull / (4 * problems)) / (1 + pull)
    return Statistic(value, centre - half if value > 0 else 0.0, centre + half if value < 1 else 1.0)


def paired_shares(differences: Collection[float], problems: int) -> Statistic:
    """Of the mean difference, problem by problem. Problems that are not listed differ by zero.

    This is Bonett and Price's interval: one made-up win for each side keeps a few problems from looking certain.
    """
    total, count = math.fsum(differences), problems + 2
    centre = total / count
    half = Z95 * math.sqrt(((math.fsum(d * d for d in differences) + 2) / count - centre**2) / count)
    return Statistic(total / problems, max(centre - half, -1.0), min(centre + half, 1.0))


def geometric_mean(ratios: Collection[float]) -> Statistic | None:
    """With Student's interval of the logarithms."""
    if not ratios:
        return None
    logs = [math.log(ratio) for ratio in ratios]
    centre, freedom = math.fsum(logs) / len(logs), len(logs) - 1
    if not freedom:
        return Statistic(next(iter(ratios)), None, None)
    half = _student(freedom) * math.sqrt(math.fsum((log - centre) ** 2 for log in logs) / freedom / len(logs))
    return Statistic(math.exp(centre), math.exp(centre - half), math.exp(min(centre + half, 700)))


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t. From four degrees on, its series in 1/freedom is within 0.1%."""
    if freedom < 4:
        return (12.706, 4.303, 3.182)[freedom - 1]
    return sum(term / freedom**power for power, term in enumerate((Z95, 2.37227, 2.82250, 2.55585, 1.58953)))
