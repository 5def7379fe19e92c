"""The rows' details, packed in blocks that the page unpacks when a row is opened."""

import base64
import contextlib
import functools
import gzip
import itertools
import math
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import msgspec
import numpy as np

from kevalcli.core.resources import usable_cores
from kevalcli.core.result import Result, WorkloadResult
from kevalcli.core.sections import KernelStat
from kevalcli.report.html.public import public
from kevalcli.report.sentences import sentences
from kevalcli.report.text import clip, one_line, plain
from kevalcli.sandbox import libc
from kevalcli.store import Run

BLOCK = 100
"""Rows a block. Sources are most of the page and resemble each other, so they pack well together."""
_BLOCKS_A_PROCESS = 20
"""Fewer take less time than a process needs to start."""
_MOST_PROCESSES = 4
_MAX_SAMPLES = 200
_FINEST_MS = 1e-3
_MAX_KERNELS = 50
_MAX_SOURCE_CHARS = 200_000

Row = tuple[Run, Result, list[int]]
"""A row without its details, and the numbers of its workloads."""


def packed(value: object) -> str:
    """Base 64 has no character that could end a script element."""
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), 6, mtime=0)).decode()


@contextlib.contextmanager
def packing(rows: Sequence[Row], *, with_sources: bool) -> Iterator[Iterator[str]]:
    """Gives the blocks. They are most of the work on a large run's page, so other processes start on them at once."""
    chunks = [_parts(rows[first : first + BLOCK]) for first in range(0, len(rows), BLOCK)]
    pack = functools.partial(_block, with_sources=with_sources)
    if (processes := min(usable_cores(), _MOST_PROCESSES, len(chunks) // _BLOCKS_A_PROCESS)) < 2:
        yield map(pack, chunks)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        yield pool.map(pack, chunks)
    finally:
        pool.shutdown(cancel_futures=True)


def _parts(rows: Sequence[Row]) -> list[tuple[Run, list[list[int]]]]:
    """Only as much of each run as another process needs for these rows."""
    groups = (list(group) for _, group in itertools.groupby(rows, lambda row: id(row[0])))
    return [(group[0][0].part([row[1] for row in group]), [row[2] for row in group]) for group in groups]


def _end_with_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)


def _block(parts: list[tuple[Run, list[list[int]]]], *, with_sources: bool) -> str:
    return packed(
        [
            _details(result) | _texts(run, result) if with_sources else _details(public(result, numbers))
            for run, numberings in parts
            for result, numbers in zip(run.each_whole(), numberings, strict=True)
        ]
    )


def _details(result: Result) -> dict[str, Any]:
    return {
        "reason": one_line(result.reason),
        "facts": [(label, one_line(text)) for label, text in sentences(result)],
        "warnings": [one_line(warning) for warning in result.warnings],
        "findings": [one_line(finding) for finding in result.findings],
        "workloads": [_workload(each) for each in result.workloads],
        "samples": _thinned(result.samples_ms),
        "refSamples": _thinned(result.ref_samples_ms),
        "kernels": _kernels(result.kernels),
        "refKernels": _kernels(result.ref_kernels),
    }


def _texts(run: Run, result: Result) -> dict[str, Any]:
    return {
        "detail": plain(clip(result.detail, 20_000)),
        "log": plain(clip(run.log(result), 8_000)),
        "sources": list(_sources(run.own_files(result))),
    }


def _sources(files: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The files share one allowance. Past it, each is still named."""
    left = _MAX_SOURCE_CHARS
    for name, text in files.items():
        yield one_line(name), plain(clip(text, left)) if left > 0 else "[left out: see keval show --source]"
        left -= len(text)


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
