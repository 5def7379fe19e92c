"""Memory with nothing mapped on either side, so that an access outside it faults."""

import ctypes
import mmap
import weakref

import torch

from kevalcli.device import driver

_GUARD_BYTES = 256 << 20
_NO_ACCESS = 0

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def between_guard_pages(size: int, device: torch.device) -> torch.Tensor:
    """At least `size` bytes, in whole pages that last as long as the tensor and its views."""
    return _on_gpu(size) if device.type == "cuda" else _on_cpu(size)


def _on_cpu(size: int) -> torch.Tensor:
    size = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, size + 2 * _GUARD_BYTES, flags=mmap.MAP_PRIVATE)
    inside = torch.frombuffer(pages, dtype=torch.uint8, offset=_GUARD_BYTES, count=size)
    for guard in (inside.data_ptr() - _GUARD_BYTES, inside.data_ptr() + size):
        _mprotect(guard, _GUARD_BYTES, _NO_ACCESS)
    return inside


class _Mapped:
    def __init__(self, memory: driver.SharedDeviceMemory) -> None:
        data = (memory.address, False)
        self.__cuda_array_interface__ = {"shape": (memory.size,), "typestr": "|u1", "data": data, "version": 2}
        weakref.finalize(self, memory.close)


def _on_gpu(size: int) -> torch.Tensor:
    return torch.as_tensor(_Mapped(driver.SharedDeviceMemory(size, margin=_GUARD_BYTES)), device="cuda")
