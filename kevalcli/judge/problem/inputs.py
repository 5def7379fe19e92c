"""One call's inputs: their seeds, and the changes that probes make to them."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from kevalcli.ipc.tensors import as_bits, copy_of, span
from kevalcli.judge.problem.domains import Domain
from kevalcli.judge.problem.patterns import SHRINKINGS, add_offset, add_spikes, align_rows, is_free, shrink

_SUBSET = 1 << 16
_OFF_CENTRE = 1 / 8
"""How far the middle of signed inputs lies from zero, as a share of their spread."""
_OWN_SCALES = (160, 224, 288)
_PATTERNS: dict[str, Callable[[torch.Tensor, int, Domain | None], None]] = {
    "spikes": add_spikes,
    "offset": add_offset,
    "aligned": align_rows,
    **{name: functools.partial(shrink, factor) for name, factor in SHRINKINGS.items()},
}
"""Changes to the data of a reduction, which may depend on an element's place as those in `CHANGES` may not."""

_Change = Callable[[torch.Tensor], torch.Tensor]
_Parts = Callable[[torch.Tensor], Sequence[torch.Tensor]]


class Call(NamedTuple):
    """Enough to draw the same inputs again."""

    seed: int
    change: str = ""
    timed: bool = False
    only: int | None = None
    """The position of the one input to change."""
    length: int = 0
    """For `spikes`: how many elements the reference reduces."""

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
    if call.change in _PATTERNS:
        return _patterned(inputs, call, domains)
    ordinal = 0
    for position in range(len(inputs)) if call.change else ():
        domain = domains.get(position)
        if position in domains and domain is None:
            continue

        def change(tensor: torch.Tensor, domain: Domain | None = domain) -> torch.Tensor:
            nonlocal ordinal
            tensor, ordinal = CHANGES[call.change].apply(tensor, ordinal), ordinal + 1
            return domain.folded(tensor) if domain else tensor

        if call.only in (None, position):
            apply = functools.partial(_applied, CHANGES[call.change].parts, functools.partial(saturating, change))
            inputs[position] = tree_map_only(is_changeable, apply, inputs[position])
    return inputs


def _patterned(inputs: list[Any], call: Call, domains: Mapping[int, Domain | None]) -> list[Any]:
    """Only the largest tensors are data. Gains and biases stay as they are."""
    most = max((leaf.numel() for leaf in tree_leaves(inputs) if is_continuous(leaf)), default=0)
    pattern = functools.partial(add_spikes, length=call.length) if call.change == "spikes" else _PATTERNS[call.change]
    ordinal = 0

    def change(domain: Domain | None, tensor: torch.Tensor) -> torch.Tensor:
        nonlocal ordinal
        if tensor.numel() == most and is_free(tensor):
            tensor = keeping_strides(copy_of, tensor)
            pattern(tensor, ordinal, domain)
            ordinal += 1
        return tensor

    for position, tree in enumerate(inputs):
        if domains.get(position, True) and call.only in (None, position):
            inputs[position] = tree_map_only(is_continuous, functools.partial(change, domains.get(position)), tree)
    return inputs


def _applied(parts: _Parts | None, change: _Change, tensor: torch.Tensor) -> torch.Tensor:
    if parts is None:
        return keeping_strides(change, tensor)
    tensor = keeping_strides(copy_of, tensor)
    for part in parts(tensor):
        part.copy_(change(part))
    return tensor


def saturating(change: _Change, tensor: torch.Tensor) -> torch.Tensor:
    """torch cannot compute in fp8, and its cast to fp8 makes NaN of what is too large."""
    if tensor.element_size() > 1:
        return change(tensor)
    most = torch.finfo(tensor.dtype).max
    return change(tensor.float()).clamp_(-most, most).to(tensor.dtype)


def keeping_strides(change: _Change, tensor: torch.Tensor) -> torch.Tensor:
    """Apply an elementwise `change` to the memory under a tensor, so that a slice or a broadcast stays one."""
    shape, strides = tensor.shape, tensor.stride()
    return change(tensor.as_strided((span(shape, strides),), (1,))).as_strided(shape, strides)


def separated(inputs: list[Any]) -> list[Any]:
    """Each tensor in memory of its own, as a submission gets it, so that a write to one shows in no other."""
    seen: set[int] = set()

    def own(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            return tensor
        if (address := tensor.untyped_storage().data_ptr()) in seen:
            return keeping_strides(copy_of, tensor)
        seen.add(address)
        return tensor

    return list(tree_map_only(torch.Tensor, own, inputs))


def changeable_dims(inputs: list[Any]) -> dict[int, list[int]]:
    """By position, the number of axes of each of an input's tensors that probes can change."""
    dims = ([leaf.dim() for leaf in tree_leaves(tree) if is_changeable(leaf)] for tree in inputs)
    return {position: found for position, found in enumerate(dims) if found}


def versions(inputs: list[Any]) -> list[int]:
    """Counters that torch raises with each change in place, of values or of shape."""
    return [leaf._version for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor) and not leaf.is_inference()]


def subset_values(inputs: list[Any]) -> list[object]:
    """Equal for equal inputs, and far smaller."""
    leaves = (leaf for leaf in tree_leaves(inputs) if isinstance(leaf, torch.Tensor | int | float))
    return [
        _subset(as_bits(leaf.to_dense()).real).cpu().numpy().tobytes() if isinstance(leaf, torch.Tensor) else repr(leaf)
        for leaf in leaves
    ]


def is_continuous(leaf: Any) -> bool:
    """Whether rounding can have left it a little off. A value in fp8 is a code."""
    return is_changeable(leaf) and leaf.element_size() > 1


def is_changeable(leaf: Any) -> bool:
    """Indices, masks and labels are not, also where they are stored as floats. Nor are fp4 and bare exponents."""
    if not isinstance(leaf, torch.Tensor) or not leaf.is_floating_point() or leaf.layout != torch.strided:
        return False
    if leaf.element_size() == 1 and not str(leaf.dtype).startswith(("torch.float8_e4", "torch.float8_e5")):
        return False
    subset = _subset(leaf)
    return not bool((subset == subset.round()).all())


def _subset(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    return flat[:: max(1, flat.numel() // _SUBSET) | 1].float()


def _signed(tensor: torch.Tensor, _: int) -> torch.Tensor:
    """About -3.7 to 3.2 for uniform inputs: off centre, so that sums do not cancel to nothing.

    The map is elementwise and keeps zeros, so triangular, diagonal and symmetric inputs stay so.
    """
    subset = _subset(tensor)
    subset = subset[(subset != 0) & subset.isfinite()]
    if subset.numel() < 2 or not float(subset.std()) > 0:
        return tensor
    mean, spread = float(subset.mean()), float(subset.std())
    return (tensor - (mean + _OFF_CENTRE * spread)).mul_(2 / spread).masked_fill_(tensor == 0, 0)


def _opposed(bit: int, share: float, tensor: torch.Tensor, ordinal: int) -> torch.Tensor:
    """All of one sign, which this bit of its ordinal decides. Products of two such inputs are far below zero."""
    return tensor.abs().mul_(_OWN_SCALES[ordinal % len(_OWN_SCALES)] * share * (-1 if ordinal >> bit & 1 else 1))


def _matrices(tensor: torch.Tensor) -> Sequence[torch.Tensor]:
    return [tensor] * (tensor.dim() > 1)


def _thirds(tensor: torch.Tensor) -> Sequence[torch.Tensor]:
    """As queries, keys and values are packed: along an axis of three, or else side by side."""
    return tensor.tensor_split(3, tensor.shape.index(3) if 3 in tensor.shape else -1) if tensor.dim() > 1 else ()


def _below(level: int, tensor: torch.Tensor, _: int) -> torch.Tensor:
    lowered = (tensor.abs() + (tensor != 0)).mul_(-level).clamp_(min=torch.finfo(tensor.dtype).min / 2)
    return lowered.masked_fill_(tensor.isinf(), -torch.inf)


class Features(NamedTuple):
    """What decides whether a probe suits a problem."""

    dims: Sequence[int]
    """The number of axes of each tensor that probes can change."""
    has_weights: bool
    multiplies: bool
    takes_maximum: bool


def _has_vectors_and_matrices(problem: Features) -> bool:
    return min(problem.dims) <= 1 < max(problem.dims)


def _multiplies_one_input(problem: Features) -> bool:
    return problem.multiplies and not problem.has_weights and sum(dim > 1 for dim in problem.dims) == 1


def _strided(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 0 or tensor.layout != torch.strided:
        return tensor
    bits = as_bits(tensor)
    if tensor.dim() > 1 and min(tensor.shape[-2:]) > 1:
        return bits.mT.contiguous().mT.view(tensor.dtype)
    return torch.stack([bits, torch.zeros_like(bits)], dim=-1)[..., 0].view(tensor.dtype)


class InputChange(NamedTuple):
    """A probe of other values. It is applied to each changeable input."""

    phrase: str
    """Completes "it fails ..."."""
    apply: Callable[[torch.Tensor, int], torch.Tensor]
    """Takes the values, and the tensor's ordinal among those that are changed."""
    least_inputs: int = 1
    """With fewer, it would show nothing that the others do not."""
    in_place_of: str = ""
    """It is tried only where this one does not apply, as when the reference overflows in fp16."""
    parts: _Parts | None = None
    """The views of a tensor that it changes, each as a tensor of its own, if not the whole."""
    suits: Callable[[Features], bool] = lambda problem: True
    negates: bool = False
    """Whether a reference that breaks on `signed` would break here too."""
    all_negative: bool = False
    """Whether every value is far below zero, where most activations are near zero."""


CHANGES = {
    "signed": InputChange("with signed inputs", _signed),
    "large": InputChange("with inputs x100", lambda tensor, _: tensor * 100),
    # There exp() is zero in fp32.
    "negative": InputChange("with inputs below -120", functools.partial(_below, 120), negates=True, all_negative=True),
    "far_negative": InputChange(
        "with inputs below -12,000",
        functools.partial(_below, 12_000),
        suits=lambda problem: problem.takes_maximum and not problem.multiplies,
        negates=True,
        all_negative=True,
    ),
    "tiny": InputChange("with inputs x0.001", lambda tensor, _: tensor * 1e-3),
    # A norm's epsilon would not show in an output that a tiny gain has made tiny too.
    "tiny_data": InputChange(
        "with inputs x0.001, apart from vectors",
        lambda tensor, _: tensor * 1e-3,
        parts=_matrices,
        suits=_has_vectors_and_matrices,
    ),
    "opposed": InputChange(
        "with large inputs of the signs + - + -", functools.partial(_opposed, 0, 1), 2, negates=True
    ),
    "opposed_mildly": InputChange(
        "with inputs of the signs + - + -", functools.partial(_opposed, 0, 1 / 8), 2, "opposed", negates=True
    ),
    "opposed_pairs": InputChange(
        "with large inputs of the signs + + - -", functools.partial(_opposed, 1, 1), 3, negates=True
    ),
    "opposed_thirds": InputChange(
        "with the signs + - + in the thirds of its input",
        functools.partial(_opposed, 0, 1 / 4),
        parts=_thirds,
        suits=_multiplies_one_input,
        negates=True,
    ),
}
