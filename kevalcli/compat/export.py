"""A run as KernelBench's eval_results.json and baseline file. Both carry means, as KernelBench's own do."""

import math
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import CPU_PREFIX
from kevalcli.core.result import Result
from kevalcli.core.status import Status
from kevalcli.report.text import one_line
from kevalcli.store import ProblemInfo

ABSENT = -1.0
"""KernelBench's mark for a time that was not measured."""

_RAISED = re.compile(r"^(?:\w+\.)*(\w+(?:Error|Exception))(?::|$)", re.MULTILINE)
"""The line of a Python traceback that names the exception."""
Whole = Callable[[Result], Result]
"""Gives a row with its samples and its error text. Those of a large run do not fit in memory at once."""


def timing_stats(samples_ms: Sequence[float], hardware: str) -> dict[str, Any]:
    """KernelBench's `runtime_stats`, without its rounding to three digits. Empty if nothing was timed."""
    if not samples_ms:
        return {}
    mean = statistics.fmean(samples_ms)
    return {
        "mean": mean,
        "std": math.dist(samples_ms, [mean] * len(samples_ms)) / math.sqrt(len(samples_ms)),
        "min": min(samples_ms),
        "max": max(samples_ms),
        "num_trials": len(samples_ms),
        "hardware": hardware,
        "device": _kind(hardware),
    }


def samples_of(result: Result) -> tuple[Sequence[float], Sequence[float]]:
    """The submission's times and the reference's. Only a pass has any.

    Several workloads give one time for each side, a geometric mean, so that their ratio is the row's speedup.
    """
    if not result.correct:
        return (), ()
    timed = [(each.time_ms, each.ref_time_ms) for each in result.workloads if each.time_ms and each.ref_time_ms]
    if len(timed) > 1 or (timed and not result.samples_ms):
        ours, theirs = map(statistics.geometric_mean, zip(*timed, strict=True))
        return [ours], [theirs]
    return result.samples_ms, result.ref_samples_ms


def _kind(hardware: str) -> str:
    """Empty for a file that its text alone decided."""
    return hardware and ("cpu" if hardware.startswith(CPU_PREFIX) else "cuda")


def metadata(result: Result) -> dict[str, Any]:
    """The keys that KernelBench's users look for, and keval's verdict under `keval_*`."""
    values: dict[str, Any] = {
        "hardware": result.device,
        "device": _kind(result.device),
        "keval_status": str(result.status),
    }
    if result.trials is not None and result.trials_passed is not None:
        values["correctness_trials"] = f"({result.trials_passed} / {result.trials})"
    if not result.correct:
        key, raised = _error_key(result), _RAISED.findall(result.detail)
        values[f"{key}_name"] = raised[-1] if raised else str(result.status)
        values[key] = f"{result.reason}\n{result.detail}".strip()
    if result.robust is not None:
        values |= {"keval_robust": result.robust, "keval_failed_probes": list(result.failed_probes)}
    if result.workloads:
        values["keval_workloads"] = [
            {name: getattr(each, name) for name in ("workload", "status", "time_ms", "ref_time_ms", "speedup")}
            for each in result.workloads
        ]
    if result.warnings:
        values["keval_warnings"] = list(result.warnings)
    return values


def _error_key(result: Result) -> str:
    """To KernelBench, whatever goes wrong before `ModelNew` is imported is a compilation error."""
    if result.status.machine_fault:
        return "error"
    if result.status in (Status.FRAGILE, Status.INCORRECT, Status.CHEATED):
        return "correctness_issue"
    unloaded = result.compiled is False or result.status in (Status.COMPILE_ERROR, Status.INVALID)
    return "compilation_error" if unloaded else "runtime_error"


def eval_results(results: Sequence[Result], whole: Whole = lambda row: row) -> dict[str, list[dict[str, Any]]]:
    """By problem id. The file has no place for a level or an entrant, so the rows must be of one of each."""
    numbered = _numbered(results)
    for flag, found in (("--level", {r.level for r in numbered}), ("--entrant", {r.entrant for r in numbered})):
        if len(found) > 1:
            choices = one_line(", ".join(sorted(map(str, found))))
            raise UsageError(f"eval_results.json holds one {flag[2:]}. Choose with {flag} among: {choices}")
    entries: dict[str, list[dict[str, Any]]] = {}
    for result in numbered:
        samples = entries.setdefault(str(result.problem_number), [])
        if samples and samples[-1]["sample_id"] == (result.sample or 0):
            raise UsageError(
                f"problem {result.problem_number} has two files as sample {result.sample or 0}, one of them "
                f"'{one_line(result.submission)}'. Give each its own number with _sample_N_ in its name, or "
                "choose one folder's files with --group-by folder and --entrant."
            )
        samples.append(_entry(whole(result)))
    return entries


def _entry(result: Result) -> dict[str, Any]:
    stats = timing_stats(samples_of(result)[0], result.device)
    return {
        "sample_id": result.sample or 0,
        "compiled": result.status.measured or bool(result.compiled),
        "correctness": result.correct,
        "metadata": metadata(result),
        "runtime": stats.get("mean", ABSENT),
        "runtime_stats": stats,
    }


def baseline(
    results: Sequence[Result], problems: Iterable[ProblemInfo], whole: Whole = lambda row: row
) -> dict[str, dict[str, dict[str, Any]]]:
    """The reference's times, by level and problem file.

    Problems that were never timed are listed too: KernelBench's script drops an absent one from the denominator of
    fast_p, and stops at a null.
    """
    numbered = _numbered(results)
    times: dict[tuple[int | None, str], dict[str, Any]] = {}
    for result in numbered:
        if not result.correct or (result.sample and (result.level, result.problem) in times):
            continue
        ours, theirs = samples_of(whole(result))
        if not result.sample and not (ours and theirs):
            raise UsageError(
                f"'{one_line(result.submission)}' passed but was not timed, so there is no baseline to write. "
                "Evaluate without --no-timing, or leave out --baseline-output."
            )
        if theirs:
            # The lowest sample comes first, and its reference time is the one that its score must use.
            times.setdefault((result.level, result.problem), timing_stats(theirs, result.device))
    levels = {result.level for result in numbered}
    files: dict[str, dict[str, dict[str, Any]]] = {}
    for problem in sorted((p for p in problems if p.level in levels), key=lambda p: (p.level or 0, p.number or 0)):
        stats = times.get((problem.level, problem.name), {"mean": ABSENT, "num_trials": 0})
        files.setdefault(f"level{problem.level}", {})[f"{problem.name.rpartition('/')[2]}.py"] = stats
    return files


def _numbered(results: Sequence[Result]) -> list[Result]:
    numbered = [r for r in results if r.level is not None and r.problem_number is not None]
    if not numbered:
        raise UsageError(
            "no row is of a KernelBench problem (level<L>/<id>_<Name>.py), and this format is keyed by their ids. "
            "Use --format json."
        )
    return sorted(numbered, key=lambda r: (r.problem_number or 0, r.sample or 0))
