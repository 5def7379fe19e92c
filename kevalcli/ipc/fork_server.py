"""The fork server: imports torch once, then forks a supervised process for each request.

It runs no tensor operation, no problem code and not `torch.cuda.is_available()`: each breaks a later fork.
It starts with a clean environment, since /proc/self/environ keeps variables that were deleted later.
For the same reason it never reads a request: the judge's holds the caller's environment, and every later fork would
inherit those bytes in freed memory.
"""

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import tempfile

import msgspec

from kevalcli.ipc import wrapped
from kevalcli.sandbox.process import Sandbox, supervise

_PRELOADED = (
    "torch._dynamo",  # the profiler imports this and the next on first use, which takes seconds
    "torch._inductor.config",
    "torch.utils.flop_counter",
    "triton.experimental.gluon.nvidia.hopper",  # Triton imports it for any first launch
)


class ForkRequest(msgspec.Struct, frozen=True):
    """Comes as a descriptor, followed by the lifeline, the output pipe and those that the module's `main` receives."""

    module: str
    sandbox: Sandbox
    env: dict[str, str]
    cores: tuple[int, ...] = ()
    wrapper: tuple[str, ...] = ()
    """A command, such as compute-sanitizer, under which to start a new Python as a runner."""


def serve(control: socket.socket, modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    for module in _PRELOADED:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    gc.freeze()  # collections in children would copy every page
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        data, fds, _, _ = socket.recv_fds(control, 1, 8)
        if not data:
            return
        with contextlib.suppress(OSError):  # the owner sees the lifeline close
            if os.fork() == 0:
                control.close()
                try:
                    _become(_read(fds[0]), *fds[1:])
                finally:
                    os._exit(1)
        for fd in fds:
            os.close(fd)


def _read(fd: int) -> ForkRequest:
    with open(fd, "rb") as file:
        file.seek(0)
        return msgspec.msgpack.decode(file.read(), type=ForkRequest)


def _become(request: ForkRequest, lifeline: int, output: int, *fds: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    for fd in fds:  # or the namespace's first process would hold them open too
        os.set_inheritable(fd, False)

    def body() -> None:
        os.environ.update(request.env)
        tempfile.tempdir = None
        os.chdir(request.env.get("PWD") or request.sandbox.scratch)
        if request.wrapper:
            wrapped.execute(request.wrapper, request.module, request.sandbox.layers, fds)
        importlib.import_module(request.module).main(*fds)

    if request.cores:
        os.sched_setaffinity(0, request.cores)
    supervise(wrapped.unfiltered(request.sandbox) if request.wrapper else request.sandbox, lifeline, body, fds)


if __name__ == "__main__":
    gc.disable()
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
    os._exit(0)
