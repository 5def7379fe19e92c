"""Call the model on inputs from the exchange buffer, and put its outputs there.

Between handing over the inputs and holding the outputs, only the model's own call may run code of the submission.
So this uses raw copies and torch's C methods, bound at import, with every Python override switched off.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from kevalcli.device.base import Device, Shared
from kevalcli.device.switches import tf32_in_use
from kevalcli.ipc.messages import Leaf, Ran, Run, Turn
from kevalcli.ipc.tensors import DTYPES, aligned, flatten, join_arguments, span_bytes, view_of
from kevalcli.program.calling import Program
from kevalcli.worker.fences import Fences

_Base = torch._C.TensorBase
_no_functions, _no_dispatch = torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch
_empty, _empty_strided, _equal = torch.empty, torch.empty_strided, torch.equal
_set_grad, _strided, _uint8 = torch._C._set_grad_enabled, torch.strided, torch.uint8
_layout, _dtype, _device, _nested = (vars(_Base)[name].__get__ for name in ("layout", "dtype", "device", "is_nested"))
_LARGE_BYTES = 1 << 20


class Bare(NamedTuple):
    call: Callable[[], Any]
    repeatable: Callable[[], bool]
    """After a call: whether its inputs are still valid. Other floating values are; other indices or shapes are not."""


class Caller:
    def __init__(self, device: Device, cold: bool) -> None:
        self._device = device
        self._stopwatch = device.stopwatch(cold)
        self._shared: Shared | None = None
        self._last: Run | None = None

    def attach(self, fd: int, size: int) -> None:
        if self._shared is not None:
            self._shared.close()
        self._shared = self._device.attach(fd, size)

    def run(self, model: Program, order: Run) -> Ran:
        self._last = order
        gc.disable()  # a collection would land in one sample or another
        try:
            if order.inspect:
                return self._inspect(model, order)
            occupied = self._occupy_other_places(order)
            readings = [self._call(model, turn, self._stage(turn, order.tight)) for turn in order.turns]
            del occupied
        finally:
            gc.enable()
        return Ran([r.kept for r in readings], [r.time_ms for r in readings], [r.host_ms for r in readings])

    def bare(self, model: Program) -> Bare:
        """A call on the last inputs, with nothing else around it."""
        assert self._last is not None
        turn = self._last.turns[-1]
        _set_grad(False)
        tensors = self._stage(turn, self._last.tight)

        def spoiled(tensor: torch.Tensor, leaf: Leaf) -> bool:
            if (tensor.shape, tensor.stride()) != (leaf.shape, leaf.strides):
                return True
            return not tensor.is_floating_point() and self._changed(tensor, leaf)

        call = model.bind(join_arguments(turn.tree, tensors))
        return Bare(call, lambda: not any(map(spoiled, tensors, turn.tensors)))

    def _inspect(self, model: Program, order: Run) -> Ran:
        (turn,) = order.turns
        tensors = self._stage(turn, order.tight)
        if order.fence:
            return self._fenced(model, turn, tensors, Fences(self._device, at_end=order.fence == "end"))
        with self._device.poisoned(order.poison):
            reading = self._call(model, turn, tensors)
        launch_error = self._device.launch_error()
        changed = not order.tight and any(map(self._changed, tensors, turn.tensors))
        if order.tight:
            self._device.trim()
        tf32 = tf32_in_use() if self._device.has_tf32 else ""
        ran_short = self._device.was_starved()
        return Ran([reading.kept], [reading.time_ms], [reading.host_ms], changed, launch_error, tf32, ran_short)

    def _fenced(self, model: Program, turn: Turn, tensors: list[torch.Tensor], fences: Fences) -> Ran:
        _set_grad(False)
        call = model.bind(join_arguments(turn.tree, [fences.moved(tensor) for tensor in tensors]))
        with fences:
            call()
        self._device.synchronize()
        return Ran([[]], [0], [0], wrote_outside=fences.overwritten())

    def _occupy_other_places(self, order: Run) -> list[torch.Tensor]:
        """Hold all but one of several blocks of each tensor's size, so that each round's tensors lie elsewhere.

        Short rounds stay where they are: a model may do work for each new address, such as capturing a graph.
        """
        places, first = self._device.places, order.turns[0]
        if order.tight or not 1 < places <= len(order.turns):
            return []
        sizes = [size for size in (*map(span_bytes, first.tensors), first.output_size) if size >= _LARGE_BYTES]
        with _no_functions(), _no_dispatch():
            where = self._device.torch_device
            blocks = [[_empty(size, dtype=_uint8, device=where) for _ in range(places)] for size in sizes]
        choices = first.random_seed
        for alike in blocks:
            choices, free = divmod(choices, places)
            del alike[free]
        return [block for alike in blocks for block in alike]

    def _call(self, model: Program, turn: Turn, tensors: list[torch.Tensor]) -> Any:
        _set_grad(False)
        call = model.bind(join_arguments(turn.tree, tensors))
        return self._stopwatch(call, functools.partial(self._deliver, turn))

    def _stage(self, turn: Turn, in_place: bool) -> list[torch.Tensor]:
        """New tensors for each call, as a real caller has: a model may keep them, or write to them."""
        assert self._shared is not None
        self._device.seed(turn.random_seed)
        with _no_functions(), _no_dispatch():
            if in_place:
                return [view_of(self._lent(leaf), leaf) for leaf in turn.tensors]
            where = self._device.torch_device
            tensors = [_empty_strided(t.shape, t.strides, dtype=DTYPES[t.dtype], device=where) for t in turn.tensors]
            for tensor, leaf in zip(tensors, turn.tensors, strict=True):
                self._device.copy(_Base.data_ptr(tensor), self._shared.address + (leaf.offset or 0), span_bytes(leaf))
        return tensors

    def _lent(self, leaf: Leaf) -> torch.Tensor:
        assert self._shared is not None
        return self._shared.view(leaf.offset or 0, span_bytes(leaf))

    def _changed(self, tensor: torch.Tensor, leaf: Leaf) -> bool:
        with _no_functions(), _no_dispatch():
            now = _empty(0, dtype=_uint8, device=_device(tensor)).set_(_Base.untyped_storage(tensor))
            return not _equal(now, self._lent(leaf))

    def _deliver(self, turn: Turn, output: Any) -> list[Leaf]:
        leaves, used = [], 0
        with _no_functions(), _no_dispatch():
            for path, kind, tensor in flatten(output):
                leaf = Leaf(path, kind) if tensor is None else self._put(Leaf(path, kind), tensor, turn, used)
                used += 0 if leaf.offset is None else aligned(span_bytes(leaf))
                leaves.append(leaf)
        return leaves

    def _put(self, leaf: Leaf, tensor: torch.Tensor, turn: Turn, offset: int) -> Leaf:
        assert self._shared is not None
        if _nested(tensor):
            return Leaf(leaf.path, "a nested tensor")
        if _layout(tensor) != _strided:
            tensor = _Base.to_dense(tensor)
        shape, dtype, where = tuple(_Base.size(tensor)), _dtype(tensor), _device(tensor)
        leaf = replace(leaf, dtype=str(dtype), device=where.type, shape=shape, strides=_Base.stride(tensor))
        size, address = _Base.numel(tensor) * dtype.itemsize, _Base.data_ptr(tensor)
        if size and not address:
            return Leaf(leaf.path, "a tensor with no memory of its own")
        if offset + size > turn.output_size:
            return leaf
        plain = where == self._device.torch_device and not (_Base.is_conj(tensor) or _Base.is_neg(tensor))
        if plain and span_bytes(leaf) <= size:
            self._device.copy(self._shared.address + turn.output_offset + offset, address, span_bytes(leaf))
        else:  # a view with gaps, or a value on the host
            leaf = replace(leaf, strides=_empty(shape, device="meta").stride())
            _Base.copy_(view_of(self._shared.view(turn.output_offset + offset, size), leaf), tensor)
        return replace(leaf, offset=offset)
