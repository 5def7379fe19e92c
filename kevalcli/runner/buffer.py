"""The runner's end of the exchange buffer.

Between handing over the inputs and holding the outputs, only the model's own call may run code of the submission.
So this uses raw copies and torch's C methods, bound at import, with every Python override switched off.
"""

from collections.abc import Callable
from typing import Any

import torch
from msgspec.structs import replace

from kevalcli.device.base import Device, Shared
from kevalcli.ipc.messages import CallLayout, Leaf
from kevalcli.ipc.tensors import DTYPES, aligned, flatten, span_bytes, storage_bytes, view_of

_Base = torch._C.TensorBase
_no_functions, _no_dispatch = torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch
_empty, _empty_strided, _equal = torch.empty, torch.empty_strided, torch.equal
_strided = torch.strided
_layout, _dtype, _device, _nested = (vars(_Base)[name].__get__ for name in ("layout", "dtype", "device", "is_nested"))

_Copy = Callable[[int, int, int], None]


class ExchangeBuffer:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._shared: Shared | None = None

    @property
    def shared(self) -> Shared:
        assert self._shared is not None
        return self._shared

    def attach(self, fd: int, size: int) -> None:
        if self._shared is not None:
            self._shared.close()
        self._shared = self._device.attach(fd, size)

    def stage(self, layout: CallLayout, in_place: bool) -> list[torch.Tensor]:
        """New tensors for each call, as a real caller has: a model may keep them, or write to them."""
        tensors = self.allocate(layout, in_place)
        if not in_place:
            self.fill(layout, tensors)
        return tensors

    def allocate(self, layout: CallLayout, in_place: bool) -> list[torch.Tensor]:
        self._device.seed(layout.random_seed)
        with _no_functions(), _no_dispatch():
            if in_place:
                return [view_of(self._given(leaf), leaf) for leaf in layout.tensors]
            where = self._device.torch_device
            return [_empty_strided(t.shape, t.strides, dtype=DTYPES[t.dtype], device=where) for t in layout.tensors]

    def fill(self, layout: CallLayout, tensors: list[torch.Tensor]) -> None:
        with _no_functions(), _no_dispatch():
            for tensor, leaf in zip(tensors, layout.tensors, strict=True):
                self._device.copy(_Base.data_ptr(tensor), self.shared.address + (leaf.offset or 0), span_bytes(leaf))

    def is_changed(self, tensor: torch.Tensor, leaf: Leaf) -> bool:
        with _no_functions(), _no_dispatch():
            return not _equal(storage_bytes(tensor), self._given(leaf))

    def hand_back(self, layout: CallLayout, tensors: list[torch.Tensor]) -> None:
        """A comparison here would cost each runner 60 ms, for CUDA to load torch's kernels."""
        with _no_functions(), _no_dispatch():
            for tensor, leaf in zip(tensors, layout.tensors, strict=True):
                now = storage_bytes(tensor)[: span_bytes(leaf)]
                _Base.copy_(self._given(leaf)[: len(now)], now)
        self._device.synchronize()

    def deliver(self, layout: CallLayout, output: Any) -> list[Leaf]:
        return self._walk(layout, output, self._device.copy)

    def locate(self, layout: CallLayout, output: Any) -> tuple[list[Leaf], list[tuple[int, int]]]:
        """The leaves that `deliver` would give, and the address and size of each that is plain device memory."""
        spans: list[tuple[int, int]] = []
        return self._walk(layout, output, lambda _, address, size: spans.append((address, size))), spans

    def _given(self, leaf: Leaf) -> torch.Tensor:
        return self.shared.view(leaf.offset or 0, span_bytes(leaf))

    def _walk(self, layout: CallLayout, output: Any, copy: _Copy) -> list[Leaf]:
        leaves, used = [], 0
        with _no_functions(), _no_dispatch():
            for path, kind, tensor in flatten(output):
                leaf = Leaf(path, kind) if tensor is None else self._put(Leaf(path, kind), tensor, layout, used, copy)
                used += 0 if leaf.offset is None else aligned(span_bytes(leaf))
                leaves.append(leaf)
        return leaves

    def _put(self, leaf: Leaf, tensor: torch.Tensor, layout: CallLayout, offset: int, copy: _Copy) -> Leaf:
        if _nested(tensor):
            return Leaf(leaf.path, "a nested tensor")
        if _layout(tensor) != _strided:
            tensor, copy = _Base.to_dense(tensor), self._device.copy
        shape, dtype, where = tuple(_Base.size(tensor)), _dtype(tensor), _device(tensor)
        leaf = replace(leaf, dtype=str(dtype), device=where.type, shape=shape, strides=_Base.stride(tensor))
        size, address = _Base.numel(tensor) * dtype.itemsize, _Base.data_ptr(tensor)
        if size and not address:
            return Leaf(leaf.path, "a tensor with no memory of its own")
        if offset + size > layout.output_size:
            return leaf
        plain = where == self._device.torch_device and not (_Base.is_conj(tensor) or _Base.is_neg(tensor))
        if plain and span_bytes(leaf) <= size:
            copy(self.shared.address + layout.output_offset + offset, address, span_bytes(leaf))
        else:  # a view with gaps, or a value on the host
            leaf = replace(leaf, strides=_empty(shape, device="meta").stride())
            _Base.copy_(view_of(self.shared.view(layout.output_offset + offset, size), leaf), tensor)
        return replace(leaf, offset=offset)
