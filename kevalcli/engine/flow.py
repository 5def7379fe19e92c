"""The way from a submission to its row, wherever the work is done: builds run ahead, and judges take what is ready."""

import abc
import contextlib
import queue
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Protocol, Self

from kevalcli.core.errors import KevalError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.status import Status
from kevalcli.engine.backlog import Backlog, Job
from kevalcli.engine.judges import DeviceLost
from kevalcli.engine.phases import Phases
from kevalcli.engine.prebuild import may_build, triage
from kevalcli.judge.protocol import Prebuilt, Task

IN_FLIGHT = 256
"""Submissions to hand over at a time: enough to keep every builder busy, and few enough to bound memory."""
_MAX_INTERRUPTIONS = 3
_CLOSE_S = 30


class Interrupted(Exception):
    """A judge went away with a task unfinished. It may be back once `start` returns."""


class Judge(Protocol):
    @property
    def label(self) -> str: ...

    def start(self) -> None:
        """Returns once it can take a task. Raises `DeviceLost` if it never will."""

    def evaluate(self, task: Task, entries: Sequence[bytes] = ()) -> Result:
        """Raises `DeviceLost` or `Interrupted`."""

    def close(self) -> None:
        """From any thread: make the other calls return soon."""

    def join(self) -> None:
        """Wait until its processes are gone."""


class Flow(abc.ABC):
    """Safe to call from any thread. Its threads are daemons, so that Ctrl-C never waits for a compiler."""

    def __init__(
        self,
        settings: Settings,
        judges: Sequence[Judge],
        builders: int,
        on_cpu: bool,
        note: Callable[[str], None],
        preparers: Mapping[Judge, Callable[[Problem, Settings], None]] | None = None,
    ) -> None:
        """A judge that has nothing to evaluate gives its preparer the problems of files that are not built yet."""
        self._settings, self._note, self._preparers = settings, note, preparers or {}
        self._phases = Phases() if on_cpu else None
        self._changed = threading.Condition()
        self._unbuilt: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._ready = Backlog()
        self._unprepared: dict[Job, Problem] = {}
        self._open: set[Job] = set()
        self._working = set(judges)
        self._ended: KevalError | None = None
        self._judges = {judge: threading.Thread(target=self._judge, args=(judge,), daemon=True) for judge in judges}
        self._builders = [threading.Thread(target=self._builder, daemon=True) for _ in range(builders)]
        for thread in (*self._judges.values(), *self._builders):
            thread.start()

    @abc.abstractmethod
    def _build(self, submission: Submission, settings: Settings) -> tuple[Prebuilt, tuple[bytes, ...]]:
        """What the build found, and the cache entries that a judge elsewhere needs."""

    @abc.abstractmethod
    def _stop_building(self) -> None:
        """Make the calls of `_build` return soon."""

    def submit(
        self, submission: Submission, settings: Settings | None = None, ahead: Prebuilt | None = None
    ) -> "Future[Result]":
        """The future fails, with `KevalError`, only if the pipeline is closed or has no device left.

        `ahead` is what `build` returned for this submission, and saves building it again.
        """
        decided = triage(submission)
        job = self._admit(submission, settings)
        if decided:
            self._finish(job, decided)
        elif ahead is None and may_build(submission):
            self._announce(job)
            self._unbuilt.put(job)
        else:
            job.ahead = ahead or job.ahead
            self._offer(job)
        return job.future

    def build(self, submission: Submission, settings: Settings | None = None) -> "Future[Prebuilt]":
        """Only import and build a submission that `triage` lets through."""
        job = self._admit(submission, settings)
        job.build_only = True
        self._unbuilt.put(job)
        return job.future

    def close(self, wait_for_compilers: bool = True) -> None:
        """A compiler that is not waited for ends with its build, or with this process."""
        self._end(KevalError("the evaluator is closed"))
        for judge in self._judges:
            judge.close()
        self._stop_building()
        deadline = time.monotonic() + _CLOSE_S
        for thread in (*self._judges.values(), *(self._builders if wait_for_compilers else ())):
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(wait_for_compilers=kind is not KeyboardInterrupt)

    def _admit(self, submission: Submission, settings: Settings | None) -> Job:
        problem = submission.problem.name if submission.problem else ""
        job = Job(submission, (settings or self._settings).for_problem(problem))
        with self._changed:
            if self._ended:
                raise KevalError(str(self._ended))
            self._open.add(job)
        return job

    def _builder(self) -> None:
        while (job := self._unbuilt.get()) and not self._ended:
            try:
                with self._turn("building"):
                    if not self._wanted(job):
                        continue
                    job.ahead, job.entries = self._build(job.submission, job.settings)
            except Exception as error:
                row = _internal_error(job, error)
                self._finish(job, Prebuilt(row.status, row.reason, row.detail, settled=True) if job.build_only else row)
                continue
            if job.build_only:
                self._finish(job, job.ahead)
            else:
                self._offer(job)

    def _judge(self, judge: Judge) -> None:
        job = None
        try:
            judge.start()
            while job := self._take(judge):
                try:
                    with contextlib.nullcontext() if job.settings.no_timing else self._turn("timing"):
                        result = judge.evaluate(Task(job.submission, job.settings, job.ahead), job.entries)
                except Interrupted as error:
                    self._move_on(job, judge, error)
                    job = None
                    judge.start()
                except KevalError:
                    raise
                except Exception as error:
                    self._finish(job, _internal_error(job, error))
                else:
                    self._finish(job, result)
        except Exception as error:  # a thread that ended unnoticed would leave its futures waiting
            cause = error if isinstance(error, KevalError) else DeviceLost(f"{type(error).__name__}: {error}")
            self._retire(judge, job, cause)
        finally:
            judge.join()

    def _move_on(self, job: Job, judge: Judge, error: Interrupted) -> None:
        job.interruptions += 1
        if job.interruptions >= _MAX_INTERRUPTIONS:
            reason = f"{job.interruptions} judges went away while they had it: {error}"
            self._finish(job, Result.of(job.submission, Status.INTERNAL_ERROR, reason))
        elif not self._ended:
            self._note(f"{judge.label} went away, and its work moves on: {error}")
            self._offer(job)

    def _retire(self, judge: Judge, job: Job | None, error: KevalError) -> None:
        with self._changed:
            self._working.remove(judge)
            self._ready.leave(judge)
            others = bool(self._working) and isinstance(error, DeviceLost)
        if not others or self._ended:
            self._end(error)
            return
        self._note(f"{judge.label} is retired, and its work moves on: {error}")
        if job:
            self._offer(job)

    def _announce(self, job: Job) -> None:
        if self._preparers and job.submission.problem and not job.settings.no_timing:
            with self._changed:
                self._unprepared[job] = job.submission.problem
                self._changed.notify_all()

    def _offer(self, job: Job) -> None:
        with self._changed:
            self._unprepared.pop(job, None)
            self._ready.add(job)
            self._changed.notify_all()

    def _take(self, judge: Judge) -> Job | None:
        prepare = self._preparers.get(judge)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ready or self._ended or (prepare and self._unprepared))
                if self._ended:
                    return None
                if self._ready:
                    if self._wanted(job := self._ready.take(judge)):
                        return job
                    continue
                problem = self._unprepared.pop(job := next(iter(self._unprepared)))
            if prepare and not job.future.done():
                with contextlib.suppress(Exception):  # the job meets the same error, and is handled there
                    prepare(problem, job.settings)

    def _wanted(self, job: Job) -> bool:
        """Whether the job is still open. From here on it cannot be cancelled."""
        with self._changed:
            if job in self._open and not (job.future.running() or job.future.set_running_or_notify_cancel()):
                self._open.remove(job)
            return job in self._open

    def _finish(self, job: Job, outcome: Result | Prebuilt | KevalError) -> None:
        with self._changed:
            if not self._wanted(job):
                return
            self._open.remove(job)
        if isinstance(outcome, KevalError):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)

    def _end(self, error: KevalError) -> None:
        with self._changed:
            self._ended = self._ended or error
            jobs = list(self._open)
            self._changed.notify_all()
        for _ in self._builders:
            self._unbuilt.put(None)
        for job in jobs:
            self._finish(job, self._ended)

    def _turn(self, kind: str) -> contextlib.AbstractContextManager[None]:
        return self._phases.only(kind) if self._phases else contextlib.nullcontext()


def _internal_error(job: Job, error: Exception) -> Result:
    reason = f"{type(error).__name__}: {error}"[:500]
    return Result.of(job.submission, Status.INTERNAL_ERROR, reason, detail="".join(traceback.format_exception(error)))
