"""The reference's own figures, taken once for all of a workload's submissions."""

from dataclasses import dataclass, field

from cachetools import LRUCache

from kevalcli.core.settings import MeasureOptions, Settings
from kevalcli.core.sources import Problem, digest
from kevalcli.judge.measure.cost import Cost
from kevalcli.judge.measure.floor import Work
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.problem.cache import REMEMBERED, ProblemCache
from kevalcli.judge.problem.workloads import Workload
from kevalcli.stats.estimate import Estimate, log_spread


@dataclass
class ReferenceFigures:
    timing: Timing
    disturbance: str
    work: Work
    canary_ms: float
    """The reference's time in the judge's own process, which is cheap to take again, when `timing` was taken."""
    checked: float | None
    """When that was last compared. None for one from an earlier run, until it is."""
    canary_change: float = 0.0
    """How far that had moved then, as the size of a log ratio."""
    medians: list[float] = field(default_factory=list)
    """Of every process that has timed this reference."""
    cost: Cost | None = None
    needed_bytes: int | None = None
    """Found only once a submission is below the floor."""
    compiled: Estimate | str | None = None
    """The time under torch.compile, or why there is none."""
    reduced: dict[str, Estimate | str] = field(default_factory=dict)
    """Likewise at each lower precision that a submission has used."""

    def widened(self, estimate: Estimate) -> Estimate:
        """By what has been seen of the reference's drift."""
        return estimate.widened(self.canary_change, log_spread(self.medians))

    @property
    def follows_the_host(self) -> bool:
        """Whether a slower host would raise its time, or its energy, whose loop has no head start."""
        return self.timing.host_bound or self.timing.host_ms > self.timing.estimate.value


class FigureCache:
    """The figures that a judge has taken of references."""

    def __init__(self) -> None:
        self.known: LRUCache[str, ReferenceFigures] = LRUCache(REMEMBERED)
        self.measured_ahead: LRUCache[str, bool] = LRUCache(REMEMBERED)
        """Those that were taken ahead of any submission, or at least tried."""
        self.uncounted_s: LRUCache[Problem, float] = LRUCache(REMEMBERED)
        """What measuring a problem ahead took, until a row counts that."""

    def has(self, problem: Problem, workload: Workload, settings: Settings) -> bool:
        return self.key(problem, workload, settings) in self.known

    def take_ahead_s(self, problem: Problem) -> float:
        return self.uncounted_s.pop(problem, 0.0)

    @staticmethod
    def key(problem: Problem, workload: Workload, settings: Settings) -> str:
        return digest(ProblemCache.key(problem, workload, settings), settings.values_of(MeasureOptions))
