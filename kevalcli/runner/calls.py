"""Call the model on inputs from the exchange buffer, and put its outputs there."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from kevalcli.device.base import Device, Reading
from kevalcli.device.torch_globals import tf32_in_use
from kevalcli.ipc.messages import Arm, CallLayout, Calls, Leaf, Ran
from kevalcli.ipc.tensors import join_arguments, span_bytes
from kevalcli.program.calling import Program
from kevalcli.runner.buffer import ExchangeBuffer
from kevalcli.runner.guard_pages import GuardPages

_set_grad = torch._C._set_grad_enabled


class Bare(NamedTuple):
    call: Callable[[], Any]
    repeatable: Callable[[], bool]
    """After a call: whether its inputs are still valid. Other floating values are; other indices or shapes are not."""


def bind(program: Program, layout: CallLayout, tensors: list[torch.Tensor], timed: bool = False) -> Callable[[], Any]:
    _set_grad(False)
    return program.bind(join_arguments(layout.tree, tensors), timed)


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """A garbage collection would land in one sample or another."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Caller:
    def __init__(self, device: Device, buffer: ExchangeBuffer, cold: bool) -> None:
        self._device, self._buffer = device, buffer
        self._stopwatch = device.stopwatch(cold)
        self._last: Calls | None = None

    def run(self, program: Program, command: Calls) -> Ran:
        self._last = command
        with without_collection():
            if command.inspect:
                return self._inspect(program, command)
            occupied = self._occupy_other_places(command)
            readings = [
                self._call(program, layout, self._buffer.stage(layout, command.tight)) for layout in command.layouts
            ]
            del occupied
        return Ran([r.kept for r in readings], [r.time_ms for r in readings], [r.host_ms for r in readings])

    def arm(self, program: Program, command: Arm) -> Callable[[], Ran]:
        """Do all that needs no input values, and return the rest."""
        layout, buffer = command.layout, self._buffer
        tensors = buffer.allocate(layout, in_place=not command.own_inputs)
        call, deliver = bind(program, layout, tensors, timed=True), functools.partial(buffer.deliver, layout)
        self._device.reserve(layout.output_size)

        def go() -> Ran:
            with without_collection():
                if command.own_inputs:
                    buffer.fill(layout, tensors)
                reading = self._stopwatch(call, deliver)
            return Ran([reading.kept], [reading.time_ms], [reading.host_ms])

        return go

    def bare(self, program: Program) -> Bare:
        """A call on the last inputs, with nothing else around it."""
        assert self._last is not None
        layout = self._last.layouts[-1]
        tensors = self._buffer.stage(layout, self._last.tight)

        def spoiled(tensor: torch.Tensor, leaf: Leaf) -> bool:
            if (tensor.shape, tensor.stride()) != (leaf.shape, leaf.strides):
                return True
            return not tensor.is_floating_point() and self._buffer.is_changed(tensor, leaf)

        return Bare(bind(program, layout, tensors), lambda: not any(map(spoiled, tensors, layout.tensors)))

    def take(self, command: Calls) -> None:
        """Keep these as the last inputs, without a call."""
        self._last = command

    def _inspect(self, program: Program, command: Calls) -> Ran:
        (layout,) = command.layouts
        tensors = self._buffer.stage(layout, command.tight)
        guards = GuardPages(self._device, at_end=command.guarded_side == "end") if command.guarded_side else None
        if guards:
            tensors = [guards.moved(tensor) for tensor in tensors]
        with self._device.poisoned(command.poison), guards.raised() if guards else contextlib.nullcontext():
            reading = self._call(program, layout, tensors)
        launch_error = self._device.launch_error()
        if command.hand_back:
            self._buffer.hand_back(layout, tensors)
        if command.tight:
            self._device.trim()
        tf32 = tf32_in_use() if self._device.has_tf32 else ""
        fell_back = self._device.memory.may_have_fallen_back()
        ran = Ran([reading.kept], [reading.time_ms], [reading.host_ms], launch_error, tf32, fell_back)
        return replace(ran, wrote_outside=bool(guards and guards.overwritten()))

    def _occupy_other_places(self, command: Calls) -> list[torch.Tensor]:
        """Hold all but one of several blocks of each tensor's size, so that each round's tensors lie elsewhere.

        Short rounds stay where they are: a model may do work for each new address, such as capturing a graph.
        """
        tuning, first, where = self._device.tuning, command.layouts[0], self._device.torch_device
        places, least = tuning.places, tuning.place_bytes
        if command.tight or not 1 < places <= len(command.layouts):
            return []
        sizes = [size for size in (*map(span_bytes, first.tensors), first.output_size) if size >= least]
        blocks = [[torch.empty(size, dtype=torch.uint8, device=where) for _ in range(places)] for size in sizes]
        choices = first.random_seed
        for alike in blocks:
            choices, free = divmod(choices, places)
            del alike[free]
        return [block for alike in blocks for block in alike]

    def _call(self, program: Program, layout: CallLayout, tensors: list[torch.Tensor]) -> Reading:
        return self._stopwatch(bind(program, layout, tensors), functools.partial(self._buffer.deliver, layout))
