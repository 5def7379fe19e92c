"""Other ways to run a reference. They show what is exact, what rounding decides, and what explains a mismatch."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from kevalcli.judge.problem.allocations import is_unset
from kevalcli.judge.problem.domains import Domain
from kevalcli.judge.problem.inputs import is_changeable, is_continuous, keeping_strides, saturating
from kevalcli.judge.problem.reductions import Reductions
from kevalcli.program.models import is_arithmetic

_NARROW = (torch.float16, torch.bfloat16, torch.float32)
_CASTS = frozenset({"to", "type", "type_as", "char", "byte", "short", "int", "long"})
_ROUNDINGS = frozenset({"round", "floor", "ceil", "trunc", "fix", "frexp", "bucketize"})
_QUANTISERS = frozenset({"quantize_per_tensor", "quantize_per_channel"})
_STORES = {"copy": 1, "setitem": 2}
"""With the position of the values among the arguments."""
_COMPARISONS = frozenset({"gt", "ge", "lt", "le"})
_DIVISIONS = frozenset({"div", "divide", "truediv", "rdiv", "itruediv", "true_divide", "reciprocal"})
_FLOOR_DIVISIONS = frozenset({"floordiv", "ifloordiv", "floor_divide"})
_LEAST_ROUNDINGS = 8
"""The smallest nudge of a dtype with more than 16 bits."""
_QUOTIENT_SHARES = (1, 1 / 3, 1 / 9)
"""Unequal, so that the tilt of a scale does not undo that of a quotient by it."""
_PRODUCTS = frozenset(
    {"matmul", "rmatmul", "mm", "bmm", "mv", "dot", "einsum", "tensordot", "scaled_dot_product_attention"}
)
_LAYERS = frozenset({"linear", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))})
_ADDED_PRODUCTS = frozenset({"addmm", "baddbmm", "addmv"})


class Nudge(NamedTuple):
    """Each floating input is off by a random share of itself."""

    stream: int
    """Chooses the random numbers. Its negative moves each value the other way."""
    size: float = 0
    """The largest share, if that is more than a few roundings."""
    fine: bool = False
    """Applied in fp64, so that it can be less than one rounding of the input's own dtype."""
    fp8: bool = False
    """Whether inputs in fp8 move too."""


class Coarse(NamedTuple):
    """Arithmetic with fewer bits, in fp32 tensors."""

    bits: int
    """Of the mantissa."""
    truncates: bool = False
    reach: str = "operands"
    """What is rounded: the "inputs", the "operands" of matrix products, or these and their "results"."""

    def rounded(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype != torch.float32 or tensor.layout != torch.strided:
            return tensor
        dropped, bits = 23 - self.bits, tensor.detach().view(torch.int32)
        if not self.truncates:
            bits = bits + ((1 << dropped - 1) - 1) + ((bits >> dropped) & 1)
        rounded = (bits & -(1 << dropped)).view(torch.float32)
        return tensor + (rounded - tensor.detach()).nan_to_num_(0, 0, 0) if tensor.requires_grad else rounded


class Variation(NamedTuple):
    """One way to run a reference. The default is PyTorch's."""

    fp64: bool = False
    """Every step in fp64, whatever the reference casts to."""
    tf32: bool = True
    nudge: Nudge | None = None
    tilt: float = 0
    """Values are raised by this share just before they are rounded to integers, fp8 or the like."""
    alternates: bool = False
    """Every other such step lowers them. A block's scale may be rounded up, and then its codes down."""
    quotients: float = 0
    """Each quotient is raised by up to this share, as by a product with the reciprocal."""
    coarse: Coarse | None = None
    fill: int = 0
    """The byte that memory from `torch.empty` holds."""
    eval_mode: bool = False


EXACT = Variation(fp64=True, tf32=False)
NO_TF32 = Variation(tf32=False)


class VariationMode(TorchFunctionMode):
    """Within it, torch's functions work as a variation has them. It notes which kinds of step were taken."""

    def __init__(self, variation: Variation) -> None:
        super().__init__()
        self._variation = variation
        self._tilts = itertools.cycle([variation.tilt, -variation.tilt if variation.alternates else variation.tilt])
        self._quotients = itertools.cycle(variation.quotients * share for share in _QUOTIENT_SHARES)
        self.allocates = self.rounds = self.multiplies = self.divides = self.narrows = False
        self.reductions = Reductions()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, coarse = getattr(func, "__name__", "").strip("_"), kwargs or {}, self._variation.coarse
        if self._variation.fp64:
            func, args, kwargs = _widened(func, name, args, kwargs)
        if name in _PRODUCTS or name in _LAYERS or name in _ADDED_PRODUCTS:
            self.multiplies = True
            if coarse and coarse.reach != "inputs":
                return _coarse_product(func, name, args, kwargs, coarse)
        self.divides |= name in _DIVISIONS
        if args and is_arithmetic(args[0]) and self._is_rounding(name, args, kwargs):
            return self._tilted(func, args, kwargs)
        if len(args) > (at := _STORES.get(name, len(args))) and _is_quantised(args[0], args[at]):
            args = (*args[:at], self._before_cast(args[at], args[0]), *args[at + 1 :])
        result = func(*args, **kwargs)
        self.narrows |= is_narrow(result)
        self.reductions = self.reductions.after(name, args, kwargs, result)
        if name in _DIVISIONS and self._variation.quotients and is_arithmetic(result) and not _is_whole(result):
            result.mul_(1 + next(self._quotients))
        elif is_unset(name, args, result):
            self.allocates = True
            result.untyped_storage().fill_(self._variation.fill)
        elif name in _CASTS and _is_quantised(result, args[0]):
            source = self._before_cast(args[0], result)
            return result if source is args[0] else func(source, *args[1:], **kwargs)
        return result

    def _before_cast(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        self.rounds = True
        if not self._variation.tilt:
            return source
        is_exponent = target.is_floating_point() and torch.finfo(target.dtype).eps == 1
        return _tilt(source, next(self._tilts), cancels=not is_exponent)

    def _is_rounding(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if name in _ROUNDINGS or name in _QUANTISERS or name in _FLOOR_DIVISIONS or kwargs.get("rounding_mode"):
            return True
        # A threshold quantises only what was scaled. On the inputs themselves it is exact.
        is_threshold = name in _COMPARISONS and self.divides and len(args) > 1 and isinstance(args[1], int | float)
        return is_threshold and args[1] != 0

    def _tilted(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.rounds = True
        tensor = args[0]
        if not self._variation.tilt or _is_whole(tensor):
            return func(*args, **kwargs)
        result = func(_tilt(tensor, next(self._tilts), cancels=True), *args[1:], **kwargs)
        if not is_arithmetic(result):
            return result
        is_in_place = func.__name__.endswith("_") and not func.__name__.endswith("__")
        return tensor.copy_(result) if is_in_place else result.to(tensor.dtype)


def is_narrow(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _NARROW


def _is_whole(tensor: torch.Tensor) -> bool:
    return torch.equal(tensor, tensor.round())


def _is_quantised(result: Any, source: Any) -> bool:
    if not (isinstance(result, torch.Tensor) and is_arithmetic(source)) or is_arithmetic(result) or result.is_complex():
        return False
    return result.is_floating_point() or (result.dtype != torch.bool and not _is_whole(source))


def _tilt(tensor: torch.Tensor, share: float, cancels: bool) -> torch.Tensor:
    """Where terms may have cancelled, a small value has the rounding error of a typical one."""
    tensor = tensor if tensor.dtype == torch.float64 else tensor.float()
    size = tensor.detach().abs().nan_to_num_(0, 0)
    if cancels and size.numel():
        size += size.sign().mul_(size.mean())
    return tensor.add(size, alpha=share)


def _widened(func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any, Any]:
    def in_fp64(value: Any) -> Any:
        return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value

    if name in ("float", "half", "bfloat16"):
        return torch.Tensor.double, args, kwargs
    if name == "view" and (target := next((a for a in (*args, *kwargs.values()) if isinstance(a, torch.dtype)), None)):
        if torch.float64 == args[0].dtype != target:
            raise TypeError("it works on the bits of a float, which are others in fp64")
        return (lambda *a, **k: widened(func(*a, **k))), args, kwargs
    return func, tuple(map(in_fp64, args)), {key: in_fp64(value) for key, value in kwargs.items()}


def _coarse_product(func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], coarse: Coarse) -> Any:
    """A bias is added in fp32, unless the result is rounded too."""
    start, stop = (0, 2) if name in _LAYERS else (name in _ADDED_PRODUCTS, len(args))
    if coarse.reach == "results":
        start, stop = 0, len(args)
    operands = tree_map_only(torch.Tensor, coarse.rounded, args[start:stop])
    result = func(*args[:start], *operands, *args[stop:], **kwargs)
    return coarse.rounded(result) if coarse.reach == "results" else result


def widened(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype not in _NARROW:
        return tensor
    return keeping_strides(torch.Tensor.double, tensor) if tensor.layout == torch.strided else tensor.double()


def varied_inputs(inputs: list[Any], variation: Variation, domains: Mapping[int, Domain | None]) -> list[Any]:
    nudge, coarse = variation.nudge, variation.coarse
    if nudge and not nudge.fine:
        inputs = _nudged(inputs, nudge, domains)
    if variation.fp64:
        inputs = tree_map_only(torch.Tensor, widened, inputs)
    if nudge and nudge.fine:
        inputs = _nudged(inputs, nudge, domains)
    if coarse and coarse.reach != "operands":
        inputs = tree_map_only(is_continuous, functools.partial(keeping_strides, coarse.rounded), inputs)
    return inputs


def _nudged(inputs: list[Any], nudge: Nudge, domains: Mapping[int, Domain | None]) -> list[Any]:
    def moved(domain: Domain | None, tensor: torch.Tensor) -> torch.Tensor:
        size = max(nudge.size, torch.finfo(tensor.dtype).eps * (1 if tensor.element_size() <= 2 else _LEAST_ROUNDINGS))

        def change(values: torch.Tensor) -> torch.Tensor:
            shares = torch.empty_like(values).uniform_(-size, size).mul_(-1 if nudge.stream < 0 else 1)
            values = shares.mul_(values.nan_to_num(0, 0, 0)).add_(values)
            return domain.clamped(values) if domain else values

        return keeping_strides(functools.partial(saturating, change), tensor)

    for position, tree in enumerate(inputs):
        if domains.get(position, True):
            move = functools.partial(moved, domains.get(position))
            inputs[position] = tree_map_only(is_changeable if nudge.fp8 else is_continuous, move, tree)
    return inputs


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextlib.contextmanager
def eval_mode(model: nn.Module) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
