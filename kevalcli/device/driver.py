"""The CUDA driver calls that torch does not offer. Constants and layouts are those of cuda.h."""

import ctypes
import functools
import os
import struct
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import torch

from kevalcli.device.base import Shared

_OUT_OF_MEMORY = 2
_PINNED = _POSIX_FD = _ON_DEVICE = 1
_READ_WRITE = 3
_GRANULE = 2 << 20


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def has(name: str) -> bool:
    return hasattr(_library(), name)


@functools.cache
def bind(name: str) -> Callable[..., None]:
    """A driver function that takes integers at full width and raises on failure."""
    function, describe = _library()[name], _library()["cuGetErrorString"]

    def call(*args: object, _wide: type[c_uint64] = c_uint64) -> None:
        if code := function(*[_wide(arg) if arg.__class__ is int else arg for arg in args]):
            text = ctypes.c_char_p()
            describe(code, byref(text))
            kind = torch.OutOfMemoryError if code == _OUT_OF_MEMORY else RuntimeError
            raise kind(f"CUDA error: {(text.value or b'unknown').decode()}")

    return call


def new_handle(name: str, *args: object) -> int:
    """Call a driver function whose first argument receives a handle, or another whole number."""
    handle = c_void_p()
    bind(name)(byref(handle), *args)
    return handle.value or 0


def export(handle: int) -> int:
    """A descriptor for device memory. Unlike a legacy IPC handle, it crosses namespaces."""
    fd = c_int()
    bind("cuMemExportToShareableHandle")(byref(fd), handle, _POSIX_FD, 0)
    return fd.value


def import_handle(fd: int) -> int:
    return new_handle("cuMemImportFromShareableHandle", fd, _POSIX_FD)


def map_handle(handle: int, address: int, size: int) -> None:
    try:
        bind("cuMemMap")(address, size, 0, handle, 0)
    finally:
        bind("cuMemRelease")(handle)  # the mapping keeps it alive


def allow_access(address: int, size: int) -> None:
    bind("cuMemSetAccess")(address, size, struct.pack("iii", _ON_DEVICE, 0, _READ_WRITE), 1)


def bytes_at(address: int, size: int) -> torch.Tensor:
    if not size:
        return torch.empty(0, dtype=torch.uint8, device="cuda")
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


class SharedDeviceMemory(Shared):
    def __init__(self, size: int, fd: int | None = None, margin: int = 0) -> None:
        """For `margin` bytes on either side, nothing is ever mapped."""
        self.size, self._margin = -(-size // _GRANULE) * _GRANULE, margin
        if fd is None:
            properties = struct.pack("iiiiP8x", _PINNED, _POSIX_FD, _ON_DEVICE, 0, 0)
            handle = new_handle("cuMemCreate", c_size_t(self.size), properties, 0)
            self.fd = export(handle)
        else:
            handle, self.fd = import_handle(fd), fd
        self.address = new_handle("cuMemAddressReserve", self.size + 2 * margin, 0, 0, 0) + margin
        map_handle(handle, self.address, self.size)
        allow_access(self.address, self.size)

    def view(self, offset: int, size: int) -> torch.Tensor:
        return bytes_at(self.address + offset, size)

    def close(self) -> None:
        os.close(self.fd)
        bind("cuCtxSynchronize")()
        bind("cuMemUnmap")(self.address, self.size)
        bind("cuMemAddressFree")(self.address - self._margin, self.size + 2 * self._margin)
