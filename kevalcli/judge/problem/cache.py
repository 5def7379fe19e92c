"""What a judge knows of problems: one reference at a time on the device, and small facts about many."""

import collections
import os
import time
from dataclasses import dataclass
from pathlib import Path

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, digest
from kevalcli.device import switches
from kevalcli.ipc.messages import Weights
from kevalcli.judge.measure.baseline import Baseline, BaselineTaker
from kevalcli.judge.problem.facts import ProblemFacts, study
from kevalcli.judge.problem.guard import Guard
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.station import Station

_REMEMBERED = 512
_VARY_FREELY = ("trials", "probes", "shape_probes", "strict", "sanitize", "no_timing", "route", "require_own_kernels")
"""Settings on which neither a study nor a baseline depends."""


@dataclass
class _Facts:
    study: ProblemFacts | None = None
    baseline: Baseline | None = None
    prepared: bool = False
    unclaimed_s: float = 0.0
    """What preparing it took, until a row counts that."""


class Problems:
    def __init__(self, station: Station, guard: Guard) -> None:
        self._station, self._guard = station, guard
        self._facts: collections.OrderedDict[str, _Facts] = collections.OrderedDict()
        self._key = ""
        self._restore_torch = switches.restorer()  # what a problem sets must not reach the next one
        self._reference: Reference | None = None

    def open(self, problem: Problem, settings: Settings) -> Reference:
        """Make this the current problem."""
        key = _key(problem, settings)
        if key != self._key or self._reference is None:
            self.release()
            weights = Weights(settings.seed, settings.precision, settings.sizes)
            self._reference, self._key = Reference(problem, settings, weights, self._station.device, self._guard), key
            self._facts.setdefault(key, _Facts())
            self._facts.move_to_end(key)
            if len(self._facts) > _REMEMBERED:
                self._facts.popitem(last=False)
        self._reference.settings = settings
        return self._reference

    def study(self) -> ProblemFacts:
        assert self._reference is not None
        facts = self._facts[self._key]
        if facts.study is None:
            facts.study = study(self._reference)
        facts.study.apply(self._reference)
        return facts.study

    def prepare(self, problem: Problem, settings: Settings) -> None:
        """Do the part of a problem's first evaluation that needs no submission."""
        if (known := self._facts.get(_key(problem, settings))) and (known.prepared or known.baseline):
            return
        started = time.monotonic()
        self.open(problem, settings)
        facts = self._facts[self._key]
        facts.prepared = True
        self.expect_timing()
        try:
            self.study()
            if not settings.compile_baseline:  # files that fail would wait minutes for it
                crowded = _host_is_crowded()
                if self.baseline(retake=False).follows_the_host and (crowded or _host_is_crowded()):
                    facts.baseline = None
        finally:
            facts.unclaimed_s = time.monotonic() - started

    def claim_preparation_s(self) -> float:
        facts = self._facts[self._key]
        seconds, facts.unclaimed_s = facts.unclaimed_s, 0.0
        return seconds

    def expect_timing(self) -> None:
        """Start the reference's runner ahead, if it will be needed."""
        assert self._reference is not None
        if not self.has_baseline():
            self._station.runners.start_spare(self._reference.settings, trusted=True)

    def has_baseline(self) -> bool:
        return self._facts[self._key].baseline is not None

    def is_studied(self) -> bool:
        return self._reference is not None and self._facts[self._key].study is not None

    def baseline(self, retake: bool) -> Baseline:
        assert self._reference is not None
        facts = self._facts[self._key]
        taker = BaselineTaker(self._station, self._reference, self.study())
        facts.baseline = taker.current(facts.baseline, retake)
        return facts.baseline

    def forget(self) -> None:
        """The current problem is studied anew when it is next opened."""
        self._facts.pop(self._key, None)
        self.release()

    def release(self) -> None:
        self._reference = None
        self._restore_torch()
        self._station.device.trim(self._station.device.total_memory // 16)


def _key(problem: Problem, settings: Settings) -> str:
    return digest(problem, {k: v for k, v in settings.verdict_values().items() if k not in _VARY_FREELY})


def _host_is_crowded() -> bool:
    """Whether so many threads are running, as compilers do, that they must share physical cores."""
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return running > len(os.sched_getaffinity(0)) / 2
