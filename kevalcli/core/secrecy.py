"""A row as it may be shown to its author, where the host keeps the workloads secret."""

from dataclasses import replace
from typing import TypeVar

from kevalcli.core.notices import Code
from kevalcli.core.result import Outcome, Result

_O = TypeVar("_O", bound=Outcome)
_BEFORE_ANY_WORKLOAD = (Code.CLEANED, Code.PAIRING, Code.FILE_LEFT_OUT, Code.IS_REFERENCE, Code.SECRET_WORKLOADS)


def without_secrets(result: Result) -> Result:
    """Workloads are numbered, and all text goes that could hold a shape, whether keval or the submission wrote it."""
    if Code.SECRET_WORKLOADS not in result.notices:
        return result
    workloads = tuple(
        replace(_without_text(workload, ""), workload=f"workload {number}")
        for number, workload in enumerate(result.workloads, 1)
    )
    first = next((f"{w.workload}: " for w in workloads if w.status is result.status), "")
    return replace(_without_text(result, first), workloads=workloads)


def _without_text(outcome: _O, place: str) -> _O:
    probes = f" ({', '.join(outcome.failed_probes)})" if outcome.failed_probes else ""
    return replace(
        outcome,
        reason=outcome.reason and f"{place}{outcome.failure_kind.replace('_', ' ')}{probes}",
        detail="",
        failing_call=None,
        findings=(),
        kernels=(),
        ref_kernels=(),
        counters=(),
        warnings=tuple(
            text if code in _BEFORE_ANY_WORKLOAD else code.replace("_", " ") for code, text in outcome.each_notice()
        ),
    )
