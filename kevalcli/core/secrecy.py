"""A row as it may be shown to its author, where the host keeps the workloads secret.

A submission can spell a workload in a kernel's name, in an error or in a count of launches, and a tolerance or a memory
figure tells of a dtype or a size. So what may be shown is listed here, and every other field stays out.
"""

from typing import Any

from kevalcli.core.notices import Code
from kevalcli.core.result import Outcome, Result, WorkloadResult

SHOWN_OF_A_WORKLOAD = (
    *("status", "correct", "failure_kind", "robust"),
    *("speedup", "speedup_low", "speedup_high", "reduced_speedup"),
)
SHOWN_OF_A_ROW = (
    *SHOWN_OF_A_WORKLOAD,
    *("submission", "origin", "problem", "entrant", "level", "sample", "device", "backward", "trials", "trials_passed"),
    *("time_ms", "time_low_ms", "time_high_ms", "ref_time_ms", "energy_mj", "ref_energy_mj"),
    *("problem_number", "compiled"),
)
_BEFORE_ANY_WORKLOAD = (Code.CLEANED, Code.PAIRING, Code.FILE_LEFT_OUT, Code.IS_REFERENCE, Code.SECRET_WORKLOADS)


def without_secrets(result: Result) -> Result:
    """Workloads are numbered, and a reason gives only the kind of failure."""
    if Code.SECRET_WORKLOADS not in result.notices:
        return result
    workloads = tuple(
        WorkloadResult(workload=f"workload {number}", **_shown(workload, SHOWN_OF_A_WORKLOAD, ""))
        for number, workload in enumerate(result.workloads, 1)
    )
    first = next((f"{w.workload}: " for w in workloads if w.status is result.status), "")
    return Result(**_shown(result, SHOWN_OF_A_ROW, first), workloads=workloads)


def _shown(outcome: Outcome, names: tuple[str, ...], place: str) -> dict[str, Any]:
    probes = f" ({', '.join(outcome.failed_probes)})" if outcome.failed_probes else ""
    return {name: getattr(outcome, name) for name in (*names, "failed_probes", "notices")} | {
        "reason": outcome.reason and f"{place}{outcome.failure_kind.replace('_', ' ')}{probes}",
        "warnings": tuple(
            text if code in _BEFORE_ANY_WORKLOAD else code.replace("_", " ") for code, text in outcome.each_notice()
        ),
    }
