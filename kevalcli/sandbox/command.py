"""Run one command confined, and find out which layers of the sandbox this kernel has."""

import contextlib
import functools
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kevalcli.sandbox import landlock
from kevalcli.sandbox.output import Output
from kevalcli.sandbox.policy import SandboxPolicy, clean_environment, default_memory_limit
from kevalcli.sandbox.process import Ending, Sandbox

OUTPUT_BYTES = 4 << 20
LAYERS = ("namespaces", "landlock", "seccomp")


@dataclass(frozen=True)
class Finished:
    returncode: int
    output: str
    """Standard output and error, interleaved, and cut in the middle past `OUTPUT_BYTES`."""
    cpu_s: float
    timed_out: bool
    out_of_memory: bool


def run(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    policy: SandboxPolicy,
    timeout: float,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Run `argv` with a clean environment plus `env`. Nothing that it starts outlives it, or this process."""
    sandbox = policy.apply(Sandbox(memory_limit=default_memory_limit()), available_layers())
    environment = clean_environment() | {"HOME": str(cwd), "TMPDIR": str(cwd)} | dict(env or {})
    return launch(sandbox, [str(word) for word in argv], cwd, environment, timeout)


@functools.cache
def available_layers() -> tuple[str, ...]:
    """Those of `LAYERS` that work here, found by trying them: containers switch them off in many ways."""

    def works(*layers: str) -> bool:
        return launch(Sandbox(layers, read=("/",)), ["true"], Path("/"), clean_environment(), 60).returncode == 0

    offered = [layer for layer in LAYERS if layer != "landlock" or landlock.abi()]
    return tuple(offered if works(*offered) else filter(works, offered))


def missing_layers() -> tuple[str, ...]:
    return tuple(layer for layer in LAYERS if layer not in available_layers())


def launch(sandbox: Sandbox, argv: list[str], cwd: Path, env: dict[str, str], timeout: float) -> Finished:
    lifeline, supervisors_end = socket.socketpair()
    read, write = os.pipe()
    output = Output(read, OUTPUT_BYTES)
    with lifeline:
        try:
            supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("launcher.py"), str(supervisors_end.fileno())],
                stdin=subprocess.PIPE,
                stdout=write,
                stderr=write,
                pass_fds=[supervisors_end.fileno()],
                cwd=cwd,
                env=clean_environment(),
            )
        finally:
            os.close(write)
            supervisors_end.close()
        assert supervisor.stdin is not None
        with contextlib.suppress(BrokenPipeError), supervisor.stdin as request:
            request.write(marshal.dumps((tuple(sandbox), argv, env)))
        ending, timed_out = await_ending(lifeline, timeout)
    supervisor.wait()
    return Finished(ending.returncode, output.text(), ending.cpu_s, timed_out, ending.exceeded == "memory")


def await_ending(lifeline: socket.socket, patience: float) -> tuple[Ending, bool]:
    """How a supervised process ended, and whether it had to be killed because it took longer than `patience`."""
    lifeline.settimeout(max(patience, 1e-6))
    try:
        return Ending.parse(lifeline.recv(4096)), False
    except TimeoutError:
        lifeline.settimeout(60)
        with contextlib.suppress(OSError):
            lifeline.shutdown(socket.SHUT_WR)
            return Ending.parse(lifeline.recv(4096)), True
        return Ending.parse(b""), True
    except ConnectionError:
        return Ending.parse(b""), False
