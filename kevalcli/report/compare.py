"""What changed between two runs, file by file and workload by workload. A comparison may answer that it cannot tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import CPU_PREFIX
from kevalcli.core.notices import Code
from kevalcli.core.result import Outcome, Result
from kevalcli.device.tuning import CPU, gpu_tuning
from kevalcli.report import rows, slowdown, units
from kevalcli.report.pairing import Pair, pair_rows
from kevalcli.report.slowdown import Change, ChangeFound, Conditions, Gain
from kevalcli.store import Run, environment

# These change the work that is timed, so that a time under one value says nothing about a time under another.
_TIMED_WORK = ("precision", "sizes", "l2", "backward", "cpu_slots")


@dataclass(frozen=True)
class WorkloadComparison:
    """Its name is empty where the rows are compared as a whole."""

    name: str
    old: Outcome | None
    new: Outcome | None
    change: Change
    why: str = ""
    gain: Gain | None = None


@dataclass(frozen=True)
class Comparison:
    """A row's change is that of its worst workload, whatever their mean says."""

    name: str
    old: Result | None
    new: Result | None
    change: Change
    why: str = ""
    gain: Gain | None = None
    workloads: tuple[WorkloadComparison, ...] = ()
    unchanged: bool = False
    """Whether the code, the problem and the libraries are the baseline's."""
    same_device: bool = False

    @property
    def renamed_from(self) -> str:
        return self.old.submission if self.old and self.new and self.old.submission != self.new.submission else ""

    def parts(self) -> tuple[WorkloadComparison, ...]:
        """Its workloads, or else the row itself."""
        return self.workloads or (WorkloadComparison("", self.old, self.new, self.change, self.why, self.gain),)


def compare(old: Run, new: Run, margin: float, *, verdicts_only: bool = False) -> list[Comparison]:
    """`margin` is the relative change in time that does not matter, such as 0.05."""
    pairs = pair_rows(old, new)
    both = [(before, after) for _, before, after in pairs if before and after]
    if not both:
        raise UsageError(f"{old.path} and {new.path} have no submission in common. Files are matched by name.")
    if not verdicts_only:
        _refuse_unlike(old, new, [(before, after) for before, after in both if before.time_ms and after.time_ms])
    runs = _Runs(old, new, None if verdicts_only else margin)
    return [runs.compare(pair) for pair in pairs]


def caveats(old: Run, new: Run) -> list[str]:
    """What else may explain a change."""
    before, after = (environment(run.machine) | run.settings.verdict_values() for run in (old, new))
    names = [name for name in before | after if before.get(name) != after.get(name)]
    # A list of workloads may be secret.
    changed = [n if n == "workloads" else f"{n} {before.get(n)} -> {after.get(n)}" for n in names]
    if old.settings.per_problem != new.settings.per_problem:
        changed.append("per_problem")
    changed += [f"the source or data of {name}" for name in _edited_problems(old, new)]
    notes = [f"{run.path} is unfinished, so some of its files have no row." for run in (old, new) if run.missing]
    return [*notes, f"The runs also differ in: {'; '.join(changed)}."] if changed else notes


def unmatched(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for change, where in ((Change.ADDED, "Not in the baseline"), (Change.REMOVED, "Only in the baseline")):
        if names := [rows.at(c.name, w.name) for c in comparisons for w in c.parts() if w.change is change]:
            yield f"{where}, so not compared: {units.first_few(names)}."


def renames(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if names := [f"{c.renamed_from} -> {c.name}" for c in comparisons if c.renamed_from]:
        yield f"Taken as renamed: {units.first_few(names)}."


def refuse_doubtful(comparisons: Sequence[Comparison]) -> None:
    """A file that went uncompared may be one of the baseline's under another origin, and have become slower."""
    removed = {c.old.submission: c.name for c in comparisons if c.old and not c.new}
    for c in comparisons:
        if c.new and not c.old and c.new.submission in removed:
            raise UsageError(
                f"cannot tell whether {c.name} is the baseline's {removed[c.new.submission]}. "
                "Give both runs the same entrants with `keval eval NAME=PATH`, or pass --verdicts-only."
            )


def _edited_problems(old: Run, new: Run) -> list[str]:
    digests = {problem.name: problem.digest for problem in old.problems}

    def is_edited(name: str, digest: str) -> bool:
        before, after = old.problem_files(name), new.problem_files(name)
        return digests[name] != digest or any(before[path] != after[path] for path in before.keys() & after.keys())

    return [p.name for p in new.problems if p.name in digests and is_edited(p.name, p.digest)]


def _refuse_unlike(old: Run, new: Run, timed: Sequence[tuple[Result, Result]]) -> None:
    way_out = "Evaluate both alike, or pass --verdicts-only."
    devices = {(before.device or old.machine.device, after.device or new.machine.device) for before, after in timed}
    for first, second in sorted(devices):
        if first != second:
            raise UsageError(
                f"timings from unlike devices do not compare: {old.path} ran on {first}, {new.path} on {second}. "
                + way_out
            )
    for problem in sorted({after.problem for _, after in timed}):
        settings = old.settings.for_problem(problem), new.settings.for_problem(problem)
        for name in _TIMED_WORK:
            was, now = (getattr(side, name) for side in settings)
            if was != now:
                raise UsageError(
                    f"timings of {problem!r} do not compare: {name} is {was} in {old.path} and {now} in {new.path}. "
                    + way_out
                )


class _Runs:
    """What the comparison of a row needs to know of the two runs. Without a margin, times are not compared."""

    def __init__(self, old: Run, new: Run, margin: float | None) -> None:
        self._margin = margin
        self._edited = set(_edited_problems(old, new)) | {
            name
            for name in {result.problem for result in new.results}
            if old.settings.for_problem(name).workloads != new.settings.for_problem(name).workloads
        }
        self._same_libraries = environment(old.machine) == environment(new.machine)
        self._gpu_tuning = gpu_tuning(new.machine.arch or "")
        self._same_device = old.machine.device == new.machine.device
        self._unreached = {entry.name for entry in old.missing}
        self._old_code, self._new_code = _code(old), _code(new)

    def compare(self, pair: Pair) -> Comparison:
        _, old, new = pair
        if new and not old and new.submission in self._unreached:
            return Comparison(*pair, Change.INCONCLUSIVE, "the baseline is unfinished, and has no row for it")
        if old is None or new is None:
            return Comparison(*pair, Change.ADDED if new else Change.REMOVED)
        unchanged = self._same_code(old, new) and self._same_libraries and self._same_problem(old, new)
        # A row may fail as a whole, as in its build, with no workload to blame.
        blameless = any(not r.correct and all(w.correct for w in r.workloads) for r in (old, new))
        blameless |= any(map(rows.is_unjudged_throughout, (old, new)))
        if blameless or not (old.workloads or new.workloads):
            change, why, gain = self._change(old, new, old, new)
            lost = change is Change.FAILING and any(w.correct for w in old.workloads) and not new.workloads
            return Comparison(*pair, Change.BROKEN if lost else change, why, gain, (), unchanged, self._same_device)
        before, after = ({w.workload: w for w in r.each_workload()} for r in (old, new))
        workloads = tuple(
            WorkloadComparison(name, was, now, *self._change(was, now, old, new))
            for name in after | before
            for was, now in [(before.get(name), after.get(name))]
        )
        # The rows' means compare only if they are over the same workloads.
        timed = [w for w in workloads if any(side and side.time_ms for side in (w.old, w.new))]
        gain = slowdown.time_gain(old, new) if timed and all(w.gain for w in timed) else None
        change, why, _ = _worst(workloads, _verdicts(old, new))
        return Comparison(*pair, change, why, gain, workloads, unchanged, self._same_device)

    def _same_code(self, old: Result, new: Result) -> bool:
        return self._old_code[old.origin, old.submission] == self._new_code[new.origin, new.submission]

    def _same_problem(self, old: Result, new: Result) -> bool:
        return old.problem == new.problem and new.problem not in self._edited

    def _change(self, old: Outcome | None, new: Outcome | None, old_row: Result, new_row: Result) -> ChangeFound:
        if old is None or new is None:
            return ChangeFound(Change.ADDED if new else Change.REMOVED)
        if verdict := _verdicts(old, new):
            return verdict
        if self._margin is None:
            return ChangeFound(Change.SAME)
        if not old.time_ms or not new.time_ms:
            # A failing row need not be timed, and a workload may be one that is only checked.
            only_checked = not old.time_ms and old_row.time_ms and new_row.time_ms
            if only_checked or not (old_row.correct and new_row.correct):
                return ChangeFound(Change.SAME)
            return ChangeFound(Change.INCONCLUSIVE, "not timed in both runs")
        if Code.OUTDATED in old_row.notices:
            return ChangeFound(Change.INCONCLUSIVE, "the baseline's row is out of date. Evaluate the baseline again")
        if Code.OUTDATED in new_row.notices:
            return ChangeFound(Change.INCONCLUSIVE, "its row is out of date")
        if not self._same_problem(old_row, new_row):
            why = "its problem changed, so the times do not compare. Evaluate the baseline on the new problem"
            return ChangeFound(Change.INCONCLUSIVE, why)
        conditions = Conditions(
            margin=self._margin,
            workloads=max(sum(bool(w.time_ms) for w in new_row.workloads), 1),
            tuning=CPU if new_row.device.startswith(CPU_PREFIX) else self._gpu_tuning,
            same_libraries=self._same_libraries,
            same_code=self._same_code(old_row, new_row),
        )
        return slowdown.compare_times(old, new, conditions)


def _code(run: Run) -> dict[tuple[str, str], object]:
    """Each row's files, with the modules and compilers that they use. Format 1 has only a key, which covers more."""
    return {
        entry.identity: (entry.code or entry.key, sorted(run.places[entry.identity].stamp.depends_on.values()))
        for entry in run.manifest.submissions
        if entry.identity in run.places
    }


def _worst(workloads: Sequence[WorkloadComparison], of_rows: ChangeFound | None) -> ChangeFound:
    worst = min(workloads, key=lambda w: (list(Change).index(w.change), w.gain.value if w.gain else 0))
    if worst.change in (Change.BROKEN, Change.SLOWER, Change.INCONCLUSIVE):
        return ChangeFound(worst.change, f"{worst.name}: {worst.why}")
    if worst.change in (Change.ADDED, Change.REMOVED):
        return of_rows or ChangeFound(Change.INCONCLUSIVE, "the runs have no workload in common")
    return of_rows or ChangeFound(worst.change)


def _verdicts(old: Outcome, new: Outcome) -> ChangeFound | None:
    """The change, unless both passed."""
    for when, result in (("now", new), ("before", old)):
        if result.status.machine_fault:
            return ChangeFound(Change.INCONCLUSIVE, f"not judged {when}: {result.status}")
    if not new.correct:
        return ChangeFound(Change.BROKEN if old.correct else Change.FAILING, f"{new.status}: {new.reason}")
    return None if old.correct else ChangeFound(Change.FIXED, f"was {old.status}")
