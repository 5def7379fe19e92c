"""The light table of all rows, from which the page's script draws everything but an open row."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from kevalcli.core.result import Result
from kevalcli.report import rows
from kevalcli.report.html.public import public
from kevalcli.report.scores.scored_row import ScoredRow
from kevalcli.report.text import one_line

_PLACE = re.compile(r"\S*\0[:(](\d+)(?:\)|:\d+)?")


class PageRows:
    """Takes the rows one by one, and keeps each only in the form in which the page holds it."""

    def __init__(self, *, with_sources: bool) -> None:
        self._with_sources = with_sources
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self.table: list[msgspec.Raw] = []
        self.workloads: defaultdict[str, dict[int, str]] = defaultdict(dict)
        """What each problem's workloads are called on the page, by their numbers."""

    def numbers(self, result: Result) -> list[int]:
        """The place of each of its workloads among its problem's."""
        known = self._numbers[rows.problem_name(result.problem, result.level)]
        return [known.setdefault(each.workload, len(known)) for each in result.workloads]

    def add(self, result: Result, scored: ScoredRow) -> None:
        problem, numbers = one_line(rows.problem_name(result.problem, result.level)), self.numbers(result)
        if not self._with_sources:
            result = public(result, numbers)
        for number, each in zip(numbers, result.workloads, strict=True):
            if number not in self.workloads[problem]:
                self.workloads[problem][number] = one_line(each.workload, 200)
        cause = _without_own_name(result) if self._with_sources else ""
        note = _notes(result, scored) if result.correct else cause
        self.table.append(msgspec.Raw(msgspec.json.encode(_row(result, scored, problem, numbers, note))))


def _row(result: Result, scored: ScoredRow, problem: str, numbers: Sequence[int], note: str) -> dict[str, Any]:
    """A value that is absent or false is left out."""
    values = {
        "name": one_line(result.submission),
        "problem": problem,
        "entrant": one_line(result.entrant),
        "status": result.status,
        "note": one_line(note, 200),
    }
    optional = {
        "kind": result.failure_kind,
        "unjudged": result.status.machine_fault,
        "backward": result.backward,
        "own": scored.own_kernels,
        "reduced": scored.reduced,
        "byWorkload": [(n, _short(w.speedup)) for n, w in zip(numbers, result.workloads, strict=True) if w.speedup],
    }
    figures = {
        "time": result.time_ms,
        "speedup": scored.speedup,
        "low": result.speedup_low,
        "high": result.speedup_high,
        "reducedSpeedup": scored.reduced_speedup,
        "launches": result.launches,
        "energy": result.energy_mj,
        "refEnergy": result.ref_energy_mj,
    }
    known = {"level": result.level, "robust": result.robust} | (figures if result.status.measured else {})
    return values | {k: v for k, v in optional.items() if v} | {k: v for k, v in known.items() if v is not None}


def _notes(result: Result, scored: ScoredRow) -> str:
    notes = {
        f"fails on {', '.join(result.failed_probes) or 'a probe'}": result.robust is False,
        "it is just the reference": scored.is_reference,
        "libraries do the work": scored.own_kernels is False and not scored.is_reference,
        "reduced precision": scored.reduced,
        "less work than the problem states": scored.below_floor,
        "with backward": result.backward,
    }
    return "; ".join(note for note, holds in notes.items() if holds)


def _without_own_name(result: Result) -> str:
    """A compiler starts its message with the file's name, which the row shows already."""
    name = result.submission.rpartition("/")[2]
    reason = result.reason[:1000].replace("\0", " ")
    return _PLACE.sub(r"line \1", reason.replace(name, "\0")).replace("\0", name)


def _short(value: float) -> float:
    return float(f"{value:.4g}")
