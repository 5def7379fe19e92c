"""Which gradients a problem has, found by differentiating its reference once."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from kevalcli.ipc.convention import Backward, Convention
from kevalcli.ipc.tensors import flatten
from kevalcli.judge.compare.dtypes import is_code
from kevalcli.program.calling import on_aliases
from kevalcli.program.models import fingerprints


class Upstream(NamedTuple):
    """The form of one output's upstream gradient."""

    shape: torch.Size
    dtype: torch.dtype


def backward_convention(
    model: Any, inputs: list[Any], marked: Sequence[str], names: Sequence[str]
) -> tuple[Convention, list[Upstream]] | None:
    """For the inputs that the problem `marked` as requiring a gradient, or else all floating ones, and the parameters.

    What the reference's output does not depend on is left out. None if that is everything.
    """
    tensors = {path: tensor for path, kind, tensor in flatten(inputs) if kind == "tensor" and tensor is not None}
    versions = {path: tensor._version for path, tensor in tensors.items() if not is_code(tensor.dtype)}
    paths = marked or [*versions]
    targets = {path: tensors[path].requires_grad_() for path in paths}
    with torch.enable_grad():
        values = flatten(on_aliases(model, inputs, [tensors[path] for path in versions]))
        outputs = {v.path: v.tensor for v in values if v.tensor is not None and v.tensor.requires_grad}
        if not outputs:
            return None
        parameters = dict(model.named_parameters()) if isinstance(model, nn.Module) else {}
        targets |= {name: parameter for name, parameter in parameters.items() if parameter.requires_grad}
        ones = [torch.ones_like(output) for output in outputs.values()]
        gradients = torch.autograd.grad(list(outputs.values()), list(targets.values()), ones, allow_unused=True)
    reached = {name for name, gradient in zip(targets, gradients, strict=True) if gradient is not None}
    backward = Backward(
        outputs=tuple(outputs),
        inputs={path: f"the gradient of {input_title(path, names)}" for path in paths if path in reached},
        parameters=tuple(found for found in fingerprints(model, buffers=False) if found.name in reached),
        aliased=tuple(path for path, version in versions.items() if tensors[path]._version != version),
    )
    upstream = [Upstream(output.shape, output.dtype) for output in outputs.values()]
    return Convention(tuple(backward.inputs), backward), upstream


def input_title(path: str, names: Sequence[str]) -> str:
    """What a message calls the input at this path."""
    position, inside = re.findall(r"\[(\d+)\](.*)", path)[0]
    name = f" ({names[int(position)]}{inside})" if int(position) < len(names) else inside
    return f"input {position}{name}"
