"""What a reader must know before comparing a field's entrants. No note names a workload or quotes a submission."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from kevalcli.report import rows, units
from kevalcli.report.field import Field
from kevalcli.report.scores.benchmarks import BASELINE, BenchmarkScore
from kevalcli.report.scores.score import Score
from kevalcli.report.scores.scored_row import ProblemKey, ScoredRow
from kevalcli.report.selection import are_shards, run_names
from kevalcli.store import absent_shards, unlike


def notes(field: Field, scored_rows: Sequence[ScoredRow], scores: Sequence[Score]) -> list[str]:
    return [
        *_about_work(scored_rows),
        *_about_runs(field),
        *_about_entrants(field),
        *_about_rows(scored_rows),
        *_about_scores(field, scores),
    ]


def about_benchmarks(field: Field, scores: Sequence[BenchmarkScore]) -> Iterator[str]:
    names = {(one.benchmark, one.score) for one in scores}
    if ("flashinfer-bench", "speedup") in names and ("flashinfer-bench", "speedup_over_baseline") not in names:
        yield (
            f"flashinfer-bench ranks against the author {BASELINE!r}, who has no timed pass beside another's. "
            "`--versus NAME` names another baseline."
        )
    if ("sol-execbench", "sol_score") in names:
        entered = {one.problem for one in scores if one.score == "sol_score" and one.problem}
        records = {name: benchmark.workloads for name, benchmark in field.benchmarks().items() if name in entered}
        unknown = sorted(name for name in entered if any(None in (r.baseline_ms, r.bound_ms) for r in records[name]))
        if unknown:
            yield f"No metadata.json gives the times that a sol_score needs for: {units.first_few(unknown)}."
        if len(unknown) < len(entered) and any("B200" not in run.machine.device for run in field.runs):
            yield "SOL-ExecBench publishes a B200's times, so a sol_score from another device is not its leaderboard's."


def _about_work(scored_rows: Sequence[ScoredRow]) -> Iterator[str]:
    # A failure can end before its workloads or its backward pass are known.
    measured = [row for row in scored_rows if row.status.measured]

    def differing(work: Callable[[ScoredRow], Hashable]) -> str:
        kinds: defaultdict[ProblemKey, set[Hashable]] = defaultdict(set)
        for row in measured:
            kinds[row.problem].add(work(row))
        names = [rows.problem_name(name, level) for (level, name), found in kinds.items() if len(found) > 1]
        return units.first_few(sorted(names, key=rows.natural))

    if problems := differing(lambda row: row.backward):
        yield f"Rows with and without the backward pass are ranked together, and do not compare: {problems}."
    elif len({row.backward for row in measured}) > 1:
        yield "Some problems were judged with the backward pass, and others without."
    if problems := differing(lambda row: row.workloads):
        yield f"Rows on different workloads are ranked together, and do not compare: {problems}."


def _about_runs(field: Field) -> Iterator[str]:
    runs = field.runs
    devices = sorted({run.machine.device for run in runs})
    if len(devices) > 1:
        yield f"These runs are from unlike devices ({', '.join(devices)}), so their speedups do not compare."
    if software := [name for name in unlike([run.machine for run in runs]) if name != "device"]:
        yield f"These runs differ in the version of: {', '.join(software)}."
    chosen = field.chosen.problems
    sources = {(p.level, p.name, p.digest) for run in runs for p in run.problems if (p.level, p.name) in chosen}
    versions = Counter((level, name) for level, name, _ in sources)
    if edited := sorted(name for (_, name), number in versions.items() if number > 1):
        yield f"These runs differ in the source of a problem: {units.first_few(edited)}."
    settings = [run.settings.verdict_values() | {"per_problem": run.settings.per_problem} for run in runs]
    if differing := [name for name, value in settings[0].items() if any(s[name] != value for s in settings)]:
        yield f"These runs differ in their settings: {', '.join(differing)}."
    if outdated := sum(file.entry.outdated for file in field.chosen.files):
        yield (
            f"Rows that were judged with other settings, or another version of their problem, the machine or keval, "
            f"than the rest of their run: {outdated:,}. Evaluate them again before you compare."
        )
    if shards := absent_shards(runs):
        yield f"Shards left out, whose submissions earn no credit: {', '.join(shards)}."
    names = dict(zip((run.path for run in runs), run_names(runs), strict=True))
    for run, absent in field.missing():
        count = units.plural(len(absent), "submission")
        yield f"The run {names[run.path]} is unfinished, with no row or credit for {count}. Its command resumes it."


def _about_entrants(field: Field) -> Iterator[str]:
    files = field.chosen.files
    if field.chosen.split:
        yield (
            f"Split into an entrant for each folder, since the folders answer the same problems: "
            f"{units.first_few(field.chosen.split)}. `--group-by entrant` takes them for one entrant's samples."
        )
    held = Counter(name for name, _ in {(file.entrant, file.run_index) for file in files})
    joined = sorted(name for name, runs in held.items() if runs > 1)
    if joined and not are_shards(field.runs):
        yield (
            f"Taken for one entrant across several runs: {units.first_few(joined)}. "
            "If they are not, add `--group-by run`."
        )
    uses = Counter(file.score_key for file in files if file.entry.problem)
    if shared := sorted((file for file in files if uses[file.score_key] > 1), key=lambda file: file.entry.name):
        repeats, counted = (
            Counter(file.entry.name for file in shared),
            {file.score_key: file for file in reversed(shared)},
        )
        dropped = [file.entry for file in shared if file is not counted[file.score_key]]
        names = [f"{e.origin}/{e.name}" if repeats[e.name] > 1 else e.name for e in dropped]
        yield (
            f"Left out of fast_p and geomean: {units.plural(len(dropped), 'file')} ({units.first_few(names)}). Of an "
            "entrant's files that share a problem and a sample number, the first by name counts, and pass@k takes all."
        )


def _about_rows(scored_rows: Sequence[ScoredRow]) -> Iterator[str]:
    if faults := Counter(row.status for row in scored_rows if row.status.machine_fault):
        kinds = ", ".join(f"{number:,} {status}" for status, number in sorted(faults.items()))
        yield (
            f"Not judged, through no fault of the submission: {kinds}. These rows earn no credit, so the true "
            "shares may be higher. Running the evaluation again retries them."
        )
    passes = [row for row in scored_rows if row.passed]
    if copies := sum(row.is_reference for row in passes):
        yield f"Passes that are just the reference ({copies:,}) earn credit. `--require-own-kernels` fails them."
    if shortcuts := [f"{row.entrant} on {row.problem[1]}" for row in passes if row.below_floor]:
        yield (
            f"Passes that do less work than their problem states earn their speedup: {units.first_few(shortcuts)}. "
            "`keval show` says why. Check them before you publish."
        )
    unknown = sum(row.own_kernels is None for row in passes)
    if unknown and any(row.own_measured for row in passes):
        yield f"Passes with no profile ({unknown:,}) earn no credit under own kernels."
    if reduced := [row for row in passes if row.reduced]:
        untimed = sum(row.speedup is not None and row.reduced_speedup is None for row in reduced)
        yield f"Passes that compute in less precision than their problem: {len(reduced):,}." + (
            f" Under same precision, {untimed:,} of them have no speedup." if untimed else ""
        )
    if unpaired := sum(not row.problem[1] for row in scored_rows):
        yield f"No score counts the {units.plural(unpaired, 'file')} that paired with no problem."


def _about_scores(field: Field, scores: Sequence[Score]) -> Iterator[str]:
    if untimed := sum(scored.untimed for scored in scores if scored.level != "all"):
        yield f"Passes that were not timed ({untimed:,}) count towards fast_0 and pass@k only."
    if any(scored.missing for scored in scores):
        yield "A problem for which an entrant has no sample 0 is missing, and counts as a failure."
        total = scores[-1].problems
        if (idle := total - len({file.problem for file in field.chosen.files if file.entry.problem})) > 0:
            yield f"Nobody attempted {idle:,} of the {total:,} problems. `--attempted` leaves those out."
