"""A judge's runners. One is always starting ahead, so that no submission waits long for a CUDA context."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from kevalcli.build.builder import Builder
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner, runner_request
from kevalcli.ipc.messages import Ack, Open, Ping, StartDriver
from kevalcli.ipc.spawn import Spawner
from kevalcli.judge.protocol import Setup
from kevalcli.sandbox.policy import SandboxPolicy

_START_S = 300


class _Spare:
    """A runner on its way to the device. On a GPU it stops short of a context until `open`.

    A context that is being created interrupts running kernels, and so brings out races by chance.
    """

    def __init__(self, runner: Runner, slot: Slot, settings: Settings) -> None:
        self.runner, self.settings, self._gpu = runner, settings, slot.is_gpu
        self.opened = False
        self._unanswered = 0
        runner.allow(_START_S)
        if slot.is_gpu:
            self._post(StartDriver())
        else:
            self.open()

    def open(self) -> None:
        if not self.opened:
            self.opened = True
            self._post(Open(self._gpu, self.settings.l2 == "cold", timed=not self.settings.no_timing))

    def wait(self) -> None:
        while self._unanswered:
            self._unanswered -= 1
            try:
                self.runner.wait(Ack)
            except Fault as fault:
                self.runner.close()
                raise Fault(Status.INTERNAL_ERROR, f"a runner could not start: {fault.reason}", fault.detail) from None

    def take(self) -> Runner:
        self.open()
        self._post(Ping())  # it may have been killed while it waited, which no submission must be blamed for
        self.wait()
        return self.runner

    def _post(self, command: StartDriver | Open | Ping) -> None:
        self.runner.post(command)
        self._unanswered += 1


class Runners:
    def __init__(self, spawner: Spawner, setup: Setup) -> None:
        self._spawner, self._slot, self._setup = spawner, setup.slot, setup
        self._hidden = [Path(path) for path in setup.hidden]
        self._policy = SandboxPolicy(hidden=self._hidden)
        self._spares: dict[bool, _Spare] = {}
        self._started: list[_Spare] = []
        self._of_task: list[Runner] = []
        self.failed_to_start = False
        """Whether a runner that was needed could not start. The engine decides whether its task is tried again."""

    def builder(self, settings: Settings, lineinfo: bool = False) -> Builder:
        return Builder(
            Path(self._setup.cache_dir),
            arch=self._slot.arch,
            route=settings.route,
            timeout=settings.build_timeout,
            lineinfo=lineinfo,
            hidden=self._hidden,
        )

    def confined(self, settings: Settings) -> Runner:
        """A fresh runner that has its device, and has seen nothing of any submission. Follow it with `start_spare`."""
        runner = self._for_task(self._take(settings, trusted=False))
        runner.allow(settings.timeout, self.builder(settings), settings.build_timeout)
        return runner

    def trusted(self, settings: Settings) -> Runner:
        """For the reference, which may read its own data files."""
        return self._for_task(self._take(settings, trusted=True))

    def start_spare(self, settings: Settings, *, trusted: bool) -> None:
        settings = dataclasses.replace(settings, memory_limit_gb=None) if trusted else settings
        if (spare := self._spares.get(trusted)) and _kind(spare.settings) != _kind(settings):
            self._spares.pop(trusted).runner.close()
        if trusted not in self._spares:
            runner = Runner(self._spawner, runner_request(self._slot, settings, None if trusted else self._policy))
            self._spares[trusted] = _Spare(runner, self._slot, settings)
            self._started = [*(other for other in self._started if not other.runner.closed), self._spares[trusted]]

    def open_spare(self, *, trusted: bool) -> None:
        if spare := self._spares.get(trusted):
            spare.open()

    @contextlib.contextmanager
    def opening_spare(self, *, trusted: bool) -> Iterator[None]:
        """Meanwhile a spare creates its context. For steps that neither judge nor measure, such as a runner's exit."""
        self.open_spare(trusted=trusted)
        yield
        if self._slot.is_gpu:
            self.settle()

    def wrapped(self, settings: Settings, wrapper: tuple[str, ...], env: dict[str, str]) -> Runner:
        """A confined runner in a new Python under `wrapper`, whose builds carry line numbers."""
        request = runner_request(self._slot, settings, self._policy)
        runner = Runner(self._spawner, replace(request, wrapper=wrapper, env=request.env | env))
        runner.allow(settings.sanitize_timeout, self.builder(settings, lineinfo=True), settings.build_timeout)
        return self._for_task(runner)

    def settle(self) -> None:
        """Wait until no runner is still starting, which would disturb a measurement."""
        for trusted, spare in list(self._spares.items()):
            try:
                spare.wait()
            except Fault:  # the last submission may have held the memory that it needed
                del self._spares[trusted]

    def count(self) -> int:
        """How many hold a context."""
        return sum(spare.opened and not spare.runner.closed for spare in self._started)

    def end_task(self) -> bool:
        """Forget the task's runners. Returns whether one of them was `killed`."""
        used, self._of_task = self._of_task, []
        return any(runner.killed for runner in used)

    def _for_task(self, runner: Runner) -> Runner:
        self._of_task.append(runner)
        return runner

    def _take(self, settings: Settings, trusted: bool) -> Runner:
        """The spare if there is a live one, and else a runner that is started now, once."""
        if trusted in self._spares:
            self.start_spare(settings, trusted=trusted)  # in its place, if it is of another kind
            with contextlib.suppress(Fault):  # as in `settle`, a spare that died only counts as absent
                return self._spares.pop(trusted).take()
        self.start_spare(settings, trusted=trusted)
        try:
            return self._spares.pop(trusted).take()
        except Fault:
            self.failed_to_start = True
            raise


def _kind(settings: Settings) -> object:
    return settings.l2, settings.no_timing, settings.memory_limit_gb
