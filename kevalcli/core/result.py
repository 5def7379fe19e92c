"""A submission's row, and the result of each of its workloads. Every column is an attribute."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from typing_extensions import Self

from kevalcli.core.notices import Code, Notice
from kevalcli.core.sections import BuildSection, CostSection, FailingCall, ProbeSection, TimeSection, TrialSection
from kevalcli.core.sources import Submission
from kevalcli.core.status import FailureKind, Status

ONLY_WORKLOAD = "default"
"""The name of the one workload of a problem that lists none."""
FOR_RESUMING = ("problem_files", "includes", "missing_modules")
"""The fields that only tell a run folder what a row depends on."""


@dataclass(frozen=True, kw_only=True)
class Outcome(TrialSection, ProbeSection, TimeSection, CostSection):
    """A verdict with its figures: what a row and a workload's result have in common."""

    status: Status
    """The verdict."""
    correct: bool = False
    """The status is `ok`."""
    reason: str = ""
    """Why it is not."""
    detail: str = ""
    """The long form of `reason`: compiler errors, a traceback, the worst elements."""
    failure_kind: FailureKind = FailureKind.NONE
    """The cause, from a short list."""
    failing_call: FailingCall | None = None
    warnings: tuple[str, ...] = ()
    """The text of each notice."""
    notices: tuple[Code, ...] = ()
    """The code of each."""

    def __post_init__(self) -> None:
        if self.correct != (self.status is Status.OK):
            raise ValueError(f"correct={self.correct} contradicts the status {self.status}")
        if not self.correct and not self.reason:
            raise ValueError(f"a row that is {self.status} needs a reason")
        if self.speedup is not None and not self.status.measured:
            raise ValueError(f"a row that is {self.status} cannot have a speedup")
        if len(self.notices) != len(self.warnings):
            raise ValueError("each warning needs one code")
        if not self.correct and not self.failure_kind:
            object.__setattr__(self, "failure_kind", FailureKind.usual(self.status))

    def each_notice(self) -> list[Notice]:
        return [Notice(*pair) for pair in zip(self.notices, self.warnings, strict=True)]

    def with_notices(self, notices: Iterable[Notice]) -> Self:
        """With these after its own, each once. Tables join warnings with semicolons, so none holds one."""
        added = (Notice(code, text.replace(";", ",")[:600]) for code, text in notices)
        merged = dict.fromkeys((*self.each_notice(), *added))
        return replace(self, warnings=tuple(n.text for n in merged), notices=tuple(n.code for n in merged))


@dataclass(frozen=True, kw_only=True)
class WorkloadResult(Outcome):
    workload: str
    """Its name, such as "rows=7,cols=1001". It is the same in every run, so runs are compared by it."""


@dataclass(frozen=True, kw_only=True)
class Result(Outcome, BuildSection):
    submission: str
    """The file's path within the PATH that was evaluated."""
    origin: str = ""
    """That PATH's name. With `submission`, it identifies the row."""
    problem: str = ""
    """The problem's name."""
    problem_number: int | None = None
    """Its KernelBench id."""
    entrant: str = ""
    """Who competes with this file."""
    level: int | None = None
    """The problem's KernelBench level."""
    sample: int | None = None
    """Which of the entrant's tries this is, from 0."""
    device: str = ""
    """The model of GPU or CPU."""
    backward: bool = False
    """Gradients were checked, and are part of the times."""
    eval_s: float | None = None
    """Seconds for which it held the device."""
    stages_s: dict[str, float] = field(default_factory=dict)
    """Where the evaluation's seconds went."""
    problem_files: tuple[str, ...] = ()
    """What the problem's code opened or imported, apart from libraries. The row holds only while they are unchanged."""
    includes: tuple[str, ...] = ()
    """What its builds take from the machine's headers. The row holds only while those are unchanged."""
    missing_modules: tuple[str, ...] = ()
    """What it or its problem failed to import. The row holds only while those are missing."""
    workloads: tuple[WorkloadResult, ...] = ()
    """Empty where the problem lists none, or none was reached."""

    @classmethod
    def of(
        cls, submission: Submission, status: Status, reason: str = "", notices: Iterable[Notice] = (), **values: Any
    ) -> Self:
        problem = submission.problem
        result = cls(
            submission=submission.name,
            origin=submission.origin,
            entrant=submission.entrant,
            sample=submission.sample,
            problem=problem.name if problem else "",
            level=problem.level if problem else None,
            problem_number=problem.number if problem else None,
            status=status,
            reason=reason,
            correct=status is Status.OK,
            **values,
        )
        return result.with_notices((*submission.notices, *notices))

    def each_workload(self) -> tuple[WorkloadResult, ...]:
        """Its workloads' results, or else the row itself as the only one."""
        if self.workloads:
            return self.workloads
        return (WorkloadResult(workload=ONLY_WORKLOAD, **{f.name: getattr(self, f.name) for f in fields(Outcome)}),)
