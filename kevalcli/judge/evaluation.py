"""One submission's way from a fresh runner to its row."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator

from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.result import Result
from kevalcli.core.sections import BuildSection, TimeSection
from kevalcli.core.status import Status
from kevalcli.device.base import is_out_of_memory
from kevalcli.intake import inspect_source
from kevalcli.ipc.handle import Fault
from kevalcli.ipc.messages import Load
from kevalcli.judge import remarks
from kevalcli.judge.checks.ownership import OwnKernels, check_ownership
from kevalcli.judge.checks.probes import Probes, ReferenceBroke
from kevalcli.judge.checks.sanitize import sanitize
from kevalcli.judge.checks.timed_outputs import SpotCheck
from kevalcli.judge.checks.trials import Trials, arch_hint
from kevalcli.judge.draft import Draft, Stages
from kevalcli.judge.measure import figures
from kevalcli.judge.measure.cost import Cost, measure_cost, profile
from kevalcli.judge.measure.reference_timer import ReferenceTimer
from kevalcli.judge.measure.timing import Timing, time_model
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.workloads import Workload
from kevalcli.judge.protocol import Task
from kevalcli.judge.runners import faults
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.station import Station
from kevalcli.judge.summary import outcome_values, summarise

_MOST_RUNNERS = 8
"""A submission that loses this many is not given another for each of its remaining workloads."""


class Evaluation:
    def __init__(self, task: Task, station: Station) -> None:
        assert task.submission.problem is not None
        self._task, self._station, self._problem = task, station, task.submission.problem
        self._submission, self._settings = task.submission, task.settings
        self._source = inspect_source(task.submission)
        self._load = Load.of(task.submission, self._source.referenced, task.settings.sizes)
        new_runner = functools.partial(station.runners.confined, task.settings)
        self._model = RemoteModel(new_runner, self._load, station.memory)
        self._stage = Stages()
        self._whole = Draft(Workload(), task.settings.timeout)
        """Holds a fault that comes before any workload."""
        self._drafts: list[Draft] = []
        self._backward, self._tool_logs = task.settings.backward, ""
        self._failed_allocations = station.device.failed_allocations()
        self._ran_short = False

    def result(self) -> Result:
        """Raises only `ReferenceBroke`."""
        if settled := self._task.prebuilt.verdict(self._station.slot.is_gpu):
            with self._stage("problem"):
                self._whole.notices += remarks.on_problem_if_cheap(self._problem, self._settings, self._station)
            self._whole.fault = Fault(settled.status, settled.reason, settled.detail, kind=settled.failure_kind)
            return self._row(settled)
        try:
            self._evaluate()
        finally:
            self._model.close()
        return self._row(remarks.build_section(self._model, self._whole.fault, self._task, self._tool_logs))

    def _evaluate(self) -> None:
        """The order of work. Each stage takes every workload that is still standing, before the next stage begins."""
        settings = self._settings
        with self._blaming(self._whole):
            self._start()
        if self._whole.fault:
            self._drafts.clear()
            return
        if settings.strict:
            self._each(self._check, self._probe)
            if any(draft.fault and not draft.fault.status.machine_fault for draft in self._drafts):
                return
            self._model.close()  # the probes leave it in another state than a user's calls would
        if not (settings.strict and settings.no_timing):
            self._each(self._check, self._time)
        self._each(self._cost)  # after all timing: the profiler slows later launches
        if not settings.strict:
            self._each(self._probe)  # last: probes may crash the runner
        timed = [draft for draft in self._drafts if draft.timing]
        known = all(self._station.baselines.has(self._problem, draft.workload, settings) for draft in timed)
        with self._stage("close"), self._station.runners.opening_spare(trusted=not known):
            self._model.close()
            self._model.release()
        # With the submission gone, so that it cannot slow the reference.
        with self._stage("reference"), ReferenceTimer(self._station, self._problem, settings) as timer:
            self._each(functools.partial(self._compare_time, timer))
            self._each(functools.partial(self._compare_cost, timer))
        if settings.sanitize:
            self._each(self._sanitize)

    def _start(self) -> None:
        """The runner imports, and constructs for the first workload, while the judge studies that one."""
        station, settings = self._station, self._settings
        with self._stage("problem"):
            workloads = station.problems.workloads(self._problem, settings)
            self._stage.count_earlier("ahead", station.baselines.claim_preparation_s(self._problem))
        for workload in workloads:
            self._drafts.append(Draft(workload, settings.timeout))
            if workload.error:
                self._drafts[-1].fault = Fault(Status.PROBLEM_ERROR, workload.error)
        first = next((draft for draft in self._drafts if draft.fault is None), None)
        if first is None:
            return
        with self._blaming(first):
            with self._stage("problem"):
                reference = station.problems.reference(self._problem, first.workload, settings)
            with self._stage("start"):
                # Until its import has ended, a submission is told nothing of secret workloads.
                self._model.start(reference if settings.workloads is None else None)
                if not settings.no_timing and not station.baselines.has(self._problem, first.workload, settings):
                    station.runners.start_spare(settings, trusted=True)
            del reference
            self._open(first)
        if any(draft.fault is None for draft in self._drafts):
            self._whole.notices += first.notices if len(workloads) == 1 else ()
            with self._stage("load"):
                self._model.await_import()
            first.remaining_s = self._model.runner.remaining

    def _check(self, draft: Draft) -> None:
        model = self._instance(draft, fresh=True)
        trials = Trials(model, self._settings, self._station, draft.notices)
        try:
            with self._stage("trials"):
                trials.run()
        finally:
            draft.trials, self._verdicts = trials.section(), trials.verdicts

    def _time(self, draft: Draft) -> None:
        if self._settings.no_timing or not draft.workload.timed:
            why = "--no-timing" if self._settings.no_timing else "the workload is not timed"
            draft.notices.append(not_measured("time, launches and energy", why))
            return

        def measure() -> Timing:
            spot_check = SpotCheck(self._model, self._verdicts)
            timing = time_model(self._model, self._settings, spot_check)
            draft.time = TimeSection(timing_seed=f"{timing.seed:016x}")
            spot_check.verify()
            return timing

        with self._stage("settle"):
            self._station.runners.settle()
        with self._stage("timing"):
            draft.timing, trouble = self._station.undisturbed(measure, lambda: self._model.last_ms < 1000)
        if trouble:
            draft.notices.append(Notice(Code.DISTURBED, f"{trouble} while it was timed"))

    def _cost(self, draft: Draft) -> None:
        settings, meter = self._settings, self._station.meter
        draft.profile = Cost()
        if draft.timing or (draft.workload.timed and (settings.require_own_kernels or settings.min_own_share)):
            model = self._instance(draft)
            with self._stage("cost"):
                if not model.calls:
                    model.time([Call(settings.seed, timed=True)])
                draft.profile = (
                    measure_cost(model, meter, settings, draft.timing) if draft.timing else profile(model, meter)
                )
        if draft.workload.timed or not any(other.workload.timed for other in self._drafts):
            own, gpu = self._own_kernels(), self._station.slot.is_gpu
            draft.cost = check_ownership(own, draft.profile, settings, gpu, draft.notices)

    def _probe(self, draft: Draft) -> None:
        settings = self._settings
        if not (settings.probes or settings.strict or settings.shape_probes):
            return
        probes = Probes(self._instance(draft), settings, self._task.fatal_probes, draft.notices)
        try:
            with self._stage("probes"):
                probes.run()
        finally:
            draft.probes = probes.section()
        if settings.strict and (fault := probes.failure(Status.INCORRECT)):
            raise fault
        if not settings.allow_fragile:
            draft.fragility = probes.failure(Status.FRAGILE)

    def _compare_time(self, timer: ReferenceTimer, draft: Draft) -> None:
        if timing := draft.timing:
            baseline = timer.timed(draft.workload, retake=timing.clock.suspicious(timing.samples))
            draft.time = figures.time_section(timing, baseline, self._station, draft.notices)

    def _compare_cost(self, timer: ReferenceTimer, draft: Draft) -> None:
        if draft.timing and draft.profile:
            theirs, idle_watts = timer.cost(draft.workload), self._station.idle_watts
            draft.cost = figures.cost_section(
                draft.cost, draft.profile, theirs, draft.timing, idle_watts, draft.notices
            )

    def _sanitize(self, draft: Draft) -> None:
        with self._stage("sanitize"):
            reference, facts = self._open(draft)
            report = sanitize(self._station, self._task, self._load, reference, facts, self._own_kernels())
        draft.probes = report.added_to(draft.probes)
        draft.notices += report.notices
        self._tool_logs += report.log

    def _each(self, *steps: Callable[[Draft], None]) -> None:
        for draft in self._drafts:
            for step in steps:
                if draft.fault is None:
                    with self._blaming(draft):
                        step(draft)
                    if self._model.alive:
                        draft.remaining_s = self._model.runner.remaining

    def _open(self, draft: Draft) -> tuple[Reference, ProblemFacts]:
        with self._stage("problem"):
            problems = self._station.problems
            self._model.release_unless(problems.key(self._problem, draft.workload, self._settings))
            reference = problems.reference(self._problem, draft.workload, self._settings)
            facts = problems.facts(reference)
            _ = reference.model  # where the facts are earlier ones, it is not constructed yet
        self._backward, self._ran_short = reference.backward, self._ran_short or facts.ran_short
        draft.notices += remarks.on_problem(facts)
        return reference, facts

    def _instance(self, draft: Draft, fresh: bool = False) -> RemoteModel:
        """The submission, constructed for this workload."""
        model = self._model
        if not model.alive and (lost := self._given_up()):
            raise Fault(lost.status, f"not run, since an earlier workload ended so: {lost.reason}", kind=lost.kind)
        reference, facts = self._open(draft)
        with self._stage("load"):
            model.await_import()
            model.runner.remaining = draft.remaining_s
            if fresh or not model.holds(reference):
                model.construct(reference, facts)
        return model

    def _given_up(self) -> Fault | None:
        """A hang would cost the whole limit again for each workload."""
        own = [draft.fault for draft in self._drafts if draft.fault and not draft.fault.status.machine_fault]
        hangs = [fault for fault in own if fault.status is Status.TIMEOUT]
        return next(iter(hangs or (own if len(self._model.runners) >= _MOST_RUNNERS else ())), None)

    def _own_kernels(self) -> OwnKernels:
        return OwnKernels(self._submission, self._model.builds, self._source.imports)

    @contextlib.contextmanager
    def _blaming(self, draft: Draft) -> Iterator[None]:
        """Whatever goes wrong ends this workload alone."""
        model, station, free = self._model, self._station, None
        try:
            yield
        except ReferenceBroke:
            raise
        except Fault as fault:
            model.recover(fault)
            if fault.claim:
                fault.reason += arch_hint(model.builds, station.slot.arch)
            # A file that has matched once has shown that it runs here.
            runs_here = station.slot.is_gpu or any(other.trials.trials_passed for other in (draft, *self._drafts))
            optional = () if model.imported else self._settings.optional_backends
            draft.fault = faults.classify(
                fault.bare(), self._submission, self._source.imports, model.builds, runs_here, optional
            )
        except Exception as error:
            if is_out_of_memory(error):
                free = station.device.free_memory()
            else:
                reason = f"{type(error).__name__}: {error}"[:500]
                draft.fault = Fault(Status.INTERNAL_ERROR, reason, traceback.format_exc())
            model.close()
        if free is not None:  # out here, where the error no longer holds the tensors
            draft.fault = self._blame_for_memory(draft.workload, free)

    def _blame_for_memory(self, workload: Workload, free_beside_runner: int) -> Fault:
        """The judge ran out of memory. That is the problem's doing only if it recurs with the runner dead."""
        problems = self._station.problems
        had_run = problems.is_studied(self._problem, workload, self._settings)
        self._model.release()
        problems.release()
        try:
            reference = problems.reference(self._problem, workload, self._settings)
            facts = problems.facts(reference)
            reference.expected(Call(self._settings.seed))
        except Fault as fault:
            return fault.bare()
        except (RuntimeError, MemoryError) as error:
            return Fault(Status.PROBLEM_ERROR, f"the reference does not fit the device: {str(error)[:300]}")
        return self._station.memory.blame(facts.size, free_beside_runner, had_run)

    def _row(self, build: BuildSection) -> Result:
        results = [draft.result() for draft in self._drafts or [self._whole]]
        outcome = summarise(results)
        failed = self._station.device.failed_allocations() > self._failed_allocations
        ran_short = failed or self._ran_short or self._model.ran_short
        values = outcome_values(outcome)
        del values["warnings"], values["notices"], values["correct"]
        row = Result.of(
            self._submission,
            notices=outcome.each_notice(),
            device=self._station.slot.name,
            backward=self._backward,
            workloads=tuple(results) if results[0].workload else (),
            stages_s=self._stage.seconds,
            eval_s=self._stage.total(),
            compiled=build.compiled,
            build_s=build.build_s,
            build_route=build.build_route,
            log=build.log,
            **values,
        )
        return row.with_notices(remarks.on_row(row, self._task, self._source, self._model.builds, ran_short))
