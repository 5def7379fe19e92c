"""For one call, each tensor lies beside a guard page. The allocator's own neighbours would hide an access outside."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kevalcli.device.base import Device
from kevalcli.device.guard_pages import between_guard_pages
from kevalcli.ipc.tensors import span

_ALIGNMENT = 64
"""Enough for any vector load or tensor core. A read short of the guard page is harmless, and is not seen."""
_MOST_TENSORS = 32
_FILL = 0xA5


class GuardPages(TorchDispatchMode):
    def __init__(self, device: Device, at_end: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._device, self._at_end, self._room = device, at_end, device.memory.guarded_bytes()
        self._surroundings: list[tuple[torch.Tensor, torch.Tensor]] = []

    @contextlib.contextmanager
    def raised(self) -> Iterator[None]:
        """Within it, new tensors are moved too, whether Python or C++ asks for them.

        torch.compile would give up for good on each function that it met under a dispatch mode, so it stands aside.
        """
        with torch.compiler.set_stance("force_eager"), self:
            yield

    def moved(self, tensor: torch.Tensor) -> torch.Tensor:
        size = span(tensor.shape, tensor.stride()) * tensor.itemsize
        if not 0 < size <= self._room or len(self._surroundings) >= _MOST_TENSORS:
            return tensor
        self._room -= size
        pages = between_guard_pages(size, tensor.device).fill_(_FILL)
        start = (len(pages) - size) // _ALIGNMENT * _ALIGNMENT if self._at_end else 0
        self._device.copy(pages.data_ptr() + start, tensor.data_ptr(), size)
        self._device.synchronize()
        self._surroundings.append((pages[:start], pages[start + size :]))
        storage = pages.untyped_storage()[start : start + size]
        return tensor.new_empty(0).set_(storage, 0, tensor.shape, tensor.stride())

    def overwritten(self) -> bool:
        """Whether anything was written outside a tensor, short of the guard page. On the host, it loads no kernel."""
        return any(bool((part.cpu().numpy() != _FILL).any()) for parts in self._surroundings for part in parts)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not (self._is_plain(result) and len(self._surroundings) < _MOST_TENSORS):
            return result
        given = {leaf.untyped_storage().data_ptr() for leaf in tree_leaves((args, kwargs)) if self._is_plain(leaf)}
        if func.namespace != "aten" or result.untyped_storage().data_ptr() in given:
            return result
        self._device.synchronize()
        return self.moved(result)

    def _is_plain(self, value: Any) -> bool:
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.device != self._device.torch_device:
            return False
        return value.layout == torch.strided and not (value.is_nested or value.is_quantized or value.is_conj())
