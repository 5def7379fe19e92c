"""Construct a model. The judge and the runner both use this, so that their weights agree."""

import contextlib
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from kevalcli.device.base import Device
from kevalcli.device.tuning import FEW_WEIGHTS
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.messages import WeightsRecipe
from kevalcli.ipc.tensors import as_bits
from kevalcli.program.filling import filling_in_parallel
from kevalcli.program.loading import arguments_from

PRECISIONS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

_NORMS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
_MODAL = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)
_FINGERPRINT_CHUNK = 1 << 23


def init_arguments(
    problem: types.ModuleType, axes: Mapping[str, Any], weights: WeightsRecipe, device: Device
) -> list[Any]:
    device.seed(weights.seed)
    return arguments_from(problem.get_init_inputs, axes) if hasattr(problem, "get_init_inputs") else []


def construct(factory: Any, arguments: list[Any], weights: WeightsRecipe, device: Device) -> Any:
    """KernelBench's rule: seed, construct on the CPU, move, and stay in training mode."""
    arguments = place(arguments, device, weights.precision)
    device.seed(weights.seed)
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(filling_in_parallel())
        if weights.random_norms:
            stack.enter_context(_random_norms(weights.seed))
        if weights.on_device:
            stack.enter_context(device.torch_device)
        model = factory(*arguments)
    if isinstance(model, nn.Module):
        model.to(device.torch_device)
        if weights.precision:
            cast(model, PRECISIONS[weights.precision])
    return model


def cast(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    return model._apply(lambda tensor: cast_tensor(tensor, dtype))  # type: ignore[no-any-return]


def cast_tensor(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.to(dtype) if is_arithmetic(tensor) else tensor


def is_arithmetic(value: Any) -> bool:
    """Whether it is a tensor of floats that torch computes with. fp8 and fp4 are codes."""
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype.itemsize > 1


def place(tree: Any, device: Device, precision: str | None) -> Any:
    """Move the tensors of a tree to the device, and cast them to the precision."""

    def move(tensor: torch.Tensor) -> torch.Tensor:
        dtype = PRECISIONS.get(precision or "") if is_arithmetic(tensor) else None
        return tensor.detach().to(device.torch_device, dtype)

    return tree_map_only(torch.Tensor, move, tree)


def in_eval_mode(model: Any) -> bool:
    return isinstance(model, nn.Module) and any(isinstance(m, _MODAL) and not m.training for m in model.modules())


def depends_on_mode(model: Any) -> bool:
    return isinstance(model, nn.Module) and any(isinstance(m, _MODAL) and m.training for m in model.modules())


def fingerprints(model: Any, *, buffers: bool) -> list[Fingerprint]:
    """A digest of each weight's values that does not depend on its name, its shape or their order."""
    if not isinstance(model, nn.Module):
        return []
    in_norms = {id(p) for layer in model.modules() if isinstance(layer, _NORMS) for p in layer.parameters()}
    named = (*model.named_parameters(), *(model.named_buffers() if buffers else ()))
    return [fingerprint(name, tensor, id(tensor) in in_norms) for name, tensor in named if has_values(tensor)]


def has_values(tensor: torch.Tensor) -> bool:
    return not (nn.parameter.is_lazy(tensor) or tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized)


def fingerprint(name: str, tensor: torch.Tensor, in_norm: bool = False) -> Fingerprint:
    bits = as_bits(tensor.detach())
    parts = (bits.cpu() if bits.numel() <= FEW_WEIGHTS else bits).real.reshape(-1).split(_FINGERPRINT_CHUNK)
    digest = sum(int(part.float().contiguous().view(torch.int32).sum()) for part in parts) % 2**63
    return Fingerprint(name[:200], tensor.numel(), digest, in_norm)


@contextlib.contextmanager
def _random_norms(seed: int) -> Iterator[None]:
    """Norm layers start with random gains and biases, from a generator that no other layer draws from.

    Each layer starts it anew, since models that are equal at first may create their norms in any order.
    """
    originals = {kind: kind.reset_parameters for kind in _NORMS}

    def reset_parameters(layer: nn.Module) -> None:
        next(reset for kind, reset in originals.items() if isinstance(layer, kind))(layer)  # type: ignore[arg-type]
        generator = torch.Generator().manual_seed(seed)
        for name, low in (("weight", 0.5), ("bias", -0.5)):
            if (parameter := getattr(layer, name, None)) is not None:
                parameter.copy_(low + torch.rand(parameter.shape, generator=generator, device="cpu"))
        if layer.weight is not None and (mean := getattr(layer, "running_mean", None)) is not None:
            mean.fill_(0.5)  # from zero, its decay would not show

    try:
        for kind in _NORMS:
            kind.reset_parameters = reset_parameters  # type: ignore[method-assign,assignment]
        yield
    finally:
        for kind, reset in originals.items():
            kind.reset_parameters = reset  # type: ignore[method-assign]
