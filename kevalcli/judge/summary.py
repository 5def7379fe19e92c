"""One row from the results of a submission's workloads."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Outcome, WorkloadResult
from kevalcli.core.status import FailureKind, Status

_Combine = Callable[[list[Any]], Any]


def summarise(results: Sequence[WorkloadResult]) -> Outcome:
    """It passes only if every workload does. Times and speedups are geometric means over the timed ones."""
    if len(results) == 1 and not results[0].workload:
        return results[0]
    decisive = min(results, key=_gravity)
    values = {name: _combined(results, name, combine) for names, combine in _OF_ALL.items() for name in names}
    timed = [result for result in results if result.time_ms is not None]
    if timed and all(result.status.measured for result in results):
        for names, combine in _OF_TIMED.items():
            for name in names:
                figures = [getattr(result, name) for result in timed]
                values[name] = None if None in figures else combine(figures)
        if any(result.reduced_speedup for result in timed) and values["speedup"]:
            values["reduced_speedup"] = _geometric_mean([r.reduced_speedup or r.speedup or 0 for r in timed])
    failures = sum(not result.correct for result in results)
    verb = "do not pass" if decisive.status.machine_fault else "fail"
    others = f" ({failures} of {len(results)} workloads {verb})" if failures > 1 else ""
    findings = tuple(f"workload {result.workload}: {line}" for result in results for line in result.findings)
    summary = Outcome(
        status=decisive.status,
        correct=decisive.correct,
        reason=decisive.reason and f"workload {decisive.workload}{others}: {decisive.reason}",
        detail=decisive.detail,
        failure_kind=decisive.failure_kind,
        failing_call=decisive.failing_call,
        secret_seed=decisive.secret_seed,
        findings=findings[:100],
        **{name: value for name, value in values.items() if value is not None},
    )
    if timed:
        slowest = max(timed, key=lambda result: result.time_ms or 0)
        summary = replace(summary, kernels=slowest.kernels, ref_kernels=slowest.ref_kernels)
    summary = replace(summary, counters=next((result.counters for result in results if result.counters), ()))
    return summary.with_notices(_notices(results, timed))


def outcome_values(outcome: Outcome) -> dict[str, Any]:
    return {field.name: getattr(outcome, field.name) for field in fields(Outcome)}


def _gravity(result: WorkloadResult) -> tuple[int, bool]:
    """A submission's own failure comes before the machine's, so that it cannot hide behind one."""
    if result.status is Status.OK:
        return 3, False
    return 2 if result.status.machine_fault else int(
        result.status.measured
    ), result.failure_kind is FailureKind.NOT_JUDGED


def _combined(results: Sequence[WorkloadResult], name: str, combine: _Combine) -> Any:
    known = [value for result in results if (value := getattr(result, name)) not in (None, "", ())]
    return combine(known) if known else None


def _notices(results: Sequence[WorkloadResult], timed: Sequence[WorkloadResult]) -> Iterator[Notice]:
    """What holds throughout is said as it is. Of the rest, each code is said once, for the first workload."""
    judged = [result for result in results if result.trials] or results
    throughout = [set.intersection(*(set(r.each_notice()) for r in group)) for group in (judged, timed) if group]
    said: set[Code] = {Code.IDLE_KERNELS}  # a kernel that one shape leaves idle serves another
    for result in results:
        for code, text in result.each_notice():
            if code is Code.NOT_MEASURED and timed and result.time_ms is None:
                continue
            if any((code, text) in notices for notices in throughout):
                yield Notice(code, text)
            elif code not in said:
                said.add(code)
                yield Notice(code, f"{text} (workload {result.workload})")


def _geometric_mean(values: list[float]) -> float:
    return statistics.geometric_mean(values) if min(values) > 0 else 0.0


def _common(values: list[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None


def _joined(values: list[str]) -> str:
    return "+".join(dict.fromkeys(values))


def _union(values: list[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in values for name in names))


_OF_ALL: dict[tuple[str, ...], _Combine] = {
    ("trials", "trials_passed", "sanitizer_findings"): sum,
    ("max_abs_err", "max_rel_err"): max,
    ("mean_abs_err",): statistics.fmean,
    ("atol", "rtol", "tf32"): _common,
    ("precision", "matched", "clock"): _joined,
    ("robust", "general"): all,
    ("failed_probes", "failed_shape_probes"): _union,
}
_OF_TIMED: dict[tuple[str, ...], _Combine] = {
    # The bounds are combined as the values are, since a drift of the machine moves all workloads together.
    (
        "time_ms",
        "time_low_ms",
        "time_high_ms",
        "ref_time_ms",
        "speedup",
        "speedup_low",
        "speedup_high",
    ): _geometric_mean,
    ("host_ms", "kernel_ms", "floor_ms", "compile_time_ms", "compile_speedup"): _geometric_mean,
    ("energy_mj", "ref_energy_mj", "clock_resolution_ms"): _geometric_mean,
    ("launches", "ref_launches", "copies", "memsets", "peak_memory_mb", "ref_peak_memory_mb"): max,
    ("ref_host_bound",): any,
    ("own_kernel_share", "power_w", "ref_power_w", "idle_power_w", "energy_window_s"): statistics.fmean,
}
