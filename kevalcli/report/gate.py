"""Whether a run may pass CI. What was not shown to be right and fast enough is no pass."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from kevalcli.core.enums import StrEnum
from kevalcli.core.notices import Code
from kevalcli.core.result import Outcome, Result
from kevalcli.core.status import Status
from kevalcli.report import rows, units
from kevalcli.report.compare import Comparison, WorkloadComparison
from kevalcli.report.slowdown import Change, time_gain
from kevalcli.report.terminal import emit, paragraph
from kevalcli.report.text import one_line
from kevalcli.store import Run

ONLY_SKIPS = "Only skipped rows fail the gate. --allow-skipped lets them through."


class Grade(StrEnum):
    """From worst to best. The first two fail the gate."""

    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    ALLOWED = "allowed"
    PASSED = "passed"

    @property
    def fails(self) -> bool:
        return self in (Grade.FAILED, Grade.INCONCLUSIVE)


@dataclass(frozen=True, kw_only=True)
class Rules:
    allow_skipped: bool = False
    allow_known_failures: bool = False
    allow_inconclusive: bool = False
    allow_removed: bool = False
    require_robust: bool = False
    min_speedup: float | None = None
    against_times: bool = False
    """Whether times are held against a baseline's, so that a pass needs one."""
    margin: float = 0.05
    """The relative change in time that does not matter."""


class Objection(NamedTuple):
    grade: Grade
    message: str
    workload: str = ""
    doubtful: bool = False
    """Whether it is an inconclusive check that was let through."""

    def __str__(self) -> str:
        return f"{self.workload}: {self.message}" if self.workload else self.message


@dataclass(frozen=True)
class Check:
    """All that the gate has against one row, or against the run for a row that it lacks."""

    name: str
    objections: tuple[Objection, ...] = ()
    result: Result | None = None

    @functools.cached_property
    def grade(self) -> Grade:
        return min((objection.grade for objection in self.objections), key=list(Grade).index, default=Grade.PASSED)

    @property
    def message(self) -> str:
        return "; ".join(map(str, self.objections))


def failures(run: Run, allow_skipped: bool) -> list[str]:
    """A line for each thing that fails `keval eval --gate`."""
    checks = check(run.results, Rules(allow_skipped=allow_skipped), missing=without_a_row(run))
    return [one_line(f"{c.name}: {c.message}") for c in (*checks, *nothing_judged(checks)) if c.grade.fails]


def check(
    results: Sequence[Result], rules: Rules, comparisons: Sequence[Comparison] = (), missing: Sequence[str] = ()
) -> list[Check]:
    """One check for each row, and a failed one for each submission in `missing`, which the run never reached."""
    against = {(c.new.origin, c.new.submission): c for c in comparisons if c.new}
    name_of = rows.namer(results)
    checks = [
        Check(name_of(r), _worst_first(_objections(r, rules, against.get((r.origin, r.submission))), rules), r)
        for r in rows.in_order(results)
    ]
    unfinished = Objection(Grade.FAILED, "has no row: the run did not finish, or the file has changed. Evaluate it.")
    removed = [c for c in comparisons if c.old and not c.new and c.old.submission not in missing]
    return [*checks, *_last_kernels(removed, results, rules), *(Check(name, (unfinished,)) for name in missing)]


def without_a_row(run: Run) -> list[str]:
    """The `missing` of a run."""
    shards = (f"shard {shard}" for shard in run.manifest.absent_shards)
    return [*(entry.name for entry in run.missing), *shards, *["a damaged line of results.jsonl"] * run.lost_rows]


def with_details(checks: Iterable[Check], whole: Callable[[Result], Result]) -> Iterator[Check]:
    """For rows that were read without their details: each failing row with its long error text, one at a time."""
    for c in checks:
        yield replace(c, result=whole(c.result)) if c.result and not c.result.correct else c


def nothing_judged(checks: Sequence[Check]) -> list[Check]:
    """A failed check if these would pass with no verdict on any submission."""
    if not passes(checks) or any(c.result and not c.result.status.machine_fault for c in checks):
        return []
    why = "every row was skipped" if checks else "it holds no submission. Check what `keval eval` was given"
    return [Check("the run", (Objection(Grade.FAILED, f"nothing was judged, because {why}."),))]


def passes(checks: Sequence[Check]) -> bool:
    return not any(c.grade.fails for c in checks)


def verdict(checks: Sequence[Check]) -> str:
    counts = Counter(c.grade for c in checks)
    tally = ", ".join(f"{counts[grade]:,} {grade}" for grade in Grade if counts[grade])
    return f"The gate {'passed' if passes(checks) else 'failed'}: {tally}"


def print_checks(checks: Sequence[Check], notes: Sequence[str], console: Console) -> None:
    """The failures come last, next to the verdict, where a reader of a CI log starts."""
    width = console.width
    lines: list[Text] = []
    for grade, style in ((Grade.ALLOWED, "dim"), (Grade.INCONCLUSIVE, "yellow"), (Grade.FAILED, "red")):
        for c in checks:
            if c.grade is grade:
                lines.append(Text.assemble((grade, style), "  ", one_line(c.name)))
                for objection in c.objections:
                    lines += paragraph(str(objection), width, first="    ", rest="      ", max_lines=4)
    if any(c.grade is Grade.INCONCLUSIVE for c in checks):
        notes = [*notes, "A check that cannot tell is no pass. --allow-inconclusive lets it through."]
    lines += [line for note in notes for line in paragraph(note, width, "dim", rest="  ")]
    emit(console, [*lines, Text(verdict(checks), "bold green" if passes(checks) else "bold red")])


def _worst_first(objections: Iterable[Objection], rules: Rules) -> tuple[Objection, ...]:
    graded = [
        Objection(Grade.ALLOWED, f"inconclusive: {one.message}", one.workload, doubtful=True)
        if one.grade is Grade.INCONCLUSIVE and rules.allow_inconclusive
        else one
        for one in objections
    ]
    return tuple(sorted(graded, key=lambda objection: list(Grade).index(objection.grade)))


def _last_kernels(removed: Sequence[Comparison], results: Sequence[Result], rules: Rules) -> Iterator[Check]:
    """A file may go, as long as its problem is still solved, and as fast."""
    attempted, solved = {r.problem for r in results}, {r.problem for r in results if r.correct}
    timed = sorted((r for r in results if r.correct and r.time_ms), key=lambda r: -(r.time_ms or 0))
    fastest = {r.problem: r for r in timed} if rules.against_times else {}
    for c in removed:
        if c.old and c.old.problem and c.old.problem not in (solved if c.old.correct else attempted):
            yield Check(c.name, (_removal(f"is gone, and no other file passes {c.old.problem}", rules),))
        elif c.old and c.old.correct and (left := fastest.get(c.old.problem)):
            gain = time_gain(c.old, left)
            if gain and gain.high < 1 / (1 + rules.margin):
                times = f"took {units.duration(c.old.time_ms)}, against {units.duration(left.time_ms)}"
                yield Check(c.name, (_removal(f"is gone, and {times} for the fastest file that is left", rules),))


def _removal(message: str, rules: Rules, workload: str = "") -> Objection:
    if rules.allow_removed:
        return Objection(Grade.ALLOWED, message, workload)
    return Objection(Grade.FAILED, f"{message}. If that is meant, pass --allow-removed.", workload)


def _objections(result: Result, rules: Rules, comparison: Comparison | None) -> Iterator[Objection]:
    if Code.OUTDATED in result.notices:
        yield Objection(Grade.FAILED, "its row is from other settings, problems or software. Evaluate it again.")
        return
    changes = {w.name: w for w in comparison.parts()} if comparison else {}
    for name, outcome in rows.failing_parts(result):
        yield _failure(name, outcome, changes.get(name) or changes.get(""), rules, comparison)
    if result.correct and rules.require_robust and not result.robust:
        why = (
            f"fragile: {rows.fragility(result)}" if rows.is_fragile_pass(result) else "not probed, so not shown robust"
        )
        yield Objection(Grade.FAILED, why)

    untimed = result.correct and result.time_ms is None and (rules.against_times or rules.min_speedup is not None)
    if untimed:
        way_out = "" if rules.min_speedup else " --verdicts-only compares without one."
        yield Objection(Grade.FAILED, f"a check of speed needs a timing, and this row has none.{way_out}")
    elif rules.min_speedup is not None:
        for name, outcome in rows.parts(result):
            earlier = changes[name].old if comparison and comparison.unchanged and name in changes else None
            yield from _speedup(name, outcome, earlier, rules.min_speedup)
    for change in changes.values():
        if change.change is Change.REMOVED:
            yield _removal("this workload is in the baseline, and is gone", rules, change.name)
        elif change.new and change.new.correct and not untimed:
            yield from _regression(change, rules)
    if comparison and comparison.workloads and not any(w.old and w.new for w in comparison.workloads):
        yield Objection(Grade.INCONCLUSIVE, "the runs have no workload in common")


def _failure(
    name: str, outcome: Outcome, change: WorkloadComparison | None, rules: Rules, comparison: Comparison | None
) -> Objection:
    passed_here = comparison and comparison.same_device and change and change.old and change.old.correct
    if outcome.status is Status.SKIPPED and passed_here:
        return Objection(Grade.FAILED, f"skipped: {outcome.reason} (the baseline passes on the same device)", name)
    known = rules.allow_known_failures and change is not None and change.change is Change.FAILING
    allowed = known or (rules.allow_skipped and outcome.status is Status.SKIPPED)
    message = f"{outcome.status}: {outcome.reason}" + (" (the baseline fails too)" if known else "")
    return Objection(Grade.ALLOWED if allowed else Grade.FAILED, message, name)


def _speedup(name: str, outcome: Outcome, earlier: Outcome | None, required: float) -> Iterator[Objection]:
    """`earlier` is the baseline's measurement of the same code, which settles what this one cannot."""
    if not outcome.correct or outcome.speedup is None:
        return
    low = outcome.speedup if outcome.speedup_low is None else outcome.speedup_low
    high = outcome.speedup if outcome.speedup_high is None else outcome.speedup_high
    measured = f"speedup {units.ratio(outcome.speedup)} ({units.ratio_range(low, high)})"
    if high < required:
        yield Objection(Grade.FAILED, f"{measured} is below {required:g}x", name)
    elif low < required and not (earlier and (earlier.speedup_low or 0) >= required):
        yield Objection(Grade.INCONCLUSIVE, f"{measured} may be on either side of {required:g}x", name)


def _regression(c: WorkloadComparison, rules: Rules) -> Iterator[Objection]:
    if c.change is Change.SLOWER:
        yield Objection(Grade.FAILED, c.why, c.name)
    elif c.change is Change.INCONCLUSIVE and rules.against_times:
        lost_timing = c.old and c.new and c.old.correct and not (c.old.time_ms and c.new.time_ms)
        yield Objection(Grade.FAILED if lost_timing else Grade.INCONCLUSIVE, c.why, c.name)
