"""What a model holds between calls. State can take many calls to show in the output, but it changes with each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True)
class _Seen:
    identity: int
    version: int
    tensor: torch.Tensor = field(compare=False)
    """Held, so that no later tensor gets its id."""


def state_of(model: Any) -> list[object]:
    """Equal before and after a call that changed no attribute, parameter or buffer."""
    if not isinstance(model, nn.Module):
        return []
    # In training mode a norm layer's running statistics never reach its output.
    modules = (m for m in model.modules() if not (isinstance(m, nn.modules.batchnorm._NormBase) and m.training))
    return [(name, _mark(value)) for module in modules for name, value in _held(module)]


def is_lazy(model: Any) -> bool:
    return isinstance(model, nn.Module) and any(map(nn.parameter.is_lazy, model.parameters()))


def _held(module: nn.Module) -> Iterator[tuple[str, Any]]:
    yield from vars(module).items()
    yield from module._parameters.items()
    yield from module._buffers.items()


def _mark(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        if nn.parameter.is_lazy(value):
            return "lazy"
        return _Seen(id(value), value.is_inference() or value._version, value)
    if isinstance(value, list | dict | set):
        return len(value)
    return repr(value) if isinstance(value, int | float | str) else None
