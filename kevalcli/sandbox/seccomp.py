"""A seccomp filter for what Landlock and namespaces leave open: sockets in the file system, tracing, keyrings."""

import ctypes
import errno
import os
import signal
import struct

from kevalcli.sandbox import libc

_ARCHES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None),
    "ioctl": (16, 29),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "socket": (41, 198),
    "connect": (42, 203),
    "socketpair": (53, 199),
    "kill": (62, 129),
    "semget": (64, 190),
    "msgget": (68, 186),
    "fcntl": (72, 25),
    "truncate": (76, 45),
    "ptrace": (101, 117),
    "rt_sigqueueinfo": (129, 138),
    "setpriority": (141, 140),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "tkill": (200, 130),
    "sched_setaffinity": (203, 122),
    "timer_create": (222, 107),
    "tgkill": (234, 131),
    "mq_open": (240, 180),
    "mq_notify": (244, 184),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "ioprio_set": (251, 30),
    "openat": (257, 56),
    "unshare": (272, 97),
    "rt_tgsigqueueinfo": (297, 240),
    "perf_event_open": (298, 241),
    "prlimit64": (302, 261),
    "setns": (308, 268),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "sched_setattr": (314, 274),
    "seccomp": (317, 277),
    "bpf": (321, 280),
    "pidfd_send_signal": (424, 424),
    "io_uring_setup": (425, 425),
    "openat2": (437, 437),
    "pidfd_getfd": (438, 438),
}
# Calls that change a file's mode, owner, times or extended attributes, none of which Landlock covers.
_SETS_METADATA: dict[str, tuple[int, int | None]] = {
    **{"chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452)},
    **{"chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54)},
    **{"utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88)},
    **{"setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463)},
    **{"removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16), "removexattrat": (466, 466)},
    "file_setattr": (469, 469),
}
_DENIED = (
    *("connect", "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "perf_event_open", "bpf"),
    *("add_key", "request_key", "keyctl", "unshare", "setns", "io_uring_setup"),
)
# Calls that can slow or limit another process. Each takes a process id first, where 0 is the caller.
_SELF_ONLY = ("sched_setparam", "sched_setscheduler", "sched_setaffinity", "sched_setattr", "prlimit64")
# Without a namespace of their own, these objects are the whole machine's and outlive their maker.
_LASTING = ("shmget", "shmat", "semget", "msgget", "mq_open")
# Each takes a process id first. The number is the position of its signal.
_SIGNALS = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2}
# The owner of a descriptor is sent signals: F_SETOWN and F_SETOWN_EX, FIOSETOWN and SIOCSPGRP.
_SETS_OWNER = {"fcntl": (8, 15), "ioctl": (0x8901, 0x8902)}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_DENY = (_RETURN, 0, 0, 0x00050000 | errno.EACCES)
_ABSENT = (_RETURN, 0, 0, 0x00050000 | errno.ENOSYS)
_IGNORE = (_RETURN, 0, 0, 0x00050000)
_X32_CALLS = 0x40000000
_SET_FILTER = _ALL_THREADS = 1
_F_SETSIG = 10
_AF_UNIX, _SOCK_STREAM, _SOCK_SEQPACKET = 1, 1, 5

_Instruction = tuple[int, int, int, int]


def install(*, shares_machine: bool, signals_other_processes: bool, truncates_files: bool) -> None:
    """The flags say what the other layers have left possible, and so what this filter has to refuse as well."""
    if os.uname().machine not in _ARCHES:
        raise OSError(errno.ENOSYS, "no system call table for this processor")
    column, arch = _ARCHES[os.uname().machine]
    rules = {name: [_DENY] for name in _DENIED}
    # A datagram socket can reach a path without connect(), so only connected kinds of local socket remain.
    rules["socket"] = rules["socketpair"] = [
        _argument(0),
        (_IF_EQUAL, 0, 4, _AF_UNIX),
        _argument(1),
        (_AND, 0, 0, 0xF),
        (_IF_EQUAL, 2, 0, _SOCK_STREAM),
        (_IF_EQUAL, 1, 0, _SOCK_SEQPACKET),
        _DENY,
        _ALLOW,
    ]
    if shares_machine:
        # A filter cannot see the path, and a refusal would break `shutil.copy` in the scratch folder.
        rules |= {name: [_IGNORE] for name in _SETS_METADATA}
        rules |= {name: _only(0, 0) for name in _SELF_ONLY}
        rules |= {name: [_DENY] for name in (*_LASTING, "ioprio_set")}
        # A zero means the caller only together with PRIO_PROCESS. With PRIO_USER it is all of the user's processes.
        rules["setpriority"] = [*_only(0, os.PRIO_PROCESS)[:-1], *_only(1, 0)]
    if signals_other_processes:  # a filter cannot tell its children from strangers, so it may signal only itself
        rules |= {name: _only(0, os.getpid()) for name in _SIGNALS}
        rules |= {name: _all_but(1, commands) for name, commands in _SETS_OWNER.items()}
        rules["pidfd_send_signal"] = [_DENY]
    # SIGCONT would end a pause, so it can neither send one nor arrange for one to come later.
    rules |= {"timer_create": [_ABSENT], "mq_notify": [_ABSENT]}
    waking = {name: (index, signal.SIGCONT) for name, index in (_SIGNALS | {"pidfd_send_signal": 1}).items()}
    for name, (index, value) in (waking | {"fcntl": (1, _F_SETSIG)}).items():
        rules[name] = [*_all_but(index, (value,))[:-1], *rules.get(name, [_ALLOW])]
    if truncates_files:  # openat2 keeps its flags where a filter cannot see them
        rules |= {"truncate": [_DENY], "openat2": [_ABSENT]}
        rules |= {"open": _truncates_only_to_write(1), "openat": _truncates_only_to_write(2)}

    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, arch), _DENY]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_CALLS), _DENY]
    for name, body in rules.items():
        if (number := (_NUMBERS | _SETS_METADATA)[name][column]) is not None:
            program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    if thread := libc.call("syscall", _NUMBERS["seccomp"][column], _SET_FILTER, _ALL_THREADS, header):
        raise OSError(errno.EBUSY, f"thread {thread} has a seccomp filter of its own")


def _truncates_only_to_write(index: int) -> list[_Instruction]:
    """Landlock checks an opening for writing, but O_TRUNC also works with the other two access modes."""
    _, *tests = _all_but(index, (os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE))
    return [_argument(index), (_AND, 0, 0, os.O_TRUNC | os.O_ACCMODE), *tests]


def _only(index: int, value: int) -> list[_Instruction]:
    return [_argument(index), (_IF_EQUAL, 1, 0, value), _DENY, _ALLOW]


def _all_but(index: int, values: tuple[int, ...]) -> list[_Instruction]:
    return [_argument(index), *(step for value in values for step in ((_IF_EQUAL, 0, 1, value), _DENY)), _ALLOW]


def _argument(index: int) -> _Instruction:
    return (_LOAD, 0, 0, 16 + 8 * index)
