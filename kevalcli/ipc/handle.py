"""A runner as its owner sees it. Whatever the runner does, a call returns a typed reply or raises `Fault`."""

import contextlib
import os
import secrets
import select
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn, TypeVar, cast

from msgspec.structs import replace
from typing_extensions import Self

from kevalcli.build.builder import Builder
from kevalcli.build.request import BuildRequest
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import Slot
from kevalcli.device.tuning import gpu_tuning
from kevalcli.ipc.builds import Build, build_seconds
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.fork_server import ForkRequest
from kevalcli.ipc.messages import Ack, Built, Failed, Reply, RunnerCommand
from kevalcli.ipc.spawn import Spawner, describe_ending
from kevalcli.ipc.wire import MAX_FDS, Channel, WireError
from kevalcli.sandbox.command import available_layers
from kevalcli.sandbox.policy import SandboxPolicy, default_memory_limit, trusted_environment
from kevalcli.sandbox.process import Sandbox
from kevalcli.sandbox.tree import MAX_PROCESSES, MAX_THREADS

MAIN_MODULE = "kevalcli.runner.main"
MAX_BUILDS = 64
WATCH_S = 0.5
COMPILED_WITHOUT_GPU = "its CUDA code compiles, but running it needs a GPU"

_R = TypeVar("_R")


def runner_request(slot: Slot | None, settings: Settings, policy: SandboxPolicy | None) -> ForkRequest:
    """With no slot it cannot open a GPU. With no policy it is trusted, with the caller's environment and folder."""
    scratch = os.path.join(os.path.realpath(tempfile.gettempdir()), f"keval-{secrets.token_hex(8)}")
    limit = int(settings.memory_limit_gb * 2**30) if settings.memory_limit_gb else default_memory_limit()
    sandbox = Sandbox(scratch=scratch, gpu=bool(slot and slot.is_gpu), memory_limit=limit)
    env = {
        "CUDA_VISIBLE_DEVICES": slot.uuid if slot else "",
        "TMPDIR": scratch,
        "TORCHINDUCTOR_CACHE_DIR": f"{scratch}/.inductor",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TRITON_CACHE_DIR": f"{scratch}/.triton",
        "KINETO_LOG_LEVEL": "6",  # or the profiler writes to every log
    }
    if slot and slot.arch:
        env["CUDA_DEVICE_MAX_COPY_CONNECTIONS"] = str(gpu_tuning(slot.arch).copy_queues)
    if policy is None:
        env = trusted_environment() | env
    else:
        sandbox = policy.apply(sandbox, available_layers())
        env |= {"HOME": scratch, "USER": "keval"}
    return ForkRequest(MAIN_MODULE, sandbox, env, slot.cores if slot else ())


class Runner:
    def __init__(self, spawner: Spawner, request: ForkRequest) -> None:
        (commands, far_commands), (builds, far_builds) = socket.socketpair(), socket.socketpair()
        self._commands, self._builds = Channel(commands, Reply), Channel(builds, BuildRequest)
        with far_commands, far_builds:
            self._child = spawner.spawn(request, [far_commands.fileno(), far_builds.fileno()])
        self._memory_limit = request.sandbox.memory_limit
        self._builder: Builder | None = None
        self._limit = self.remaining = 600.0
        self._build_limit = 0.0
        self._watch: Callable[[], str] | None = None
        self.builds: list[Build] = []
        self.substitutes: dict[str, bytes] = {}
        """Libraries that it gets in place of the built ones, by their builds' keys."""
        self.doing = "starting"
        self.closed = False
        self.killed = False
        """Whether it died of a SIGKILL or SIGTERM that was not keval's. It may have sent that itself."""
        self.accepts_cuda = request.sandbox.gpu

    def allow(self, seconds: float, builder: Builder | None = None, build_seconds: float = 0) -> None:
        """Set how long it may keep its owner waiting from now on, and apart from that, its compilers."""
        self._limit = self.remaining = seconds
        self._builder, self._build_limit = builder, build_seconds

    def renew(self) -> None:
        """Let it have its whole time limit again."""
        self.remaining = self._limit

    @contextlib.contextmanager
    def watched(self, watch: Callable[[], str]) -> Iterator[None]:
        """Meanwhile `watch` is asked after every `WATCH_S` of silence. A reason from it is a timeout."""
        self._watch = watch
        try:
            yield
        finally:
            self._watch = None

    def ask(self, command: RunnerCommand, reply: type[_R], fds: Sequence[int] = ()) -> _R:
        self.post(command, fds)
        return self.wait(reply)

    def ask_for_fds(self, command: RunnerCommand) -> list[int]:
        """The descriptors that come with its answer, for the caller to close."""
        channel = self._commands
        channel.fds_wanted = MAX_FDS
        try:
            self.ask(command, Ack)
            fds, channel.received_fds = channel.received_fds, []
        finally:
            channel.fds_wanted = 0
            while channel.received_fds:
                os.close(channel.received_fds.pop())
        return fds

    def answers_within(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._commands.socket, select.POLLIN)
        return bool(poller.poll(seconds * 1000))

    def pause(self) -> None:
        """Until `resume`, none of its processes runs. Work that it gave the GPU goes on."""
        self._child.pause()

    def resume(self) -> None:
        self._child.resume()

    def post(self, command: RunnerCommand, fds: Sequence[int] = ()) -> None:
        started = time.monotonic()
        try:
            self._commands.send(command, fds, self.remaining)
        except EOFError:
            pass  # `wait` finds its last words, or how it died
        except TimeoutError as error:
            self._fail(error)
        self.remaining -= time.monotonic() - started

    def wait(self, *replies: type[_R]) -> _R:
        try:
            message = self._next_reply()
            if not isinstance(message, (*replies, Failed)):
                raise WireError("an answer to a question that was not asked")
        except (EOFError, TimeoutError, WireError) as error:
            self._fail(error)
        if isinstance(message, Failed):
            raise Fault(Status.RUNTIME_ERROR, message.summary, message.traceback, message)
        return cast(_R, message)

    def finish(self) -> None:
        """Let it exit by itself, so that a tool around it can write its report."""
        self._commands.close()
        self._child.end(patience=min(max(self.remaining, 0), 10))

    def close(self) -> None:
        self.closed = True
        self._child.end()
        self._commands.close()
        self._builds.close()

    def log(self) -> str:
        """What it printed. Ends it first."""
        self.close()
        return self._child.output.text()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_reply(self) -> object:
        poller = select.poll()
        for channel in (self._commands, self._builds):
            poller.register(channel.socket, select.POLLIN)
        while True:
            started = time.monotonic()
            watch = self._watch if self.remaining > WATCH_S else None
            ready = dict(poller.poll((WATCH_S if watch else max(self.remaining, 0)) * 1000))
            if watch and not ready:
                self.remaining -= time.monotonic() - started
                if reason := watch():
                    self.close()
                    raise Fault(Status.TIMEOUT, reason)
                continue
            channel = self._commands if self._commands.socket.fileno() in ready else self._builds
            message = channel.receive(self.remaining - (time.monotonic() - started) if ready else 0)
            self.remaining -= time.monotonic() - started
            if channel is self._commands:
                return message
            self._build(message)

    def _build(self, request: BuildRequest) -> None:
        if self._builder is None or len(self.builds) >= MAX_BUILDS:
            raise Fault(Status.COMPILE_ERROR, f"it asked for more than {MAX_BUILDS} builds")
        outcome = self._builder.build(request)
        self.builds.append(Build(request, outcome))
        if outcome.status == "timeout" or build_seconds(self.builds) > self._build_limit:
            raise Fault(Status.TIMEOUT, f"the build took over {self._build_limit:g} s (--build-timeout)")
        if outcome.status == "unavailable":
            raise Fault(Status.SKIPPED, outcome.reason)
        if outcome.status == "machine_error":
            raise Fault(Status.INTERNAL_ERROR, outcome.reason)
        if outcome.status == "built" and request.cuda and not self.accepts_cuda:
            raise Fault(Status.SKIPPED, COMPILED_WITHOUT_GPU)
        library = Path(outcome.library).read_bytes() if outcome.status == "built" and outcome.library else b""
        if outcome.key in self.substitutes:  # under its own key it would be taken for the one that is loaded
            outcome, library = replace(outcome, key=secrets.token_hex(32)), self.substitutes[outcome.key]
        self._builds.send(Built(outcome, library), timeout=self.remaining)

    def _fail(self, error: Exception) -> NoReturn:
        ending = self._child.end(patience=5 if isinstance(error, EOFError) else 0)
        self.close()
        if isinstance(error, TimeoutError):
            raise Fault(Status.TIMEOUT, f"still {self.doing} after {self._limit:g} s (--timeout)") from None
        if isinstance(error, WireError):
            raise Fault(Status.CRASHED, f"while {self.doing}, its process sent keval {error}") from None
        if ending.exceeded == "memory":
            reason = f"took over {self._memory_limit / 2**30:.3g} GiB of host memory while {self.doing}"
            raise Fault(Status.OUT_OF_MEMORY, f"{reason} (memory_limit_gb)") from None
        if ending.exceeded:
            most = MAX_THREADS if ending.exceeded == "threads" else MAX_PROCESSES
            raise Fault(Status.CRASHED, f"started over {most:,} {ending.exceeded} while {self.doing}") from None
        self.killed = not self._child.was_still_running and -ending.returncode in (signal.SIGKILL, signal.SIGTERM)
        last_words = "\n".join(self.log().splitlines()[-25:])[-4000:]
        what = "closed its connection to keval" if self._child.was_still_running else describe_ending(ending)
        # An exit with a code follows the error that the file printed, as with the usual CUDA_CHECK macro.
        cause = last_words.strip().rpartition("\n")[2][:300] if ending.returncode > 0 else ""
        reason = f"its process {what} while {self.doing}" + (cause and f", after it printed: {cause}")
        raise Fault(Status.CRASHED, reason, last_words) from None
