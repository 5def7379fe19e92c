"""KernelBench's scores by entrant and level, and the differences between entrants on the same problems."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from kevalcli.report.scores import intervals
from kevalcli.report.scores.benchmarks import BenchmarkScore
from kevalcli.report.scores.intervals import Statistic
from kevalcli.report.scores.scored_row import Counting, ProblemKey, ScoredRow

THRESHOLDS = (0.0, 0.5, 0.8, 1.0, 1.5, 2.0)
KS = (1, 5, 10)

Level = int | str | None
"""A level, None for the problems that have none, or "all"."""


class Statistics(msgspec.Struct, frozen=True):
    """None stands for a figure that the rows cannot give."""

    fast_p: dict[str, Statistic | None]
    geomean: Statistic | None
    pass_at_k: dict[str, Statistic | None]

    def named(self) -> dict[str, Statistic | None]:
        return {
            **{f"fast_{p}": statistic for p, statistic in self.fast_p.items()},
            "geomean": self.geomean,
            **{f"pass@{k}": statistic for k, statistic in self.pass_at_k.items()},
        }

    def merit(self) -> tuple[float, ...]:
        """What entrants are ranked by."""
        return tuple(e.value if e else 0.0 for e in (self.fast_p.get("1"), self.geomean, self.fast_p.get("0")))


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """One entrant on one level."""

    entrant: str
    level: Level
    problems: int
    correct: int
    """Problems whose sample 0 passed."""
    missing: int
    """Problems without a sample 0."""
    untimed: int
    """Passes of sample 0 that have no speedup."""
    machine_faults: int
    """Rows, of any sample, that say nothing about the submission. They earn no credit."""
    samples: int
    failure_kinds: dict[str, int]
    """Failures of any sample, the commonest kind first."""
    scores: Statistics
    own_kernels: Statistics | None
    same_precision: Statistics | None
    robust: Statistics | None
    speedups: dict[Counting, list[float]]
    """Those that count, in rising order: the steps of the fast_p curve."""

    def under(self, counting: Counting) -> Statistics | None:
        statistics: Statistics | None = getattr(self, counting)
        return statistics


class Lead(msgspec.Struct, frozen=True, kw_only=True):
    """One entrant against another, problem by problem. Shares are subtracted, and `geomean` is a ratio."""

    entrant: str
    versus: str
    level: Level
    counting: Counting
    both_timed: int
    """The problems on which both have a speedup, which are those of `geomean`."""
    difference: Statistics


@dataclass(frozen=True)
class Scores:
    scores: list[Score]
    """Each level's, best first, then those over all levels if there are several."""
    differences: list[Lead]
    benchmarks: Sequence[BenchmarkScore] = ()
    """What the problems' own benchmarks would score, where those are not KernelBench."""

    def by_level(self) -> dict[Level, list[Score]]:
        levels = defaultdict(list)
        for scored in self.scores:
            levels[scored.level].append(scored)
        return levels

    def countings(self) -> list[Counting]:
        """The ways to count that a reader should see: own kernels if measured, and the others where they matter."""
        shown = {Counting.ALL}
        for scored in self.scores:
            shown |= {counting for counting in Counting if scored.under(counting) not in (None, scored.scores)}
            if scored.own_kernels and scored.correct:
                shown.add(Counting.OWN_KERNELS)
        return [counting for counting in Counting if counting in shown]


_ByProblem = dict[ProblemKey, float]


@dataclass(frozen=True)
class _Credit:
    """What an entrant earned on each problem, under one way to count. A problem that earned nothing is left out."""

    problems: int
    speedups: _ByProblem
    geomean: Statistic | None
    fast_p: dict[str, _ByProblem | None]
    pass_at_k: dict[str, _ByProblem | None]

    def statistics(self) -> Statistics:
        def shares(figures: Mapping[str, _ByProblem | None]) -> dict[str, Statistic | None]:
            return {
                name: None if earned is None else intervals.share(math.fsum(earned.values()), self.problems)
                for name, earned in figures.items()
            }

        return Statistics(shares(self.fast_p), self.geomean, shares(self.pass_at_k))

    def against(self, other: "_Credit") -> Statistics:
        def paired(ours: _ByProblem | None, theirs: _ByProblem | None) -> Statistic | None:
            if ours is None or theirs is None:
                return None
            return intervals.paired_shares([ours.get(p, 0) - theirs.get(p, 0) for p in ours | theirs], self.problems)

        return Statistics(
            {p: paired(earned, other.fast_p[p]) for p, earned in self.fast_p.items()},
            intervals.geometric_mean([s / other.speedups[p] for p, s in self.speedups.items() if p in other.speedups]),
            {k: paired(earned, other.pass_at_k[k]) for k, earned in self.pass_at_k.items()},
        )


class _HandedIn:
    """What one entrant handed in for a set of problems."""

    def __init__(self, scored_rows: Sequence[ScoredRow], problems: int) -> None:
        self.scored_rows, self.problems = scored_rows, problems
        self.firsts = {row.problem: row for row in reversed(scored_rows) if not row.sample}
        self.owed: Counter[int | None] = Counter()
        """Samples a problem, by level: the most that any of them has. An absent one is a failure."""
        for (level, _), number in Counter(row.problem for row in scored_rows).items():
            self.owed[level] = max(self.owed[level], number)

    def credit(self, counting: Counting, thresholds: Sequence[float], ks: Sequence[int]) -> _Credit:
        firsts = {problem: row for problem, row in self.firsts.items() if counting.counts(row)}
        speedups = {problem: speedup for problem, row in firsts.items() if (speedup := counting.speedup(row))}
        passes = Counter(row.problem for row in self.scored_rows if counting.counts(row))

        def fast(p: float) -> _ByProblem | None:
            if p == 0:
                return dict.fromkeys(firsts, 1.0)
            return {problem: 1.0 for problem, s in speedups.items() if s > p} if speedups or not firsts else None

        def pass_at(k: int) -> _ByProblem | None:
            if any(owed < k for owed in self.owed.values()):
                return None
            return {problem: pass_at_k(self.owed[problem[0]], correct, k) for problem, correct in passes.items()}

        geomean = intervals.geometric_mean(speedups.values())
        if geomean and self.problems == 1:  # with no choice of problems, what is uncertain is the timing
            geomean = Statistic(geomean.value, *counting.interval(*firsts.values()))
        return _Credit(
            self.problems, speedups, geomean, {f"{p:g}": fast(p) for p in thresholds}, {str(k): pass_at(k) for k in ks}
        )

    def score(self, entrant: str, level: Level, credit: Mapping[Counting, _Credit]) -> Score:
        statistics = {counting: earned.statistics() for counting, earned in credit.items()}
        kinds = Counter(str(row.failure_kind) for row in self.scored_rows if not row.passed)
        return Score(
            entrant=entrant,
            level=level,
            problems=self.problems,
            correct=sum(row.passed for row in self.firsts.values()),
            missing=self.problems - len(self.firsts),
            untimed=sum(row.passed and not row.speedup for row in self.firsts.values()),
            machine_faults=sum(row.status.machine_fault for row in self.scored_rows),
            samples=max(self.owed.values(), default=0),
            failure_kinds=dict(sorted(kinds.items(), key=lambda item: (-item[1], item[0]))),
            scores=statistics[Counting.ALL],
            own_kernels=statistics.get(Counting.OWN_KERNELS),
            same_precision=statistics.get(Counting.SAME_PRECISION),
            robust=statistics.get(Counting.ROBUST),
            speedups={counting: sorted(earned.speedups.values()) for counting, earned in credit.items()},
        )


def score(
    scored_rows: Iterable[ScoredRow],
    problems: Iterable[ProblemKey],
    thresholds: Sequence[float] = THRESHOLDS,
    ks: Sequence[int] | None = None,
    versus: str | None = None,
) -> Scores:
    """Each entrant is compared with `versus`, or else with the next in the ranking."""
    paired = sorted((row for row in scored_rows if row.problem[1]), key=lambda row: row.file)
    levels = _by_level(paired, problems)
    if ks is None:
        most = max(Counter((row.entrant, row.problem) for row in paired).values(), default=1)
        ks = sorted({most, *(k for k in KS if k < most)})
    any_reduced = any(row.passed and row.reduced for row in paired)
    countings = [counting for counting in Counting if any_reduced or counting is not Counting.SAME_PRECISION]
    found = Scores([], [])
    for level, tallies in levels.items():
        credit, scores = {}, []
        for name, tally in tallies.items():
            passes = [row for row in tally.scored_rows if row.passed]
            credit[name] = {c: tally.credit(c, thresholds, ks) for c in countings if c.can_tell(passes)}
            scores.append(tally.score(name, level, credit[name]))
        found.scores.extend(ranked(scores, Counting.ALL))
        for counting in countings:
            found.differences.extend(_differences(ranked(scores, counting), credit, counting, versus))
    return found


def ranked(scores: Iterable[Score], counting: Counting) -> list[Score]:
    """Best first. An entrant that has no figures under this way to count comes last."""

    def order(scored: Score) -> tuple[bool, list[float], str]:
        statistics = scored.under(counting)
        return statistics is None, [-figure for figure in statistics.merit()] if statistics else [], scored.entrant

    return sorted(scores, key=order)


def _by_level(scored_rows: Sequence[ScoredRow], problems: Iterable[ProblemKey]) -> dict[Level, dict[str, _HandedIn]]:
    """Every entrant faces every problem of each level that anyone entered."""
    handed_in: defaultdict[tuple[str, int | None], list[ScoredRow]] = defaultdict(list)
    for row in scored_rows:
        handed_in[row.entrant, row.problem[0]].append(row)
    entrants = sorted({name for name, _ in handed_in})
    entered = sorted({level for _, level in handed_in}, key=lambda level: -1 if level is None else level)
    sizes = Counter(level for level, _ in {*problems, *(row.problem for row in scored_rows)})
    groups: dict[Level, list[int | None]] = {level: [level] for level in entered}
    if len(entered) > 1:
        groups["all"] = entered
    return {
        group: {
            name: _HandedIn([row for level in levels for row in handed_in[name, level]], sum(sizes[n] for n in levels))
            for name in entrants
        }
        for group, levels in groups.items()
    }


def _differences(
    ranking: Sequence[Score], credit: Mapping[str, Mapping[Counting, _Credit]], counting: Counting, versus: str | None
) -> Iterator[Lead]:
    names = [scored.entrant for scored in ranking if counting in credit[scored.entrant]]
    pairs = pairwise(names) if versus is None else [(n, versus) for n in names if n != versus and versus in names]
    for name, other in pairs:
        ours, theirs = credit[name][counting], credit[other][counting]
        yield Lead(
            entrant=name,
            versus=other,
            level=ranking[0].level,
            counting=counting,
            both_timed=len(ours.speedups.keys() & theirs.speedups.keys()),
            difference=ours.against(theirs),
        )


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """The chance that k of the samples, drawn without replacement, hold a correct one."""
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k) if correct else 0.0
