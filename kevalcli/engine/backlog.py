"""Tasks on their way through the engine, and which of the built ones a judge takes next."""

import collections
import time
from concurrent.futures import Future
from typing import Any

from kevalcli.core.sources import Problem
from kevalcli.engine.retries import History
from kevalcli.judge.protocol import Task

_LONGEST_STAY = 64
"""Without a limit, a steady stream of submissions to one problem would keep all others waiting for ever."""


class TaskFuture(Future[Any]):
    """A task with its outcome to come. Unlike other futures, it can also be cancelled while it runs."""

    def __init__(self, task: Task, build_only: bool = False) -> None:
        super().__init__()
        self.task, self.build_only = task, build_only
        self.packed_builds: tuple[bytes, ...] = ()
        """Its builds, packed, where the judge may be on another machine."""
        self.history = History(submitted=time.monotonic())
        self.begun = False

    def running(self) -> bool:
        return self.begun and not self.done()


class Backlog:
    """The tasks that are ready for a judge.

    Each judge pays for its own reference, so it stays with a problem, and avoids those that others have.
    """

    def __init__(self) -> None:
        self._waiting: dict[Problem | None, collections.deque[TaskFuture]] = {}
        self._stays: dict[object, tuple[Problem | None, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, future: TaskFuture, first: bool = False) -> None:
        waiting = self._waiting.setdefault(future.task.submission.problem, collections.deque())
        waiting.insert(0 if first else len(waiting), future)

    def discard(self, future: TaskFuture) -> None:
        problem = future.task.submission.problem
        if future in self._waiting.get(problem, ()):
            self._waiting[problem].remove(future)
            if not self._waiting[problem]:
                del self._waiting[problem]

    def take(self, judge: object) -> TaskFuture:
        problem, taken = self._stays.pop(judge, (None, 0))
        if problem in self._waiting and taken >= _LONGEST_STAY:
            self._waiting[problem] = self._waiting.pop(problem)
        if problem not in self._waiting or taken >= _LONGEST_STAY:
            others = {other for other, _ in self._stays.values()}
            problem, taken = next((p for p in self._waiting if p not in others), next(iter(self._waiting))), 0
        self._stays[judge] = problem, taken + 1
        self.discard(future := self._waiting[problem][0])
        return future

    def leave(self, judge: object) -> None:
        self._stays.pop(judge, None)
