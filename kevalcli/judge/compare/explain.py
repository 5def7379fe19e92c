"""Say how an output is wrong, and name the likely cause where there is evidence for one."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from kevalcli.core.status import FailureKind
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.messages import Leaf
from kevalcli.ipc.tensors import Value, as_bits, is_returned, is_written, title
from kevalcli.judge.compare.dtypes import numbers, shape_of
from kevalcli.judge.compare.error_map import ErrorMap
from kevalcli.judge.compare.tensors import Difference, Tolerance, chunks, difference, errors, subset_of

_SHOWN = 5
_NEAR_MISS = 10
"""Tolerances."""
_CPU_POISON = -1e38
_SUBSET = 1 << 18
_MOST_SORTED = 1 << 24
_A_START, _MUCH = 8, 4
"""Denominators: the first part of an output that is named as such, and how much has to be wrong for a general cause."""
_MOST_RESIDUE, _MOST_SHOWN_RESIDUE = 0.05, 0.01
"""What a constant may leave unexplained: of the mean error, and of each of the worst elements."""
IF_FREE = "If several answers are right, give the problem a check(got, expected, inputs)"


class _Element(NamedTuple):
    excess: float
    at: int
    got: float
    expected: float


class _Wrong(NamedTuple):
    first: int
    last: int
    worst: list[_Element]
    unwritten: int
    zeros: int
    map: ErrorMap


class Explanation(NamedTuple):
    fact: str
    """How many elements differ, and the worst."""
    cause: str
    """What their pattern suggests, if anything."""
    detail: str


_FLOATS = {"torch.float16", "torch.bfloat16", "torch.float32", "torch.float64"}


class Mismatch(NamedTuple):
    reason: str
    kind: FailureKind


def structure(leaves: Sequence[Leaf], expected: Sequence[Value], any_float: bool = False) -> Mismatch | None:
    """What differs before any value is looked at. What the model returned comes before its gradients."""
    got = [leaf for leaf in leaves if is_returned(leaf.path)]
    returned = [value for value in expected if is_returned(value.path)]
    if [(leaf.path, leaf.kind) for leaf in got] != [(value.path, value.kind) for value in returned]:
        return Mismatch(f"returned {_outline(got)}, expected {_outline(returned)}", FailureKind.WRONG_SHAPE)
    for leaf, value in itertools.zip_longest(leaves, expected):
        if leaf and value and (leaf.path, leaf.kind) == (value.path, "None") and _is_zero_gradient(value):
            continue
        if leaf is None or value is None or (leaf.path, leaf.kind) != (value.path, value.kind):
            return Mismatch(f"{title((value or leaf).path)} is missing", FailureKind.WRONG_GRADIENT)
        if value.tensor is not None and (found := _form(leaf, value.tensor, any_float)):
            return Mismatch(f"{title(leaf.path)} {found.reason}", kind_at(leaf.path, found.kind))
    return None


def _is_zero_gradient(value: Value) -> bool:
    """Autograd lets None stand for one."""
    return value.tensor is not None and not is_written(value.path) and not value.tensor.any()


def kind_at(path: str, usual: FailureKind) -> FailureKind:
    return usual if is_returned(path) or is_written(path) else FailureKind.WRONG_GRADIENT


def _form(leaf: Leaf, expected: torch.Tensor, any_float: bool) -> Mismatch | None:
    if leaf.shape != tuple(expected.shape):
        hint = ". Transposed?" if len(leaf.shape) > 1 and sorted(leaf.shape) == sorted(expected.shape) else ""
        return Mismatch(f"has shape {leaf.shape}, expected {tuple(expected.shape)}{hint}", FailureKind.WRONG_SHAPE)
    is_free = any_float and leaf.offset is not None and {leaf.dtype, str(expected.dtype)} <= _FLOATS
    if leaf.dtype != str(expected.dtype) and not is_free:
        return Mismatch(f"has dtype {leaf.dtype}, expected {expected.dtype}", FailureKind.WRONG_DTYPE)
    if leaf.device != expected.device.type:
        return Mismatch(f"is on {leaf.device}, expected on {expected.device.type}", FailureKind.WRONG_DTYPE)
    return None


def values(got: Value, expected: Value, found: Difference, allowed: Tolerance, chunk: int) -> Explanation:
    assert got.tensor is not None and expected.tensor is not None
    left, right = got.tensor, expected.tensor.to(got.tensor.device)
    shape = shape_of(left)
    wrong = _locate(left, right, allowed, chunk)
    worst = wrong.worst[0]
    prefix = f"{title(got.path)}: " if got.path else ""
    digits = 15 if left.dtype.itemsize >= 8 else 7
    values = f"got {worst.got:.{digits}g}, expected {worst.expected:.{digits}g}"
    if found.size == 1:
        fact = f"{prefix}{values}"
    else:
        counted = f"{found.wrong:,} of {found.size:,} elements differ{_where(wrong, found)}"
        fact = f"{prefix}{counted} (worst at {_position(worst.at, shape)}: {values})"
    lines = [f"The worst elements of {title(got.path)}, at atol {allowed.atol:.3g} and rtol {allowed.rtol:.3g}:"]
    for e in wrong.worst:
        lines.append(f"  {_position(e.at, shape)}  got {e.got:.{digits + 2}g}, expected {e.expected:.{digits + 2}g}")
    lines.append(f"Wrong elements lie from {_position(wrong.first, shape)} to {_position(wrong.last, shape)}.")
    detail = "\n".join(lines + wrong.map.lines()) if found.size > 1 else ""
    return Explanation(fact, _cause(left, right, wrong, found, allowed, chunk), detail)


def unmatched_weights(reference: Sequence[Fingerprint], submission: Sequence[Fingerprint]) -> list[Fingerprint]:
    """The reference's parameters whose values the submission holds under no name."""
    held = {(found.count, found.digest) for found in submission}
    return [weight for weight in reference if (weight.count, weight.digest) not in held]


def weights(reference: Sequence[Fingerprint], submission: Sequence[Fingerprint]) -> str:
    counts = {found.count for found in submission}
    names = [weight.name for weight in unmatched_weights(reference, submission) if weight.count in counts]
    cause = "create the same layers in the same order"
    if not names:
        names, cause = _swapped(reference, submission), "its layers are constructed in another order"
    if not names:
        return ""
    listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    return f"Its weights differ from the reference's {listed}: {cause}"


def _swapped(reference: Sequence[Fingerprint], submission: Sequence[Fingerprint]) -> list[str]:
    """The reference's parameters whose namesakes in the submission hold the values of another of that size."""
    drawn = {(weight.count, weight.digest) for weight in reference}
    own = {(found.name, found.count): found.digest for found in submission if (found.count, found.digest) in drawn}
    return [weight.name for weight in reference if own.get((weight.name, weight.count), weight.digest) != weight.digest]


def _outline(items: Sequence[Leaf] | Sequence[Value]) -> str:
    names = [
        f"{'a ' * (i.kind in ('tensor', 'float', 'double', 'bool'))}{i.kind}{i.path and ' at ' + i.path}"
        for i in items[:4]
    ]
    return ", ".join(names) + (f" and {len(items) - 4} more" if len(items) > 4 else "")


def _locate(got: torch.Tensor, expected: torch.Tensor, allowed: Tolerance, chunk: int) -> _Wrong:
    first, last, offset, unwritten, zeros = -1, -1, 0, 0, 0
    worst: list[_Element] = []
    places = ErrorMap(shape_of(got))
    for left, right in chunks((got, expected), chunk):
        error, limit, _ = errors(left, right, allowed)
        at = (error > limit).nonzero()[:, 0]
        if at.numel():
            first, last = (offset + int(at[0]) if first < 0 else first), offset + int(at[-1])
            places.add(at + offset)
            bad = left[at].double()
            unwritten += int((bad.isnan() | ((bad < _CPU_POISON) & bad.isfinite())).sum())
            zeros += int((bad == 0).sum())
            excess, top = (error[at] - limit[at]).topk(min(_SHOWN, at.numel()))
            columns = (excess, at[top] + offset, left[at[top]].double(), right[at[top]].double())
            worst += [_Element(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
        offset += left.numel()
    return _Wrong(first, last, sorted(worst, key=lambda e: (-e.excess, e.at))[:_SHOWN], unwritten, zeros, places)


def _position(index: int, shape: tuple[int, ...]) -> str:
    return str([int(part) for part in np.unravel_index(index, shape)])


def _where(wrong: _Wrong, found: Difference) -> str:
    if _is_tail(wrong, found):
        return f", all in the last {found.size - wrong.first:,}"
    if index := wrong.map.one_index():
        return f", all at {index}"
    if wrong.last < found.size // _A_START:
        return f", all in the first {wrong.last + 1:,}"
    return ""


def _is_tail(wrong: _Wrong, found: Difference) -> bool:
    length = found.size - wrong.first
    return length <= found.size // 2 and found.wrong >= length / 2


def _cause(
    got: torch.Tensor, expected: torch.Tensor, wrong: _Wrong, found: Difference, allowed: Tolerance, chunk: int
) -> str:
    left, right = (subset_of(tensor, _SUBSET).double() for tensor in (got, expected))
    if freedom := _freedom(got, expected, wrong, found, allowed, chunk):
        return f"{freedom}. {IF_FREE}"
    if _is_tail(wrong, found):
        return "A tail that the loop or the grid leaves out?"
    if period := wrong.map.period():
        return period
    if wrong.zeros == found.wrong:
        some = any(part.any() for (part,) in chunks((got,), chunk))
        return "The wrong values are zeros" if some else "It is all zeros"
    if wrong.unwritten == found.wrong:
        return "The wrong values are NaN or poison: memory that was never written, or an invalid operation?"
    if math.isinf(found.max_abs):
        return "NaN matches only NaN, and an infinity only the same infinity"
    if found.wrong > found.size // _MUCH:
        if _is_transposed(got, expected, allowed, chunk):
            return "It matches the expected output with its last two dimensions transposed"
        if got.is_floating_point() and left.numel() > 1 and (constant := _constant(left, right, wrong)):
            return constant
    if not got.is_floating_point() and found.max_abs == 1 and got.dtype != torch.bool:
        return "Each is off by one, and not at a boundary where rounding could decide"
    if found.worst < _NEAR_MISS:
        return f"At most {found.worst:.2g} times the tolerance: rounding, or a slightly different formula?"
    if got.is_floating_point() and left.numel() == 1 and left.item() and right.item():
        return f"That is {left.item() / right.item():.6g} times the expected value"
    return ""


def _is_transposed(got: torch.Tensor, expected: torch.Tensor, allowed: Tolerance, chunk: int) -> bool:
    if got.dim() < 2:
        return False
    return not difference(got, as_bits(expected).mT.reshape(expected.shape).view(expected.dtype), allowed, chunk).wrong


def _constant(left: torch.Tensor, right: torch.Tensor, wrong: _Wrong) -> str:
    """A factor or an offset that fits a subset, and also the worst elements, which the reason shows beside it."""
    shown_left, shown_right = torch.tensor([(e.got, e.expected) for e in wrong.worst], dtype=torch.float64).unbind(1)
    factor, shift = float((left / right).nanmedian()), float((left - right).nanmedian())
    for name, constant, gain, offset in (("factor", factor, factor, 0), ("offset", shift, 1, shift)):
        residue = (left - right * gain - offset).nan_to_num(0, 0, 0).abs().mean()
        fits = residue < _MOST_RESIDUE * (left - right).nan_to_num(0, 0, 0).abs().mean()
        shown_size = shown_left.abs().maximum(shown_right.abs())
        fits_shown = (shown_left - shown_right * gain - offset).abs() <= _MOST_SHOWN_RESIDUE * shown_size
        if math.isfinite(constant) and fits and fits_shown.all():
            return f"It is off by a constant {name} of {constant:.{12 if abs(constant - 1) < 1e-4 else 6}g}"
    return ""


def _freedom(
    got: torch.Tensor, expected: torch.Tensor, wrong: _Wrong, found: Difference, allowed: Tolerance, chunk: int
) -> str:
    """What alone differs, if that is something which a problem may leave free."""
    if found.size < 2 or found.size > _MOST_SORTED or wrong.unwritten or shape_of(got) != tuple(got.shape):
        return ""
    left, right = numbers(got).view(got.shape), numbers(expected).view(expected.shape)
    if left.dtype == torch.bool:
        return ""
    # One sign for the whole output is a constant factor.
    if not difference(left.abs(), right.abs(), allowed, chunk).wrong and difference(left, -right, allowed, chunk).wrong:
        return "Only signs differ"
    if found.worst < _NEAR_MISS or _is_transposed(got, expected, allowed, chunk):  # sorting hides small errors
        return ""
    # Among thousands of sorted values each has a near neighbour, so those that are in their place are left out.
    in_place = left == right
    left, right = left.where(~in_place, left.new_zeros(())), right.where(~in_place, right.new_zeros(()))
    for dim in dict.fromkeys((left.dim() - 1, 0)):
        if not difference(left.sort(dim).values, right.sort(dim).values, allowed, chunk).wrong:
            return f"Only the order along dimension {dim} differs"
    return ""
