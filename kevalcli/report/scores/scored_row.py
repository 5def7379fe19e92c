"""What the scores need of a row, and the ways to count a pass."""

import math
import sys
from collections.abc import Sequence

import msgspec

from kevalcli.core.enums import StrEnum
from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.status import FailureKind, Status

ProblemKey = tuple[int | None, str]
"""A problem's level and name."""


class ScoredRow(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A row without its texts and samples, so that all of a large run's fit in memory."""

    entrant: str
    problem: ProblemKey
    sample: int
    file: tuple[str, str]
    """Its `submission` and `origin`."""
    status: Status
    failure_kind: FailureKind
    speedup: float | None
    speedup_low: float | None
    speedup_high: float | None
    robust: bool | None
    is_reference: bool
    own_kernels: bool | None
    """Whether its own kernels do the work. None if nothing shows it either way, as on a CPU."""
    own_measured: bool
    reduced: bool
    reduced_speedup: float | None
    below_floor: bool
    backward: bool
    workloads: frozenset[str]

    @classmethod
    def of(cls, result: Result, min_own_share: float) -> "ScoredRow":
        is_reference, share = Code.IS_REFERENCE in result.notices, result.own_kernel_share
        own_kernels = None if share is None else share > 0 and share >= min_own_share
        return cls(
            entrant=result.entrant,
            problem=(result.level, result.problem),
            sample=result.sample or 0,
            file=(result.submission, result.origin),
            status=result.status,
            failure_kind=result.failure_kind,
            speedup=_usable(result.speedup),
            speedup_low=_usable(result.speedup_low),
            speedup_high=_usable(result.speedup_high),
            robust=result.robust,
            is_reference=is_reference,
            own_kernels=False if is_reference or Code.NO_OWN_KERNELS in result.notices else own_kernels,
            own_measured=share is not None,
            reduced=Code.REDUCED_PRECISION in result.notices,
            reduced_speedup=_usable(result.reduced_speedup),
            below_floor=Code.BELOW_FLOOR in result.notices,
            backward=result.backward,
            workloads=frozenset(sys.intern(each.workload) for each in result.workloads),
        )

    @property
    def passed(self) -> bool:
        return self.status is Status.OK


def _usable(speedup: float | None) -> float | None:
    return speedup if speedup is not None and 0 < speedup < math.inf else None


class Counting(StrEnum):
    """Which passes earn credit, and at what speedup. Each value is a field of `Score`."""

    ALL = "scores"
    OWN_KERNELS = "own_kernels"
    SAME_PRECISION = "same_precision"
    ROBUST = "robust"

    @property
    def label(self) -> str:
        return _WORDS[self][0]

    @property
    def meaning(self) -> str:
        return _WORDS[self][1]

    def counts(self, row: ScoredRow) -> bool:
        if self is Counting.OWN_KERNELS:
            return row.passed and bool(row.own_kernels)
        return row.passed and not (self is Counting.ROBUST and row.robust is False)

    def speedup(self, row: ScoredRow) -> float | None:
        return row.reduced_speedup if self is Counting.SAME_PRECISION and row.reduced else row.speedup

    def interval(self, row: ScoredRow) -> tuple[float | None, float | None]:
        """Of that speedup. A row has none for the one at reduced precision."""
        return (None, None) if self is Counting.SAME_PRECISION and row.reduced else (row.speedup_low, row.speedup_high)

    def can_tell(self, passes: Sequence[ScoredRow]) -> bool:
        """Whether these passes were examined for it. If not, the score is absent, which is not zero."""
        if self is Counting.OWN_KERNELS:
            return any(row.own_measured for row in passes) or all(row.own_kernels is False for row in passes)
        return self is not Counting.ROBUST or not passes or any(row.robust is not None for row in passes)


_WORDS = {
    Counting.ALL: ("all passes", "every row whose status is ok"),
    Counting.OWN_KERNELS: ("own kernels", "only passes with at least {share} of their GPU time in their own kernels"),
    Counting.SAME_PRECISION: (
        "same precision",
        "a pass in reduced precision is timed against the reference at that precision",
    ),
    Counting.ROBUST: ("robust only", "a pass that failed a probe is a failure"),
}
