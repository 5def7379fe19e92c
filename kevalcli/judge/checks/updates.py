"""A small step of an optimiser is within the tolerance of no step at all, so the change itself is compared."""

from collections.abc import Mapping, Sequence

import torch

from kevalcli.ipc.tensors import Value, flatten, title
from kevalcli.judge.compare.dtypes import numbers
from kevalcli.judge.compare.tensors import alike, numbers_at, scattered_places
from kevalcli.judge.compare.tolerance import eps, holds_codes
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.variations import EXACT

_SUBSET, _TAIL = 1 << 16, 1 << 10
_LEAST_CHANGED, _LEAST_FOR_A_FIT = 4, 32
_LEAST_OFF, MOST_OFF = 0.05, 0.4
"""How far off a large change may be, and one of about one rounding, as shares of the reference's."""
_SMALL_STEP = 0.05
"""As a share of the values."""
_MOST_RESIDUE = 1 / 4
"""The share of an error that may be left once a multiple of the values is taken from it."""
_MOST_COSINE = 0.95
"""Between a step and the values. Where they are more nearly parallel, a wrong step looks like a wrong decay."""
_MOST_FOR_A_PART = 1 / 4
"""The share of wrong changes up to which they are a part, such as a tail, and not another formula."""
CLEAR = 4
"""A change of this many roundings is one that any arithmetic makes."""
_MOST_SKIPPED = 0.02
"""As a share of the clear changes. A threshold may fall either way for a few."""
BLOCK = 8
"""So many clear changes in a row are not all wrong by chance."""
_CLEAR_ERROR = 16
"""In roundings. A fast intrinsic has fewer."""


def wrong_written(got: Sequence[Value], expected: Sequence[Value], call: Call, reference: Reference) -> str:
    """Of the inputs that the reference changes and does not return."""
    before = _before(call, reference)
    starts = {i: _subset(before[value.path]) for i, value in enumerate(expected) if _is_updated(value, before)}
    del before
    for i, old in starts.items():
        made, wanted = _change(got[i], old), _change(expected[i], old)
        if complaint := (
            _wrong_part(made, wanted, old, i, expected, call, reference)
            or _wrong_size(made, wanted, _allowed(wanted, old, eps(expected[i])))
            or _wrong_decay(made, wanted, old, eps(expected[i]))
        ):
            return f"{title(expected[i].path)}: {complaint}"
    return ""


def is_unchanged(got: Value, call: Call, reference: Reference) -> bool:
    """Whether an input that the reference writes to still holds what it was given."""
    before = _before(call, reference)
    return _is_updated(got, before) and torch.equal(_subset(got.tensor), _subset(before[got.path]))


def _before(call: Call, reference: Reference) -> dict[str, torch.Tensor | None]:
    return {value.path: value.tensor for value in reference.written(None, reference.draw(call))}


def wrong_returned(got: Sequence[Value], expected: Sequence[Value], call: Call, reference: Reference) -> str:
    """Of those that it changes and returns. The returned value counts, wherever the submission has put it."""
    before = {value.path: value.tensor for value in flatten(reference.draw(call))}
    starts = {
        i: _subset(tensor)
        for i, path in reference.traits.returned_inputs
        if i < len(got) and not holds_codes(expected[i]) and (tensor := before.get(path)) is not None
    }
    del before
    for i, old in starts.items():
        if got[i].tensor is None or _subset(expected[i].tensor).shape != old.shape:
            continue
        made, wanted = _change(got[i], old), _change(expected[i], old)
        complaint = _wrong_part(made, wanted, old, i, expected, call, reference)
        # Any operator may work in place. One that barely moves its input has a change that is all rounding, in the
        # reference or in a fast intrinsic.
        off = _allowed(wanted, old, eps(expected[i]))
        if (size := _wrong_size(made, wanted, off)) and _is_near(made, _share(made, wanted) * wanted, wanted, off):
            exact = _exact_change(old, i, expected, call, reference)
            complaint = complaint or (size if exact is not None and _is_near(exact, wanted, wanted, off) else "")
        if complaint := complaint or _wrong_decay(made, wanted, old, eps(expected[i])):
            return f"{title(expected[i].path)}, an input that the reference updates: {complaint}"
    return ""


def _is_near(one: torch.Tensor, other: torch.Tensor, wanted: torch.Tensor, off: float) -> bool:
    return bool((one - other).norm() <= off * wanted.norm())


def _allowed(wanted: torch.Tensor, old: torch.Tensor, eps: float) -> float:
    """How far off a change may be, as a share of it."""
    return float((CLEAR * eps * old[wanted != 0].norm() / wanted.norm()).nan_to_num().clamp(_LEAST_OFF, MOST_OFF))


def _wrong_size(made: torch.Tensor, wanted: torch.Tensor, off: float) -> str:
    share = _share(made, wanted)
    if int(wanted.count_nonzero()) >= _LEAST_CHANGED and abs(share - 1) > off:
        return f"its change is {share:.2g} times the reference's" if made.any() else "it is unchanged"
    return ""


def _wrong_decay(made: torch.Tensor, wanted: torch.Tensor, old: torch.Tensor, eps: float) -> str:
    """A weight decay is far smaller than the step beside it, but without it the error is a multiple of the values."""
    error = made - wanted
    if len(old) < _LEAST_FOR_A_FIT or not 0 < wanted.norm() < _SMALL_STEP * old.norm():
        return ""
    slope = _share(error, old)
    is_a_multiple = (error - slope * old).norm() < _MOST_RESIDUE * error.norm()
    is_apart_from_the_step = abs(float(wanted @ old)) < _MOST_COSINE * wanted.norm() * old.norm()
    if abs(slope) > CLEAR * eps and is_a_multiple and is_apart_from_the_step:
        return f"its change is off by {slope:.2g} times its values. Is a weight decay missing or wrong?"
    return ""


def _wrong_part(
    made: torch.Tensor,
    wanted: torch.Tensor,
    old: torch.Tensor,
    index: int,
    expected: Sequence[Value],
    call: Call,
    reference: Reference,
) -> str:
    """One that keeps its old values or gets others, where the reference's change is of a usual size and no rounding."""
    size, error, rounding = wanted.abs(), (made - wanted).abs(), eps(expected[index]) * old.abs()
    is_clear = (size > CLEAR * rounding) & (size > size.mean() / 2)
    is_off = (made == 0) | (error > torch.maximum(MOST_OFF * size, _CLEAR_ERROR * rounding))

    def complaint(is_wrong: torch.Tensor) -> str:
        is_wrong, changes = is_wrong[is_clear], made[is_clear]
        if not made.any():
            return "it is unchanged" if is_wrong.any() else ""
        skipped = is_wrong & (changes == 0)
        if int(skipped.sum()) > max(_LEAST_CHANGED - 1, _MOST_SKIPPED * len(changes)):
            return f"about {skipped.double().mean():.0%} of what should change is unchanged"
        is_a_part = len(changes) >= BLOCK and is_wrong.double().mean() < _MOST_FOR_A_PART
        if is_a_part and is_wrong.unfold(0, BLOCK, 1).all(1).any():
            return f"a block of it {'is unchanged' if skipped.sum() >= BLOCK else 'has other changes'}. Is it a tail?"
        return ""

    if not complaint(is_off) or (exact := _exact_change(old, index, expected, call, reference)) is None:
        return ""
    return complaint(is_off & ((exact - wanted).abs() <= MOST_OFF * size))


def _exact_change(
    old: torch.Tensor, index: int, expected: Sequence[Value], call: Call, reference: Reference
) -> torch.Tensor | None:
    run = reference.varied(call, EXACT)
    if run is None or not alike(run, expected):
        return None
    exact, expected_tensor = run[index].tensor, expected[index].tensor
    assert exact is not None and expected_tensor is not None
    return (_subset(exact).to(expected_tensor.dtype.to_real()) - old).nan_to_num(0, 0, 0)


def _is_updated(expected: Value, before: Mapping[str, torch.Tensor | None]) -> bool:
    """Whether it holds floats, and has not grown."""
    old, new = before.get(expected.path), expected.tensor
    return old is not None and new is not None and old.shape == new.shape and not holds_codes(expected)


def _share(made: torch.Tensor, wanted: torch.Tensor) -> float:
    return float(made @ wanted / wanted.square().sum())


def _change(value: Value, old: torch.Tensor) -> torch.Tensor:
    return (_subset(value.tensor) - old).nan_to_num(0, 0, 0)


def _subset(tensor: torch.Tensor | None) -> torch.Tensor:
    """In order, and with its whole tail, which kernels treat apart."""
    assert tensor is not None
    if (count := tensor.numel()) <= _SUBSET:
        return numbers(tensor.detach()).double().cpu()
    tail = torch.arange(count - _TAIL, count, device=tensor.device)
    return numbers_at(tensor.detach(), torch.cat([scattered_places(tensor, _SUBSET), tail]).unique()).double().cpu()
