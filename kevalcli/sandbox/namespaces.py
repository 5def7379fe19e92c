"""Namespaces: no network, no other processes in sight, and a file system that is read-only but for scratch."""

import os
import signal
import struct
from collections.abc import Sequence

from kevalcli.sandbox import libc

_MOUNT, _IPC, _USER, _PID, _NET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_READ_ONLY, _NOSUID_NODEV, _BIND, _RECURSIVE, _PRIVATE = 1, 6, 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
_CAPABILITY_VERSION_3 = 0x20080522


def unshare() -> None:
    """Move this single-threaded process to new namespaces. Its next child is the first of a new process tree."""
    uid, gid = os.geteuid(), os.getegid()
    libc.call("unshare", _USER | _PID | _NET | _IPC)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def start_init() -> None:
    """Start the namespace's process 1, which ends when this process does; the kernel then ends all the others.

    It is `cat` on a pipe that only this process can write to, which is far cheaper than a fork of torch.
    """
    read, write = os.pipe()
    unclosed = [write]

    def close_in_child() -> None:
        while unclosed:  # once only: in later generations the number is another file's
            os.close(unclosed.pop())

    os.register_at_fork(after_in_child=close_in_child)
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # inherited, so that it reaps orphans
    try:
        os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, read, 0)])
    finally:
        signal.signal(signal.SIGCHLD, previous)
        os.close(read)


def mount_private(writable: Sequence[str], in_memory: Sequence[str], size: int) -> None:
    """Give this process its own /proc, fresh `in_memory` folders, and a read-only view of all but `writable`."""
    libc.call("unshare", _MOUNT)
    libc.call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
    libc.call("mount", b"proc", b"/proc", b"proc", _NOSUID_NODEV | 8, None)
    # As mounts of their own, the machine's entries stay read-only when the processes' entries become writable.
    # Root owns them, and needs no capability to change the kernel's settings.
    machines = [entry.path for entry in os.scandir("/proc") if not (entry.name.isdigit() or entry.is_symlink())]
    for path in (*writable, *machines):
        libc.call("mount", os.fsencode(path), os.fsencode(path), None, _BIND | _RECURSIVE, None)
    for path in in_memory:
        libc.call("mount", b"tmpfs", os.fsencode(path), b"tmpfs", _NOSUID_NODEV, f"size={size},mode=700".encode())
    # Landlock does not cover chmod, chown, utime or extended attributes; a read-only mount does.
    _set_read_only("/", True)
    for path in (*writable, *in_memory, "/proc"):
        _set_read_only(path, False)


def cover_init() -> None:
    """Process 1 is not confined, and its `root` in /proc leads to the writable file system."""
    libc.call("mount", b"tmpfs", b"/proc/1", b"tmpfs", _NOSUID_NODEV | _READ_ONLY, None)


def drop_capabilities() -> None:
    libc.call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def _set_read_only(path: str, on: bool) -> None:
    attributes = struct.pack("4Q", on, not on, 0, 0)
    flags = _AT_RECURSIVE if on else 0
    libc.call("syscall", _MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), flags, attributes, len(attributes))
