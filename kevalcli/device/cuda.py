"""A CUDA GPU as a device. Each process sees only its own card, as cuda:0."""

import collections
import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kevalcli.device import driver, profiler, torch_globals
from kevalcli.device.base import Activity, Device, Reading, Shared, Stopwatch, open_gpu_tuning
from kevalcli.device.memory import MemoryBudget
from kevalcli.device.tuning import HEAD_START_MS, QUICK_HOST_MS, SHORT_HEAD_START_MS

_SCRATCH_SIZES = (1 << 19, 64 << 20)
"""A block from each of the allocator's two pools: memory fresh from the driver reads as zeros."""
EVENT_NO_TIMING = 2
_CLOCK_KHZ = 13


class Cuda(Device):
    torch_device = torch.device("cuda", 0)
    has_tf32 = True

    def __init__(self) -> None:
        torch.cuda.init()
        super().__init__(torch.cuda.default_generators[0])
        self.tuning = open_gpu_tuning()
        pooled = self.tuning.pooled_runners
        self.empty_windows_ms = {cold: collections.deque[float](maxlen=pooled) for cold in (False, True)}
        """The judge's usual window around an empty call, for each of the latest runners. A cold L2 adds 8 µs."""
        self.total_memory, self.memory = torch.cuda.mem_get_info()[1], MemoryBudget(self)
        self._flush_bytes = self.memory.flush_bytes
        self._flush_address = driver.new_handle("cuMemAlloc_v2", self._flush_bytes)
        self._copy = driver.bind("cuMemcpyDtoDAsync_v2")
        self._fill = driver.bind("cuMemsetD32Async")
        self._synchronize = driver.bind("cuCtxSynchronize")
        self._stopwatches: dict[bool, Stopwatch] = {}
        self._empty_ms = self.tuning.most_empty_ms
        self.spin, self.flush, self.forget_persisting = _spinner(), self._flusher(0), _persistence_reset()
        self.head_start_ms = min(self._time_head_start() for _ in range(3))

    def share(self, size: int) -> Shared:
        return driver.SharedDeviceMemory(size)

    def attach(self, fd: int, size: int) -> Shared:
        return driver.SharedDeviceMemory(size, fd)

    def copy(self, target: int, source: int, size: int) -> None:
        self._copy(target, source, size, 0)

    def synchronize(self) -> None:
        self._synchronize()

    def stopwatch(self, cold: bool) -> Stopwatch:
        if cold not in self._stopwatches:
            self._stopwatches[cold] = self._new_stopwatch(cold)
        return self._stopwatches[cold]

    def _new_stopwatch(self, cold: bool) -> Stopwatch:
        clock, synchronize, spin = time.perf_counter_ns, self._synchronize, self.spin
        record, elapsed = driver.bind("cuEventRecord"), driver.bind("cuEventElapsedTime")
        forget_persisting, flush = self.forget_persisting, self.flush
        start, end = (driver.new_handle("cuEventCreate", 0) for _ in range(2))
        hold_other_streams, join_other_streams = stream_waits(start)
        milliseconds = ctypes.c_float()
        into, reading = ctypes.byref(milliseconds), Reading
        spin_ms = HEAD_START_MS

        def measure(call: Callable[[], Any], keep: Callable[[Any], Any]) -> Reading:
            nonlocal spin_ms
            # No synchronisation follows, so the GPU is still busy when the call is queued: with an empty queue,
            # events measure Python.
            if cold:
                forget_persisting()
            spin(spin_ms)
            if cold:
                flush()
            record(start, 0)
            hold_other_streams()
            began = clock()
            result = call()
            host_ns = clock() - began
            join_other_streams()
            record(end, 0)
            kept = keep(result)
            synchronize()
            elapsed(into, start, end)
            spin_ms = SHORT_HEAD_START_MS if host_ns < QUICK_HOST_MS * 1e6 else HEAD_START_MS
            return reading(milliseconds.value, host_ns / 1e6, kept)

        return measure

    def empty_ms(self, cold: bool) -> float:
        """What the stopwatch reads with nothing to time: the least ever seen, as a waking card reads up to double."""
        stopwatch = self.stopwatch(cold)
        readings = [stopwatch(lambda: None, lambda _: None).time_ms for _ in range(self.tuning.wake_up_calls)]
        self._empty_ms = min([self._empty_ms, *readings])
        return self._empty_ms

    @contextlib.contextmanager
    def poisoned(self, sizes: list[int]) -> Iterator[None]:
        blocks = [torch.empty(size, dtype=torch.uint8, device=self.torch_device) for size in (*sizes, *_SCRATCH_SIZES)]
        del blocks
        for segment in torch.cuda.memory_snapshot():
            if tuple(segment["segment_pool_id"]) != (0, 0):  # a CUDA graph's pool
                continue
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    self._fill(address, 0xFFFFFFFF, block["size"] // 4, 0)  # NaN in every floating type
                address += block["size"]
        yield

    def trim(self, keep: int = 0) -> None:
        if not keep or torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > keep:
            torch.cuda.empty_cache()

    def free_memory(self) -> int:
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()

    def failed_allocations(self) -> int:
        return int(torch.cuda.memory_stats_as_nested_dict(0)["num_ooms"])

    def peak_memory(self, call: Callable[[], Any]) -> int:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        call()
        self.synchronize()
        return torch.cuda.max_memory_allocated() - before

    def profile(self, prepare: Callable[[], list[Callable[[], Any]]], cold: bool) -> list[list[Activity]] | None:
        stream = driver.new_handle("cuStreamCreate", 1)
        marker = self._flusher(stream) if cold else functools.partial(self._fill, self._flush_address, 0, 1024, stream)
        return profiler.profile(prepare, marker, self._synchronize)

    def tf32(self, allowed: bool) -> contextlib.AbstractContextManager[None]:
        return torch_globals.tf32(allowed)

    def launch_error(self) -> str:
        runtime = _runtime()
        code = runtime.cudaGetLastError() if runtime else 0
        return str(runtime.cudaGetErrorString(code).decode()) if runtime and code else ""

    def _flusher(self, stream: int) -> Callable[[], None]:
        return functools.partial(self._fill, self._flush_address, 0, self._flush_bytes // 4, stream)

    def _time_head_start(self) -> float:
        start = time.perf_counter()
        self.spin(HEAD_START_MS)
        self.flush()
        self._synchronize()
        return (time.perf_counter() - start) * 1e3


def _spinner() -> Callable[[float], None]:
    """Keeps the default stream busy for some milliseconds, whichever stream a model has left as the current one."""
    spin, get_stream, set_stream = torch._C._cuda_sleep, torch._C._cuda_getCurrentStream, torch._C._cuda_setStream
    runtime = _runtime()
    clear_error = runtime["cudaGetLastError"] if runtime else int
    cycles_per_ms = driver.new_handle("cuDeviceGetAttribute", _CLOCK_KHZ, 0)

    def wait(milliseconds: float) -> None:
        clear_error()  # torch checks its launch, and would raise an error that the model left unchecked
        stream, index, kind = get_stream(0)
        set_stream(stream_id=0, device_index=index, device_type=kind)
        spin(int(milliseconds * cycles_per_ms))
        set_stream(stream_id=stream, device_index=index, device_type=kind)

    return wait


def _persistence_reset() -> Callable[[], None]:
    reset = driver.bind("cuCtxResetPersistingL2Cache")
    try:
        reset()
    except RuntimeError:  # a card whose L2 lines cannot persist
        return lambda: None
    return reset


def stream_waits(start: int) -> tuple[Callable[[], None], Callable[[], None]]:
    """Two steps that keep the work of every stream inside the window: none starts before it, or ends after it."""
    if not driver.has("cuCtxRecordEvent"):  # before driver 555
        return lambda: None, lambda: None
    context, everything = driver.new_handle("cuCtxGetCurrent"), driver.new_handle("cuEventCreate", EVENT_NO_TIMING)
    record_all, wait = driver.bind("cuCtxRecordEvent"), driver.bind("cuStreamWaitEvent")

    def join() -> None:
        record_all(context, everything)
        wait(0, everything, 0)

    return functools.partial(driver.bind("cuCtxWaitEvent"), context, start), join


@functools.cache
def _runtime() -> ctypes.CDLL | None:
    """The copy of the CUDA runtime that torch loaded, which extensions share."""
    with open("/proc/self/maps") as maps:
        path = next((line.split(maxsplit=5)[5].strip() for line in maps if "/libcudart" in line), None)
    if path is None:
        return None
    runtime = ctypes.CDLL(path)
    runtime.cudaGetErrorString.restype = ctypes.c_char_p
    return runtime
