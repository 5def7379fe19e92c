"""Run a function in a confined process under a supervisor, which ends it, and all that it started, no matter what.

The supervisor holds one end of a socket, the lifeline. When the owner closes the other end, or dies, the supervisor
kills the whole tree and removes its scratch folder. It is in a session of its own, so it outlives a SIGKILL of
the owner's process group for long enough to do that.

This module and those it imports start quickly: every compiler run pays for them.
"""

import contextlib
import glob
import marshal
import os
import resource
import select
import signal
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from kevalcli.sandbox import landlock, libc, namespaces, scratch, seccomp, tree

SCRATCH_BYTES = 4 << 30
PAUSE, RESUME = b"p", b"r"
"""What an owner may write to the lifeline. The supervisor echoes each once it is done."""
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_WATCH_S = 0.05


class Sandbox(NamedTuple):
    layers: tuple[str, ...] = ()
    """Which of "namespaces", "landlock" and "seccomp" to apply. With none, the supervisor only cleans up."""
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    scratch: str = ""
    """A folder that the supervisor creates and removes."""
    gpu: bool = False
    memory_limit: int = 0
    listed: tuple[str, ...] = ()
    """Folders that can be listed, though their files cannot be read."""


class Ending(NamedTuple):
    returncode: int
    """Negative for a signal, as in `subprocess`."""
    cpu_s: float
    exceeded: str
    """The limit for which the supervisor ended it: "memory", "processes", "threads" or none."""

    @classmethod
    def parse(cls, data: bytes) -> "Ending":
        return cls(*marshal.loads(data)) if data else cls(-signal.SIGKILL, 0.0, "")


def supervise(sandbox: Sandbox, lifeline: int, body: Callable[[], Any], given: tuple[int, ...] = ()) -> NoReturn:
    """Supervise `body`, and write its `Ending` to `lifeline`. The descriptors in `given` are its alone."""
    try:
        os.setsid()
        libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
        if sandbox.scratch:
            os.mkdir(sandbox.scratch, 0o700)
        if "namespaces" in sandbox.layers:
            os.set_inheritable(lifeline, False)
            namespaces.unshare()
            namespaces.start_init()
        child = os.fork()
        if child == 0:
            os.close(lifeline)
            _run_confined(sandbox, body)
        for fd in given:
            os.close(fd)
        status, exceeded = _watch(child, lifeline, sandbox.memory_limit)
        tree.kill()
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        ending = (status, usage.ru_utime + usage.ru_stime, exceeded)
        scratch.remove(sandbox.scratch)
        with contextlib.suppress(OSError):
            os.write(lifeline, marshal.dumps(ending))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        tree.kill()
        scratch.remove(sandbox.scratch)
    finally:
        os._exit(0)


def _run_confined(sandbox: Sandbox, body: Callable[[], Any]) -> NoReturn:
    code = 70
    try:
        libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
        os.setpgid(0, 0)  # so that a signal to its own group misses the supervisor
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _confine(sandbox)
        body()
        code = 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(code)


def _confine(sandbox: Sandbox) -> None:
    if sandbox.memory_limit:
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
        with contextlib.suppress(ValueError):  # the caller's own limit is lower
            resource.setrlimit(resource.RLIMIT_FSIZE, (SCRATCH_BYTES, SCRATCH_BYTES))
    if not sandbox.layers:
        return
    in_memory = [sandbox.scratch] if sandbox.scratch else []
    if "namespaces" in sandbox.layers:
        if os.path.isdir("/dev/shm") and not any(
            p.startswith("/dev/shm") for p in (*sandbox.read, *sandbox.write, *in_memory)
        ):
            in_memory.append("/dev/shm")
        namespaces.mount_private(sandbox.write, in_memory, SCRATCH_BYTES)
        if "landlock" not in sandbox.layers:
            namespaces.cover_init()
        os.chdir(os.getcwd() if sandbox.write else "/")  # the old working folder lies under the new mounts
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    namespaces.drop_capabilities()
    if "landlock" in sandbox.layers:
        # The CUDA driver names its threads through /proc/self/task, and fails to start if it cannot. A rule for that
        # path holds for this process alone, so children can use CUDA only where /proc is the namespace's own.
        threads = "/proc" if "namespaces" in sandbox.layers else "/proc/self/task"
        gpu = [*glob.glob("/dev/nvidia*"), "/dev/dxg", threads] if sandbox.gpu else []
        landlock.restrict(sandbox.read, [*sandbox.write, *in_memory, *_DEVICES, *gpu], sandbox.listed)
    filter_calls(sandbox.layers)


def filter_calls(layers: tuple[str, ...]) -> None:
    """The last layer of the sandbox, which holds for every thread."""
    if "seccomp" in layers:
        shared = "namespaces" not in layers
        abi = landlock.abi() if "landlock" in layers else 0
        seccomp.install(
            shares_machine=shared,
            signals_other_processes=shared and abi < landlock.SCOPES_SIGNALS,
            truncates_files=shared and abi < landlock.COVERS_TRUNCATION,
        )


def _obey(lifeline: int) -> bool:
    """False if the owner has let go, or the processes cannot be paused and so have to end."""
    try:
        request = os.read(lifeline, 1)
        if request == RESUME:
            tree.resume()
        elif request != PAUSE or not tree.pause():
            return False
        os.write(lifeline, request)
    except OSError:
        return False
    return True


def _watch(child: int, lifeline: int, memory_limit: int) -> tuple[int, str]:
    """Wait until the child ends, the owner lets go, or a limit is passed."""
    wake, ring = os.pipe2(os.O_NONBLOCK)
    # A batch system signals every process of a job at once, and the supervisor must stay to clean up.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
    poller = select.poll()
    poller.register(lifeline, select.POLLIN)
    poller.register(wake, select.POLLIN)
    while True:
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            return os.waitstatus_to_exitcode(status), ""
        ready = dict(poller.poll(1000 * _WATCH_S if memory_limit else None))
        if lifeline in ready and not _obey(lifeline):
            return -signal.SIGKILL, ""
        if wake in ready:
            os.read(wake, 4096)
        if memory_limit and (limit := tree.exceeded(memory_limit)):
            return -signal.SIGKILL, limit
