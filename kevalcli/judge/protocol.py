"""What a scheduler and a judge say to each other. Nothing here imports torch."""

from msgspec import Struct

from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot
from kevalcli.ipc.handle import COMPILED_WITHOUT_GPU

ENTRY = "kevalcli.judge.service"


class Setup(Struct, frozen=True, tag=True):
    slot: Slot
    cache_dir: str
    hidden: tuple[str, ...]
    """Paths that no submission may read, wherever they lie."""
    alone: bool = False
    """Wait until no other run is on the GPU, since one may hold the memory that a context needs."""


class Prebuilt(Struct, frozen=True):
    """What building ahead found out about a submission."""

    status: Status | None = None
    """Set where it could not be imported, or a build failed."""
    reason: str = ""
    detail: str = ""
    settled: bool = False
    """Whether `status` is certain to hold on a device as well."""
    doubtful: bool = False
    """Whether the import may have failed only because its extension, which was not loaded, answered None."""
    cuda: bool = False
    seconds: float | None = None
    route: str = ""
    route_reason: str = ""
    caught: str = ""
    """The error of a failed build that the submission caught."""
    unreached: str = ""
    """The error that ended its rehearsal before a build."""
    keys: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    log: str = ""

    def verdict(self, gpu: bool) -> Result | None:
        """The row's verdict and build, where building has settled them for a judge with or without a GPU."""
        unbuilt = self.status is Status.COMPILE_ERROR or (self.status is Status.SKIPPED and not self.libraries)
        if self.status is not None and (self.settled or (unbuilt and self.cuda and not gpu)):
            status, reason, detail = self.status, self.reason, self.detail
            compiled = False if status is Status.COMPILE_ERROR else None
        elif self.cuda and not gpu:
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
    submission: Submission
    settings: Settings
    ahead: Prebuilt = Prebuilt()
    fatal_probes: tuple[str, ...] = ()
    """Probes on which this problem's reference is known to break the device, as a failed device assert does."""
    alone: bool = False
    """Keep other runs off the GPU, though nothing is measured."""


class AuditTask(Struct, frozen=True, tag=True):
    problem: Problem
    settings: Settings


class Prepare(Struct, frozen=True, tag=True):
    """ProblemFacts a problem and measure its reference, while its submissions are still being built."""

    problem: Problem
    settings: Settings


class Finding(Struct, frozen=True):
    """One reason why a pass on a problem proves less than it seems to."""

    kind: str
    text: str


class Ready(Struct, frozen=True, tag=True):
    pass


class _Reply(Struct, frozen=True, tag=True, kw_only=True):
    healthy: bool = True
    """False if the judge's context is lost."""
    starved: bool = False
    """Whether an allocation failed in the judge, whose later references may then differ from a new process's."""

    @property
    def is_last(self) -> bool:
        """Whether the judge exits after it."""
        return self.starved or not self.healthy


class Judged(_Reply, frozen=True):
    result: Result
    fatal_probe: str = ""
    again_alone: bool = False
    """The row may be the doing of another run that held the memory."""


class Audited(_Reply, frozen=True):
    findings: tuple[Finding, ...] = ()
    error: str = ""


class Prepared(_Reply, frozen=True):
    pass


Request = Setup | Task | AuditTask | Prepare
Answer = Ready | Judged | Audited | Prepared
