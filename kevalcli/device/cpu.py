"""The CPU as a device: sealed memfds, a monotonic clock and pinned threads."""

import contextlib
import ctypes
import itertools
import os
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kevalcli.core.resources import usable_cores, usable_memory
from kevalcli.device import heap
from kevalcli.device.base import Device, Reading, Shared, Stopwatch
from kevalcli.device.memory import MemoryBudget
from kevalcli.device.pages import SharedPages
from kevalcli.device.tuning import CPU

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_PERTURB = -1, -4, -6


def _start_pinned_threads() -> None:
    """Give each of OpenMP's workers a core. Left alone, one often wakes on the core of the thread that waits for it.

    The calling thread stays free, since any thread or process that a model starts would inherit its pinning.
    """
    cores = sorted(os.sched_getaffinity(0))
    torch.set_num_threads(min(torch.get_num_threads(), len(cores), usable_cores()))
    before = set(os.listdir("/proc/self/task"))
    torch.ones(len(cores) << 16).sum()
    workers = sorted(map(int, set(os.listdir("/proc/self/task")) - before))[1 - torch.get_num_threads() :]
    for worker, core in zip(workers, cores[1:], strict=False):
        with contextlib.suppress(OSError):  # without namespaces, the sandbox refuses it
            os.sched_setaffinity(worker, {core})


class Cpu(Device):
    torch_device = torch.device("cpu")
    head_start_ms = 0.0
    tuning = CPU
    has_tf32 = False

    def __init__(self) -> None:
        super().__init__()
        self.total_memory, self.memory = usable_memory(), MemoryBudget(self)
        _start_pinned_threads()
        # Keep freed memory, as the CUDA allocator does. Otherwise page faults decide a call's time.
        _libc.mallopt(_M_MMAP_MAX, 0)
        _libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        self._most_growth = 0
        """Of the heap in one call."""

    def share(self, size: int) -> Shared:
        return SharedPages(size)

    def attach(self, fd: int, size: int) -> Shared:
        return SharedPages(size, fd)

    def copy(self, target: int, source: int, size: int, _move: Any = ctypes.memmove) -> None:
        _move(target, source, size)

    def synchronize(self) -> None:
        """Calls on the CPU are finished when they return."""

    def stopwatch(self, cold: bool) -> Stopwatch:
        clock, pin, cores = time.perf_counter_ns, os.sched_setaffinity, os.sched_getaffinity(0)
        heap_end = heap.end

        def measure(call: Callable[[], Any], keep: Callable[[Any], Any]) -> Reading:
            # A message often wakes this thread on a worker's core, where the two take turns and a call takes twice
            # as long. So it moves to the core that has no worker, and is then set free again.
            pin(0, {min(cores)})
            pin(0, cores)
            end_before = heap_end()
            start = clock()
            result = call()
            elapsed = (clock() - start) / 1e6
            self._most_growth = max(self._most_growth, heap_end() - end_before)
            return Reading(elapsed, elapsed, keep(result))

        return measure

    def reserve(self, output_bytes: int) -> None:
        heap.reserve(min(max(self._most_growth, output_bytes), self.memory.reserved_bytes))

    @contextlib.contextmanager
    def poisoned(self, sizes: list[int]) -> Iterator[None]:
        _libc.mallopt(_M_PERTURB, 1)  # malloc fills with 0xfe, which reads as -1.7e38
        try:
            yield
        finally:
            _libc.mallopt(_M_PERTURB, 0)

    def trim(self, keep: int = 0) -> None:
        if not keep:
            _libc.malloc_trim(0)

    def free_memory(self) -> int:
        with open("/proc/meminfo") as file:
            return next(int(line.split()[1]) * 1024 for line in file if line.startswith("MemAvailable:"))

    def peak_memory(self, call: Callable[[], Any]) -> int:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.cuda.is_available()  # or the profiler asks first, and logs that a GPU here is out of reach
        with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            call()
        assert profile.kineto_results is not None
        events = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
        return int(max(itertools.accumulate((change for _, change in events), initial=0)))
