"""Whether two evaluations of the same files agree: in status, races apart, and in speedup within the intervals."""

from collections.abc import Iterable, Iterator

from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.status import FailureKind

Pair = tuple[Result, Result]


def paired(ours: Iterable[Result], theirs: Iterable[Result]) -> list[Pair]:
    """The files that have a row on both sides."""
    by_name = {row.submission: row for row in theirs}
    return [(row, by_name[row.submission]) for row in ours if row.submission in by_name]


def describe(pairs: list[Pair], other: str) -> Iterator[str]:
    """`other` says where the second row of each pair is from."""
    racing = [pair for pair in pairs if any(map(_races, pair))]
    steady = [pair for pair in pairs if not any(map(_races, pair))]
    differing = [(a, b) for a, b in steady if a.status is not b.status]
    exempt = f", apart from {len(racing)} with a race or unsteady output" if racing else ""
    yield f"The status is the same {other} for {len(steady) - len(differing)} of {len(steady)} files{exempt}."
    for a, b in differing:
        yield f"  {a.submission}: {a.status}, but {b.status} {other}"

    timed = [(a, b, x, y) for a, b in pairs if (x := _interval(a)) and (y := _interval(b))]
    apart = [(a, b) for a, b, x, y in timed if x[1] < y[0] or y[1] < x[0]]
    yield f"The speedup's interval overlaps that {other} for {len(timed) - len(apart)} of {len(timed)} files."
    for a, b in apart:
        yield f"  {a.submission}: {_span(a)}, but {_span(b)}"


def _races(row: Result) -> bool:
    return row.failure_kind is FailureKind.RACE or Code.UNSTEADY_OUTPUT in row.notices


def _interval(row: Result) -> tuple[float, float] | None:
    """A speedup without an interval is a point."""
    return None if row.speedup is None else (row.speedup_low or row.speedup, row.speedup_high or row.speedup)


def _span(row: Result) -> str:
    return " to ".join(f"{end:.4g}" for end in _interval(row) or ())
