"""What the page's script is given: a light table of all rows, and their details packed in blocks."""

import base64
import gzip
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.sections import KernelStat
from kevalcli.report import rows
from kevalcli.report.facts import facts
from kevalcli.report.field import Field
from kevalcli.report.score import Score, attempts_by_level
from kevalcli.report.text import clip, one_line, plain
from kevalcli.store import Run

BLOCK = 100
"""Rows a block. Sources are most of the page and resemble each other, so they pack well together."""
_MAX_SAMPLES = 200
_MAX_KERNELS = 50


def overview(field: Field, scores: Sequence[Score], with_sources: bool) -> dict[str, Any]:
    position = {id(result): index for index, result in enumerate(field.results)}
    levels = attempts_by_level(field.results, field.problems)
    boards = [
        msgspec.structs.asdict(entry)
        | {
            "entrant": one_line(entry.entrant),
            "firsts": [position[id(a.first)] for a in levels[entry.level][entry.entrant] if a.first],
        }
        for entry in scores
    ]
    return {"block": BLOCK, "scores": boards, "rows": [_row(result, with_sources) for result in field.results]}


def _row(result: Result, with_sources: bool) -> dict[str, Any]:
    fragile = rows.is_fragile(result)
    figures = {
        "time": result.time_ms,
        "speedup": result.speedup,
        "low": result.speedup_low,
        "high": result.speedup_high,
        "launches": result.launches,
        "energy": result.energy_mj,
        "refEnergy": result.ref_energy_mj,
    }
    return {
        "name": one_line(result.submission),
        "problem": one_line(rows.problem_name(result.problem, result.level)),
        "entrant": one_line(result.entrant),
        "level": result.level,
        "status": result.status,
        "fragile": None if result.robust is None else fragile,
        "unjudged": result.status.machine_fault,
        "note": one_line(_note(result, with_sources), 200),
        **{name: value for name, value in figures.items() if value is not None and result.correct},
    }


def _note(result: Result, with_sources: bool) -> str:
    if rows.is_fragile(result):
        return rows.fragility(result)
    if result.correct and Code.IS_REFERENCE in result.notices:
        return "it is just the reference"
    return result.reason if with_sources else ""


def detail_blocks(field: Field, with_sources: bool) -> Iterator[str]:
    owned = [(run, result) for run in field.runs for result in run.results]
    for start in range(0, len(owned), BLOCK):
        details = [_details(run, result, with_sources) for run, result in owned[start : start + BLOCK]]
        yield base64.b64encode(gzip.compress(msgspec.json.encode(details), 6, mtime=0)).decode()


def _details(run: Run, result: Result, with_sources: bool) -> dict[str, Any]:
    details: dict[str, Any] = {
        "facts": [(label, one_line(text)) for label, text in facts(result)],
        "samples": _thinned(result.samples_ms),
        "refSamples": _thinned(result.ref_samples_ms),
        "kernels": _kernels(result.kernels),
        "refKernels": _kernels(result.ref_kernels),
    }
    if with_sources:
        details |= {
            "reason": one_line(result.reason),
            "warnings": [one_line(warning) for warning in result.warnings],
            "findings": [one_line(finding) for finding in result.findings],
            "detail": plain(clip(result.detail, 20_000)),
            "log": plain(clip(run.log(result), 8_000)),
            "source": plain(clip(run.source(result), 200_000)),
        }
    return details


def _thinned(samples: Sequence[float]) -> list[float]:
    """Evenly spaced and in their order, so that drift still shows."""
    picked = np.linspace(0, len(samples) - 1, min(len(samples), _MAX_SAMPLES)).round().astype(int).tolist()
    return [float(f"{samples[index]:.4g}") for index in picked]


def _kernels(kernels: Sequence[KernelStat]) -> list[tuple[str, int, float, bool]]:
    slowest = sorted(kernels, key=lambda kernel: -kernel.time_ms)[:_MAX_KERNELS]
    return [(one_line(kernel.name, 300), kernel.launches, kernel.time_ms, kernel.own) for kernel in slowest]
