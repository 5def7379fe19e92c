"""Compare outputs in chunks, so that a multi-GiB tensor needs little more memory than itself."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kevalcli.ipc.tensors import Value, as_bits
from kevalcli.judge.compare.dtypes import numbers, shape_of

OUTLIER_SUBSET = 4096
_OUTLIER, _USUAL_QUANTILE = 8, 0.99
"""An outlier is that many times this quantile of the sizes."""
_FILL, _GAP = 1000, 64
"""A fill value is at least this large, and this many times the next smaller value."""


class Tolerance(NamedTuple):
    atol: float
    rtol: float


class Difference(NamedTuple):
    """Between two tensors. A NaN or infinity that the other lacks is an infinite error."""

    size: int
    wrong: int = 0
    max_abs: float = 0.0
    sum_abs: float = 0.0
    max_rel: float = 0.0
    worst: float = 0.0
    """The largest error as a multiple of what its element was allowed."""
    max_beyond: float = 0.0
    """The largest error beyond its element's relative tolerance, which is the atol that would let all pass."""


class Scale(NamedTuple):
    rms: float
    """Of the finite values, without huge ones: a fill value of -1e9 says nothing of how exact the rest should be."""
    non_finite: int


def chunks(tensors: Sequence[torch.Tensor], size: int) -> Iterator[tuple[torch.Tensor, ...]]:
    """Matching flat pieces of tensors of one shape, as plain numbers in row-major order, whatever their strides."""
    first = tensors[0]
    if first.numel() <= size:
        yield tuple(map(numbers, tensors))
    elif first.shape[0] == 1:
        yield from chunks([tensor[0] for tensor in tensors], size)
    else:
        rows = max(1, size // (first.numel() // first.shape[0]))
        for start in range(0, first.shape[0], rows):
            yield from chunks([tensor[start : start + rows] for tensor in tensors], size)


def errors(got: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> tuple[torch.Tensor, ...]:
    """Each element's error, the error that it is allowed, and the size of its expected value."""
    if not got.is_floating_point():
        error = torch.where(got == expected, 0, (got.double() - expected.double()).abs().clamp_(min=1))
        return error, torch.zeros_like(error), expected.double().abs()
    wide = torch.float64 if got.dtype == torch.float64 else torch.float32
    got, expected = got.to(wide), _rounded(expected, got.dtype).to(wide)
    error = (got - expected).abs_().nan_to_num_(nan=math.inf, posinf=math.inf)
    error.masked_fill_((got == expected) | (got.isnan() & expected.isnan()), 0)
    size = expected.abs().nan_to_num_(nan=0, posinf=0)
    return error, (size * tolerance.rtol).add_(tolerance.atol), size


def _rounded(exact: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """It overflows where the output must, but a fill value of `finfo(x.dtype).min` stays one."""
    if exact.dtype == torch.float64 != dtype:
        exact = exact.where(exact.abs() != torch.finfo(exact.dtype).max, exact.sign() * torch.finfo(dtype).max)
    return exact.to(dtype)


def difference(
    got: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance, chunk: int, extra: torch.Tensor | None = None
) -> Difference:
    """`extra` is flat, and holds what each element is allowed on top of the tolerance."""
    expected, count = expected.to(got.device), math.prod(shape_of(got))
    if not count or (got.dtype == expected.dtype and _identical(got, expected, chunk)):
        return Difference(count)
    rows, offset = [], 0
    for got_part, expected_part in chunks((got, expected), chunk):
        extra_part = None if extra is None else extra[offset : offset + len(got_part)]
        rows.append(error_figures(got_part, expected_part, tolerance, extra_part))
        offset += len(got_part)
    table = torch.stack(rows)
    sums, maxima = table.sum(0).tolist(), table.amax(0).tolist()
    return Difference(count, int(sums[0]), maxima[1], sums[2], *maxima[3:])


def error_figures(
    got: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance, extra: torch.Tensor | None = None
) -> torch.Tensor:
    """The fields of `Difference` after the size, in place of the last axis. A tolerance may be a column of values."""
    error, allowed, size = errors(got, expected, tolerance)
    beyond = (error - allowed).amax(-1, keepdim=True) + (tolerance.atol if got.is_floating_point() else 0)
    if extra is not None:
        allowed += extra
    figures = (
        (error > allowed).count_nonzero(-1),
        error.amax(-1),
        error.sum(-1, dtype=torch.float64),
        (error / size).masked_fill_(size == 0, 0).amax(-1),
        error.div_(allowed).nan_to_num_(nan=0, posinf=math.inf).amax(-1),
        beyond.squeeze(-1).clamp_(min=0),
    )
    return torch.stack([figure.double() for figure in figures], dim=-1)


def scale_of(tensor: torch.Tensor, chunk: int) -> Scale:
    if not tensor.numel():
        return Scale(0.0, 0)
    rows, cutoff = [], None
    for (part,) in chunks((tensor,), chunk):
        sizes = (part if part.dtype == torch.float64 else part.float()).abs()
        finite = torch.count_nonzero(sizes < math.inf)
        if cutoff is None and bool((sizes.nan_to_num(0, 0) > 1).any()):
            cutoff = outlier_cutoff(subset_of(tensor, OUTLIER_SUBSET).double().abs().cpu().numpy())
        counted = sizes <= min(cutoff or 1, torch.finfo(sizes.dtype).max)
        norm = torch.linalg.vector_norm(sizes.where(counted, 0), dtype=torch.float64)
        rows.append(torch.stack([norm.square(), torch.count_nonzero(counted), finite]))
    squares, count, finite = torch.stack(rows).sum(0).tolist()
    return Scale(math.sqrt(squares / max(count, 1)), math.prod(shape_of(tensor)) - int(finite))


def subset_of(tensor: torch.Tensor, count: int) -> torch.Tensor:
    """Up to about `count` of its numbers, from the same scattered places in any tensor of its shape."""
    return numbers(tensor) if tensor.numel() <= count else numbers_at(tensor, scattered_places(tensor, count))


def scattered_places(tensor: torch.Tensor, count: int) -> torch.Tensor:
    return torch.arange(count, device=tensor.device) * 2_654_435_761 % tensor.numel()


def numbers_at(tensor: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """`places` count its elements in row-major order, whatever its strides."""
    index = []
    for size in reversed(tensor.shape):
        index.append(places % size)
        places = places // size
    return numbers(as_bits(tensor)[tuple(reversed(index))].view(tensor.dtype))


def outlier_cutoff(sizes: NDArray[np.float64]) -> float:
    """Above it lie outliers and fill values. Nothing up to 1 is one, so that a peaked softmax keeps its scale."""
    ordered = np.sort(sizes)
    ordered = ordered[(ordered > 0) & np.isfinite(ordered)]
    if not len(ordered):
        return math.inf
    gaps = np.flatnonzero((ordered[1:] >= _FILL) & (ordered[1:] / _GAP > ordered[:-1]))
    usual = ordered[: gaps[0] + 1] if len(gaps) else ordered
    return max(1.0, _OUTLIER * float(usual[int(_USUAL_QUANTILE * (len(usual) - 1))]))


def pairs(got: Sequence[Value], expected: Sequence[Value]) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
    for index, (left, right) in enumerate(zip(got, expected, strict=True)):
        if left.tensor is not None and right.tensor is not None:
            yield index, left.tensor, right.tensor


def alike(left: Sequence[Value], right: Sequence[Value]) -> bool:
    """Whether two outputs have the same structure and shapes, so that their values can be compared."""
    return [_form(value) for value in left] == [_form(value) for value in right]


def _form(value: Value) -> tuple[object, ...]:
    return value.path, value.kind, None if value.tensor is None else value.tensor.shape


def _identical(got: torch.Tensor, expected: torch.Tensor, chunk: int) -> bool:
    return all(torch.equal(left, right) for left, right in chunks((got, expected), 8 * chunk))
