"""Several runs as one field of entrants, with what a reader must know before comparing them."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.report import rows, units
from kevalcli.report.score import ProblemKey, Score
from kevalcli.store import Run, absent_shards, read_run, unlike


@dataclass(frozen=True)
class Field:
    runs: list[Run]
    results: list[Result]
    """The rows of each run in turn."""
    problems: set[ProblemKey]

    @classmethod
    def read(cls, paths: Sequence[Path]) -> "Field":
        runs = list({run.path.resolve(): run for run in map(read_run, paths)}.values())
        if not any(run.results for run in runs):
            raise UsageError(f"no rows in {', '.join(map(str, paths))}. Run `keval eval` to the end first.")
        problems = {(problem.level, problem.name) for run in runs for problem in run.problems}
        return cls(runs, list(_told_apart(runs)), problems)

    def notes(self, scores: Sequence[Score]) -> list[str]:
        return [*self._about_runs(), *self._about_entrants(), *self._about_rows(), *_about_scores(scores)]

    def _about_runs(self) -> Iterator[str]:
        devices = sorted({run.machine.device for run in self.runs})
        if len(devices) > 1:
            yield f"These runs are from unlike devices ({', '.join(devices)}), so their speedups do not compare."
        if software := [name for name in unlike([run.machine for run in self.runs]) if name != "device"]:
            yield f"These runs differ in the version of: {', '.join(software)}."
        versions = Counter(name for name, _ in {(p.name, p.digest) for run in self.runs for p in run.problems})
        if edited := sorted(name for name, number in versions.items() if number > 1):
            yield f"These runs differ in the source of a problem: {units.first_few(edited)}."
        settings = [run.settings.verdict_values() | {"per_problem": run.settings.per_problem} for run in self.runs]
        if differing := [name for name, value in settings[0].items() if any(s[name] != value for s in settings)]:
            yield f"These runs differ in their settings: {', '.join(differing)}."
        if shards := absent_shards(self.runs):
            yield f"Shards left out, whose submissions earn no credit: {', '.join(shards)}."
        for run in self.runs:
            if run.missing:
                absent = units.plural(len(run.missing), "submission")
                yield f"{run.path} is unfinished: {absent} without a row earn no credit. The same command resumes it."

    def _about_entrants(self) -> Iterator[str]:
        owners = (run.path for run in self.runs for _ in run.results)
        held = Counter(name for name, _ in {(r.entrant, path) for r, path in zip(self.results, owners, strict=True)})
        joined = sorted(name for name, runs in held.items() if runs > 1)
        if joined and not _are_shards(self.runs):
            yield (
                f"Taken for one entrant across several runs: {units.first_few(joined)}. "
                "If they are not, name each with `keval eval NAME=PATH`."
            )
        uses = Counter(_sample(r) for r in self.results if r.problem)
        if shared := [r for r in self.results if uses[_sample(r)] > 1]:
            names = units.first_few(sorted(map(rows.namer(self.results), shared)))
            yield (
                f"Files of one entrant share a problem and a sample number: {names}. Each counts as a sample in "
                "pass@k, which raises n for the whole level, and the first by name counts in the other scores."
            )

    def _about_rows(self) -> Iterator[str]:
        faults = rows.status_counts(r for r in self.results if r.status.machine_fault)
        if faults:
            kinds = ", ".join(f"{number:,} {status}" for status, number in faults.items())
            yield (
                f"Not judged, through no fault of the submission: {kinds}. These rows earn no credit, so the true "
                "shares may be higher. Running the evaluation again retries them."
            )
        if copies := sum(r.correct and Code.IS_REFERENCE in r.notices for r in self.results):
            yield f"Passes that are just the reference ({copies:,}) earn credit. `--require-own-kernels` fails them."
        if unpaired := sum(not r.problem for r in self.results):
            yield f"No score counts the {units.plural(unpaired, 'file')} that paired with no problem."


def _sample(result: Result) -> tuple[object, ...]:
    return result.entrant, result.level, result.problem, result.sample or 0


def _are_shards(runs: Sequence[Run]) -> bool:
    return all(run.settings.shard for run in runs)


def _told_apart(runs: Sequence[Run]) -> Iterator[Result]:
    """Runs that share an entrant are its shards or levels, unless both hold the same attempt: then each competes."""
    shards = _are_shards(runs)

    def attempt(result: Result) -> tuple[object, ...]:
        # Files that share a sample number can lie in different shards.
        return (*_sample(result), result.submission if shards or not result.problem else "")

    uses = Counter(key for run in runs for key in set(map(attempt, run.results)))
    repeated = {key[0] for key, number in uses.items() if number > 1}
    names = [run.path.resolve().name for run in runs]
    for run, name in zip(runs, names, strict=True):
        label = name if names.count(name) == 1 else str(run.path)
        for result in run.results:
            if result.entrant in repeated:
                yield dataclasses.replace(result, entrant=f"{result.entrant} ({label})")
            else:
                yield result


def _about_scores(scores: Sequence[Score]) -> Iterator[str]:
    if untimed := sum(entry.untimed for entry in scores if entry.level != "all"):
        yield f"Passes that were not timed ({untimed:,}) count towards fast_0 and pass@k only."
    if any(entry.missing for entry in scores):
        yield "A problem for which an entrant has no sample 0 is missing, and counts as a failure."
