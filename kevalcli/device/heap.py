"""Keep page faults out of timed calls on the CPU, where a new page costs ten times as much as writing it.

glibc cannot align a block within the hole that one of the same size left. So although freed memory is kept, the heap
goes on growing for several calls, and for a different number in each process.
"""

import ctypes

_libc = ctypes.CDLL(None)
_libc.sbrk.argtypes, _libc.sbrk.restype = (ctypes.c_ssize_t,), ctypes.c_size_t
_libc.malloc.argtypes, _libc.malloc.restype = (ctypes.c_size_t,), ctypes.c_void_p
_libc.free.argtypes = (ctypes.c_void_p,)
_MARGIN = 1 << 20


def end() -> int:
    """The address at which the main thread's heap ends."""
    return int(_libc.sbrk(0))


def reserve(size: int) -> None:
    """Leave a free block of this size whose pages have been written."""
    before, size = end(), size + _MARGIN
    block = _libc.malloc(size)
    if block and end() > before:
        ctypes.memset(block, 0, size)
    _libc.free(block)
