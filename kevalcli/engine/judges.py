"""A judge's process, as a scheduler sees it: started when needed, and again after it has died."""

import contextlib
import os
import signal
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kevalcli.build.builder import Builder
from kevalcli.core.errors import KevalError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, digest
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot
from kevalcli.engine.forks import Forks
from kevalcli.ipc.fork_server import Order
from kevalcli.ipc.spawn import Child, ForkServer, describe_ending
from kevalcli.ipc.wire import Channel
from kevalcli.judge.protocol import ENTRY, Answer, Audited, AuditTask, Judged, Prepare, Setup, Task
from kevalcli.sandbox.policy import trusted_environment
from kevalcli.sandbox.process import Sandbox

_START_S = 600
_ATTEMPTS = 2


class DeviceLost(KevalError):
    """No judge can start on this slot."""


class _Died(Exception):
    def __init__(self, status: Status, reason: str, detail: str) -> None:
        self.status, self.reason, self.detail = status, reason, detail


class JudgeProcess:
    """For one thread at a time, except for `close`."""

    def __init__(self, forks: Forks, slot: Slot, cache_dir: Path, hidden: Sequence[Path]) -> None:
        self.slot, self.label = slot, slot.label
        self._forks = forks
        self._server: ForkServer | None = None
        self._setup = Setup(slot, str(cache_dir), tuple(str(path.resolve()) for path in hidden))
        self._running: tuple[Child, Channel, int] | None = None
        self._closed = False
        self._fatal_probes: dict[str, tuple[str, ...]] = {}
        self._fatal_problems: dict[str, _Died] = {}
        self._unpreparable: set[str] = set()

    def evaluate(self, task: Task, entries: Sequence[bytes] = ()) -> Result:
        """Always a row, unless the device is lost. `entries` are its builds, if another machine made them."""
        for entry in entries:
            with contextlib.suppress(OSError, ValueError):  # the judge then builds it again
                Builder(Path(self._setup.cache_dir), arch=self.slot.arch).import_entry(entry)
        result = self._evaluate(task)
        if result.status is Status.INTERNAL_ERROR and self._orphaned():
            return self._evaluate(task)
        return result

    def _evaluate(self, task: Task) -> Result:
        key = _key(task.submission.problem, task.settings)
        died, deaths = self._fatal_problems.get(key), 0
        while key not in self._fatal_problems and deaths < _ATTEMPTS:
            try:
                judged: Judged = self._ask(replace(task, fatal_probes=self._fatal_probes.get(key, ())), task.settings)
            except _Died as error:
                died, deaths = error, deaths + 1
                if error.status is Status.PROBLEM_ERROR:  # each further submission would wait for the same hang
                    self._fatal_problems[key] = error
                continue
            if judged.fatal_probe:
                self._fatal_probes[key] = (*self._fatal_probes.get(key, ()), judged.fatal_probe)
            elif judged.again_alone:
                task = replace(task, alone=True)
            elif judged.healthy or judged.result.status is Status.PROBLEM_ERROR or deaths:
                return judged.result
            else:  # the device failed under the judge, so the verdict is in doubt
                deaths += 1
        assert died is not None
        if died.status is Status.INTERNAL_ERROR:
            self.start()  # if the device is what failed, this raises, and another one takes the task
        return Result.of(task.submission, died.status, died.reason, detail=died.detail, device=self.slot.name)

    def prepare(self, problem: Problem, settings: Settings) -> None:
        """What goes wrong shows in the rows of the problem's submissions."""
        if (key := _key(problem, settings)) in self._fatal_problems or key in self._unpreparable:
            return
        try:
            if self._ask(Prepare(problem, settings), settings).is_last:
                self._unpreparable.add(key)
        except _Died as died:
            self._unpreparable.add(key)
            if died.status is Status.PROBLEM_ERROR:
                self._fatal_problems[key] = died

    def audit(self, problem: Problem, settings: Settings) -> Audited:
        try:
            audited: Audited = self._ask(AuditTask(problem, settings), settings)
        except _Died as died:
            return Audited(error=died.reason)
        return audited

    def start(self) -> None:
        """Returns once the judge has its device. Raises `DeviceLost` if it cannot get it."""
        if self._orphaned():
            self._stop()
        for attempt in range(_ATTEMPTS):
            if self._running is not None:
                return
            if self._closed:
                raise DeviceLost("keval is shutting down")
            (near, far), flag = socket.socketpair(), os.memfd_create("keval-judge")
            env = trusted_environment() | {"CUDA_VISIBLE_DEVICES": self.slot.uuid, "PWD": os.getcwd()}
            with far:
                order = Order(ENTRY, Sandbox(), env, self.slot.cores)
                self._server, child = self._forks.spawn_from(order, [far.fileno(), flag], lend=1)
            channel = Channel(near, Answer, trusted=True)
            self._running = child, channel, flag
            try:
                channel.send(replace(self._setup, alone=attempt > 0 and self.slot.is_gpu))
                channel.receive(_START_S)
            except (EOFError, TimeoutError):
                self._stop()
                if attempt == _ATTEMPTS - 1:
                    printed = child.output.text() if self._server.alive() else self._server.output.text()
                    cause = (printed.strip().splitlines() or ["it printed nothing"])[-1][:400]
                    raise DeviceLost(f"no judge could start on {self.slot.label}: {cause}") from None

    def close(self) -> None:
        self._closed = True
        if running := self._running:
            running[0].kill()

    def join(self) -> None:
        """After `close`, once no other thread uses it: wait until its processes are gone."""
        self._stop()

    def _ask(self, request: Task | AuditTask | Prepare, settings: Settings) -> Any:
        self.start()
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
                raise _Died(Status.INTERNAL_ERROR, f"the judge {describe_ending(ending)}", detail) from None
            hung = ending.returncode == -signal.SIGALRM
            what = f"still ran after {settings.timeout:g} s (--timeout)" if hung else describe_ending(ending)
            raise _Died(Status.PROBLEM_ERROR, f"the problem's own code {what}", detail) from None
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


def _key(problem: Problem | None, settings: Settings) -> str:
    return digest(problem, settings.fingerprint())
