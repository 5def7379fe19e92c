"""What the engine and a judge say to each other. Nothing here imports torch."""

from enum import Enum
from typing import Literal

from msgspec import Struct

from kevalcli.build.outcome import BuildOutcome
from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot
from kevalcli.ipc.handle import COMPILED_WITHOUT_GPU

MAIN_MODULE = "kevalcli.judge.service"


class Setup(Struct, frozen=True, tag=True):
    slot: Slot
    cache_dir: str
    hidden: tuple[str, ...]
    """Paths that no submission may read, wherever they lie."""
    exclusive: bool = False
    """Wait until no other run is on the GPU, since one may hold the memory that a context needs."""


class DryRunEnd(Enum):
    """How a submission's dry run ended."""

    BUILT = "built"
    STOPPED_AFTER_BUILDS = "stopped_after_builds"
    """Its builds succeeded, and then its import needed a device."""
    STOPPED = "stopped"
    """It raised an error that a run on a device may not meet, with builds perhaps still to come."""
    CAUGHT = "caught"
    """A build failed, and the submission carried on without it."""
    FAILED = "failed"
    """A build failed or time ran out, on a path that a run on a device may not take."""
    FAILED_EVERYWHERE = "failed_everywhere"
    """A build failed during the import, or took too long."""


class Prebuilt(Struct, frozen=True):
    """What a dry run, which imports a submission with no device, built and found."""

    state: DryRunEnd = DryRunEnd.BUILT
    status: Status = Status.OK
    reason: str = ""
    detail: str = ""
    """With `status` and `reason`: what went wrong, in any state but `BUILT`."""
    cuda: bool = False
    """Whether it needs a GPU for what it built."""
    builds: tuple[BuildOutcome, ...] = ()
    log: str = ""
    triton_cache: bytes = b""
    """What Triton compiled. It is the submission's own word, and only its runner opens it."""

    @property
    def compiled(self) -> bool | None:
        """None where only a run on a device can tell."""
        if self.state is DryRunEnd.STOPPED:
            return None
        return self.state in (DryRunEnd.BUILT, DryRunEnd.STOPPED_AFTER_BUILDS)

    @property
    def ran_through(self) -> bool:
        return self.state is DryRunEnd.BUILT

    @property
    def seconds(self) -> float | None:
        return round(sum(build.seconds for build in self.builds), 3) if self.builds else None

    @property
    def route(self) -> str:
        return "+".join(dict.fromkeys(build.route for build in self.builds if build.route))

    @property
    def libraries(self) -> tuple[str, ...]:
        return tuple(build.library for build in self.builds if build.library)

    def decided_row(self, gpu: bool) -> Result | None:
        """The row's verdict and build, where building has decided them for a judge with or without a GPU."""
        cannot_run = self.cuda and not gpu
        unbuilt = (self.state is DryRunEnd.FAILED and self.status is Status.COMPILE_ERROR) or (
            self.status is Status.SKIPPED and not self.libraries
        )
        if self.state is DryRunEnd.FAILED_EVERYWHERE or (cannot_run and unbuilt):
            status, reason, detail = self.status, self.reason, self.detail
            compiled = False if status is Status.COMPILE_ERROR else None
        elif cannot_run:
            status, reason, detail, compiled = Status.SKIPPED, COMPILED_WITHOUT_GPU, "", True
        else:
            return None
        return Result(
            submission="",
            status=status,
            reason=reason,
            detail=detail,
            compiled=compiled,
            build_s=self.seconds,
            build_route=self.route,
            log=self.log,
        )


class Task(Struct, frozen=True, tag=True):
    """One submission for a judge to evaluate."""

    submission: Submission
    settings: Settings
    prebuilt: Prebuilt = Prebuilt()
    fatal_probes: tuple[str, ...] = ()
    """Probes on which this problem's reference is known to break the device, as a failed device assert does."""
    exclusive: bool = False
    """Keep other runs off the GPU, though nothing is measured."""
    after_low_memory: bool = False
    """Whether an earlier try may have lacked memory."""


class AuditTask(Struct, frozen=True, tag=True):
    problem: Problem
    settings: Settings


class MeasureAhead(Struct, frozen=True, tag=True):
    """Study a problem and measure its reference, while its submissions are still being built."""

    problem: Problem
    settings: Settings


class Weakness(Struct, frozen=True):
    """One reason why a pass on a problem proves less than it seems to."""

    kind: Literal[
        "constant_passes", "fixed_inputs", "ignores_input", "inexact", "no_gradient", "non_finite", "random",
        "stateful", "unrepeatable", "unwritten", "zeros_pass",
    ]  # fmt: skip
    text: str


class Ready(Struct, frozen=True, tag=True):
    pass


class _WithHealth(Struct, frozen=True, tag=True, kw_only=True):
    healthy: bool = True
    """False if the judge's context is lost."""
    fell_back: bool = False
    """Whether a library may have taken another algorithm, so that later references differ from a new process's."""
    runner_failed: bool = False
    """Whether a runner could not start. What the judge has learnt since may be wrong for that."""
    runner_killed: bool = False
    """Whether a runner at work died of a SIGKILL or SIGTERM that was not keval's."""

    @property
    def is_last(self) -> bool:
        """Whether the judge exits after it."""
        return self.fell_back or self.runner_failed or not self.healthy


class Judged(_WithHealth, frozen=True):
    result: Result
    fatal_probe: str = ""
    """The probe on which the reference broke the device, if one did."""
    shared: bool = False
    """Whether other runs could be on the GPU meanwhile."""

    @property
    def may_be_from_low_memory(self) -> bool:
        """Whether the row could be another with the GPU to itself."""
        statuses = (Status.OUT_OF_MEMORY, Status.PROBLEM_ERROR, Status.INTERNAL_ERROR)
        suspect = self.result.status in statuses or Code.LOW_MEMORY in self.result.notices
        return self.shared and self.healthy and suspect


class Audited(_WithHealth, frozen=True):
    weaknesses: tuple[Weakness, ...] = ()
    error: str = ""


class MeasuredAhead(_WithHealth, frozen=True):
    pass


Request = Setup | Task | AuditTask | MeasureAhead
JudgeReply = Ready | Judged | Audited | MeasuredAhead
