"""Device memory that a runner's allocator holds, lent to the judge so that an output needs no copy in its timed call.

With expandable segments, torch maps memory in pieces, each of which can travel as a file descriptor.
"""

import bisect
import contextlib
import ctypes
import os
from collections.abc import Iterable, Sequence

import torch

from kevalcli.device import driver

_ALLOCATOR_SETTERS = ((torch._C, "_accelerator_setAllocatorSettings"), (torch.cuda.memory, "_set_allocator_settings"))
"""torch has no public one. The second is that of torch 2.9."""


def make_lendable() -> None:
    """For all that torch allocates from now on. Without it, outputs are copied, as those in others' memory are."""
    for module, name in _ALLOCATOR_SETTERS:
        if configure := getattr(module, name, None):
            configure("expandable_segments:True")
            return


def frees() -> int:
    """How often the allocator has given memory back. After that, an address may lie in another piece."""
    return int(torch.cuda.memory_stats_as_nested_dict(0)["num_device_free"])


class Lender:
    """The pieces that hold these spans, each an address and a size. Raises `RuntimeError` if one cannot be lent."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        found: dict[int, int] = {}
        firsts: set[int] = set()
        base, size = ctypes.c_uint64(), ctypes.c_size_t()
        for address, length in spans:
            start, end = address, address + length
            while address < end:
                driver.bind("cuMemGetAddressRange_v2")(ctypes.byref(base), ctypes.byref(size), address)
                firsts |= {base.value} if address == start else set()
                found[base.value], address = size.value, base.value + size.value
        self._bases = sorted(found)
        self.sizes = [found[base] for base in self._bases]
        for first in firsts:
            os.close(self.export(self._bases.index(first)))

    def start(self, address: int) -> int:
        """Where that address lies, with the pieces laid end to end."""
        index = bisect.bisect(self._bases, address) - 1
        return sum(self.sizes[:index]) + address - self._bases[index]

    def export(self, index: int) -> int:
        handle = driver.new_handle("cuMemRetainAllocationHandle", self._bases[index])
        try:
            return driver.export(handle)
        finally:
            driver.bind("cuMemRelease")(handle)


class LentMemory:
    """A runner's pieces, end to end."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes, self.size = sizes, sum(sizes)
        self._address = driver.new_handle("cuMemAddressReserve", self.size, 0, 0, 0)
        self._mapped: list[tuple[int, int]] = []

    def add(self, fd: int) -> None:
        """Map the next piece."""
        place = (sum(self._mapped[-1]) if self._mapped else self._address, self._sizes[len(self._mapped)])
        driver.map_handle(driver.import_handle(fd), *place)
        self._mapped.append(place)
        if len(self._mapped) == len(self._sizes):
            driver.allow_access(self._address, self.size)

    def view(self, start: int, size: int) -> torch.Tensor:
        return driver.bytes_at(self._address + start, size)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # the device is lost
            driver.bind("cuCtxSynchronize")()
            for place in self._mapped:
                driver.bind("cuMemUnmap")(*place)
            driver.bind("cuMemAddressFree")(self._address, self.size)
