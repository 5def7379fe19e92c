"""A row as a page without sources shows it: only what tells nothing of a workload, and no text of a submission."""

from collections.abc import Sequence
from typing import Any

from kevalcli.core.result import Outcome, Result, WorkloadResult
from kevalcli.core.secrecy import SHOWN_OF_A_ROW, SHOWN_OF_A_WORKLOAD


def public(result: Result, numbers: Sequence[int]) -> Result:
    """`numbers` gives each workload's place among its problem's, from 0."""
    workloads = tuple(
        WorkloadResult(workload=f"workload {number + 1}", **_listed(each, SHOWN_OF_A_WORKLOAD))
        for number, each in zip(numbers, result.workloads, strict=True)
    )
    codes = tuple(dict.fromkeys(result.notices))
    return Result(
        **_listed(result, SHOWN_OF_A_ROW), workloads=workloads, notices=codes, warnings=tuple(map(str, codes))
    )


def _listed(outcome: Outcome, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: getattr(outcome, name) for name in names}
    return values | {"reason": str(outcome.failure_kind), "failed_probes": ("a probe",) * (outcome.robust is False)}
