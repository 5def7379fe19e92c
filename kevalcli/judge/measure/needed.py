"""The bytes that any right kernel has to move. An input counts only if the reference's result depends on all of it."""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from kevalcli.ipc.tensors import flatten, is_returned
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.program.models import is_arithmetic

_ELEMENTS = 12
"""If all of these matter, then most likely over three quarters of the input do."""
_LEAST_SHARE = 0.1
_MOVED = 0.01
"""The relative change from which an element counts as read."""
_CALL = Call(0, timed=True)


def needed_bytes(reference: Reference) -> int:
    inputs = _tensors(reference.draw(_CALL))
    sizes = [tensor.nbytes if is_arithmetic(tensor) else 0 for tensor in inputs]
    del inputs
    new_bytes, usual = reference.observe(_CALL, _result)
    if reference.behaviour.random or reference.behaviour.stateful:
        return new_bytes
    large = [index for index, size in enumerate(sizes) if size > _LEAST_SHARE * sum(sizes)]
    return new_bytes + sum(sizes[i] for i in large if all(_matters(reference, i, usual) for _ in range(_ELEMENTS)))


def _matters(reference: Reference, index: int, usual: list[float]) -> bool:
    """Whether a huge value in one element, chosen at random, moves the result. A zero may be one by design."""

    def changed(inputs: list[Any], call: Callable[[], Any]) -> bool:
        tensor = _tensors(inputs)[index].detach()
        place = tuple(random.SystemRandom().randrange(size) for size in tensor.shape)
        if tensor[place] == 0:
            return False
        tensor[place] = torch.finfo(tensor.dtype).max / 4
        now = _result(inputs, call)[1]
        return len(now) != len(usual) or not torch.tensor(now).allclose(torch.tensor(usual), _MOVED, equal_nan=True)

    return reference.observe(_CALL, changed)


def _result(inputs: list[Any], call: Callable[[], Any]) -> tuple[int, list[float]]:
    """The bytes of the outputs that have memory of their own, and the largest size in each output."""
    given = {tensor.untyped_storage().data_ptr() for tensor in _tensors(inputs)}
    outputs = _tensors([value.tensor for value in flatten(call()) if is_returned(value.path)])
    stored = {tensor.untyped_storage().data_ptr(): tensor for tensor in outputs}
    new = sum(min(t.nbytes, t.untyped_storage().nbytes()) for address, t in stored.items() if address not in given)
    extremes = [tensor.aminmax() for tensor in outputs if is_arithmetic(tensor)]
    return new, [max(-float(least), float(most)) for least, most in extremes]


def _tensors(tree: Any) -> list[torch.Tensor]:
    leaves = (leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor))
    return [leaf for leaf in leaves if leaf.layout == torch.strided and leaf.numel()]
