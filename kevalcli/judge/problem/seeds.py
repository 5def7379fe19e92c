"""A problem that seeds itself gives every trial the same inputs, and so a stored answer would pass."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_SEEDERS = (
    (torch, "manual_seed"),
    (torch.random, "manual_seed"),
    (torch.cuda, "manual_seed"),
    (torch.cuda, "manual_seed_all"),
    (np.random, "seed"),
    (random, "seed"),
)


class _GlobalGenerator(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **{name: value for name, value in (kwargs or {}).items() if name != "generator"})


@contextlib.contextmanager
def without_own_seeds() -> Iterator[None]:
    """Within it, seeding does nothing, and torch draws from its global generator whichever it is given."""
    with contextlib.ExitStack() as stack:
        for module, name in _SEEDERS:
            stack.enter_context(mock.patch.object(module, name, lambda *_, **__: torch.default_generator))
        stack.enter_context(_GlobalGenerator())
        yield
