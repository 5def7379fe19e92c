"""How every view names, orders and sums up results."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kevalcli.core.notices import NOT_MEASURED, Code
from kevalcli.core.result import Outcome, Result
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
    return name if level is None else f"L{level}/" + re.sub(rf"(?i)^level[_-]?0*{level}/", "", name)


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


def at(name: str, workload: str) -> str:
    return f"{name}[{workload}]" if workload else name


def parts(result: Result) -> list[tuple[str, Outcome]]:
    """Its workloads by name, or else the row itself, with no name."""
    return [(w.workload, w) for w in result.workloads] or [("", result)]


def is_unjudged_throughout(result: Result) -> bool:
    """Whether a fault of the machine's or the problem's hit every workload."""
    return bool(result.workloads) and all(w.status.machine_fault for w in result.workloads)


def needs_no_list(result: Result) -> bool:
    """Whether to list its workloads would only repeat one message."""
    return is_unjudged_throughout(result) and len({w.reason for w in result.workloads}) == 1


def failing_parts(result: Result) -> list[tuple[str, Outcome]]:
    """The workloads that fail, and first the row itself if none of them accounts for its status."""
    if needs_no_list(result):
        return [("", result.workloads[0])]
    failing: list[tuple[str, Outcome]] = [(w.workload, w) for w in result.workloads if not w.correct]
    accounted = result.correct or any(outcome.status is result.status for _, outcome in failing)
    return failing if accounted else [("", result), *failing]


def is_fragile_pass(result: Outcome) -> bool:
    """Whether it is a pass in spite of a failed probe, as under --allow-fragile."""
    return result.correct and result.robust is False


def fragility(result: Outcome) -> str:
    return "fails on probes: " + ", ".join(result.failed_probes) if result.failed_probes else "fails on a probe"


def status_label(result: Outcome) -> str:
    return "ok, but fragile" if is_fragile_pass(result) else str(result.status)


def at_reduced_precision(result: Outcome) -> str:
    """The fairer speedup of a kernel that computes more coarsely than the reference does."""
    if Code.REDUCED_PRECISION not in result.notices or result.reduced_speedup is None:
        return ""
    return f"{units.ratio(result.reduced_speedup)} against the reference at the same reduced precision"


def about_workloads(result: Result) -> str:
    """What the row's one line hides: its other failures, or its weakest speedup."""
    total = units.plural(len(result.workloads), "workload")
    if failing := [w.workload for w in result.workloads if not w.correct]:
        some = len(failing) < len(result.workloads)
        return f"fails {len(failing)} of {total}: {units.first_few(failing, '; ')}" if some else ""
    timed = sorted((w for w in result.workloads if w.speedup), key=lambda w: w.speedup or 0)
    if len(timed) < 2:
        return total if len(result.workloads) > 1 else ""
    low, high = timed[0], timed[-1]
    return f"{total}, from {units.ratio(low.speedup)} at {low.workload} to {units.ratio(high.speedup)}"


def about_backward(results: Sequence[Result]) -> str:
    number = sum(result.backward for result in results)
    which = "" if number == len(results) else f" in {units.plural(number, 'row')}"
    return f"Checks and times include the backward pass{which}." if number else ""


def own_warnings(result: Outcome) -> list[str]:
    """The warnings about the submission or its problem."""
    return [text for code, text in result.each_notice() if code is not Code.NOT_MEASURED]


def unmeasured(result: Outcome) -> list[str]:
    """Why columns are empty."""
    return [text.removeprefix(NOT_MEASURED) for code, text in result.each_notice() if code is Code.NOT_MEASURED]


def status_counts(results: Iterable[Result]) -> dict[Status, int]:
    counts = Counter(result.status for result in results)
    return {status: counts[status] for status in Status if counts[status]}


def summary(results: Sequence[Result]) -> str:
    """Such as "9 submissions: 7 ok (1 fragile, 4 faster than the reference), 2 incorrect"."""
    marks = {
        "fragile": sum(map(is_fragile_pass, results)),
        "faster than the reference": sum((r.speedup_low or r.speedup or 0) > 1 for r in results if r.correct),
    }
    about_passes = ", ".join(f"{number:,} {mark}" for mark, number in marks.items() if number)
    parts = [
        f"{number:,} {status}" + (f" ({about_passes})" if status is Status.OK and about_passes else "")
        for status, number in status_counts(results).items()
    ]
    return units.plural(len(results), "submission") + (": " + ", ".join(parts) if parts else "")
