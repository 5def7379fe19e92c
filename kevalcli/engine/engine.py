"""The way from a submission to its row, under every front end: builders go first, and judges take what is ready."""

import collections
import contextlib
import queue
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace
from typing_extensions import Self

from kevalcli.core.errors import KevalError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status
from kevalcli.engine.backlog import Backlog, TaskFuture
from kevalcli.engine.judges import DeviceLost, Died
from kevalcli.engine.phases import Phases
from kevalcli.engine.prebuild import may_build, triage
from kevalcli.engine.retries import Done, Retry, RetryPolicy, Why
from kevalcli.engine.workers import Judge, Workers, open_workers
from kevalcli.judge.protocol import DryRunEnd, Judged, MeasureAhead, MeasuredAhead, Prebuilt, Task
from kevalcli.sandbox.holes import check_sandbox

DeviceState = Literal["starting", "ready", "lost"]

_CLOSE_S = 30
_CANCEL_GRACE_S = 2
"""Stopping a task costs its judge, and what that knows of problems. Most tasks end by themselves this soon."""


class QueueFull(KevalError):
    """The engine holds as many unfinished tasks as it may."""


class Engine:
    """Safe to call from any thread. Its threads are daemons, so that Ctrl-C never waits for a compiler.

    No submission can read the `hidden` paths. `note` gets what the user should hear, such as that a GPU is lost.
    """

    def __init__(
        self,
        settings: Settings,
        hidden: Sequence[Path] = (),
        note: Callable[[str], None] = lambda text: None,
        *,
        max_pending: int | None = None,
        workers: Workers | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            self._workers = workers or stack.enter_context(open_workers(settings, hidden, note))
            self.machine = self._workers.machine
            if missing := check_sandbox(settings, self.machine.sandbox_missing):
                note(missing)
            self._stack = stack.pop_all()
        self.settings, self.max_pending, self._note = settings, max_pending, note
        self.devices: dict[str, DeviceState] = {}
        self.retries: collections.Counter[Why] = collections.Counter(dict.fromkeys(Why, 0))
        self._retry_policy = RetryPolicy(self.machine.device)
        self._phases = None if self._workers.on_gpu else Phases()
        self._changed = threading.Condition()
        self._pending: set[TaskFuture] = set()
        self._unbuilt: queue.SimpleQueue[TaskFuture | None] = queue.SimpleQueue()
        self._to_measure_ahead: dict[TaskFuture, MeasureAhead] = {}
        self._backlog = Backlog()
        self._judging: dict[TaskFuture, Judge] = {}
        self.ended: KevalError | None = None
        """Why it takes no more work: it was closed, or has no device left."""
        self._judges: dict[Judge, threading.Thread] = {}
        self._builders = [_thread(self._build_all) for _ in range(self._workers.builders)]

    @property
    def pending(self) -> int:
        """How many tasks are unfinished."""
        return len(self._pending)

    def start(self) -> None:
        """Start the judges now, and not with the first submission. It does not wait for them."""
        with self._changed:
            if not self._judges and not self.ended:
                judges = self._workers.judges()
                self.devices = {judge.label: "starting" for judge in judges}
                self._judges = {judge: _thread(self._judge_all, judge) for judge in judges}

    def submit(
        self, submission: Submission, settings: Settings | None = None, prebuilt: Prebuilt | None = None
    ) -> "Future[Result]":
        """The future can be cancelled at any time. It fails, with `KevalError`, only if the engine has ended.

        `prebuilt` is what `build` returned for this submission, and saves building it again.
        """
        decided = triage(submission)
        unbuilt = not decided and prebuilt is None and may_build(submission, with_triton=self._workers.on_gpu)
        future = self._admit(TaskFuture(self._task(submission, settings, prebuilt)))
        if decided:
            _finish(future, decided)
            return future
        self.start()
        if unbuilt:
            self._want_measured_ahead(future)
            self._unbuilt.put(future)
        else:
            self._offer(future)
        return future

    def build(self, submission: Submission, settings: Settings | None = None) -> "Future[Prebuilt]":
        """Only import and build a submission that `triage` lets through."""
        future = self._admit(TaskFuture(self._task(submission, settings), build_only=True))
        self._unbuilt.put(future)
        return future

    def close(self, wait_for_compilers: bool = True) -> None:
        """A compiler that is not waited for ends with its build, or with this process."""
        self._end(KevalError("the evaluator is closed"))
        for judge in self._judges:
            judge.close()
        self._workers.close()
        deadline = time.monotonic() + _CLOSE_S
        on_ray = self.settings.ray is not None  # no thread may still use Ray when it shuts down
        with self._stack:
            for thread in (*self._judges.values(), *(self._builders if wait_for_compilers or on_ray else ())):
                if thread is not threading.current_thread():
                    thread.join(max(0, deadline - time.monotonic()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(wait_for_compilers=kind is not KeyboardInterrupt)

    def _task(self, submission: Submission, settings: Settings | None, prebuilt: Prebuilt | None = None) -> Task:
        problem = submission.problem.name if submission.problem else ""
        return Task(submission, (settings or self.settings).for_problem(problem), prebuilt or Prebuilt())

    def _admit(self, future: TaskFuture) -> TaskFuture:
        with self._changed:
            if self.ended:
                raise KevalError(str(self.ended))
            if self.max_pending is not None and self.pending >= self.max_pending:
                raise QueueFull(f"{self.pending} evaluations are unfinished, which is the limit")
            self._pending.add(future)
            future.add_done_callback(lambda _: self._release(future))
        return future

    def _release(self, future: TaskFuture) -> None:
        with self._changed:
            self._pending.discard(future)
            self._to_measure_ahead.pop(future, None)
            if future.cancelled():
                self._backlog.discard(future)
                future.set_running_or_notify_cancel()  # or `concurrent.futures.wait` would not see it
                if future in self._judging:
                    _thread(self._interrupt, future)

    def _interrupt(self, future: TaskFuture) -> None:
        time.sleep(_CANCEL_GRACE_S)
        with self._changed:
            if judge := self._judging.get(future):
                judge.interrupt()

    def _build_all(self) -> None:
        while (future := self._unbuilt.get()) and not self.ended:
            task = future.task
            try:
                with self._turn("building"):
                    if future.done():
                        continue
                    future.begun = True
                    prebuilt, future.packed_builds = self._workers.build(task.submission, task.settings)
            except Exception as error:
                row = _internal_error(task, error)
                failed = Prebuilt(DryRunEnd.FAILED_EVERYWHERE, row.status, row.reason, row.detail)
                _finish(future, failed if future.build_only else row)
                continue
            if future.build_only:
                _finish(future, prebuilt)
            else:
                future.task = replace(task, prebuilt=prebuilt)
                self._offer(future)

    def _judge_all(self, judge: Judge) -> None:
        future = None
        try:
            self._start(judge)
            while future := self._take(judge):
                gone = self._attempt(judge, future)
                future = None
                if gone:
                    self._start(judge)
        except Exception as error:  # a thread that ended unnoticed would leave its futures waiting
            cause = error if isinstance(error, KevalError) else DeviceLost(f"{type(error).__name__}: {error}")
            self._retire(judge, future, cause)
        finally:
            judge.join()

    def _start(self, judge: Judge) -> None:
        self.devices[judge.label] = "starting"
        self._retry_policy.start(judge)
        self.devices[judge.label] = "ready"

    def _attempt(self, judge: Judge, future: TaskFuture) -> bool:
        """Give a judge one try at a task. Returns whether the judge's process is gone."""
        try:
            task = self._retry_policy.before(future.task, future.history)
            if isinstance(task, Done):
                _finish(future, task.result)
                return False
            with contextlib.nullcontext() if task.settings.no_timing else self._turn("timing"):
                answer = judge.evaluate(task, future.packed_builds)
        except KevalError:
            raise
        except Exception as error:
            _finish(future, _internal_error(future.task, error))
            return False
        finally:
            with self._changed:
                del self._judging[future]
        if not future.done():
            decision = self._retry_policy.after(task, future.history, answer)
            if isinstance(decision, Done):
                _finish(future, decision.result)
            else:
                if isinstance(answer, Died):
                    self._note(f"{judge.label} went away, and its work moves on: {answer.reason}")
                self._offer(future, decision)
        return _is_gone(answer)

    def _retire(self, judge: Judge, future: TaskFuture | None, error: KevalError) -> None:
        with self._changed:
            self.devices[judge.label] = "lost"
            self._backlog.leave(judge)
            others = any(state != "lost" for state in self.devices.values()) and isinstance(error, DeviceLost)
        if not others or self.ended:
            self._end(error)
            return
        self._note(f"{judge.label} is retired, and its work moves on: {error}")
        if future:
            self._offer(future, self._retry_policy.after_retirement(future.task))

    def _want_measured_ahead(self, future: TaskFuture) -> None:
        """A GPU that has nothing to evaluate studies the problems of files that are not built yet."""
        problem, settings = future.task.submission.problem, future.task.settings
        with self._changed:
            if self._workers.on_gpu and problem and not settings.no_timing and not future.done():
                self._to_measure_ahead[future] = MeasureAhead(problem, settings)
                self._changed.notify_all()

    def _offer(self, future: TaskFuture, retry: Retry | None = None) -> None:
        with self._changed:
            self._to_measure_ahead.pop(future, None)
            if not future.done():
                if retry:
                    future.task = retry.task
                    self.retries[retry.why] += 1
                self._backlog.add(future, first=retry is not None)
                self._changed.notify_all()

    def _take(self, judge: Judge) -> TaskFuture | None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog or self.ended or self._to_measure_ahead)
                if self.ended:
                    return None
                if self._backlog:
                    future = self._backlog.take(judge)
                    future.begun, self._judging[future] = True, judge
                    return future
                request = self._to_measure_ahead.pop(future := next(iter(self._to_measure_ahead)))
            if self._retry_policy.worth_measuring_ahead(future.task):
                self._measure_ahead(judge, future.task, request)

    def _measure_ahead(self, judge: Judge, task: Task, request: MeasureAhead) -> None:
        try:
            answer = judge.measure_ahead(request)
        except Exception:  # the task meets the same error, and is handled there
            return
        self._retry_policy.record(task, answer)
        if _is_gone(answer):
            self._start(judge)

    def _end(self, error: KevalError) -> None:
        with self._changed:
            self.ended = self.ended or error
            futures = list(self._pending)
            self._changed.notify_all()
        for _ in self._builders:
            self._unbuilt.put(None)
        for future in futures:
            with contextlib.suppress(InvalidStateError):
                future.set_exception(self.ended)

    def _turn(self, kind: str) -> contextlib.AbstractContextManager[None]:
        return self._phases.only(kind) if self._phases else contextlib.nullcontext()


def _is_gone(answer: Judged | MeasuredAhead | Died) -> bool:
    """Whether the process of the judge that gave it is."""
    return isinstance(answer, Died) or answer.is_last


def _finish(future: TaskFuture, value: Result | Prebuilt) -> None:
    with contextlib.suppress(InvalidStateError):  # it was cancelled, or the engine has ended
        future.set_result(value)


def _thread(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _internal_error(task: Task, error: Exception) -> Result:
    reason = f"{type(error).__name__}: {error}"[:500]
    return Result.of(task.submission, Status.INTERNAL_ERROR, reason, detail="".join(traceback.format_exception(error)))
