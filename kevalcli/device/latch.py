"""Two counters in host memory, by which the judge's GPU stream and a runner's hand the GPU to each other.

A runner's stream waits until GO reaches a call's number, and sets DONE to it afterwards. The judge's stream writes the
inputs, sets GO, waits for DONE and copies the outputs away, with an event between each two of these steps.
"""

import ctypes
import mmap
from collections.abc import Sequence
from typing import NamedTuple

import torch

from kevalcli.device import driver
from kevalcli.device.cuda import EVENT_NO_TIMING, Cuda, stream_waits
from kevalcli.device.pages import SharedPages
from kevalcli.device.tuning import HEAD_START_MS, SHORT_HEAD_START_MS

GO, DONE = 0, 256
_DEVICE_MAP = 2
_AT_LEAST = 0

Copy = tuple[torch.Tensor, torch.Tensor]
"""The target's bytes and the source's."""


class Copies(NamedTuple):
    """The judge's copies before and after one call."""

    inputs: Sequence[Copy] = ()
    outputs: Sequence[Copy] = ()


class WindowTimes(NamedTuple):
    call_ms: float
    """From setting GO until DONE was seen, with two switches between the processes."""
    steps_ms: float


class _Latch:
    def __init__(self, fd: int | None) -> None:
        self.pages = SharedPages(mmap.PAGESIZE, fd)
        driver.bind("cuMemHostRegister_v2")(self.pages.address, self.pages.size, _DEVICE_MAP)
        self._address = driver.new_handle("cuMemHostGetDevicePointer_v2", self.pages.address, 0)
        self._wait, self._write = driver.bind("cuStreamWaitValue32_v2"), driver.bind("cuStreamWriteValue32_v2")
        self._record = driver.bind("cuEventRecord")


class RunnersLatch(_Latch):
    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._opened = driver.new_handle("cuEventCreate", EVENT_NO_TIMING)
        self._hold_other_streams, _ = stream_waits(self._opened)

    def enter(self, number: int) -> None:
        self._wait(0, self._address + GO, number, _AT_LEAST)

    def hold_other_streams(self) -> None:
        """For a model whose streams do not wait for the default one. It takes 1.3 µs, which a forger would save."""
        self._record(self._opened, 0)
        self._hold_other_streams()

    def leave(self, number: int) -> None:
        """Other streams are not waited for, which would take 2 µs more."""
        self._write(0, self._address + DONE, number, 0)


class JudgesLatch(_Latch):
    def __init__(self, device: Cuda, cold: bool) -> None:
        super().__init__(None)
        self._device, self._cold = device, cold
        self._context = driver.new_handle("cuCtxGetCurrent")
        self._events: list[list[int]] = []

    def time(self, first: int, calls: Sequence[Copies], queued: bool) -> list[WindowTimes]:
        """Let these calls through, one at a time. It returns only once DONE is set, so it needs a thread of its own.

        Calls that are not `queued` yet each get a head start, of which the switches are a part.
        """
        device, record = self._device, self._record
        driver.bind("cuCtxSetCurrent")(self._context)
        self._events += [[driver.new_handle("cuEventCreate", 0) for _ in range(4)] for _ in calls[len(self._events) :]]
        if self._cold:
            device.forget_persisting()
        device.spin(SHORT_HEAD_START_MS)  # so that the host stays ahead of the stream
        for number, (steps, (before, start, end, after)) in enumerate(zip(calls, self._events, strict=False), first):
            if not queued:
                device.spin(HEAD_START_MS - SHORT_HEAD_START_MS)
            record(before, 0)
            _copy(steps.inputs)
            if self._cold:
                device.flush()
            record(start, 0)
            self._write(0, self._address + GO, number, 0)
            self._wait(0, self._address + DONE, number, _AT_LEAST)
            record(end, 0)
            _copy(steps.outputs)
            record(after, 0)
        device.synchronize()
        return [
            WindowTimes(_between(start, end), _between(before, start) + _between(end, after))
            for before, start, end, after in self._events[: len(calls)]
        ]

    def release(self, last: int) -> None:
        """Let both streams run on, whatever they wait for."""
        for offset in (GO, DONE):
            ctypes.c_uint32.from_address(self.pages.address + offset).value = last

    def close(self) -> None:
        for event in (event for events in self._events for event in events):
            driver.bind("cuEventDestroy_v2")(event)
        driver.bind("cuMemHostUnregister")(self.pages.address)
        self.pages.close()


def _copy(copies: Sequence[Copy]) -> None:
    """By a kernel: a copy engine would leave the GPU's cores to the runner meanwhile, unseen."""
    for target, source in copies:
        torch.bitwise_or(source, 0, out=target)


def _between(start: int, end: int) -> float:
    milliseconds = ctypes.c_float()
    driver.bind("cuEventElapsedTime")(ctypes.byref(milliseconds), start, end)
    return milliseconds.value
