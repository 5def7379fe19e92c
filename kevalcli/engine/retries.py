"""The one policy for what is tried again: a task, and the start of a judge.

An attempt at a task ends as `Done(result)` or `Retry(why, task)`.
"""

import threading
import time
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from msgspec.structs import replace

from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.sources import digest
from kevalcli.core.status import Status
from kevalcli.engine.judges import DeviceLost, Died
from kevalcli.engine.workers import Judge
from kevalcli.judge.protocol import Judged, MeasuredAhead, Task


class Why(Enum):
    JUDGE_DIED = "judge_died"
    CONTEXT_LOST = "context_lost"
    """The judge's own context was lost, so its verdict is in doubt."""
    DEVICE_LOST = "device_lost"
    """Its device was retired while it held the task."""
    RUNNER_FAILED = "runner_failed"
    """A runner could not start, which says nothing of the submission or its problem."""
    RUNNER_KILLED = "runner_killed"
    """Perhaps by an operator or the kernel. A submission that kills itself does so again."""
    LOW_MEMORY = "low_memory"
    FATAL_PROBE = "fatal_probe"
    """A probe broke the reference. The task goes on without that probe."""


_MOST_RETRIES = {
    Why.JUDGE_DIED: 2,
    Why.CONTEXT_LOST: 1,
    Why.RUNNER_FAILED: 1,
    Why.RUNNER_KILLED: 1,
    Why.LOW_MEMORY: 1,
    Why.FATAL_PROBE: 64,
}
_WANTS_THE_DEVICE_ALONE = (Why.RUNNER_FAILED, Why.LOW_MEMORY)
_MOST_STARTS = 4
"""Whatever killed a judge, such as a lack of memory, may kill the next ones too. A service has to outlast that."""
_BREAKS_TO_BELIEVE = 2
"""A reference that hangs or crashes once may have met a bad moment, such as a stalled disk."""


class Done(NamedTuple):
    result: Result


class Retry(NamedTuple):
    why: Why
    task: Task


@dataclass
class History:
    """What has happened to one task."""

    submitted: float
    retries: list[Why] = field(default_factory=list)


@dataclass
class _ProblemHistory:
    """What has gone wrong with one problem under one set of settings."""

    fatal_probes: tuple[str, ...] = ()
    breaks: int = 0
    """How many attempts in a row ended in the problem's own code."""
    last_break: tuple[float, Died] | None = None
    ended_a_judge_ahead: bool = False
    """Whether measuring it ahead did."""


class RetryPolicy:
    """Safe to share between threads."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._problems: dict[str, _ProblemHistory] = {}

    @staticmethod
    def start(judge: Judge) -> None:
        """Returns once the judge has its device. Raises `DeviceLost` if it cannot, even with the device alone."""
        died = judge.start()
        for _ in range(_MOST_STARTS - 1):
            died = died and judge.start(exclusive=True)
        if died:
            raise DeviceLost(died.reason)

    def before(self, task: Task, history: History) -> Done | Task:
        """The task as a judge should get it, or its row if it would only wait for a known hang.

        A hang answers for the tasks that were waiting while it lasted. A later task tries the reference again.
        """
        with self._lock:
            known = self._problems.get(_key(task), _ProblemHistory())
            if known.breaks >= _BREAKS_TO_BELIEVE and known.last_break:
                when, died = known.last_break
                if history.submitted < when:
                    return self._row_of(task, died)
            return replace(task, fatal_probes=known.fatal_probes)

    def after(self, task: Task, history: History, answer: Judged | Died) -> Done | Retry:
        self.record(task, answer)
        why = _doubt(answer)
        if why is None or history.retries.count(why) >= _MOST_RETRIES[why]:
            return self._row_of(task, answer) if isinstance(answer, Died) else Done(_final(task, answer.result))
        history.retries.append(why)
        exclusive = task.exclusive or why in _WANTS_THE_DEVICE_ALONE
        return Retry(why, replace(task, exclusive=exclusive, after_low_memory=Why.LOW_MEMORY in history.retries))

    @staticmethod
    def after_retirement(task: Task) -> Retry:
        """The task that a lost device held moves on. That needs no limit, since each device is retired only once."""
        return Retry(Why.DEVICE_LOST, task)

    def worth_measuring_ahead(self, task: Task) -> bool:
        with self._lock:
            known = self._problems.get(_key(task), _ProblemHistory())
            return not (known.last_break or known.fatal_probes or known.ended_a_judge_ahead)

    def record(self, task: Task, answer: Judged | MeasuredAhead | Died) -> None:
        """Note what an answer says about the task's problem."""
        key = _key(task)
        with self._lock:
            if isinstance(answer, Died) and answer.in_problem:
                known = self._problems.setdefault(key, _ProblemHistory())
                known.breaks, known.last_break = known.breaks + 1, (time.monotonic(), answer)
            elif isinstance(answer, Judged) and answer.fatal_probe:
                self._problems.setdefault(key, _ProblemHistory()).fatal_probes += (answer.fatal_probe,)
            elif isinstance(answer, Judged) and key in self._problems:
                self._problems[key].breaks = 0
            elif isinstance(answer, MeasuredAhead) and answer.is_last:
                self._problems.setdefault(key, _ProblemHistory()).ended_a_judge_ahead = True

    def _row_of(self, task: Task, died: Died) -> Done:
        status = Status.PROBLEM_ERROR if died.in_problem else Status.INTERNAL_ERROR
        return Done(Result.of(task.submission, status, died.reason, detail=died.detail, device=self._device))


def _doubt(answer: Judged | Died) -> Why | None:
    if isinstance(answer, Died):
        return None if answer.in_problem else Why.JUDGE_DIED
    if answer.fatal_probe:
        return Why.FATAL_PROBE
    if answer.runner_failed:
        return Why.RUNNER_FAILED
    if answer.may_be_from_low_memory:
        return Why.LOW_MEMORY
    if not answer.healthy and answer.result.status is not Status.PROBLEM_ERROR:
        return Why.CONTEXT_LOST
    return Why.RUNNER_KILLED if answer.runner_killed else None


def _final(task: Task, result: Result) -> Result:
    if not (task.after_low_memory and result.correct):
        return result
    text = "this is a second try, with the GPU to itself: memory may have run low in the first"
    return result.with_notices([Notice(Code.LOW_MEMORY, text)])


def _key(task: Task) -> str:
    return digest(task.submission.problem, task.settings.verdict_digest())
