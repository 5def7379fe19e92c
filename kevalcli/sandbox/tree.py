"""The processes below a supervisor: find them, hold them to their limits, pause them, and end them."""

import contextlib
import glob
import os
import signal
import time
from collections.abc import Iterator

from kevalcli.sandbox import libc

MAX_PROCESSES = 512
MAX_THREADS = 4096
_PAUSE_WITHIN_S = 20


def exceeded(memory_limit: int) -> str:
    """The limit that this process's descendants have passed together: "processes", "threads", "memory" or none."""
    tree = list(_descendants())
    if len(tree) > MAX_PROCESSES:
        return "processes"
    counters = {pid: _counters(pid) for pid in tree}
    if sum(found.get(b"Threads", 0) for found in counters.values()) > MAX_THREADS:
        return "threads"
    sizes = {pid: found.get(b"RssAnon", 0) + found.get(b"RssShmem", 0) for pid, found in counters.items()}
    if sum(sizes.values()) * 1024 <= memory_limit:
        return ""
    # Counters are cheap but count pages that forks share many times, so confirm by proportional sizes.
    if len(tree) > 1:
        sizes = {pid: _proportional_size(pid, size) for pid, size in sizes.items()}
    return "memory" if sum(sizes.values()) * 1024 > memory_limit else ""


def pause() -> bool:
    """Stop every thread, and say whether that succeeded.

    One that is still running can start another, or wake one by exiting, so it takes two looks that find the same
    threads and none running. A thread that waits uninterruptibly in the kernel stops on its way out.
    """
    deadline = time.monotonic() + _PAUSE_WITHIN_S
    earlier = None
    while time.monotonic() < deadline:
        states = {(pid, tid): state for pid in _descendants() for tid, state in _thread_states(pid)}
        for (pid, tid), state in states.items():
            if state not in b"TZX":
                with contextlib.suppress(OSError):
                    libc.call("tgkill", pid, tid, signal.SIGSTOP)
        if not all(state in b"TZXD" for state in states.values()):
            os.sched_yield()
        elif states == earlier:
            return True
        earlier = states
    return False


def resume() -> None:
    for pid in list(_descendants()):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGCONT)


def kill() -> None:
    """Kill and reap until no child is left. Orphans come to the supervisor, since it is a subreaper."""
    while True:
        for pid in _descendants():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.001)


def _thread_states(pid: int) -> Iterator[tuple[int, bytes]]:
    for tid in _threads(pid):
        yield int(tid), _read(f"/proc/{pid}/task/{tid}/stat").rpartition(b") ")[2][:1] or b"X"


def _read(path: str) -> bytes:
    """Empty once the thread is gone. A pause reads a hundred such files, and `open` would double its time."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    data = b""
    try:
        while chunk := os.read(fd, 4096):
            data += chunk
    except OSError:
        return b""
    finally:
        os.close(fd)
    return data


def _threads(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(f"/proc/{pid}/task")
    return []


def _counters(pid: int) -> dict[bytes, int]:
    found = _numbers(f"/proc/{pid}/status")
    if b"RssAnon" not in found:  # once its first thread has ended, only the others show its memory
        for path in glob.glob(f"/proc/{pid}/task/*/status")[:3]:
            found |= _numbers(path)
    return found


def _proportional_size(pid: int, resident: int) -> int:
    """A process can make this unreadable, and then all that it maps counts."""
    found = _numbers(f"/proc/{pid}/smaps_rollup")
    if b"Pss" not in found:
        again = _counters(pid)
        return min(resident, again.get(b"RssAnon", 0) + again.get(b"RssShmem", 0))
    return found.get(b"Pss_Anon", found[b"Pss"]) + found.get(b"Pss_Shmem", 0)


def _numbers(path: str) -> dict[bytes, int]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        lines = (line.split() for line in file if line.startswith((b"Rss", b"Pss", b"Threads:")))
        return {words[0].rstrip(b":"): int(words[1]) for words in lines}
    return {}


def _descendants() -> Iterator[int]:
    pending = [os.getpid()]
    while pending:
        children = _children(pending.pop())
        pending += children
        yield from children


def _children(pid: int) -> list[int]:
    found: list[int] = []
    if os.path.exists("/proc/thread-self/children"):
        for tid in _threads(pid):
            found += map(int, _read(f"/proc/{pid}/task/{tid}/children").split())
        return found
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(path.split("/")[2]))
    return found
