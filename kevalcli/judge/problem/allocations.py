"""`torch.empty` and its kin in a problem's code, whose results would differ from one run to the next."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kevalcli.ipc.tensors import as_bits
from kevalcli.program.models import has_values, is_arithmetic

_ALLOCATIONS = frozenset({"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"})
_RESIZES = frozenset({"resize_", "resize_as_"})


def is_unset(name: str, args: tuple[Any, ...], result: Any) -> bool:
    """Whether the torch function of this name gave memory that nothing has written. `new` takes sizes or values."""
    has_sizes = name == "new" and len(args) > 1 and all(isinstance(size, int | torch.Size) for size in args[1:])
    return (name in _ALLOCATIONS or has_sizes) and result.layout == torch.strided and not result.is_meta


class OnesForEmpty(TorchDispatchMode):
    """For `get_inputs`. With zeros, a kernel that adds to an output buffer without clearing it would pass.

    It watches operators, since `torch.Tensor(n, m)` and its typed kin call no torch function.
    """

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__.partition(".")[0]
        resizes = name in _RESIZES and args[0].layout == torch.strided and not args[0].is_meta
        before = _capacity(args[0]) if resizes else 0
        result = func(*args, **(kwargs or {}))
        if (resizes or is_unset(name, args, result)) and not result.is_quantized:
            unset = result.as_strided((_capacity(result) - before,), (1,), before) if resizes else result
            self._fill(unset.detach())
        return result

    def _fill(self, unset: torch.Tensor) -> None:
        as_bits(unset).fill_(1)


class _NanForEmpty(OnesForEmpty):
    def _fill(self, unset: torch.Tensor) -> None:
        if is_arithmetic(unset):
            unset.fill_(torch.nan)


def unset_weights(new_model: Callable[[], torch.nn.Module]) -> list[str]:
    """The parameters that a constructor allocates and does not write in full. It costs one more construction."""
    with _NanForEmpty():  # type: ignore[no-untyped-call]
        model = new_model()
    weights = ((name, one) for name, one in model.named_parameters() if has_values(one) and is_arithmetic(one))
    return [name for name, one in weights if one.isnan().any()]


def _capacity(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.itemsize
