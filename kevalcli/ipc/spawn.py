"""Start a fork server, and processes from it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence

import msgspec
from typing_extensions import Self

from kevalcli.core.errors import KevalError
from kevalcli.device.tuning import OPENMP_SPINS
from kevalcli.ipc.fork_server import ForkRequest
from kevalcli.ipc.python import python_module
from kevalcli.sandbox import libc
from kevalcli.sandbox.command import await_ending
from kevalcli.sandbox.output import Output
from kevalcli.sandbox.policy import PACKAGE, clean_environment, import_path
from kevalcli.sandbox.process import PAUSE, RESUME, Ending

LOG_BYTES = 128 << 10


class Child:
    """A supervised process. It ends when `end` is called, or when its owner dies."""

    def __init__(self, lifeline: socket.socket, output: Output) -> None:
        self._lifeline = lifeline
        self._ending: Ending | None = None
        self.output = output
        self.was_still_running = False
        """Whether `end` had to kill it."""

    def kill(self) -> None:
        """Start ending it, without waiting. Safe from any thread."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def pause(self) -> None:
        """Returns once no thread of it or its descendants can run. Work that it gave the GPU goes on."""
        self._request(PAUSE)

    def resume(self) -> None:
        self._request(RESUME)

    def _request(self, request: bytes) -> None:
        with contextlib.suppress(OSError):  # it has ended
            self._lifeline.send(request, socket.MSG_NOSIGNAL)
            if self._lifeline.recv(1, socket.MSG_PEEK) == request:  # anything else is its ending
                self._lifeline.recv(1)

    def end(self, patience: float = 0) -> Ending:
        """Wait until it and all its descendants are gone, killing them after `patience` seconds."""
        if self._ending is None:
            with self._lifeline:
                self._ending, self.was_still_running = await_ending(self._lifeline, patience)
        return self._ending


class Spawner:
    """A connection to a fork server. Orders need no answer, so any number of threads and processes can share it."""

    def __init__(self, control: socket.socket) -> None:
        self.control = control

    def spawn(self, request: ForkRequest, fds: Sequence[int]) -> Child:
        lifeline, supervisors_end = socket.socketpair()
        read, write = os.pipe()
        output = Output(read, LOG_BYTES)
        try:
            with open(libc.memfd_create("keval-request"), "wb") as file:
                file.write(msgspec.msgpack.encode(request))
                file.flush()
                socket.send_fds(self.control, [b"."], [file.fileno(), supervisors_end.fileno(), write, *fds])
        except OSError as error:
            lifeline.close()
            raise KevalError(f"the fork server is gone ({error.strerror})") from error
        finally:
            supervisors_end.close()
            os.close(write)
        return Child(lifeline, output)


class ForkServer(Spawner):
    def __init__(self, modules: Sequence[str]) -> None:
        """Returns at once. Orders wait until the server has imported the `modules`."""
        control, servers_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        super().__init__(control)
        read, write = os.pipe()
        self.output = Output(read, LOG_BYTES)
        with servers_end:
            self._process = subprocess.Popen(
                [*python_module("kevalcli.ipc.fork_server"), str(servers_end.fileno()), *modules],
                stdin=subprocess.DEVNULL,
                stdout=write,
                stderr=write,
                pass_fds=[servers_end.fileno()],
                cwd="/",
                env=clean_environment()
                | {
                    "PYTHONPATH": os.pathsep.join(_python_path()),
                    "PYTHONUTF8": "1",
                    "PYTHONHASHSEED": "0",
                    "PYTHONUNBUFFERED": "1",
                    "GOMP_SPINCOUNT": str(OPENMP_SPINS),
                },
                start_new_session=True,
            )
        os.close(write)

    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self.control.close()
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _python_path() -> list[str]:
    """In this process's order, so that the server finds this copy of keval even where another is installed."""
    wanted = [*import_path(), str(PACKAGE.parent)]
    order = [os.path.realpath(entry) for entry in sys.path]
    return list(dict.fromkeys([*(entry for entry in order if entry in wanted), *wanted]))


def describe_ending(ending: Ending) -> str:
    if ending.returncode >= 0:
        return f"exited with code {ending.returncode}"
    number = -ending.returncode
    with contextlib.suppress(ValueError):
        return f"died of {signal.Signals(number).name} ({signal.strsignal(number)})"
    return f"died of signal {number}"
