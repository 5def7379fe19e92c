"""Calling conventions. A backward pass is one: both sides become f(inputs, upstream) -> (output, gradients)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.backends.cuda import matmul
from torch.utils._pytree import tree_map

from kevalcli.ipc.convention import Backward, Convention, Fingerprint
from kevalcli.ipc.tensors import Labelled, flatten
from kevalcli.program.models import PRECISIONS, fingerprints
from kevalcli.program.writes import WrittenTensors


class NoGradient(Exception):
    """An output that the reference can differentiate is cut off from the inputs."""


class Program:
    """A model with the way to call it."""

    def __init__(self, model: Any, convention: Convention, parameters: Sequence[torch.Tensor | None]) -> None:
        """`parameters` are the model's own, for each of those whose gradient the convention asks for."""
        self.convention, self._model, self._parameters = convention, model, parameters
        self._writes = WrittenTensors(model, convention.writes) if convention.writes else None

    def bind(self, arguments: list[Any], timed: bool = False) -> Callable[[], Any]:
        """One call, with all done beforehand that is no part of its time."""
        if self.convention == _PLAIN:
            return functools.partial(self._model, *arguments)
        # The inputs are there and no clock runs yet, so no override of the submission's may run either.
        with _no_functions(), _no_dispatch():
            call = self._bound(arguments)
            if self.convention.precision:
                call = functools.partial(_at_precision, call, self.convention.precision)
            if self._writes is None:
                return call
            if not timed:
                self._writes.reset()
            return functools.partial(_with_writes, call, self._writes.reader(arguments, timed))

    def _bound(self, arguments: list[Any]) -> Callable[[], Any]:
        inputs = _tensors_of(arguments)
        for path in self.convention.requires_grad:
            _requires_grad(inputs[path])
        if (backward := self.convention.backward) is None:
            return functools.partial(self._model, *arguments)
        *arguments, upstream = arguments
        targets = {label: inputs[path] for path, label in backward.inputs.items()} | {
            f"the gradient of the parameter {wanted.name}": own
            for wanted, own in zip(backward.parameters, self._parameters, strict=True)
        }

        forward = functools.partial(self._model, *arguments)
        if backward.aliased:
            forward = functools.partial(on_aliases, self._model, arguments, [inputs[path] for path in backward.aliased])
        return functools.partial(_differentiate, forward, backward, upstream, targets)


_PLAIN = Convention()
_no_functions, _no_dispatch = torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch
_requires_grad = torch._C.TensorBase.requires_grad_


class _Alias(torch.autograd.Function):
    """The same memory, as a tensor that is no leaf and no view of one."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def on_aliases(model: Any, arguments: list[Any], tensors: Sequence[torch.Tensor]) -> Any:
    """A call with a tensor that may be written to in place of each of these."""
    aliases = [_Alias.apply(tensor) for tensor in tensors]
    try:
        return model(*_swapped(arguments, dict(zip(map(id, tensors), aliases, strict=True))))
    finally:
        _swapped(arguments, dict(zip(map(id, aliases), tensors, strict=True)))


def _swapped(tree: Any, swaps: dict[int, torch.Tensor]) -> Any:
    """Lists and dicts change in place, since what a model stores in them is part of its result."""
    if isinstance(tree, tuple):
        return tree_map(lambda one: _swapped(one, swaps), tree, is_leaf=lambda one: one is not tree)
    for key in [*tree] if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        tree[key] = _swapped(tree[key], swaps)
    return swaps.get(id(tree), tree)


def _with_writes(call: Callable[[], Any], read: Callable[[], Labelled]) -> Labelled:
    result = call()
    return Labelled([*(result if type(result) is Labelled else [("", result)]), *read()])


def _at_precision(call: Callable[[], Any], precision: str) -> Any:
    """As a user of PyTorch gets that precision in one line."""
    if precision != "tf32":
        with torch.autocast("cuda" if torch.cuda.is_initialized() else "cpu", PRECISIONS[precision]):
            return call()
    before, matmul.allow_tf32 = matmul.allow_tf32, True
    try:
        return call()
    finally:
        matmul.allow_tf32 = before


def _differentiate(
    forward: Callable[[], Any],
    backward: Backward,
    upstream: list[torch.Tensor],
    targets: dict[str, torch.Tensor | None],
) -> Labelled:
    # Autograd's own thread would add its waking to the time of a short call.
    with torch.enable_grad(), torch.autograd.set_multithreading_enabled(False):
        output = forward()
        tensors = _tensors_of(output)
        outputs = [tensors.get(path) for path in backward.outputs]
        if any(got is None or got.shape != seed.shape for got, seed in zip(outputs, upstream, strict=True)):
            return Labelled([("", output)])  # the judge says what is wrong with its form
        for path in backward.outputs:
            if not tensors[path].requires_grad:
                raise NoGradient(f"output{path}")
        reached = {label: t for label, t in targets.items() if t is not None and t.requires_grad}
        found = torch.autograd.grad(outputs, list(reached.values()), upstream, allow_unused=True) if reached else ()  # type: ignore[arg-type]
    gradients = dict(zip(reached, found, strict=True))
    return Labelled([("", output), *((label, gradients.get(label)) for label in targets)])


def matching_parameters(model: Any, convention: Convention) -> list[torch.Tensor | None]:
    """A submission's parameter for each of the reference's: the one with the same values, whatever its name.

    Among several, as with two norm layers' gains, the same name wins, and then the earlier one.
    """
    wanted = convention.backward.parameters if convention.backward else ()
    if not wanted or not isinstance(model, nn.Module):
        return [None] * len(wanted)
    free = {found.name: found for found in fingerprints(model, buffers=False)}
    names: dict[str, str | None] = {w.name: free.pop(w.name).name for w in wanted if _same(free.get(w.name), w)}
    for one in wanted:
        if one.name not in names:
            names[one.name] = name = next((name for name, found in free.items() if _same(found, one)), None)
            free.pop(name or "", None)
    own: dict[str | None, torch.Tensor] = dict(model.named_parameters())
    return [own.get(names[one.name]) for one in wanted]


def _same(found: Fingerprint | None, wanted: Fingerprint) -> bool:
    return found is not None and (found.count, found.digest) == (wanted.count, wanted.digest)


def _tensors_of(tree: Any) -> dict[str, torch.Tensor]:
    return {path: tensor for path, kind, tensor in flatten(tree) if kind == "tensor" and tensor is not None}
