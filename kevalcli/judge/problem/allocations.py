"""`torch.empty` and its kin in a problem's code, whose results would differ from one run to the next."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kevalcli.ipc.tensors import as_bits

_ALLOCATIONS = frozenset({"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"})


def is_unset(name: str, args: tuple[Any, ...], result: Any) -> bool:
    """Whether the torch function of this name gave memory that nothing has written. `new` takes sizes or values."""
    has_sizes = name == "new" and len(args) > 1 and all(isinstance(size, int | torch.Size) for size in args[1:])
    return (name in _ALLOCATIONS or has_sizes) and result.layout == torch.strided and not result.is_meta


class OnesForEmpty(TorchFunctionMode):
    """For `get_inputs`. With zeros, a kernel that adds to an output buffer without clearing it would pass."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if is_unset(getattr(func, "__name__", ""), args, result) and not result.is_quantized:
            as_bits(result.detach()).fill_(1)
        return result
