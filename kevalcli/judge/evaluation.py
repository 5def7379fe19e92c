"""One submission's way from a fresh runner to its row."""

import contextlib
import traceback
from collections.abc import Iterator

from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.status import Status
from kevalcli.device.base import is_out_of_memory
from kevalcli.intake import inspect_source
from kevalcli.ipc.handle import COMPILED_WITHOUT_GPU, Fault, Runner, build_seconds
from kevalcli.ipc.messages import Done, Load
from kevalcli.judge.checks.ownership import OwnKernels, record_ownership
from kevalcli.judge.checks.probes import Probes, ReferenceBroke
from kevalcli.judge.checks.sanitize import sanitize
from kevalcli.judge.checks.timed_outputs import SpotCheck
from kevalcli.judge.checks.trials import arch_hint, run_trials
from kevalcli.judge.checks.verdict import Verdict
from kevalcli.judge.measure import figures
from kevalcli.judge.measure.cost import Cost, measure_cost, profile
from kevalcli.judge.measure.timing import Timing, time_model
from kevalcli.judge.problem.cache import Problems
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.protocol import Task
from kevalcli.judge.row import Row
from kevalcli.judge.runners import faults
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.station import Station
from kevalcli.program.models import DTYPES

RAN_SHORT = "device memory ran short, which can change how it or the reference rounds"
_SHORT_MESSAGE_BYTES = 16 << 10
_SMALL_BYTES = 64 << 20
"""On the CPU, a larger problem takes too long to study only for the warnings of a row that is settled."""
_FAILED_PROBES = ("failed_probes", "failed_shape_probes")
_PRECISIONS = {dtype: name for name, dtype in DTYPES.items()}


class Evaluation:
    def __init__(self, task: Task, station: Station, problems: Problems) -> None:
        self._task, self._station, self._problems = task, station, problems
        self._submission, self._settings = task.submission, task.settings
        self._source = inspect_source(task.submission)
        self._load = Load.of(task.submission, self._source.referenced, task.settings.sizes)
        self._row = Row(task.submission, station.slot.name)
        self._runner: Runner | None = None
        self._free_beside_runner: int | None = None
        self._failed_before, self._ran_short = station.device.failed_allocations(), False

    def result(self) -> Result:
        """Raises only `ReferenceBroke`."""
        try:
            fault = self._outcome()
        finally:
            self._record_builds()
        mismatched = fault.status is Status.INCORRECT if fault else any(map(self._row.fields.get, _FAILED_PROBES))
        if mismatched and self._ran_short:
            self._row.warn(RAN_SHORT, Code.LOW_MEMORY)
        if self._task.alone and fault is None:
            self._row.warn("this is a second try, with the GPU to itself: the first may have lacked memory")
        if fault is None:
            return self._row.result(Status.OK)
        if fault.status is Status.COMPILE_ERROR:
            self._row.set(compiled=False)
        elif fault.reason == COMPILED_WITHOUT_GPU:
            self._row.set(compiled=True)
        elif fault.status is Status.SKIPPED and self._task.ahead.unreached:
            self._row.set(compiled=None)
        return self._row.result(fault.status, fault.reason, fault.detail)

    def _evaluate(self) -> None:
        row, settings = self._row, self._settings
        if settled := self._settled_ahead():
            self._study_for_warnings()
            raise settled
        with self._closing(self._start()) as model, self._noting_free_memory():
            with row.stage("trials"):
                trials = run_trials(model, row, self._station)
            timing = None if settings.no_timing else self._time(model, trials)
            cost = self._cost(model, timing)  # after timing: the profiler slows later launches
            own = OwnKernels(self._submission, model.runner.builds, self._source.imports)
            record_ownership(own, cost, settings, row, self._station.slot.is_gpu)
            reference, study = model.reference, model.study
            with row.stage("probes"):  # last: they may crash the runner
                Probes(model, self._load, row, self._task.fatal_probes).run()
        if timing is not None:
            with row.stage("reference"):  # with the submission gone, so that it cannot slow the reference
                baseline = self._problems.baseline(retake=timing.clock.suspicious(timing.samples))
            figures.record_time(timing, baseline, row)
            figures.record_floor(baseline, self._station, row)
            figures.record_cost(cost, timing, baseline, self._station, row)
        if settings.sanitize:
            with row.stage("sanitize"):
                sanitize(self._station, reference, study, self._load, own, row)

    @contextlib.contextmanager
    def _closing(self, model: RemoteModel) -> Iterator[RemoteModel]:
        reference_is_next = False
        try:
            yield model
            reference_is_next = not self._settings.no_timing and not self._problems.has_baseline()
        finally:
            failed = self._station.device.failed_allocations() > self._failed_before
            self._ran_short = failed or model.starved or model.study.crowded
            with self._row.stage("close"), self._station.runners.opening_spare(trusted=reference_is_next):
                model.close()

    @contextlib.contextmanager
    def _noting_free_memory(self) -> Iterator[None]:
        """Note what was free if the judge runs out of memory while the submission still holds its own."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                self._free_beside_runner = self._station.device.free_memory()
            raise

    def _start(self) -> RemoteModel:
        """The runner imports and constructs while the judge studies the problem."""
        assert self._submission.problem is not None
        row = self._row
        with row.stage("problem"):
            reference = self._problems.open(self._submission.problem, self._settings)
            construction = reference.construction()
        with row.stage("start"):
            runner = self._runner = self._station.runners.confined(self._settings)
            if not self._settings.no_timing:
                self._problems.expect_timing()
            runner.stage = "importing"
            runner.post(self._load)
            # A long message would block until the import ends, which may be waiting for a build from this side.
            early = len(construction.arguments or b"") < _SHORT_MESSAGE_BYTES
            if early:
                runner.post(construction)
        with row.stage("problem"), self._noting_free_memory():
            study = self._study()
            _ = reference.model  # where the study is an earlier one, it is not constructed yet
        with row.stage("load"):
            row.set(compiled=False)
            runner.wait(Done)
            row.set(compiled=True)
            model = RemoteModel(runner, reference, study)
            if not early:
                runner.post(construction)
            model.constructed(reference)
        return model

    def _time(self, model: RemoteModel, trials: list[Verdict]) -> Timing:
        def measure() -> Timing:
            spot_check = SpotCheck(model, trials)
            timing = time_model(model, spot_check)
            self._row.set(timing_seed=f"{timing.seed:016x}")
            spot_check.verify()
            return timing

        with self._row.stage("settle"):
            self._station.runners.settle()
        with self._row.stage("timing"):
            timing, trouble = self._station.undisturbed(measure, lambda: model.last_ms < 1000)
        if trouble:
            self._row.warn(f"{trouble} while it was timed")
        return timing

    def _cost(self, model: RemoteModel, timing: Timing | None) -> Cost:
        with self._row.stage("cost"):
            if timing is not None:
                return measure_cost(model, self._station.meter, timing.estimate.value, timing.host_ms)
            self._row.absent("time, launches and energy", "--no-timing")
            demanded = self._settings.require_own_kernels or self._settings.min_own_share
            return profile(model, self._station.meter) if demanded else Cost()

    def _study(self) -> ProblemFacts:
        self._row.count_earlier("ahead", self._problems.claim_preparation_s())
        study = self._problems.study()
        self._row.set(precision=_PRECISIONS.get(study.dtype, str(study.dtype or "").removeprefix("torch.")))  # type: ignore[arg-type]
        for finding in study.findings:
            self._row.warn(f"weak problem: {finding.text}")
        if self._source.borrowed:
            self._row.warn(f"it borrows from the problem's file: {', '.join(self._source.borrowed[:8])}")
        if self._source.is_reference:
            self._row.warn("it is just the reference", Code.IS_REFERENCE)
        return study

    def _study_for_warnings(self) -> None:
        assert self._submission.problem is not None
        with self._row.stage("problem"):
            try:
                reference = self._problems.open(self._submission.problem, self._settings)
                if self._station.slot.is_gpu or self._problems.is_studied() or reference.input_bytes() < _SMALL_BYTES:
                    self._study()
            except (Fault, RuntimeError, MemoryError):
                return  # its own verdict stands whatever is wrong with the problem

    def _settled_ahead(self) -> Fault | None:
        ahead, gpu = self._task.ahead, self._station.slot.is_gpu
        unbuilt = ahead.status is Status.COMPILE_ERROR or (ahead.status is Status.SKIPPED and not ahead.libraries)
        if ahead.status is not None and (ahead.settled or (unbuilt and ahead.cuda and not gpu)):
            return Fault(ahead.status, ahead.reason, ahead.detail)
        return Fault(Status.SKIPPED, COMPILED_WITHOUT_GPU) if ahead.cuda and not gpu else None

    def _outcome(self) -> Fault | None:
        try:
            self._evaluate()
        except ReferenceBroke:
            raise
        except Fault as fault:
            if self._runner is None:
                return fault
            fault.reason += arch_hint(self._runner, self._station.slot.arch) if fault.claim else ""
            builds, gpu = self._runner.builds, self._station.slot.is_gpu
            return faults.classify(fault.with_traceback(None), self._submission, self._source.imports, builds, gpu)
        except Exception as error:
            if not is_out_of_memory(error):
                return Fault(Status.INTERNAL_ERROR, f"{type(error).__name__}: {error}"[:500], traceback.format_exc())
        else:
            return None
        return self._blame_for_memory()

    def _blame_for_memory(self) -> Fault:
        """The judge ran out of memory. That is the problem's doing only if it recurs with the runner dead."""
        assert self._submission.problem is not None
        studied = self._problems.is_studied()
        if self._runner is not None:
            self._runner.close()
        try:
            self._problems.release()
            reference = self._problems.open(self._submission.problem, self._settings)
            study = self._problems.study()
            reference.expected(Call(self._settings.seed))
        except Fault as fault:
            return fault
        except (RuntimeError, MemoryError) as error:
            return Fault(Status.PROBLEM_ERROR, f"the reference does not fit the device: {str(error)[:300]}")
        free = self._station.device.free_memory()
        held = free - (free if self._free_beside_runner is None else self._free_beside_runner)
        # keval's own copies, and the submission's output and scratch, take a few times the problem's size.
        if studied and held <= 4 * (study.input_bytes + study.output_bytes + study.weight_bytes):
            return Fault(Status.PROBLEM_ERROR, "the problem does not fit the device twice over; shrink it with `sizes`")
        return Fault(Status.OUT_OF_MEMORY, "it holds so much memory that the reference cannot run beside it")

    def _record_builds(self) -> None:
        row, ahead = self._row, self._task.ahead
        if self._runner is None:
            row.set(build_s=ahead.seconds, build_route=ahead.route, log=ahead.log)
            return
        builds = self._runner.builds
        row.set(log=faults.build_log(builds) + self._runner.log() + row.log)
        if builds:
            row.set(build_s=round(build_seconds(builds), 3), build_route=faults.routes(builds))
        if row.fields.get("trials_passed") and (failure := faults.build_failure(self._submission, builds)):
            row.warn(f"it caught its own failed build and carried on without it: {failure.reason}")
