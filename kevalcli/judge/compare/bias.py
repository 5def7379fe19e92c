"""Tell a miscounted mean from a rounded one. In 16 bits they are as large, but only the first is alike in all rows."""

import math

import torch

from kevalcli.judge.compare.tensors import Tolerance
from kevalcli.judge.compare.tolerance import NOISE_MARGIN
from kevalcli.judge.problem.patterns import row_axes

_MOST_ROWS, _MOST_COLUMNS = 256, 1 << 14
_ALIKE_OUTPUTS, _ALIKE_ERRORS = 0.95, 0.9
"""The share of the sum of squares that all rows have in common."""
_LEAST_WRONG = 0.1
"""As a share of the columns."""


def is_suspect(got: torch.Tensor, expected: torch.Tensor, allowed: Tolerance) -> bool:
    """Whether the mean row is out of tolerance. Only then is an exact answer needed."""
    if not row_axes(expected.shape):
        return False
    got, expected = _rows(got), _rows(expected)
    return _is_wrong(got, expected, allowed)


def is_biased(got: torch.Tensor, expected: torch.Tensor, exact: torch.Tensor, allowed: Tolerance, most: float) -> bool:
    """Whether rows that should be alike are all wrong in one way.

    An error of more than `most` times the output's size is no miscount: rounding has wiped out a row's spread.
    """
    got, expected, exact = _rows(got), _rows(expected), _rows(exact)
    if not (_common(exact) >= _ALIKE_OUTPUTS and _is_wrong(got, exact, allowed)):
        return False
    if float(got.isnan().double().mean()) > _ALIKE_OUTPUTS:  # E[x^2] - E[x]^2 is negative, unless a row holds a zero
        return True
    error, own = (float((one - exact).mean(0).norm()) for one in (got, expected))
    is_alike = any(_common(got - base) >= _ALIKE_ERRORS for base in (expected, exact))
    return is_alike and NOISE_MARGIN * own < error < most * float(exact.mean(0).norm())


def _rows(tensor: torch.Tensor) -> torch.Tensor:
    rows = tensor.reshape(math.prod(tensor.shape[: row_axes(tensor.shape)]), -1)
    return rows[:_MOST_ROWS, :_MOST_COLUMNS].double().cpu()


def _is_wrong(got: torch.Tensor, expected: torch.Tensor, allowed: Tolerance) -> bool:
    is_right = (got - expected).mean(0).abs() <= allowed.atol + allowed.rtol * expected.abs().mean(0)
    return bool(expected.isfinite().all()) and float(is_right.double().mean()) < 1 - _LEAST_WRONG


def _common(rows: torch.Tensor) -> float:
    return float(rows.mean(0).square().mean() / rows.square().mean())
