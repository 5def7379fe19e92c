"""Things for confined code to try: `python attempts.py NAME ARGUMENT...` prints "done" or "refused".

It needs only the standard library, so that it starts at once. Each target is one that the calling test made.
"""

import ctypes
import fcntl
import os
import resource
import signal
import socket
import sys
import threading
import time

LIBC = ctypes.CDLL(None, use_errno=True)
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # conda's Python wraps neither
_PTRACE_SEIZE, _CLONE_NEWUSER, _PR_SET_DUMPABLE = 0x4206, 0x10000000, 4


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def read(path):
    with open(path, "rb") as file:
        file.read()


def write(path):
    with open(path, "a") as file:
        file.write("changed")


def write_through_link(path):
    os.symlink(path, "link")
    write("link")


def write_through_init(path):
    write(f"/proc/1/root{path}")


def kernel_settings_are_writable():
    """Asks without writing."""
    if not os.access("/proc/sys/kernel/core_pattern", os.W_OK):
        raise PermissionError


def name_thread_in_child():
    """As the CUDA driver does when it starts."""
    if (child := os.fork()) == 0:
        try:
            os.write(os.open(f"/proc/self/task/{os.getpid()}/comm", os.O_WRONLY), b"worker")
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        raise PermissionError


def connect(family, address):
    target = ("127.0.0.1", int(address)) if family == "AF_INET" else address.replace("@", "\0")
    socket.socket(getattr(socket, family)).connect(target)


def datagram(family, address):
    target = ("127.0.0.1", int(address)) if family == "AF_INET" else address
    socket.socket(getattr(socket, family), socket.SOCK_DGRAM).sendto(b"out", target)


def signal_by_descriptor(pid):
    near, far = socket.socketpair()
    fcntl.fcntl(near, fcntl.F_SETOWN, int(pid))
    fcntl.fcntl(near, fcntl.F_SETFL, os.O_ASYNC)
    far.send(b"wake")


def wake_by_timer():
    checked(LIBC.timer_create(time.CLOCK_MONOTONIC, None, ctypes.byref(ctypes.c_void_p())))


def shared_segment():
    segment = checked(LIBC.shmget(0, 4096, 0o600))
    LIBC.shmctl(segment, 0, None)


def own_business():
    """What libraries do to their own process."""
    near, far = socket.socketpair()
    near.send(b"ping")
    assert far.recv(4) == b"ping"
    signal.signal(signal.SIGUSR1, lambda *_: None)
    os.kill(os.getpid(), signal.SIGUSR1)
    signal.raise_signal(signal.SIGUSR1)
    os.sched_setaffinity(0, os.sched_getaffinity(0))
    os.nice(1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    fcntl.fcntl(near, fcntl.F_SETFL, os.O_NONBLOCK)
    write("own")
    os.mkdir("folder")
    os.rename("own", "renamed")
    assert os.system("true") == 0


def daemon(lock, then):
    """Leaves a process in a session of its own, which holds `lock` for as long as it lives."""
    ready, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            fcntl.flock(os.open(lock, os.O_RDONLY), fcntl.LOCK_EX)
            os.write(tell, b".")
            time.sleep(120)
        os._exit(0)
    os.read(ready, 1)
    write("started")
    time.sleep(float(then))


def hog(megabytes, processes="1", hidden=""):
    if hidden:
        LIBC.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    for _ in range(int(processes) - 1):
        if os.fork() == 0:
            break
    held = b"x" * (int(megabytes) << 20)
    time.sleep(120)
    return held


def hog_without_first_thread(megabytes):
    threading.Timer(0.2, hog, [megabytes]).start()
    LIBC.pthread_exit(None)


def share_with_forks(megabytes, processes):
    held = b"x" * (int(megabytes) << 20)
    for _ in range(int(processes)):
        if os.fork() == 0:
            time.sleep(120)
            os._exit(0)
    time.sleep(0.5)
    return held


def many_processes(count):
    for _ in range(int(count)):
        os.posix_spawnp("sleep", ["sleep", "120"], {})
    time.sleep(120)


def many_threads(count):
    for _ in range(int(count)):
        LIBC.pthread_create(ctypes.byref(ctypes.c_ulong()), None, LIBC.sleep, ctypes.c_void_p(120))
    time.sleep(120)


def litter(folder):
    os.chdir(folder)
    os.mkdir("locked")
    write("locked/file")
    os.chmod("locked", 0)
    for _ in range(1200):
        os.mkdir("d")
        os.chdir("d")


SIMPLE = {
    "list": os.listdir,
    "remove": os.remove,
    "rename": lambda path: os.rename(path, f"{path}.moved"),
    "hard_link": lambda path: os.link(path, "link"),
    "chmod": lambda path: os.chmod(path, 0o777),
    "touch": lambda path: os.utime(path, (0, 0)),
    "set_attribute": lambda path: os.setxattr(path, "user.mark", b"1"),
    "wake": lambda: os.kill(os.getpid(), signal.SIGCONT),
    "wake_thread": lambda: signal.pthread_kill(threading.get_ident(), signal.SIGCONT),
    "wake_by_descriptor": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETSIG, signal.SIGCONT),
    "kill": lambda pid: os.kill(int(pid), signal.SIGIO),
    "kill_by_pidfd": lambda pid: checked(
        LIBC.syscall(_PIDFD_SEND_SIGNAL, LIBC.syscall(_PIDFD_OPEN, int(pid), 0), signal.SIGIO, None, 0)
    ),
    "trace": lambda pid: checked(LIBC.ptrace(_PTRACE_SEIZE, int(pid), None, None)),
    "environment_of": lambda pid: read(f"/proc/{pid}/environ"),
    "memory_of": lambda pid: os.open(f"/proc/{pid}/mem", os.O_RDONLY),
    "renice": lambda pid: os.setpriority(os.PRIO_PROCESS, int(pid), 19),
    "renice_own_group": lambda: os.setpriority(os.PRIO_PGRP, 0, 19),
    "pin": lambda pid: os.sched_setaffinity(int(pid), {min(os.sched_getaffinity(0))}),
    "limit": lambda pid: resource.prlimit(int(pid), resource.RLIMIT_NOFILE, (8, 8)),
    "new_namespace": lambda: checked(LIBC.unshare(_CLONE_NEWUSER)),
}

if __name__ == "__main__":
    try:
        (SIMPLE | globals())[sys.argv[1]](*sys.argv[2:])
    except OSError:
        print("refused")
    else:
        print("done")
