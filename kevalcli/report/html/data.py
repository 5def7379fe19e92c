"""The rows as the page's script is given them: a light table of all, and their details packed in blocks."""

import base64
import gzip
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np

from kevalcli.core.result import Result, WorkloadResult
from kevalcli.core.sections import KernelStat
from kevalcli.report import rows
from kevalcli.report.facts import facts
from kevalcli.report.html.public import public
from kevalcli.report.scores.attempts import Attempt
from kevalcli.report.text import clip, one_line, plain
from kevalcli.store import Run

BLOCK = 100
"""Rows a block. Sources are most of the page and resemble each other, so they pack well together."""
_MAX_SAMPLES = 200
_FINEST_MS = 1e-3
_MAX_KERNELS = 50
_PLACE = re.compile(r"\S*\0[:(](\d+)(?:\)|:\d+)?")


def packed(value: object) -> str:
    """Base 64 has no character that could end a script element."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 6, mtime=0)).decode()


class PageRows:
    """Takes the rows one by one, and keeps each only in the form in which the page holds it."""

    def __init__(self, *, with_sources: bool) -> None:
        self._with_sources = with_sources
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._waiting: list[dict[str, Any]] = []
        self._blocks: list[Future[str]] = []
        self._packer = ThreadPoolExecutor(1)  # zlib works on a second core meanwhile
        self.table: list[msgspec.Raw] = []
        self.workloads: defaultdict[str, dict[int, str]] = defaultdict(dict)
        """What each problem's workloads are called on the page, by their numbers."""

    def add(self, run: Run, result: Result, attempt: Attempt) -> None:
        problem = one_line(rows.problem_name(result.problem, result.level))
        known = self._numbers[problem]
        numbers = [known.setdefault(each.workload, len(known)) for each in result.workloads]
        if not self._with_sources:
            result = public(result, known.__getitem__)
        for number, each in zip(numbers, result.workloads, strict=True):
            if number not in self.workloads[problem]:
                self.workloads[problem][number] = one_line(each.workload, 200)
        self.table.append(msgspec.Raw(msgspec.json.encode(_row(result, attempt, problem, numbers))))
        self._waiting.append(_details(result) | (_texts(run, result) if self._with_sources else {}))
        if len(self._waiting) == BLOCK:
            self._pack()

    def blocks(self) -> list[str]:
        if self._waiting:
            self._pack()
        self._packer.shutdown()
        return [block.result() for block in self._blocks]

    def _pack(self) -> None:
        self._blocks.append(self._packer.submit(packed, self._waiting))
        self._waiting = []


def _row(result: Result, attempt: Attempt, problem: str, numbers: Sequence[int]) -> dict[str, Any]:
    """A value that is absent or false is left out."""
    values = {
        "name": one_line(result.submission),
        "problem": problem,
        "entrant": one_line(result.entrant),
        "status": result.status,
        "note": one_line(_note(result, attempt), 200),
    }
    optional = {
        "kind": result.failure_kind,
        "unjudged": result.status.machine_fault,
        "backward": result.backward,
        "own": attempt.own_kernels,
        "reduced": attempt.reduced,
        "byWorkload": [(n, _short(w.speedup)) for n, w in zip(numbers, result.workloads, strict=True) if w.speedup],
    }
    figures = {
        "time": result.time_ms,
        "speedup": attempt.speedup,
        "low": result.speedup_low,
        "high": result.speedup_high,
        "reducedSpeedup": attempt.reduced_speedup,
        "launches": result.launches,
        "energy": result.energy_mj,
        "refEnergy": result.ref_energy_mj,
    }
    known = {"level": result.level, "robust": result.robust} | (figures if result.status.measured else {})
    return values | {k: v for k, v in optional.items() if v} | {k: v for k, v in known.items() if v is not None}


def _note(result: Result, attempt: Attempt) -> str:
    if not result.correct:
        return "" if result.reason == result.failure_kind else _without_own_name(result)
    remarks = {
        f"fails on {', '.join(result.failed_probes) or 'a probe'}": result.robust is False,
        "it is just the reference": attempt.is_reference,
        "libraries do the work": attempt.own_kernels is False and not attempt.is_reference,
        "reduced precision": attempt.reduced,
        "with backward": result.backward,
    }
    return "; ".join(remark for remark, holds in remarks.items() if holds)


def _without_own_name(result: Result) -> str:
    """A compiler starts its message with the file's name, which the row shows already."""
    name = result.submission.rpartition("/")[2]
    reason = result.reason[:1000].replace("\0", " ")
    return _PLACE.sub(r"line \1", reason.replace(name, "\0")).replace("\0", name)


def _details(result: Result) -> dict[str, Any]:
    return {
        "reason": one_line(result.reason),
        "facts": [(label, one_line(text)) for label, text in facts(result)],
        "warnings": [one_line(warning) for warning in result.warnings],
        "findings": [one_line(finding) for finding in result.findings],
        "workloads": [_workload(each) for each in result.workloads],
        "samples": _thinned(result.samples_ms),
        "refSamples": _thinned(result.ref_samples_ms),
        "kernels": _kernels(result.kernels),
        "refKernels": _kernels(result.ref_kernels),
    }


def _texts(run: Run, result: Result) -> dict[str, str]:
    return {
        "detail": plain(clip(result.detail, 20_000)),
        "log": plain(clip(run.log(result), 8_000)),
        "source": plain(clip(run.source(result), 200_000)),
    }


def _workload(each: WorkloadResult) -> dict[str, Any]:
    return {
        "name": one_line(each.workload, 200),
        "status": each.status,
        "robust": each.robust,
        "unjudged": each.status.machine_fault,
        "note": one_line(each.reason, 300),
        "time": each.time_ms,
        "speedup": each.speedup,
        "low": each.speedup_low,
        "high": each.speedup_high,
        "reducedSpeedup": each.reduced_speedup,
    }


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _thinned(samples: Sequence[float]) -> list[float]:
    """Evenly spaced and in their order, to four digits, so that drift still shows."""
    if not samples:
        return []
    kept = np.array(samples[:: 1 + (len(samples) - 1) // _MAX_SAMPLES])
    rounded: list[float] = kept.round(3 - math.floor(math.log10(kept.min() or _FINEST_MS))).tolist()
    return rounded


def _kernels(kernels: Sequence[KernelStat]) -> list[tuple[str, int, float, bool]]:
    slowest = sorted(kernels, key=lambda kernel: -kernel.time_ms)[:_MAX_KERNELS]
    return [(one_line(kernel.name, 300), kernel.launches, kernel.time_ms, kernel.own) for kernel in slowest]
