"""Submissions on their way through a pipeline, and which of the built ones a judge takes next."""

import collections
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.judge.protocol import Prebuilt

_LONGEST_STAY = 64
"""Without a limit, a steady stream of submissions to one problem would keep all others waiting for ever."""


@dataclass(eq=False)
class Job:
    submission: Submission
    settings: Settings
    build_only: bool = False
    ahead: Prebuilt = field(default_factory=Prebuilt)
    entries: tuple[bytes, ...] = ()
    """Its builds, as cache entries, where the judge may be on another machine."""
    interruptions: int = 0
    future: "Future[Any]" = field(default_factory=Future)


class Backlog:
    """Each judge pays for its own reference, so it stays with a problem, and avoids those that others have."""

    def __init__(self) -> None:
        self._jobs: dict[Problem | None, collections.deque[Job]] = {}
        self._stays: dict[object, tuple[Problem | None, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def add(self, job: Job) -> None:
        self._jobs.setdefault(job.submission.problem, collections.deque()).append(job)

    def take(self, judge: object) -> Job:
        problem, taken = self._stays.pop(judge, (None, 0))
        if problem in self._jobs and taken >= _LONGEST_STAY:
            self._jobs[problem] = self._jobs.pop(problem)
        if problem not in self._jobs or taken >= _LONGEST_STAY:
            others = {other for other, _ in self._stays.values()}
            problem, taken = next((p for p in self._jobs if p not in others), next(iter(self._jobs))), 0
        self._stays[judge] = problem, taken + 1
        job = self._jobs[problem].popleft()
        if not self._jobs[problem]:
            del self._jobs[problem]
        return job

    def leave(self, judge: object) -> None:
        self._stays.pop(judge, None)
