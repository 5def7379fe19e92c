"""Inputs on which a small slip in a reduction outweighs rounding. Each is made in place, and keeps zeros."""

import math
import random
from collections.abc import Sequence

import torch

from kevalcli.judge.problem.domains import Domain

OFFSET = 64
"""In standard deviations. bf16 then has one or two values for each, and E[x^2] - E[x]^2 keeps 12 bits in fp32."""
SHRINKINGS = {"shrunk": 2**4, "vanishing": 2**14}
"""With `tiny` between them, one of these brings a norm's sum of squares, or of higher powers, near to its epsilon."""
_LEAST_ROWS = 12
"""So many roundings are hardly ever alike by chance."""
_FOR_A_MEDIAN = 4096
_SPIKES = 512
_HEIGHT, _FP16_HEIGHT = 256, 48
"""Times the median size. Normal values x100 reach further, and in fp16 a hundred squared spikes have a finite sum."""
_OF_A_PIVOT = 1 / 8
"""A variance may be taken around the first element. A full spike there would cost it more than fp32's tolerance."""
_TOWARDS_BOUND = 7 / 8
"""A spike stops short of its domain's bound, where formulas are often guarded in ways of their own."""
_ALIGNED, _FP16_ALIGNED = 1024, 64
"""Scores are about a third of the square of this."""
_AT_AN_EDGE = 0.5
"""The share of spikes that lie where a kernel's masks and loop bounds act."""
_INNER_HEIGHTS, _FIRST_HEIGHT = (0.5, 0.65), 0.8
"""As shares of the last element's spike, so that the two corners stand out and differ."""
_MOST_DEVIATIONS = 4
"""Where drawn values are cut off, so that no rare one spoils a pattern."""
_GOLDEN = (math.sqrt(5) - 1) / 2


def add_spikes(tensor: torch.Tensor, ordinal: int, domain: Domain | None, length: int = 0) -> None:
    """Lone large values. Two inputs have them at the same places, with heights that do not cancel."""
    sizes = _some(tensor).abs()
    if not len(sizes):
        return
    height = float(sizes.median()) * (_FP16_HEIGHT if tensor.dtype == torch.float16 else _HEIGHT) / (1 + ordinal % 2)
    places = _places(tensor.shape, length)
    index = torch.tensor([*places], device=tensor.device).unbind(1)
    before = tensor[index].double()
    spikes = before.new_tensor([*places.values()]) * height
    if tensor.element_size() > 2:
        spikes = spikes.where((index[-1] > 0) & ((index[0] > 0) | (len(tensor) == 1)), spikes * _OF_A_PIVOT)
    if domain:
        spikes = spikes.minimum(before + (domain.high - before) * _TOWARDS_BOUND)
    is_ordinary = (before != 0) & (before.abs() < height) & (spikes < torch.finfo(tensor.dtype).max)
    values = spikes.maximum(before).where(is_ordinary, before).to(tensor.dtype)
    tensor[index] = domain.clamped(values) if domain else values


def _places(shape: Sequence[int], length: int) -> dict[tuple[int, ...], float]:
    """Each with its share of the full height. A row's highest stands well apart, so that a softmax does not waver.

    A row that is reduced over a `length` short of its own is padded, and has another end there.
    """
    draw = random.Random(0)

    def along(size: int, used: int = 0) -> int:
        tail = 1 << max(size - 1, 1).bit_length() - 1
        edges = [0, 0, size - 1, size - 1, size - 1, size - 1, min(tail, size - 1), tail - 1]
        edges += [used - 1, used] * 4 if 0 < used < size else []
        return draw.choice(edges) if draw.random() < _AT_AN_EDGE else draw.randrange(size)

    first, last = (0,) * len(shape), tuple(size - 1 for size in shape)
    columns = {tuple(map(along, shape[:-1])): along(shape[-1], length) for _ in range(_SPIKES)}
    columns |= {corner[:-1]: draw.randrange(shape[-1]) for corner in (first, last)}
    inner = {(*row, column): draw.uniform(*_INNER_HEIGHTS) for row, column in columns.items()}
    return inner | {first: _FIRST_HEIGHT, last: 1.0}


def add_offset(tensor: torch.Tensor, _: int, domain: Domain | None) -> None:
    """Each row becomes the first, far from zero and times a factor of its own. A norm undoes that, and rounding not."""
    if not (axes := row_axes(tensor.shape)):
        return
    first = tensor[(0,) * axes].float().nan_to_num(0, 0, 0)
    if not float(spread := first.std()) > 0:
        return
    row = ((first - first.mean()) / spread).clamp_(-_MOST_DEVIATIONS, _MOST_DEVIATIONS) / OFFSET + 1
    turns = torch.arange(math.prod(tensor.shape[:axes]), dtype=torch.float64, device=tensor.device) * _GOLDEN
    values = turns.frac_().exp2_().float().view(*tensor.shape[:axes], *[1] * row.dim()) * row
    values = domain.folded(values.to(tensor.dtype)) if domain else values.to(tensor.dtype)
    tensor.copy_(values.where((tensor != 0) & tensor.isfinite(), tensor))


def align_rows(tensor: torch.Tensor, _: int, domain: Domain | None) -> None:
    """Large rows that all point one way. Whatever the weights, each head's scores are then far above or below zero."""
    signs = torch.randint(2, tensor.shape[-1:], device=tensor.device) * 2 - 1
    size = _FP16_ALIGNED if tensor.dtype == torch.float16 else _ALIGNED
    values = (tensor.abs().clamp_(max=_MOST_DEVIATIONS) / (2 * _MOST_DEVIATIONS) + 1) * size * signs
    values = domain.folded(values) if domain else values
    tensor.copy_(values.where((tensor != 0) & tensor.isfinite(), tensor))


def shrink(factor: int, tensor: torch.Tensor, _: int, domain: Domain | None) -> None:
    tensor.copy_(domain.folded(tensor / factor) if domain else tensor / factor)


def row_axes(shape: Sequence[int]) -> int:
    """How many leading axes it takes to have enough rows to compare, or 0 if there are too few."""
    enough = (axes for axes in range(1, len(shape)) if math.prod(shape[:axes]) >= _LEAST_ROWS)
    return next((axes for axes in enough if math.prod(shape[axes:]) > 1), 0)


def is_free(tensor: torch.Tensor) -> bool:
    """Whether one element can change alone. It cannot in a broadcast, overlapping windows or a symmetric matrix."""
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return False
        reach += stride * (size - 1)
    is_square = tensor.dim() > 1 and tensor.shape[-1] == tensor.shape[-2] > 1
    return tensor.dim() > 0 and not (is_square and torch.equal(tensor[..., 0, :].abs(), tensor[..., 0].abs()))


def _some(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    subset = flat[:: max(1, flat.numel() // _FOR_A_MEDIAN) | 1].float()
    return subset[(subset != 0) & subset.isfinite()]
