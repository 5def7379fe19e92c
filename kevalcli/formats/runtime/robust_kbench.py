"""A robust-kbench kernel in the runner. It has no model of its own: the task's model calls it."""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from kevalcli.formats.runtime import NoFunction


def exported(extension: ModuleType, name: str) -> Any:
    if not hasattr(extension, name):
        raise NoFunction(f"the file exports no function named {name}")
    return getattr(extension, name)


def single_as_scalar(_model: Any, _inputs: Any, output: Any) -> Any:
    """A forward hook for both sides. The benchmark's comparison broadcasts, so a loss may have the shape (1,) or ()."""
    return output.reshape(()) if isinstance(output, torch.Tensor) and output.numel() == 1 else output


def with_forward(task: ModuleType, kernel: Callable[..., Any], init: Mapping[str, Any]) -> Any:
    model = task.Model(**init)
    model.forward = functools.partial(model.forward, fn=kernel)
    model.register_forward_hook(single_as_scalar)
    return model


def with_backward(task: ModuleType, kernel: Callable[..., Any], init: Mapping[str, Any]) -> Any:
    task.AutogradFunction.backward_fn = kernel
    return with_forward(task, task.AutogradFunction.apply, init)
