"""`python lesser_kernel.py LAYERS COMMAND...` runs a command as if the kernel lacked those layers, joined by "+"."""

import ctypes
import errno
import os
import struct
import sys

from kevalcli.sandbox import libc

# unshare and landlock_create_ruleset
CALLS = {"namespaces": {"x86_64": 272, "aarch64": 97}[os.uname().machine], "landlock": 444}
PR_SET_SECCOMP = 22
LOAD, IF_EQUAL, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000 | errno.ENOSYS, 0x7FFF0000

if __name__ == "__main__":
    program = [(LOAD, 0, 0, 0)]
    for number in map(CALLS.get, sys.argv[1].split("+")):
        program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.prctl(PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)))
    os.execv(sys.argv[2], sys.argv[2:])
