"""One call's inputs: their seeds, and the changes that probes make to them."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kevalcli.ipc.tensors import as_bits, span
from kevalcli.judge.problem.domains import Domain

_SAMPLE = 1 << 16
_OWN_SCALES = (160, 224, 288)


class Call(NamedTuple):
    """Enough to draw the same inputs again."""

    seed: int
    change: str = ""
    timed: bool = False
    only: int | None = None
    """The position of the one input to change."""

    @property
    def random_seed(self) -> int:
        """For the model's own random numbers. The runner learns it, so it must not give `seed` away."""
        return derive(self.seed, "model")


def derive(seed: int, label: object) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{label}".encode()).digest()[:8], "big") >> 1


def trial_calls(seed: int, count: int) -> list[Call]:
    """The seeds that KernelBench uses, so that inputs drawn on the CPU are the same as its own."""
    generator = torch.Generator().manual_seed(seed)
    return [Call(int(torch.randint(0, 2**32 - 1, (1,), generator=generator))) for _ in range(count)]


def changed(inputs: list[Any], call: Call, domains: Mapping[int, Domain | None]) -> list[Any]:
    if call.change == "strided":
        return list(tree_map_only(torch.Tensor, _strided, inputs))
    rank = 0
    for position in range(len(inputs)) if call.change else ():
        domain = domains.get(position)
        if position in domains and domain is None:
            continue

        def change(tensor: torch.Tensor, domain: Domain | None = domain) -> torch.Tensor:
            nonlocal rank
            tensor, rank = CHANGES[call.change].apply(tensor, rank), rank + 1
            return domain.folded(tensor) if domain else tensor

        if call.only in (None, position):
            inputs[position] = tree_map_only(
                is_continuous, functools.partial(keeping_strides, change), inputs[position]
            )
    return inputs


def keeping_strides(change: Callable[[torch.Tensor], torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
    """Apply an elementwise `change` to the memory under a tensor, so that a slice or a broadcast stays one."""
    shape, strides = tensor.shape, tensor.stride()
    return change(tensor.as_strided((span(shape, strides),), (1,))).as_strided(shape, strides)


def continuous_positions(inputs: list[Any]) -> tuple[int, ...]:
    return tuple(position for position, tree in enumerate(inputs) if any(map(is_continuous, tree_leaves(tree))))


def versions(inputs: list[Any]) -> list[int]:
    """Counters that torch raises with each change in place, of values or of shape."""
    return [leaf._version for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor) and not leaf.is_inference()]


def sample_values(inputs: list[Any]) -> list[object]:
    """Equal for equal inputs, and far smaller."""
    leaves = (leaf for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor | int | float))
    return [
        _sample(as_bits(leaf.to_dense()).real).cpu().numpy().tobytes() if isinstance(leaf, torch.Tensor) else repr(leaf)
        for leaf in leaves
    ]


def is_continuous(leaf: Any) -> bool:
    """Indices, masks and labels are not, also where they are stored as floats."""
    if not isinstance(leaf, torch.Tensor) or not leaf.is_floating_point():
        return False
    if leaf.layout != torch.strided or leaf.element_size() < 2:
        return False
    sample = _sample(leaf)
    return not bool((sample == sample.round()).all())


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    return flat[:: max(1, flat.numel() // _SAMPLE) | 1].float()


def _signed(tensor: torch.Tensor, _: int) -> torch.Tensor:
    """About -3.7 to 3.2 for uniform inputs: off centre, so that sums do not cancel to nothing.

    The map is elementwise and keeps zeros, so triangular, diagonal and symmetric inputs stay so.
    """
    sample = _sample(tensor)
    sample = sample[(sample != 0) & sample.isfinite()]
    if sample.numel() < 2 or not float(sample.std()) > 0:
        return tensor
    mean, spread = float(sample.mean()), float(sample.std())
    return (tensor - (mean + spread / 8)).mul_(2 / spread).masked_fill_(tensor == 0, 0)


def _opposed(bit: int, share: float, tensor: torch.Tensor, rank: int) -> torch.Tensor:
    """All of one sign, which this bit of the input's rank decides. Products of two such inputs are far below zero."""
    return tensor.abs().mul_(_OWN_SCALES[rank % len(_OWN_SCALES)] * share * (-1 if rank >> bit & 1 else 1))


def _strided(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 0 or tensor.layout != torch.strided:
        return tensor
    bits = as_bits(tensor)
    if tensor.dim() > 1 and min(tensor.shape[-2:]) > 1:
        return bits.mT.contiguous().mT.view(tensor.dtype)
    return torch.stack([bits, torch.zeros_like(bits)], dim=-1)[..., 0].view(tensor.dtype)


class InputChange(NamedTuple):
    """A probe of other values. It is applied to each continuous input."""

    phrase: str
    """Completes "it fails ..."."""
    apply: Callable[[torch.Tensor, int], torch.Tensor]
    """Takes the values, and the tensor's rank among those that are changed."""
    least_inputs: int = 1
    """With fewer, it would show nothing that the others do not."""
    in_place_of: str = ""
    """It is tried only where this one does not apply, as when the reference overflows in fp16."""


CHANGES = {
    "signed": InputChange("with signed inputs", _signed),
    "large": InputChange("with inputs x100", lambda tensor, _: tensor * 100),
    # There exp() is zero in fp32.
    "negative": InputChange("with inputs below -120", lambda tensor, _: (tensor.abs() + (tensor != 0)).mul_(-120)),
    "tiny": InputChange("with inputs x0.001", lambda tensor, _: tensor * 1e-3),
    "opposed": InputChange("with large inputs of the signs + - + -", functools.partial(_opposed, 0, 1), 2),
    "opposed_mildly": InputChange(
        "with inputs of the signs + - + -", functools.partial(_opposed, 0, 1 / 8), 2, "opposed"
    ),
    "opposed_pairs": InputChange("with large inputs of the signs + + - -", functools.partial(_opposed, 1, 1), 3),
}
