"""Timed calls on a GPU, each queued behind the judge's latch."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

import torch

from kevalcli.device import lending
from kevalcli.device.base import Device
from kevalcli.device.latch import RunnersLatch
from kevalcli.ipc.messages import CallLayout, Leaf, Lend, Locate, Located, Queue, QueueEmpty, Ran
from kevalcli.program.calling import Program
from kevalcli.runner.buffer import ExchangeBuffer
from kevalcli.runner.calls import bind, without_collection

_clock = time.perf_counter_ns


class LatchedCaller:
    def __init__(self, device: Device, buffer: ExchangeBuffer, fd: int) -> None:
        self._device, self._buffer, self._latch = device, buffer, RunnersLatch(fd)
        self._lender = lending.Lender(())
        self._located: tuple[list[Leaf], list[tuple[int, int]]] = ([], [])
        self._frees = 0
        torch._C._cuda_sleep(0)  # loading a kernel waits for the GPU, which it cannot do behind the latch
        device.synchronize()

    def queue_empty(self, command: QueueEmpty) -> None:
        for number in range(command.first, command.first + command.count):
            self._latch.enter(number)
            torch._C._cuda_sleep(0)
            self._latch.leave(number)

    def locate(self, program: Program, command: Locate) -> Located:
        """Call it once, to see where its outputs land. The allocator will give the next calls the same places."""
        layout, shared = command.layout, self._buffer.shared
        with without_collection():
            tensors = self._buffer.stage(layout, not command.own_inputs)
            leaves, spans = self._located = self._buffer.locate(layout, bind(program, layout, tensors, timed=True)())
        self._device.synchronize()
        self._frees = lending.frees()
        if len(spans) != sum(bool(leaf.dtype) for leaf in leaves):
            return Located()

        def in_buffer(address: int, size: int) -> bool:
            return not size or 0 <= address - shared.address < shared.size

        try:
            lender = self._lender = lending.Lender(span for span in spans if not in_buffer(*span))
        except RuntimeError:  # memory that is not torch's
            return Located()
        starts = [
            (size and address - shared.address) if in_buffer(address, size) else shared.size + lender.start(address)
            for address, size in spans
        ]
        return Located(leaves, starts, lender.sizes)

    @contextlib.contextmanager
    def lending(self, command: Lend) -> Iterator[list[int]]:
        fds = [self._lender.export(index) for index in range(command.first, command.first + command.count)]
        try:
            yield fds
        finally:
            for fd in fds:
                os.close(fd)

    def queue(self, program: Program, command: Queue, ready: Callable[[], None]) -> Ran:
        ready()
        with without_collection():
            calls = [
                self._call(program, command, layout, number)
                for number, layout in enumerate(command.layouts, command.first)
            ]
        outputs, host_ms, stayed = map(list, zip(*calls, strict=True))
        moved = command.located and not (all(stayed) and lending.frees() == self._frees)
        return Ran(outputs, [0.0] * len(calls), host_ms, moved=moved)

    def _call(
        self, program: Program, command: Queue, layout: CallLayout, number: int
    ) -> tuple[list[Leaf], float, bool]:
        """Nothing is queued inside the latch but the call, since a forger would leave out the rest."""
        buffer, latch = self._buffer, self._latch
        tensors = buffer.allocate(layout, in_place=not command.own_inputs)
        call = bind(program, layout, tensors, timed=True)
        latch.enter(number)
        if command.hold:
            latch.hold_other_streams()
        if command.own_inputs:
            buffer.fill(layout, tensors)
        began = _clock()
        output = call()
        host_ms = (_clock() - began) / 1e6
        if command.located:
            latch.leave(number)
            return [], host_ms, buffer.locate(layout, output) == self._located
        leaves = buffer.deliver(layout, output)
        latch.leave(number)
        return leaves, host_ms, True
