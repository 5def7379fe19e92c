"""A robust-kbench kernel in the runner. It has no model of its own: the task's model calls it."""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


def with_forward(task: ModuleType, kernel: Callable[..., Any], init: Mapping[str, Any]) -> Any:
    model = task.Model(**init)
    model.forward = functools.partial(model.forward, fn=kernel)
    return model


def with_backward(task: ModuleType, kernel: Callable[..., Any], init: Mapping[str, Any]) -> Any:
    task.AutogradFunction.backward_fn = kernel
    return with_forward(task, task.AutogradFunction.apply, init)
