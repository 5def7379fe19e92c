"""How every view names, orders and sums up results."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kevalcli.core.notices import NOT_MEASURED, Code
from kevalcli.core.result import Result
from kevalcli.core.status import Status
from kevalcli.report import units


def full_name(result: Result) -> str:
    return f"{result.origin}/{result.submission}" if result.origin else result.submission


def namer(results: Iterable[Result]) -> Callable[[Result], str]:
    """Names rows by `submission`, after the origin where two files share that name."""
    uses = Counter(result.submission for result in results)
    return lambda result: full_name(result) if uses[result.submission] > 1 else result.submission


def problem_name(name: str, level: int | None) -> str:
    if not name:
        return "(no problem)"
    return name if level is None else f"L{level}/{name}"


def natural(text: str) -> tuple[tuple[str, int], ...]:
    """A sort key that puts problem 2 before problem 10."""
    return tuple((word, int(number or -1)) for word, number in re.findall(r"([^0-9]*)([0-9]{0,18})", text.casefold()))


def in_order(results: Iterable[Result]) -> list[Result]:
    """By problem, and within one the passes first, from the fastest."""
    return sorted(
        results,
        key=lambda r: (
            (not r.problem, r.level or 0, natural(r.problem), r.problem),
            (not r.correct, -(r.speedup or 0), natural(r.submission), r.origin),
        ),
    )


def is_fragile(result: Result) -> bool:
    return result.correct and result.robust is False


def fragility(result: Result) -> str:
    return "fails on probes: " + ", ".join(result.failed_probes) if result.failed_probes else "fails on a probe"


def cautions(result: Result) -> list[str]:
    """The warnings about the submission or its problem."""
    return [text for code, text in result.each_notice() if code is not Code.NOT_MEASURED]


def unmeasured(result: Result) -> list[str]:
    """Why columns are empty."""
    return [text.removeprefix(NOT_MEASURED) for code, text in result.each_notice() if code is Code.NOT_MEASURED]


def status_counts(results: Iterable[Result]) -> dict[Status, int]:
    counts = Counter(result.status for result in results)
    return {status: counts[status] for status in Status if counts[status]}


def summary(results: Sequence[Result]) -> str:
    """Such as "9 submissions: 7 ok (1 fragile, 4 faster than the reference), 2 incorrect"."""
    marks = {
        "fragile": sum(map(is_fragile, results)),
        "faster than the reference": sum((r.speedup_low or r.speedup or 0) > 1 for r in results),
    }
    about_passes = ", ".join(f"{number:,} {mark}" for mark, number in marks.items() if number)
    parts = [
        f"{number:,} {status}" + (f" ({about_passes})" if status is Status.OK and about_passes else "")
        for status, number in status_counts(results).items()
    ]
    return units.plural(len(results), "submission") + (": " + ", ".join(parts) if parts else "")
