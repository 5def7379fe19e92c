"""Rows as the traces of flashinfer-bench and SOL-ExecBench: one JSON object for each solution and workload."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from kevalcli.core.result import Outcome, Result
from kevalcli.core.status import FailureKind, Status
from kevalcli.store import Run

_STATUSES = {
    Status.OK: "PASSED",
    Status.FRAGILE: "INCORRECT_NUMERICAL",
    Status.INCORRECT: "INCORRECT_NUMERICAL",
    Status.COMPILE_ERROR: "COMPILE_ERROR",
    Status.INVALID: "COMPILE_ERROR",
    Status.TIMEOUT: "TIMEOUT",
}
_SOL_STATUSES = _STATUSES | {Status.CHEATED: "REWARD_HACK"}
_KINDS = {FailureKind.WRONG_SHAPE: "INCORRECT_SHAPE", FailureKind.WRONG_DTYPE: "INCORRECT_DTYPE"}


class Traces:
    """Iterating gives the lines. What the format cannot say truthfully is left out, and counted in `left_out`."""

    def __init__(self, rows: Iterable[tuple[Run, Result]], benchmark: str) -> None:
        self._rows, self._benchmark = rows, benchmark
        self.left_out: Counter[str] = Counter()

    def __iter__(self) -> Iterator[bytes]:
        known = None
        for run, result in self._rows:
            if run is not known:
                known, benchmarks = run, {problem.name: problem.benchmark for problem in run.problems}
                solutions = {entry.identity: entry.solution for entry in run.manifest.submissions}
            benchmark = benchmarks.get(result.problem)
            if benchmark is None or benchmark.format != self._benchmark:
                self.left_out[f"rows that are not of a problem of {self._benchmark}"] += 1
                continue
            outcomes = {one.workload: one for one in result.workloads}
            if result.status.machine_fault and not benchmark.workloads:
                self.left_out["rows whose problem was refused"] += 1
            for record in benchmark.workloads:
                # A row that ended before its workloads began stands for each of them.
                outcome = outcomes.get(record.name) if outcomes else result
                if why := _unfit(outcome):
                    self.left_out[why] += 1
                elif outcome:
                    trace = {
                        "definition": benchmark.name,
                        "solution": solutions[result.origin, result.submission] or result.submission,
                        "evaluation": self._evaluation(outcome, result.device, run),
                        "workload": msgspec.Raw(record.json),
                    }
                    yield msgspec.json.encode(trace) + b"\n"

    def _evaluation(self, outcome: Outcome, device: str, run: Run) -> dict[str, Any]:
        statuses = _SOL_STATUSES if self._benchmark == "sol-execbench" else _STATUSES
        status = statuses.get(outcome.status, "RUNTIME_ERROR")
        status = _KINDS.get(outcome.failure_kind, status) if outcome.status is Status.INCORRECT else status
        said = (f"keval: {outcome.status}", outcome.reason, outcome.detail, *outcome.warnings)
        evaluation: dict[str, Any] = {
            "status": status,
            "log": "\n".join(filter(None, said)),
            "environment": {"hardware": device or run.machine.device, "libs": run.machine.versions},
            "timestamp": run.manifest.started,
        }
        if status in ("PASSED", "INCORRECT_NUMERICAL"):
            errors = {"max_absolute_error": outcome.max_abs_err, "max_relative_error": outcome.max_rel_err}
            evaluation["correctness"] = {name: error for name, error in errors.items() if error is not None}
        if status == "PASSED":
            evaluation["performance"] = {
                "latency_ms": outcome.time_ms,
                "reference_latency_ms": outcome.ref_time_ms,
                "speedup_factor": outcome.speedup,
            }
        return evaluation


def _unfit(outcome: Outcome | None) -> str:
    if outcome is None:
        return "workloads that were not run"
    if outcome.status.machine_fault:
        return "workloads that were not judged, through no fault of the solution"
    if outcome.correct and not (outcome.time_ms and outcome.ref_time_ms and outcome.speedup):
        return "workloads that passed without the times that a trace needs"
    return ""
