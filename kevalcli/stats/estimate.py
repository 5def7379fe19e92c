"""Medians and their 95% intervals. Errors are relative, and add in quadrature on a log scale."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

Z95 = 1.959964
_LONE_SAMPLE_ERROR = 0.05
_MEDIAN_EFFICIENCY = 1.2533
"""A median's standard error over a mean's, for normal samples."""
_ENOUGH_ROUNDS = 8
_WIDE = 2
"""An interval reaches past this factor only as far as its samples lie apart."""
_MAD_TO_DEVIATION = 1.4826
_T95_OF_MORE = 2.1
_T95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)


class Estimate(NamedTuple):
    value: float
    error: float
    """The standard error of log(value)."""

    @classmethod
    def reaching(cls, value: float, end: float) -> "Estimate":
        """The one whose interval has this end."""
        return cls(value, abs(math.log(end / value)) / Z95)

    def widened(self, *errors: float) -> "Estimate":
        return Estimate(self.value, math.hypot(self.error, *errors))

    def over(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value / other.value, math.hypot(self.error, other.error))

    def interval(self) -> tuple[float, float]:
        factor = math.exp(min(Z95 * self.error, 50))
        return self.value / factor, self.value * factor


def averaged(rounds: Sequence[Sequence[float]], size: int, reach: float) -> list[list[float]]:
    """Means of `size` samples in a row, each in the round where it ends. Too few for one such mean give theirs.

    A sample counts as no further than `reach` from the median, so that a stall does not carry its neighbours away.
    """
    centre = statistics.median(sample for samples in rounds for sample in samples)
    means: list[list[float]] = []
    waiting: list[float] = []
    for samples in rounds:
        waiting += (min(max(sample, centre - reach), centre + reach) for sample in samples)
        if whole := len(waiting) - len(waiting) % size:
            means.append([statistics.fmean(waiting[start : start + size]) for start in range(0, whole, size)])
            del waiting[:whole]
    return means or [[statistics.fmean(waiting)]]


def median_of(rounds: Sequence[Sequence[float]]) -> Estimate:
    """Samples of one round share their conditions, so the scatter between rounds counts as well as that within."""
    samples = sorted(sample for samples in rounds for sample in samples)
    count = len(samples)
    if count == 1:
        return Estimate(samples[0], _LONE_SAMPLE_ERROR)
    # The distribution-free interval of a median: two order statistics, by the binomial's normal approximation.
    rank = max(0, math.floor((count - Z95 * math.sqrt(count)) / 2))
    within = math.log(samples[count - 1 - rank] / samples[rank]) / (2 * Z95)
    between = 0.0
    if 1 < len(rounds) < count:
        medians = [statistics.median(samples) for samples in rounds]
        student = _T95[len(rounds) - 2] if len(rounds) - 2 < len(_T95) else _T95_OF_MORE
        # The median deviation of a few values is too often near zero.
        spread = statistics.stdev(map(math.log, medians)) if len(rounds) < _ENOUGH_ROUNDS else log_spread(medians)
        between = spread * _MEDIAN_EFFICIENCY / math.sqrt(len(rounds)) * student / Z95
        # Two rounds that differ threefold would give an interval of many powers of ten.
        between = min(between, math.log(max(samples[-1] / samples[0], _WIDE)) / Z95)
    return Estimate(statistics.median(samples), max(within, between))


def paired_ratio(top: Sequence[Sequence[float]], bottom: Sequence[Sequence[float]]) -> Estimate:
    """The ratio of two series of rounds that took turns, so that what slows a pair of rounds alike cancels."""
    return median_of(
        [[statistics.median(one) / statistics.median(other) for one, other in zip(top, bottom, strict=True)]]
    )


def log_spread(values: Sequence[float]) -> float:
    """The standard deviation of the logarithms, from the median deviation, so that one outlier does not set it."""
    logs = [math.log(value) for value in values]
    if len(logs) < 2:
        return 0.0
    centre = statistics.median(logs)
    return _MAD_TO_DEVIATION * statistics.median(abs(log - centre) for log in logs)
