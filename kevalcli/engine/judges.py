"""A judge's process, as the engine sees it: started when needed, and again after it has died."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kevalcli.build.builder import Builder
from kevalcli.core.errors import KevalError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot
from kevalcli.engine.forks import Forks
from kevalcli.ipc.fork_server import ForkRequest
from kevalcli.ipc.spawn import Child, ForkServer, describe_ending
from kevalcli.ipc.wire import Channel
from kevalcli.judge.protocol import (
    MAIN_MODULE,
    Audited,
    AuditTask,
    Judged,
    JudgeReply,
    MeasureAhead,
    MeasuredAhead,
    Setup,
    Task,
)
from kevalcli.sandbox import libc
from kevalcli.sandbox.policy import trusted_environment
from kevalcli.sandbox.process import Sandbox

_START_S = 600


class DeviceLost(KevalError):
    """No judge can start on this slot."""


class Died(Struct, frozen=True):
    """What comes in place of an answer where a judge ended first."""

    reason: str
    detail: str = ""
    in_problem: bool = False
    """Whether the problem's own code crashed or hung."""


class JudgeProcess:
    """For one thread at a time, except for `interrupt` and `close`. Each start and request is tried once."""

    def __init__(self, forks: Forks, slot: Slot, cache_dir: Path, hidden: Sequence[Path]) -> None:
        self.slot, self.label = slot, slot.label
        self._forks = forks
        self._server: ForkServer | None = None
        self._setup = Setup(slot, str(cache_dir), tuple(str(path.resolve()) for path in hidden))
        self._running: tuple[Child, Channel, int] | None = None
        self._closed = False
        self._started_ns = 0
        self._problem_files: dict[str, set[str]] = {}
        """By the problem's name, what its code has read in this process."""

    def evaluate(self, task: Task, packed_builds: Sequence[bytes] = ()) -> Judged | Died:
        """`packed_builds` are its builds, if another machine made them."""
        for packed in packed_builds:
            with contextlib.suppress(OSError, ValueError):  # the judge then builds it again
                Builder(Path(self._setup.cache_dir), arch=self.slot.arch).import_build(packed)
        problem = task.submission.problem.name if task.submission.problem else ""
        if changed_since(self._problem_files.get(problem, ()), self._started_ns):
            self._stop()  # it would go on with the modules that it imported, and the outputs that it knows
        answer: Judged | Died = self._ask(task)
        if isinstance(answer, Judged):
            self._problem_files.setdefault(problem, set()).update(filter(os.path.exists, answer.result.problem_files))
        if isinstance(answer, Judged) and answer.result.status is Status.INTERNAL_ERROR and self._orphaned():
            return Died("the judge's fork server died", answer.result.detail)
        return answer

    def measure_ahead(self, request: MeasureAhead) -> MeasuredAhead | Died:
        answer: MeasuredAhead | Died = self._ask(request)
        return answer

    def audit(self, problem: Problem, settings: Settings) -> Audited:
        answer: Audited | Died = self._ask(AuditTask(problem, settings))
        return Audited(error=answer.reason) if isinstance(answer, Died) else answer

    def start(self, exclusive: bool = False) -> Died | None:
        """Returns None once the judge has its device. With `exclusive`, it first waits for other runs to leave that."""
        if self._orphaned():
            self._stop()
        if self._running is not None:
            return None
        if self._closed:
            raise DeviceLost("keval is shutting down")
        self._started_ns, self._problem_files = time.time_ns(), {}
        (near, far), flag = socket.socketpair(), libc.memfd_create("keval-judge")
        env = trusted_environment() | {"CUDA_VISIBLE_DEVICES": self.slot.uuid, "PWD": os.getcwd()}
        with far:
            request = ForkRequest(MAIN_MODULE, Sandbox(), env, self.slot.cores)
            self._server, child = self._forks.spawn_from(request, [far.fileno(), flag], control_at=1)
        channel = Channel(near, JudgeReply, trusted=True)
        self._running = child, channel, flag
        try:
            channel.send(replace(self._setup, exclusive=exclusive and self.slot.is_gpu))
            channel.receive(_START_S)
        except (EOFError, TimeoutError):
            ending = child.end(patience=1)
            self._stop()
            printed = child.output.text() if self._server.alive() else self._server.output.text()
            cause = (printed.strip().splitlines() or [f"it {describe_ending(ending)}"])[-1][:400]
            return Died(f"no judge could start on {self.slot.label}: {cause}")
        return None

    def close(self) -> None:
        self._closed = True
        self.interrupt()

    def interrupt(self) -> None:
        if running := self._running:
            running[0].kill()

    def join(self) -> None:
        """After `close`, once no other thread uses it: wait until its processes are gone."""
        self._stop()

    def _ask(self, request: Task | AuditTask | MeasureAhead) -> Any:
        if died := self.start():
            return died
        assert self._running is not None
        child, channel, flag = self._running
        try:
            channel.send(request)
            answer = channel.receive()
        except EOFError:
            ending, in_problem = child.end(patience=5), os.pread(flag, 1, 0) == b"1"
            self._stop()
            detail = child.output.text()[-4000:]
            if not in_problem or self._closed or ending.returncode == -signal.SIGKILL:
                return Died(f"the judge {describe_ending(ending)}", detail)
            hung = ending.returncode == -signal.SIGALRM
            what = f"still ran after {request.settings.timeout:g} s (--timeout)" if hung else describe_ending(ending)
            return Died(f"the problem's own code {what}", detail, in_problem=True)
        if answer.is_last:
            self._stop()
        return answer

    def _orphaned(self) -> bool:
        """A judge cannot start runners once the fork server that it came from is dead."""
        return self._server is not None and not self._server.alive()

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running[0].end()
            running[1].close()
            os.close(running[2])


def changed_since(paths: Iterable[str], when_ns: int) -> bool:
    """Whether any of these files was written, replaced or removed."""
    try:
        return any(os.stat(path).st_ctime_ns >= when_ns for path in paths)
    except OSError:
        return True
