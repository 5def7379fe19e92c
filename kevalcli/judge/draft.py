"""A workload's result while the stages fill it in."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from kevalcli.core.notices import Notice
from kevalcli.core.result import WorkloadResult
from kevalcli.core.sections import CostSection, FailingCall, ProbeSection, TimeSection, TrialSection
from kevalcli.core.status import FailureKind, Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import WeightsRecipe
from kevalcli.judge.checks.call_check import CallCheck
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.problem.workloads import Workload


@dataclass
class Draft:
    workload: Workload
    backward: bool = False
    """Whether its reference asks for gradients."""
    trials: TrialSection = field(default_factory=TrialSection)
    probes: ProbeSection = field(default_factory=ProbeSection)
    time: TimeSection = field(default_factory=TimeSection)
    cost: CostSection = field(default_factory=CostSection)
    notices: list[Notice] = field(default_factory=list)
    fault: Fault | None = None
    """What ended it."""
    fragility: Fault | None = None
    """What makes it no pass, though it is measured."""
    intermittent: bool = False
    """Whether a trial failed, and was right when it was made again."""
    earlier_workloads: tuple[FailingCall, ...] = ()
    """As of its latest instance."""
    call_checks: list[CallCheck] = field(default_factory=list)
    """Of the trials."""
    quick_weights: WeightsRecipe | None = None
    """As the probes found them."""
    timing: Timing | None = None
    measured_cost: Cost | None = None
    """With `timing`, the submission's own figures, until the reference's are there to put beside them."""

    def result(self) -> WorkloadResult:
        fault = self.fault or self.fragility
        status, call = (fault.status, fault.call) if fault else (Status.OK, None)
        timed = self.time
        if not status.measured:
            timed = replace(
                timed, speedup=None, speedup_low=None, speedup_high=None, compile_speedup=None, reduced_speedup=None
            )
        values = vars(self.trials) | vars(self.probes) | vars(timed) | vars(self.cost)
        return WorkloadResult(
            workload=self.workload.name,
            status=status,
            correct=fault is None,
            reason=fault.reason[:1200] if fault else "",
            detail=fault.detail[:20_000] if fault else "",
            failure_kind=fault.kind if fault else FailureKind.NONE,
            failing_call=call and structs.replace(call, earlier_workloads=self.earlier_workloads),
            **{name: _finite(value) for name, value in values.items()},
        ).with_notices(self.notices)


def _finite(value: Any) -> Any:
    """A figure that is not finite stays empty, as JSON has no place for it."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Stages:
    """Where an evaluation's seconds go."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._started = time.monotonic()

    @contextlib.contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 4)

    def count_earlier(self, name: str, seconds: float) -> None:
        """A stage that held the device before this evaluation began."""
        if seconds:
            self.seconds[name] = round(seconds, 4)
            self._started -= seconds

    def total(self) -> float:
        return round(time.monotonic() - self._started, 3)
