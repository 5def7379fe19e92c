"""The judge's end of the exchange buffer, and its own clock."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from kevalcli.core.status import Status
from kevalcli.device.base import Shared
from kevalcli.ipc.handle import Fault, Runner
from kevalcli.ipc.messages import Attach, Done, Leaf, Ran, Run, Turn
from kevalcli.ipc.tensors import ALIGNMENT, DTYPES, Value, aligned, span_bytes, split_arguments, view_of
from kevalcli.judge.runners.memory import MemoryBudget


@dataclass(frozen=True)
class Delivery:
    """One call's outputs: what the runner says they are, and the bytes that it left."""

    leaves: list[Leaf]
    data: torch.Tensor

    def snapshot(self) -> "Delivery":
        """A copy that the runner cannot change any more."""
        return Delivery(self.leaves, self.data.clone())

    def values(self) -> list[Value]:
        return [Value(leaf.path, leaf.kind, self._tensor(leaf) if leaf.dtype else None) for leaf in self.leaves]

    def _tensor(self, leaf: Leaf) -> torch.Tensor:
        start = leaf.offset
        sound = leaf.dtype in DTYPES and len(leaf.shape) == len(leaf.strides)
        sound = sound and math.prod(leaf.shape) * DTYPES[leaf.dtype].itemsize <= self.data.numel()
        if not sound or start is None or start % ALIGNMENT or start + span_bytes(leaf) > self.data.numel():
            raise Fault(Status.CRASHED, "its process described an output that is not in the exchange buffer")
        return view_of(self.data[start : start + span_bytes(leaf)], leaf)


@dataclass(frozen=True)
class Round:
    ran: Ran
    deliveries: list[Delivery]
    """Valid until the next round."""
    handing_ms: float
    """By the judge's clock: putting the inputs in place."""
    waiting_ms: float
    """By the judge's clock: from then until the runner said that the outputs were there."""


class Exchange:
    def __init__(self, memory: MemoryBudget, runner: Runner) -> None:
        self._memory, self._device, self._runner = memory, memory.device, runner
        self._shared: Shared | None = None

    def run(self, batch: Iterable[tuple[int, list[Any]]], room: int, tight: bool, **options: Any) -> Round:
        """One call for each random seed and set of inputs, with `room` bytes for each call's outputs."""
        room = aligned(room)
        turns, outputs, handing_ms = self._hand_over(batch, room, tight)
        handed = time.perf_counter()
        if tight:
            self._memory.make_room(tight=True)
        trimmed = time.perf_counter()
        ran = self._runner.ask(Run(turns, tight=tight, **options), Ran)
        waiting_ms = (time.perf_counter() - trimmed) * 1e3

        if not len(ran.outputs) == len(ran.times_ms) == len(ran.host_ms) == len(turns):
            raise Fault(Status.CRASHED, "its process answered for another number of calls than it was given")
        deliveries = [Delivery(leaves, outputs[i * room : (i + 1) * room]) for i, leaves in enumerate(ran.outputs)]
        return Round(ran, deliveries, handing_ms + (trimmed - handed) * 1e3, waiting_ms)

    def _hand_over(
        self, batch: Iterable[tuple[int, list[Any]]], room: int, tight: bool
    ) -> tuple[list[Turn], torch.Tensor, float]:
        """Nothing reaches the buffer until all inputs are drawn, so that the clock covers all that the runner sees."""
        used, turns, copies = 0, [], []
        for random_seed, inputs in batch:
            tree, tensors = split_arguments(inputs)
            leaves = []
            for tensor in tensors:
                leaf = Leaf("", "tensor", str(tensor.dtype), "", tuple(tensor.shape), tensor.stride(), used)
                source = tensor.to(self._device.torch_device).resolve_conj()
                leaves.append(leaf)
                copies.append((used, source, span_bytes(leaf)))
                used += aligned(span_bytes(leaf))
            turns.append((tree, leaves, random_seed))
        self._memory.make_room(tight)
        shared = self._at_least(used + room * len(turns))
        outputs = shared.view(used, room * len(turns))

        self._device.synchronize()
        started = time.perf_counter()
        outputs.fill_(0xFF)
        for offset, source, size in copies:
            self._device.copy(shared.address + offset, source.data_ptr(), size)
        self._device.synchronize()
        elapsed_ms = (time.perf_counter() - started) * 1e3
        return [Turn(*turn, used + index * room, room) for index, turn in enumerate(turns)], outputs, elapsed_ms

    def close(self) -> None:
        shared, self._shared = self._shared, None
        if shared is not None and self._device.healthy():
            shared.close()

    def _at_least(self, size: int) -> Shared:
        if self._shared is None or self._shared.size < size:
            self.close()
            self._shared = self._device.share(max(size, ALIGNMENT))
            self._shared.view(0, self._shared.size).fill_(0xFF)  # it may have held expected outputs
            self._device.synchronize()
            self._runner.ask(Attach(self._shared.size), Done, [self._shared.fd])
        return self._shared
