"""Compare outputs in chunks, so that a multi-GiB tensor needs little more memory than itself."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from kevalcli.ipc.tensors import Value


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


class Scale(NamedTuple):
    rms: float
    """Of the finite values."""
    non_finite: int


def chunks(tensors: Sequence[torch.Tensor], size: int) -> Iterator[tuple[torch.Tensor, ...]]:
    """Matching flat pieces of tensors of one shape, in row-major order, whatever their strides."""
    first = tensors[0]
    if first.numel() <= size:
        yield tuple(_real(tensor).reshape(-1) for tensor in tensors)
    elif first.shape[0] == 1:
        yield from chunks([tensor[0] for tensor in tensors], size)
    else:
        rows = max(1, size // (first.numel() // first.shape[0]))
        for start in range(0, first.shape[0], rows):
            yield from chunks([tensor[start : start + rows] for tensor in tensors], size)


def errors(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance) -> tuple[torch.Tensor, ...]:
    """Each element's error, the error that it is allowed, and the size of its expected value."""
    if not got.is_floating_point():
        error = torch.where(got == want, 0, (got.double() - want.double()).abs().clamp_(min=1))
        return error, torch.zeros_like(error), want.double().abs()
    wide = torch.float64 if got.dtype == torch.float64 else torch.float32
    # A more exact reference is rounded first, so that it overflows where the output's dtype must.
    got, want = got.to(wide), want.to(got.dtype).to(wide)
    error = (got - want).abs_().nan_to_num_(nan=math.inf, posinf=math.inf)
    error.masked_fill_((got == want) | (got.isnan() & want.isnan()), 0)
    size = want.abs().nan_to_num_(nan=0, posinf=0)
    return error, (size * tolerance.rtol).add_(tolerance.atol), size


def difference(got: torch.Tensor, want: torch.Tensor, tolerance: Tolerance, chunk: int) -> Difference:
    want = want.to(got.device)
    if not got.numel() or (got.dtype == want.dtype and _identical(got, want, chunk)):
        return Difference(got.numel())
    rows = []
    for got_part, want_part in chunks((got, want), chunk):
        error, allowed, size = errors(got_part, want_part, tolerance)
        figures = (
            torch.count_nonzero(error > allowed),
            error.max(),
            error.sum(),
            (error / size).masked_fill_(size == 0, 0).max(),
            error.div_(allowed).nan_to_num_(nan=0, posinf=math.inf).max(),
        )
        rows.append(torch.stack([figure.double() for figure in figures]))
    table = torch.stack(rows)
    sums, maxima = table.sum(0).tolist(), table.amax(0).tolist()
    return Difference(_real(got).numel(), int(sums[0]), maxima[1], sums[2], maxima[3], maxima[4])


def scale_of(tensor: torch.Tensor, chunk: int) -> Scale:
    if not tensor.numel():
        return Scale(0.0, 0)
    rows = []
    for (part,) in chunks((tensor,), chunk):
        part = part.double() if part.dtype == torch.float64 else part.float()
        norm = torch.linalg.vector_norm(part.nan_to_num(0, 0, 0), dtype=torch.float64)
        rows.append(torch.stack([norm.square(), torch.count_nonzero(part.isfinite())]))
    squares, finite = torch.stack(rows).sum(0).tolist()
    return Scale(math.sqrt(squares / max(finite, 1)), _real(tensor).numel() - int(finite))


def pairs(got: Sequence[Value], want: Sequence[Value]) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
    for index, (left, right) in enumerate(zip(got, want, strict=True)):
        if left.tensor is not None and right.tensor is not None:
            yield index, left.tensor, right.tensor


def alike(left: Sequence[Value], right: Sequence[Value]) -> bool:
    """Whether two outputs have the same structure and shapes, so that their values can be compared."""
    return [_form(value) for value in left] == [_form(value) for value in right]


def _form(value: Value) -> tuple[object, ...]:
    return value.path, value.kind, None if value.tensor is None else value.tensor.shape


def _identical(got: torch.Tensor, want: torch.Tensor, chunk: int) -> bool:
    return all(torch.equal(left, right) for left, right in chunks((got, want), 8 * chunk))


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
