"""Measure a problem's reference as a submission is measured, and again when its time has drifted."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Iterator

import torch
from typing_extensions import Self

from kevalcli.core.sections import Clock
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.device.tuning import CANARY_CALLS, CANARY_MS, CANARY_SHARE, DRIFTED, LEAST_PAIRS
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner
from kevalcli.ipc.messages import Load
from kevalcli.judge.checks.timed_outputs import SpotCheck
from kevalcli.judge.measure.cost import Cost, measure_cost
from kevalcli.judge.measure.floor import Work, count_flops
from kevalcli.judge.measure.needed import needed_bytes
from kevalcli.judge.measure.reference_figures import ReferenceFigures
from kevalcli.judge.measure.sampling import time_in_turns, time_model
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.workloads import Workload
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.state import JudgeState
from kevalcli.stats.estimate import Estimate


class _ReferenceFailed(Fault):
    """The reference's runner failed, and not the submission's."""


class ReferenceTimer:
    """One runner serves all workloads. Use it only while no submission can run, which could slow it."""

    def __init__(self, judge: JudgeState, problem: Problem, settings: Settings) -> None:
        self._judge, self._problem, self._settings = judge, problem, settings
        self._eager, self._compiled = self._remote(torch_compile=False), self._remote(torch_compile=True)

    def timed(self, workload: Workload, retake: bool = False) -> ReferenceFigures:
        known, key = (
            self._judge.figure_cache.known,
            self._judge.figure_cache.key(self._problem, workload, self._settings),
        )
        if key not in known:
            known[key] = self._first(workload)
            return known[key]
        figures = known[key]
        time_ms = figures.timing.estimate.value
        from_disk, since_s = figures.checked is None, time.monotonic() - (figures.checked or 0)
        if not (retake or from_disk) and time_ms > max(CANARY_MS, CANARY_SHARE * 1e3 * since_s):
            return figures
        figures.canary_change = abs(math.log(self._canary(workload, time_ms) / figures.canary_ms))
        figures.checked = time.monotonic()
        if retake or figures.canary_change > DRIFTED * math.sqrt(2) * figures.timing.estimate.error:
            figures.timing, figures.disturbance = self._time(self._eager, workload)
            if from_disk:
                figures.medians, figures.cost = [], None
            figures.medians.append(figures.timing.estimate.value)
            figures.canary_ms, figures.canary_change = self._canary(workload, figures.timing.estimate.value), 0.0
        return figures

    def figures_for(self, timing: Timing, workload: Workload) -> ReferenceFigures:
        """Where a submission's two clocks differ by the known overhead, that may be out of date, and is taken anew."""
        known = self._known(workload)
        if known and timing.beside:
            return known
        return self.timed(workload, retake=known is not None and timing.is_contradicted(known.timing))

    def alternate(self, model: RemoteModel, workload: Workload, spot_check: SpotCheck) -> Timing | None:
        """The submission's timing with the reference's beside it. None where the reference is too slow or too large."""
        if not model.device.tuning.alternates or model.facts.tight:
            return None
        try:
            with model.paused():
                reference_ms = (self._known(workload) or self.timed(workload)).timing.estimate.value
            if reference_ms * LEAST_PAIRS > 1e3 * self._settings.time_budget:
                return None
            return time_in_turns(model, lambda: self._constructed(self._eager, workload), self._settings, spot_check)
        except _ReferenceFailed:  # that counts only if it recurs with the submission gone
            return None
        finally:
            self._eager.close()
            self._judge.runners.start_spare(self._settings, trusted=True)

    def at_precision(self, figures: ReferenceFigures, workload: Workload, precision: str) -> Estimate | str:
        """The reference's time with TF32 allowed or under autocast, or why there is none."""
        if precision not in figures.reduced:
            try:
                figures.reduced[precision] = self._time(self._eager, workload, precision)[0].estimate
            except Fault as fault:
                figures.reduced[precision] = fault.reason
        return figures.reduced[precision]

    def needed_bytes(self, figures: ReferenceFigures, workload: Workload) -> int:
        if figures.needed_bytes is None:
            figures.needed_bytes = 0
            with contextlib.suppress(Fault):  # a reference may refuse a huge value
                figures.needed_bytes = needed_bytes(self._open(workload)[0])
        return figures.needed_bytes

    def cost(self, workload: Workload) -> Cost:
        """Call it only once every workload is `timed`, since the profiler slows later launches."""
        key = self._judge.figure_cache.key(self._problem, workload, self._settings)
        figures = self._judge.figure_cache.known[key]
        if figures.cost is None:
            with self._constructed(self._eager, workload) as model:
                figures.cost = measure_cost(model, self._judge.meter, self._settings, figures.timing)
            self._judge.saved.save(key, self._judge.problems.files(self._problem), figures)
        return figures.cost

    def clock(self, workload: Workload) -> Clock:
        """Of a workload that is `timed`."""
        figures = self._known(workload)
        assert figures is not None
        return figures.timing.clock

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._eager.close()
        self._compiled.close()

    def _known(self, workload: Workload) -> ReferenceFigures | None:
        return self._judge.figure_cache.known.get(self._judge.figure_cache.key(self._problem, workload, self._settings))

    def _first(self, workload: Workload) -> ReferenceFigures:
        # Before the energy pass heats the card, and before the reference's runner takes its share of the memory.
        self._judge.runners.settle()
        canary_ms = self._canary(workload, math.inf)
        canary_ms = self._canary(workload, canary_ms) if canary_ms < CANARY_MS else canary_ms
        work, compiled = self._work(workload), None
        if self._settings.compile_baseline:
            try:
                with self._compiled:
                    compiled = self._time(self._compiled, workload)[0].estimate
            except Fault as fault:
                compiled = fault.reason  # type: ignore[assignment]
        timing, disturbance = self._time(self._eager, workload)
        medians = [timing.estimate.value]
        return ReferenceFigures(
            timing, disturbance, work, canary_ms, time.monotonic(), medians=medians, compiled=compiled
        )

    def _remote(self, torch_compile: bool) -> RemoteModel:
        load = Load(self._problem, dict(self._settings.sizes), torch_compile=torch_compile)
        new_runner = functools.partial(self._runner, torch_compile)
        open_next = functools.partial(self._judge.runners.open_spare, trusted=False)  # beside its first call
        return RemoteModel(
            new_runner, load, self._judge.device, checked=False, timed_with=self._settings, after_start=open_next
        )

    def _runner(self, torch_compile: bool) -> Runner:
        settings, runners = self._settings, self._judge.runners
        runner = runners.trusted(settings)
        seconds = settings.timeout + torch_compile * settings.build_timeout
        runner.allow(seconds, runners.builder(settings), settings.build_timeout)
        return runner

    def _open(self, workload: Workload) -> tuple[Reference, ProblemFacts]:
        return self._judge.problems.open(self._problem, workload, self._settings, (self._eager, self._compiled))

    @contextlib.contextmanager
    def _constructed(self, model: RemoteModel, workload: Workload, precision: str = "") -> Iterator[RemoteModel]:
        reference, facts = self._open(workload)
        reference = reference.at_precision(precision) if precision else reference
        try:
            if not model.holds(reference):
                model.await_import()
                model.runner.renew()
                model.construct(reference, facts)
                model.call(call := Call(self._settings.seed, timed=True))  # it starts libraries and picks algorithms
                self._judge.runners.settle()
                model.call(call)  # its time sizes the next steps
            yield model
        except Fault as fault:
            model.close()
            raise _ReferenceFailed(
                Status.PROBLEM_ERROR, f"timing the reference failed: {fault.reason}", fault.detail
            ) from None

    def _time(self, model: RemoteModel, workload: Workload, precision: str = "") -> tuple[Timing, str]:
        with self._constructed(model, workload, precision):
            return self._judge.undisturbed(lambda: time_model(model, self._settings), model)

    def _canary(self, workload: Workload, time_ms: float) -> float:
        stopwatch = self._judge.device.stopwatch(self._settings.l2 == "cold")
        calls = max(1, min(CANARY_CALLS, int(CANARY_MS / time_ms))) + (time_ms < CANARY_MS)
        reference, _ = self._open(workload)
        readings = reference.repeat(calls, lambda call: stopwatch(call, lambda _: None), Call(0, timed=True))
        return max(
            float(statistics.median_low(reading.time_ms for reading in readings)), reference.device.tuning.shortest_ms
        )

    def _work(self, workload: Workload) -> Work:
        (reference, facts), flops = self._open(workload), 0
        with contextlib.suppress(Fault):  # the counter does not know every operator
            (flops,) = reference.repeat(1, count_flops, Call(0, timed=True))
        return Work(sum(facts.size), flops, facts.dtype or torch.float32)
