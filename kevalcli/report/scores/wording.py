"""Scores as text. The terminal, the tables and the page all use these, so that they round alike."""

from kevalcli.report import units
from kevalcli.report.scores.benchmarks import MEANINGS, BenchmarkScore
from kevalcli.report.scores.intervals import Statistic
from kevalcli.report.scores.score import Level, Score
from kevalcli.report.scores.scored_row import Counting


def value(name: str, statistic: Statistic | None, signed: bool = False) -> str:
    """`name` is one of `Statistics.named`. A difference of shares is `signed`."""
    if statistic is None:
        return "-"
    return units.ratio(statistic.value) if name == "geomean" else f"{statistic.value:{'+' * signed}.3f}"


def interval(name: str, statistic: Statistic | None, signed: bool = False) -> str:
    if statistic is None or statistic.low is None or statistic.high is None:
        return ""
    if name == "geomean":
        return units.ratio_range(statistic.low, statistic.high)
    return f"{statistic.low:+.2f} to {statistic.high:+.2f}" if signed else f"{statistic.low:.2f}-{statistic.high:.2f}"


def with_interval(name: str, statistic: Statistic | None, signed: bool = False) -> str:
    bounds = interval(name, statistic, signed)
    return value(name, statistic, signed) + (f" ({bounds})" if bounds else "")


def is_clear(name: str, difference: Statistic | None) -> bool:
    """Whether the interval of a difference leaves out a tie."""
    return difference is not None and difference.excludes(1 if name == "geomean" else 0)


def clearness(name: str, difference: Statistic | None) -> str:
    return "beyond chance" if is_clear(name, difference) else "within chance"


def level_name(level: Level) -> str:
    return "No level" if level is None else "All levels" if level == "all" else f"Level {level}"


def meaning(counting: Counting, min_own_share: float) -> str:
    return f"{counting.label.capitalize()}: {counting.meaning.format(share=f'{100 * min_own_share:g}%')}."


def benchmark_title(one: BenchmarkScore) -> str:
    return f"{one.benchmark}, {one.score}: {MEANINGS[one.benchmark, one.score]}."


def benchmark_cells(one: BenchmarkScore) -> tuple[str, str, str]:
    """The problem, the entrant and the figure."""
    problem = one.problem or f"mean of {units.plural(one.problems, 'problem')}"
    if one.value is None:
        return problem, one.entrant, "-"
    if one.score == "seconds":
        return problem, one.entrant, units.duration(1e3 * one.value)
    return problem, one.entrant, f"{one.value:.3f}" if one.score == "sol_score" else units.ratio(one.value)


def failures(scored: Score) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in scored.failure_kinds.items())
