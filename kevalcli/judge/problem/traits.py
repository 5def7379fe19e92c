"""What a reference does beside returning its output, as seen in its first call."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from kevalcli.ipc.convention import Buffer, Writes
from kevalcli.ipc.tensors import Value, flatten, span
from kevalcli.judge.compare.tensors import alike, pairs
from kevalcli.judge.problem.gradients import input_title
from kevalcli.judge.problem.inputs import is_continuous
from kevalcli.judge.problem.reductions import Reductions
from kevalcli.judge.problem.variations import Variation, VariationMode
from kevalcli.program.models import fingerprint, has_values

_NormBase = nn.modules.batchnorm._NormBase


class Traits(NamedTuple):
    written_inputs: tuple[str, ...] = ()
    """The paths of those that it writes to or stores, and does not return."""
    written_buffers: tuple[str, ...] = ()
    allocates: bool = False
    """Whether it calls `torch.empty`, and so may leave part of an output unwritten."""
    rounds: bool = False
    """Whether it rounds to integers, fp8 or the like."""
    multiplies: bool = False
    """Whether it takes a matrix product or a convolution."""
    divides: bool = False
    input_eps: float = 0
    """The coarsest rounding of its continuous inputs, or 0 if it has none."""
    reductions: Reductions = Reductions()
    seeds_itself: bool = False
    """Whether only a seed of its own makes all its inputs the same. That seed is then ignored."""
    changes_inputs: bool = False
    """Whether it writes to any, such as a buffer that it then returns."""
    returned_inputs: tuple[tuple[int, str], ...] = ()
    """Each output that is an input which it has changed: the output's index, and the input's path."""
    stored_inputs: tuple[str, ...] = ()
    """The paths at which it puts a new tensor, in a list or dict that it was given."""
    in_fp64: bool = False
    """Whether its continuous inputs, and all that it computes from them, are fp64."""

    def kind_of(self, kind: str) -> str:
        """A Python float is otherwise held to fp32's tolerance."""
        return "double" if kind == "float" and self.in_fp64 else kind

    def with_kinds(self, values: Sequence[Value]) -> list[Value]:
        return [value._replace(kind=self.kind_of(value.kind)) for value in values]

    def writes(self, buffers: Mapping[str, Buffer], names: Sequence[str]) -> Writes:
        inputs = {path: input_title(path, names) for path in self.written_inputs}
        written = tuple(buffers[name] for name in self.written_buffers if name in buffers)
        return Writes(inputs, self.stored_inputs, written)


class TraitRecorder:
    """Made before a call, which then runs within `steps`."""

    def __init__(self, model: Any, inputs: list[Any]) -> None:
        self._model, self.mode = model, VariationMode(Variation())
        self._arguments, self._inputs = inputs, _tensors(inputs)
        self._eps = max((torch.finfo(t.dtype).eps for t in self._inputs.values() if is_continuous(t)), default=0)
        self._before = _marks(self._inputs), _marks(dict(_buffers(model)))

    def traits(self, outputs: Sequence[Value]) -> Traits:
        returned = [value.tensor for value in outputs if value.tensor is not None]

        def changed(before: dict[str, _Mark], tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
            now = _marks(tensors)
            return {name: tensors[name] for name in now if name in before and before[name].is_older(now[name])}

        def unreturned(tensors: Mapping[str, torch.Tensor]) -> tuple[str, ...]:
            return tuple(name for name in tensors if not any(_covers(one, tensors[name]) for one in returned))

        inputs, buffers = changed(self._before[0], self._inputs), changed(self._before[1], dict(_buffers(self._model)))
        stored = {path: one for path, one in _tensors(self._arguments).items() if one is not self._inputs.get(path)}
        same = tuple((i, path) for i, one in enumerate(outputs) for path in inputs if _is(one.tensor, inputs[path]))
        return Traits(
            written_inputs=unreturned(inputs | stored),
            written_buffers=unreturned(buffers),
            allocates=self.mode.allocates,
            rounds=self.mode.rounds,
            multiplies=self.mode.multiplies,
            divides=self.mode.divides,
            input_eps=self._eps,
            reductions=self.mode.reductions,
            changes_inputs=bool(inputs or stored),
            returned_inputs=same,
            stored_inputs=tuple(stored),
            in_fp64=self._eps == torch.finfo(torch.float64).eps and not self.mode.narrows,
        )


class _Mark(NamedTuple):
    shape: torch.Size
    version: int
    digest: int
    """Not every write raises the version: a batch norm's and a custom kernel's do not."""

    def is_older(self, other: "_Mark") -> bool:
        return self.shape == other.shape and self != other


def _tensors(inputs: list[Any]) -> dict[str, torch.Tensor]:
    found = {v.path: v.tensor for v in flatten(inputs) if v.kind == "tensor" and v.tensor is not None}
    return {path: tensor for path, tensor in found.items() if has_values(tensor)}


def _marks(tensors: Mapping[str, torch.Tensor]) -> dict[str, _Mark]:
    return {
        name: _Mark(tensor.shape, 0 if tensor.is_inference() else tensor._version, fingerprint("", tensor).digest)
        for name, tensor in tensors.items()
    }


def _covers(output: torch.Tensor, tensor: torch.Tensor) -> bool:
    same_start = has_values(output) and output.data_ptr() == tensor.data_ptr()
    return same_start and output.nbytes >= min(tensor.nbytes, span(tensor.shape, tensor.stride()) * tensor.itemsize)


def _is(output: torch.Tensor | None, tensor: torch.Tensor) -> bool:
    """Whether the two hold the same elements in the same order."""
    if output is None or not _covers(output, tensor) or (output.dtype, output.nbytes) != (tensor.dtype, tensor.nbytes):
        return False
    return output.is_set_to(tensor) or (output.is_contiguous() and tensor.is_contiguous())


def _buffers(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """Those that a checkpoint holds, with frozen parameters. A count of batches matters only without a momentum."""
    for prefix, module in model.named_modules() if isinstance(model, nn.Module) else ():
        frozen = {key: one for key, one in module._parameters.items() if one is not None and not one.requires_grad}
        for key, tensor in (module._buffers | frozen).items():
            is_idle = key == "num_batches_tracked" and isinstance(module, _NormBase) and module.momentum is not None
            if tensor is not None and has_values(tensor) and not (is_idle or key in module._non_persistent_buffers_set):
                yield f"{prefix}.{key}".removeprefix("."), tensor


def first_buffers(model: Any) -> dict[str, Buffer]:
    """Of a model that has not been called yet."""
    found = {}
    for name, tensor in _buffers(model):
        is_statistic = isinstance(model.get_submodule(name.rpartition(".")[0]), _NormBase) and tensor.numel()
        low, high = map(float, tensor.aminmax()) if is_statistic else (0, 1)
        found[name] = Buffer(fingerprint(name, tensor), low if low == high else None)
    return found


def unwritten(zeroed: torch.Tensor, marked: torch.Tensor) -> torch.Tensor:
    """Where an output still holds what `torch.empty` gave, which was bytes of 0 in one run and of 1 in the other."""
    return (_bytes(zeroed) == 0).all(-1) & (_bytes(marked) == 1).all(-1)


def leaves_unwritten(zeroed: Sequence[Value], marked: Sequence[Value] | None) -> bool:
    return bool(marked and alike(zeroed, marked) and any(unwritten(a, b).any() for _, a, b in pairs(zeroed, marked)))


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.resolve_conj().unsqueeze(-1).view(torch.uint8)
