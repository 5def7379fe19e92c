"""Which row of an earlier run each row of a later one follows."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from kevalcli.core.result import Result
from kevalcli.report import rows
from kevalcli.store import Run


class Pair(NamedTuple):
    name: str
    old: Result | None
    new: Result | None


def pair_rows(old_run: Run, new_run: Run) -> list[Pair]:
    """Origin and entrant count only where a name is ambiguous, so that a renamed folder still matches."""
    old, new = old_run.results, new_run.results
    ambiguous = {name for side in (old, new) for name, uses in Counter(r.submission for r in side).items() if uses > 1}

    def name(result: Result) -> str:
        return rows.full_name(result) if result.submission in ambiguous else result.submission

    pairs: list[Pair] = []
    for key in (lambda r: (r.entrant, name(r)), lambda r: (r.entrant, r.submission), name):
        before, after = _by_unique(key, old), _by_unique(key, new)
        common = before.keys() & after.keys()
        pairs += [Pair(name(after[k]), before[k], after[k]) for k in common]
        old, new = ([r for r in side if key(r) not in common] for side in (old, new))

    # A name that both runs have, or will have when they finish, was not renamed.
    kept = {r.submission for r in old} & {r.submission for r in new}
    kept |= {entry.name for run in (old_run, new_run) for entry in run.missing}
    gone = [r for r in old if r.correct and r.submission not in kept]
    renamed = _renamed(gone, [r for r in new if r.submission not in kept], old_run, new_run)
    pairs += [Pair(name(later), earlier, later) for earlier, later in renamed]
    taken = {id(result) for pair in renamed for result in pair}
    pairs += [Pair(name(r), r, None) for r in old if id(r) not in taken]
    pairs += [Pair(name(r), None, r) for r in new if id(r) not in taken]
    return sorted(pairs, key=lambda pair: (rows.natural(pair.name), pair.name))


def _by_unique(key: Callable[[Result], object], results: Sequence[Result]) -> dict[object, Result]:
    uses = Counter(map(key, results))
    return {key(result): result for result in results if uses[key(result)] == 1}


def _renamed(gone: Sequence[Result], added: Sequence[Result], old: Run, new: Run) -> list[tuple[Result, Result]]:
    """Each file that is gone, with the new file of its problem that shares the most lines with it."""
    found = []
    for problem in {r.problem for r in gone} & {r.problem for r in added}:
        before, after = (
            {index: (r, set(run.source(r).splitlines())) for index, r in enumerate(side) if r.problem == problem}
            for run, side in ((old, gone), (new, added))
        )
        unlike = {(i, j): _distance(before[i][1], after[j][1]) for i, j in product(before, after)}
        for i, j in sorted(unlike, key=unlike.__getitem__):
            if i in before and j in after:
                found.append((before.pop(i)[0], after.pop(j)[0]))
    return found


def _distance(first: set[str], second: set[str]) -> float:
    return len(first ^ second) / max(len(first | second), 1)
