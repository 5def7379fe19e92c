"""The reference's own figures, taken once for all of a problem's submissions and again when they have drifted."""

import contextlib
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from kevalcli.core.status import Status
from kevalcli.ipc.handle import Fault
from kevalcli.ipc.messages import Done, Load
from kevalcli.judge.measure.cost import Cost, measure_cost
from kevalcli.judge.measure.floor import Work, count_flops
from kevalcli.judge.measure.timing import Timing, time_model
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.station import Station
from kevalcli.stats.estimate import Estimate, log_spread

_CANARY_MS = 25
_CANARY_CALLS = 15
_CANARY_SHARE = 0.1
"""Of the time since the last one, for a reference too slow to check after every submission."""
_DRIFTED = 3
"""Standard deviations."""


@dataclass
class Baseline:
    timing: Timing
    trouble: str
    cost: Cost
    work: Work
    canary_ms: float
    """The reference's time in the judge's own process, which is cheap to take again, when `timing` was taken."""
    checked: float
    drift: float = 0.0
    medians: list[float] = field(default_factory=list)
    """Of every process that has timed this reference."""
    compiled: Estimate | str | None = None
    """The time under torch.compile, or why there is none."""

    @property
    def estimate(self) -> Estimate:
        return self.timing.estimate.widened(self.drift, log_spread(self.medians))

    @property
    def follows_the_host(self) -> bool:
        """Whether a slower host would raise its time, or its energy, whose loop has no head start."""
        return self.timing.host_bound or self.timing.host_ms > self.timing.estimate.value


class BaselineTaker:
    """Call `current` only while no submission is on the device, so that none can slow the reference there."""

    def __init__(self, station: Station, reference: Reference, study: ProblemFacts) -> None:
        self._station, self._reference, self._study = station, reference, study

    def current(self, known: Baseline | None, retake: bool) -> Baseline:
        if known is None:
            return self._first()
        time_ms = known.timing.estimate.value
        if not retake and time_ms > max(_CANARY_MS, _CANARY_SHARE * 1e3 * (time.monotonic() - known.checked)):
            return known
        known.drift, known.checked = abs(math.log(self._canary(time_ms) / known.canary_ms)), time.monotonic()
        if retake or known.drift > _DRIFTED * math.sqrt(2) * known.timing.estimate.error:
            with self._model() as model:
                known.timing, known.trouble = self._time(model)
            known.medians.append(known.timing.estimate.value)
            known.canary_ms, known.drift = self._canary(known.timing.estimate.value), 0.0
        return known

    def _first(self) -> Baseline:
        # Before the energy pass heats the card, and before the reference's runner takes its share of the memory.
        self._station.runners.settle()
        canary_ms = self._canary(math.inf)
        canary_ms = self._canary(canary_ms) if canary_ms < _CANARY_MS else canary_ms
        with self._model() as model:
            timing, trouble = self._time(model)
            time_ms = timing.estimate.value
            cost = measure_cost(model, self._station.meter, time_ms, timing.host_ms)
        baseline = Baseline(timing, trouble, cost, self._work(), canary_ms, time.monotonic(), medians=[time_ms])
        if self._reference.settings.compile_baseline:
            try:
                with self._model(torch_compile=True) as model:
                    baseline.compiled = self._time(model)[0].estimate
            except Fault as fault:
                baseline.compiled = fault.reason
        return baseline

    @contextlib.contextmanager
    def _model(self, torch_compile: bool = False) -> Iterator[RemoteModel]:
        reference, runners = self._reference, self._station.runners
        settings = reference.settings
        runner = runners.trusted(settings)
        runner.allow(
            settings.timeout + torch_compile * settings.build_timeout, runners.builder(settings), settings.build_timeout
        )
        model = RemoteModel(runner, reference, self._study)
        try:
            runner.ask(Load(reference.problem, settings.sizes, torch_compile=torch_compile), Done)
            model.construct(reference)
            for _ in range(2):  # the first call starts libraries and picks algorithms
                model.time([Call(settings.seed, timed=True)])
            yield model
        except Fault as fault:
            raise Fault(Status.PROBLEM_ERROR, f"timing the reference failed: {fault.reason}", fault.detail) from None
        finally:
            with runners.opening_spare(trusted=False):
                model.close()

    def _time(self, model: RemoteModel) -> tuple[Timing, str]:
        return self._station.undisturbed(lambda: time_model(model), lambda: model.last_ms < 1000)

    def _canary(self, time_ms: float) -> float:
        stopwatch = self._station.device.stopwatch(self._reference.settings.l2 == "cold")
        calls = max(1, min(_CANARY_CALLS, int(_CANARY_MS / time_ms))) + (time_ms < _CANARY_MS)
        readings = self._reference.repeat(calls, lambda call: stopwatch(call, lambda _: None), Call(0, timed=True))
        return max(float(statistics.median_low(reading.time_ms for reading in readings)), 1e-5)

    def _work(self) -> Work:
        study = self._study
        flops = 0
        with contextlib.suppress(Fault):  # the counter does not know every operator
            (flops,) = self._reference.repeat(1, count_flops, Call(0, timed=True))
        size = study.input_bytes + study.output_bytes + study.weight_bytes
        return Work(size, flops, study.dtype or torch.float32)
