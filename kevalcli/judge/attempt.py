"""What the stages of one evaluation share: the submission in its runner, a draft for each workload, and the blame."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from kevalcli.core.sections import FailingCall
from kevalcli.core.status import FailureKind, Status
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.intake import inspect_source
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import Load
from kevalcli.judge import notices
from kevalcli.judge.checks.own_kernels import OwnKernels
from kevalcli.judge.checks.probes import ReferenceBroke
from kevalcli.judge.checks.trials import arch_hint
from kevalcli.judge.draft import Draft, Stages
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.protocol import Task
from kevalcli.judge.runners import faults
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.state import JudgeState

_MOST_RUNNERS = 8
"""A submission that loses this many is not given another for each of its remaining workloads."""


class Attempt:
    def __init__(self, task: Task, judge: JudgeState) -> None:
        assert task.submission.problem is not None
        self.task, self.judge, self.settings, self.problem = task, judge, task.settings, task.submission.problem
        self.inspection = inspect_source(task.submission)
        self.load = Load.of(task.submission, self.inspection.referenced, task.settings.sizes)
        new_runner = functools.partial(judge.runners.confined, task.settings)
        self.start_spare = functools.partial(judge.runners.start_spare, task.settings, trusted=False)
        load = replace(self.load, triton_cache=task.prebuilt.triton_cache)
        self.model = RemoteModel(new_runner, load, judge.device, timed_with=task.settings, after_start=self.start_spare)
        self.stage = Stages()
        self.drafts: list[Draft] = []
        self.tool_logs = ""
        self._own_kernels: dict[int, OwnKernels] = {}
        self._first_and_latest: tuple[FailingCall, ...] = ()
        """A call of each of those two workloads of the present runner."""
        self.memory_ran_low = judge.device.memory.watch()
        """Tests whether device memory has run low at any point, on either side."""

    def each(self, *steps: Callable[["Attempt", Draft], None]) -> None:
        """Take each workload that is still standing through these steps."""
        for draft in self.drafts:
            for step in steps:
                if draft.fault is None:
                    with self.blaming(draft):
                        step(self, draft)

    def open(self, draft: Draft) -> tuple[Reference, ProblemFacts]:
        """The reference at this workload, studied and on the device."""
        with self.stage("problem"):
            reference, facts = self.judge.problems.open(self.problem, draft.workload, self.settings, [self.model])
            reference.construct()  # where the facts are earlier ones, it is not constructed yet
        self.judge.low_memory.note_use(reference.key, facts)
        draft.backward = reference.wants_backward
        draft.notices += notices.on_problem(facts)
        return reference, facts

    def instance(self, draft: Draft, fresh: bool = False) -> RemoteModel:
        """The submission, constructed for this workload. A new instance has the whole time limit."""
        model = self.model
        if not model.alive and (lost := self._given_up(draft)):
            reason = f"not finished, since another workload ended so: {lost.reason}"
            raise Fault(lost.status, reason, kind=FailureKind.NOT_JUDGED)
        reference, facts = self.open(draft)
        if fresh or not model.holds(reference):
            self._note_order(draft, reference)
            with self.stage("load"):
                model.await_import()
                if len(self.drafts) > 1:
                    model.runner.renew()
                model.construct(reference, facts)
        return model

    def _note_order(self, draft: Draft, reference: Reference) -> None:
        """What a module keeps, such as a buffer of its first call's size, outlives an instance."""
        earlier = self._first_and_latest if self.model.alive else ()
        draft.earlier_workloads = earlier if any(call.workload != draft.workload.name for call in earlier) else ()
        self._first_and_latest = (*earlier[:1], reference.failing_call(Call(self.settings.seed)))

    def own_kernels(self) -> OwnKernels:
        """Found anew only after another build, since a package has much source and may have many workloads."""
        if (count := len(builds := self.model.builds)) not in self._own_kernels:
            self._own_kernels[count] = OwnKernels(self.task.submission, builds, self.inspection.imports)
        return self._own_kernels[count]

    @contextlib.contextmanager
    def blaming(self, draft: Draft) -> Iterator[None]:
        """Whatever goes wrong ends this workload alone."""
        free = None
        try:
            yield
        except ReferenceBroke:
            raise
        except Fault as fault:
            self.model.recover(fault)
            draft.fault = self._classified(fault.bare())
        except Exception as error:
            if is_out_of_memory(error):
                free = self.judge.device.free_memory()
            else:
                reason = f"{type(error).__name__}: {error}"[:500]
                draft.fault = Fault(Status.INTERNAL_ERROR, reason, traceback.format_exc())
            self.model.close()
        if free is not None:  # out here, where the error no longer holds the tensors
            self.model.release()
            draft.fault = self.judge.low_memory.blame(self.problem, draft.workload, self.settings, free)

    def _classified(self, fault: Fault) -> Fault:
        slot, builds = self.judge.slot, self.model.builds
        if fault.claim:
            fault.reason += arch_hint(builds, slot.arch)
        # A file that has matched once has shown that it runs here, and has no excuse.
        has_run = any(draft.trials.trials_passed for draft in self.drafts)
        optional = () if has_run else self.settings.optional_backends
        classified = faults.classify(
            fault, self.task.submission, self.inspection.imports, builds, slot.is_gpu or has_run, optional
        )
        classified.call = fault.call
        return classified

    def _given_up(self, waiting: Draft) -> Fault | None:
        """Why no further runner is started. A hang would cost the whole limit again for each workload.

        Those that have passed their trials outlive one hang.
        """
        own = [draft.fault for draft in self.drafts if draft.fault and not draft.fault.status.machine_fault]
        hangs = [fault for fault in own if fault.status is Status.TIMEOUT and fault.kind is not FailureKind.NOT_JUDGED]
        hangs = hangs[1:] if waiting.trials.trials_passed else hangs
        return next(iter(hangs or (own if len(self.model.runners) >= _MOST_RUNNERS else ())), None)
