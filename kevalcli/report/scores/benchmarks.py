"""The scores of the other benchmarks, each by its own formula, from keval's verdicts and times."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from kevalcli.core.result import Result, WorkloadResult
from kevalcli.core.sources import Benchmark, WorkloadRecord

BASELINE = "baseline"
"""The author whose solutions flashinfer-bench ranks the others against."""

ScoreName = Literal["speedup_over_baseline", "speedup", "speedup_over_compile", "sol_score", "seconds"]

MEANINGS: dict[tuple[str, ScoreName], str] = {
    ("flashinfer-bench", "speedup_over_baseline"): "mean speedup over the baseline's solution, and 0 for a failure",
    ("flashinfer-bench", "speedup"): "mean speedup over the reference, and 0 for a failure",
    ("sol-execbench", "sol_score"): "0.5 at the baseline's time, 1 at the speed of light, and 0 for a failure",
    ("gpu-mode", "seconds"): "the time that each task ranks by, where less is better",
    ("robust-kbench", "speedup"): "torch's mean time over the kernel's",
    ("robust-kbench", "speedup_over_compile"): "torch.compile's mean time over the kernel's",
}
_RANKINGS: dict[str, Callable[[list[float]], float]] = {
    "last": lambda times: times[-1],
    "mean": statistics.fmean,
    "geom": statistics.geometric_mean,
}


class BenchmarkScore(msgspec.Struct, frozen=True, kw_only=True):
    """An entrant's best submission to a problem, or the mean of those over the benchmark."""

    benchmark: str
    score: ScoreName
    entrant: str
    problem: str
    """Empty for the mean."""
    submission: str = ""
    value: float | None
    """None if the rows cannot give it, or if the benchmark gives a failure no score."""
    problems: int = 1
    """How many the mean is over."""

    def merit(self) -> tuple[bool, float]:
        """The greater, the better."""
        return self.value is not None, (self.value or 0) * (-1 if self.score == "seconds" else 1)


class _Timed(NamedTuple):
    record: WorkloadRecord
    time_ms: float
    result: WorkloadResult


def benchmark_scores(
    results: Iterable[Result], benchmarks: Mapping[str, Benchmark], baseline: str | None = None
) -> list[BenchmarkScore]:
    """`benchmarks` has the problems that count, by name. In each score the means come first, and the best first."""
    rows: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results if benchmarks else ():
        if result.problem in benchmarks:
            rows[result.problem].append(result)
    best: dict[tuple[str, ScoreName, str, str], BenchmarkScore] = {}
    for problem, its_rows in rows.items():
        for found in _of_problem(benchmarks[problem], its_rows, baseline or BASELINE):
            key = (found.benchmark, found.score, found.entrant, problem)
            best[key] = max(best.get(key, found), found, key=BenchmarkScore.merit)
    by_merit = sorted([*_means(best.values(), benchmarks), *best.values()], key=BenchmarkScore.merit, reverse=True)
    return sorted(by_merit, key=lambda one: (list(MEANINGS).index((one.benchmark, one.score)), one.problem))


def sol_score(time_ms: float, baseline_ms: float, bound_ms: float) -> float:
    gap = baseline_ms - bound_ms
    return 1.0 if time_ms <= bound_ms else 0.0 if gap <= 0 else gap / (time_ms - bound_ms + gap)


def _of_problem(benchmark: Benchmark, rows: Sequence[Result], baseline: str) -> Iterator[BenchmarkScore]:
    baselines = [timed for row in rows if row.entrant == baseline and (timed := _timed(row, benchmark))]
    fastest = min(baselines, key=lambda timed: sum(one.time_ms for one in timed), default=None)
    for row in rows:
        for name, value in _values(row, benchmark, None if row.entrant == baseline else fastest):
            yield BenchmarkScore(
                benchmark=benchmark.format,
                score=name,
                entrant=row.entrant,
                problem=row.problem,
                submission=row.submission,
                value=value,
            )


def _timed(row: Result, benchmark: Benchmark) -> list[_Timed]:
    """Each workload that the benchmark times, in its order. Empty unless the row passed and has a time for them all."""
    results = {one.workload: one for one in row.workloads} if row.correct else {}
    records = [record for record in benchmark.workloads if record.timed]
    timed = [_Timed(r, one.time_ms, one) for r in records if (one := results.get(r.name)) and one.time_ms]
    return timed if len(timed) == len(records) else []


def _values(
    row: Result, benchmark: Benchmark, baseline: list[_Timed] | None
) -> Iterator[tuple[ScoreName, float | None]]:
    timed = _timed(row, benchmark)
    times = [one.time_ms for one in timed]
    otherwise = None if row.correct or row.status.machine_fault else 0.0
    if benchmark.format == "flashinfer-bench":
        if baseline:
            ratios = [theirs.time_ms / ours for theirs, ours in zip(baseline, times, strict=False)]
            yield "speedup_over_baseline", _mean(ratios, otherwise)
        yield "speedup", _mean([one.result.speedup for one in timed], otherwise)
    elif benchmark.format == "sol-execbench":
        each = [
            None if r.baseline_ms is None or r.bound_ms is None else sol_score(time_ms, r.baseline_ms, r.bound_ms)
            for r, time_ms, _ in timed
        ]
        yield "sol_score", _mean(each, otherwise)
    elif benchmark.format == "gpu-mode":
        yield "seconds", _RANKINGS[benchmark.ranking](times) / 1e3 if times else None
    else:
        yield "speedup", _ratio_of_means([one.result.ref_time_ms for one in timed], times)
        if ratio := _ratio_of_means([one.result.compile_time_ms for one in timed], times):
            yield "speedup_over_compile", ratio


def _mean(values: Sequence[float | None], otherwise: float | None) -> float | None:
    return sum(filter(None, values)) / len(values) if values and None not in values else otherwise


def _ratio_of_means(theirs: Sequence[float | None], ours: Sequence[float]) -> float | None:
    return sum(filter(None, theirs)) / sum(ours) if ours and all(theirs) else None


def _means(best: Iterable[BenchmarkScore], benchmarks: Mapping[str, Benchmark]) -> Iterator[BenchmarkScore]:
    """flashinfer-bench counts the definitions that an author has a score for, and SOL-ExecBench all of its problems."""
    values: defaultdict[tuple[str, ScoreName, str], list[float]] = defaultdict(list)
    unscored = set()
    for one in best:
        if one.benchmark in ("flashinfer-bench", "sol-execbench"):
            key = one.benchmark, one.score, one.entrant
            values[key] += [] if one.value is None else [one.value]
            unscored |= {key} if one.value is None else set()
    in_sol = sum(benchmark.format == "sol-execbench" for benchmark in benchmarks.values())
    for (benchmark, score, entrant), known in values.items():
        count = in_sol if benchmark == "sol-execbench" else len(known)
        is_known = any(known) or (benchmark, score, entrant) not in unscored
        value = sum(known) / count if is_known else None
        yield BenchmarkScore(benchmark=benchmark, score=score, entrant=entrant, problem="", value=value, problems=count)
