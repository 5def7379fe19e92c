"""A row as a page without sources shows it.

A submission can spell a secret workload in a kernel's name, in an error or in a count of launches, and a tolerance or a
memory figure tells of a dtype or a size. So what may be shown is listed here, and every other field stays out.
"""

from collections.abc import Sequence
from typing import Any

from kevalcli.core.result import Outcome, Result, WorkloadResult

_OF_A_WORKLOAD = (
    *("status", "correct", "failure_kind", "robust"),
    *("speedup", "speedup_low", "speedup_high", "reduced_speedup"),
)
_OF_A_ROW = (
    *_OF_A_WORKLOAD,
    *("submission", "origin", "problem", "entrant", "level", "sample", "device", "backward", "trials", "trials_passed"),
    *("time_ms", "time_low_ms", "time_high_ms", "ref_time_ms", "energy_mj", "ref_energy_mj"),
)


def public(result: Result, numbers: Sequence[int]) -> Result:
    """`numbers` gives each workload's place among its problem's, from 0."""
    workloads = tuple(
        WorkloadResult(workload=f"workload {number + 1}", **_listed(each, _OF_A_WORKLOAD))
        for number, each in zip(numbers, result.workloads, strict=True)
    )
    codes = tuple(dict.fromkeys(result.notices))
    return Result(**_listed(result, _OF_A_ROW), workloads=workloads, notices=codes, warnings=tuple(map(str, codes)))


def _listed(outcome: Outcome, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: getattr(outcome, name) for name in names}
    return values | {"reason": str(outcome.failure_kind), "failed_probes": ("a probe",) * (outcome.robust is False)}
