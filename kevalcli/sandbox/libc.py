"""The few system calls that Python does not wrap, or that conda's builds of it leave out."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _SEAL_SEAL, _SEAL_SHRINK, _SEAL_GROW = 1033, 1, 2, 4


def call(name: str, *args: object) -> int:
    """Call a libc function, passing integers at full width, and raise `OSError` if it fails."""
    result: int = getattr(_libc, name)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def prctl(option: int, *args: object) -> None:
    call("prctl", option, *args, *[0] * (4 - len(args)))


def memfd_create(name: str) -> int:
    return call("memfd_create", name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)


def seal_size(fd: int) -> None:
    """From now on, no process that holds this memfd can shrink or grow it."""
    call("fcntl", fd, _F_ADD_SEALS, _SEAL_SEAL | _SEAL_SHRINK | _SEAL_GROW)
