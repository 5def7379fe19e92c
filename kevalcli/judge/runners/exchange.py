"""The judge's end of the exchange buffer."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from kevalcli.core.status import Status
from kevalcli.device.base import Device, Shared
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner
from kevalcli.ipc.messages import Ack, Attach, CallLayout, Calls, KeepInputs, Leaf, Ran
from kevalcli.ipc.tensors import (
    ALIGNMENT,
    DTYPES,
    Value,
    aligned,
    is_written,
    span_bytes,
    split_arguments,
    storage_bytes,
    view_of,
)

RoundInputs = Iterable[tuple[int, list[Any]]]
"""For each call, the model's random seed and its inputs."""


@dataclass(frozen=True)
class Delivery:
    """One call's outputs: what the runner says they are, and the bytes that it left."""

    leaves: list[Leaf]
    data: torch.Tensor
    own: bool = False
    """Whether the bytes are in the judge's own memory."""

    def snapshot(self) -> "Delivery":
        """A copy that the runner cannot change any more."""
        return self if self.own else Delivery(self.leaves, self.data.clone(), own=True)

    def without_writes(self) -> "Delivery":
        return Delivery([leaf for leaf in self.leaves if not is_written(leaf.path)], self.data, self.own)

    def with_kinds(self, kind_of: Callable[[str], str]) -> "Delivery":
        return Delivery([replace(leaf, kind=kind_of(leaf.kind)) for leaf in self.leaves], self.data, self.own)

    def values(self) -> list[Value]:
        return [Value(leaf.path, leaf.kind, self._tensor(leaf) if leaf.dtype else None) for leaf in self.leaves]

    def _tensor(self, leaf: Leaf) -> torch.Tensor:
        return view_of(self.data[place_of(leaf, self.data.numel())], leaf)


def place_of(leaf: Leaf, room: int) -> slice:
    """Where a runner says that an output lies, among this many bytes."""
    start = leaf.offset
    sound = leaf.dtype in DTYPES and len(leaf.shape) == len(leaf.strides)
    sound = sound and math.prod(leaf.shape) * DTYPES[leaf.dtype].itemsize <= room
    if not sound or start is None or start % ALIGNMENT or start + span_bytes(leaf) > room:
        raise Fault(Status.CRASHED, "its process described an output that is not in the exchange buffer")
    return slice(start, start + span_bytes(leaf))


class Window(NamedTuple):
    """One call by the judge's clock."""

    ms: float
    """From before its inputs could be read, until its outputs could no longer change."""
    steps_ms: float = 0.0
    """What the judge's own copies took outside of that, on a GPU."""
    steps_bytes: int = 0


@dataclass(frozen=True)
class Round:
    ran: Ran
    deliveries: list[Delivery]
    """Those of a timed round are in the judge's own memory. Others are valid until the next round."""
    waiting_ms: float
    """How long the judge waited for the runner."""
    windows: Sequence[Window] = ()
    """Of a timed round."""
    changed_inputs: bool = False
    """Known only where they were handed back."""


class InputLayout(NamedTuple):
    """One call's inputs, and where they go in the exchange buffer."""

    tree: bytes
    leaves: list[Leaf]
    random_seed: int
    copies: list[tuple[int, torch.Tensor, int]]
    """Each tensor's offset, its source and its size."""
    size: int

    def with_outputs(self, output_offset: int, room: int) -> CallLayout:
        return CallLayout(self.tree, self.leaves, self.random_seed, output_offset, room)


def check_count(ran: Ran, calls: int) -> None:
    if not len(ran.outputs) == len(ran.times_ms) == len(ran.host_ms) == calls:
        raise Fault(Status.CRASHED, "its process answered for another number of calls than it was given")


class Exchange:
    def __init__(self, device: Device, runner: Runner) -> None:
        self.device, self.runner = device, runner
        self._shared: Shared | None = None

    def run(
        self, round_inputs: RoundInputs, room: int, tight: bool, times: int, hand_back: bool = False, **options: Any
    ) -> Round:
        """A call that is not timed, with `room` bytes for its outputs. Each repeat writes over the last one's."""
        round_inputs = list(round_inputs) if hand_back else round_inputs
        layout, outputs = self.hand_over(round_inputs, room, tight)
        if tight:
            self.device.memory.trim_before_call(tight=True)
        began = time.perf_counter()
        ran = self.runner.ask(Calls([layout] * times, tight=tight, hand_back=hand_back, **options), Ran)
        waiting_ms = (time.perf_counter() - began) * 1e3
        check_count(ran, times)
        changed = hand_back and not all(self._still_holds(self.lay_out(*call)) for call in round_inputs)
        return Round(ran, [Delivery(leaves, outputs) for leaves in ran.outputs], waiting_ms, changed_inputs=changed)

    def _still_holds(self, layout: InputLayout) -> bool:
        shared = self.at_least(layout.size)
        return all(torch.equal(shared.view(at, size), _bytes_of(source, size)) for at, source, size in layout.copies)

    def keep_inputs(self, round_inputs: RoundInputs, tight: bool, **options: Any) -> None:
        """Inputs for the runner to keep, with no call."""
        self.runner.ask(KeepInputs(Calls([self.hand_over(round_inputs, 0, tight)[0]], tight=tight, **options)), Ack)

    def lay_out(self, random_seed: int, inputs: list[Any]) -> InputLayout:
        tree, tensors = split_arguments(inputs)
        used, leaves, copies = 0, [], []
        for given in tensors:
            tensor = given.to(self.device.torch_device).resolve_conj().resolve_neg()
            leaf = Leaf("", "tensor", str(tensor.dtype), "", tuple(tensor.shape), tensor.stride(), used)
            leaves.append(leaf)
            copies.append((used, tensor, span_bytes(leaf)))
            used += aligned(span_bytes(leaf))
        return InputLayout(tree, leaves, random_seed, copies, used)

    def hand_over(self, round_inputs: RoundInputs, room: int, tight: bool) -> tuple[CallLayout, torch.Tensor]:
        """Write one call's inputs. Also returns the room for its outputs, which is blank."""
        (layout,) = (self.lay_out(random_seed, inputs) for random_seed, inputs in round_inputs)
        self.device.memory.trim_before_call(tight)
        shared = self.at_least(layout.size + room)
        outputs = shared.view(layout.size, room)
        outputs.fill_(0xFF)
        for offset, source, size in layout.copies:
            self.device.copy(shared.address + offset, source.data_ptr(), size)
        self.device.synchronize()
        return layout.with_outputs(layout.size, room), outputs

    def close(self) -> None:
        shared, self._shared = self._shared, None
        if shared is not None and self.device.healthy():
            shared.close()

    def at_least(self, size: int) -> Shared:
        if self._shared is None or self._shared.size < size:
            self.close()
            self._shared = self.device.share(max(size, ALIGNMENT))
            self._shared.view(0, self._shared.size).fill_(0xFF)  # it may have held expected outputs
            self.device.synchronize()
            self.runner.ask(Attach(self._shared.size), Ack, [self._shared.fd])
        return self._shared


def _bytes_of(tensor: torch.Tensor, size: int) -> torch.Tensor:
    start = int(tensor.storage_offset()) * tensor.itemsize
    return storage_bytes(tensor)[start : start + size]
