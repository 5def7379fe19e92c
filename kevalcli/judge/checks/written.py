"""The inputs and buffers that a submission hands back after a call, beside those that the reference wrote to."""

import math
from collections.abc import Container, Sequence

from kevalcli.ipc.tensors import Value, as_bits, title
from kevalcli.judge.compare.tensors import sample_of
from kevalcli.judge.compare.tolerance import holds_codes
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.exchange import Delivery

_SAMPLE = 1 << 16
_LEAST_CHANGED = 4
_MOST_OFF = 0.4
"""As a share of the reference's change. Changes of about one rounding come out this differently."""


def written_by(got: Delivery, expected: Sequence[Value], unchecked: Container[str]) -> list[Value] | str:
    """Its own, in the reference's shapes, or why they cannot be compared."""
    leaves, values = {leaf.path: leaf for leaf in got.leaves}, []
    for path, kind, want in expected:
        leaf = leaves.get(path)
        if path in unchecked:
            values.append(Value(path, kind, want))
            continue
        if want is None or leaf is None or leaf.kind != "tensor":
            return f"{title(path)}: the model holds no such tensor"
        if (math.prod(leaf.shape), leaf.dtype, leaf.device) != (want.numel(), str(want.dtype), want.device.type):
            return f"{title(path)}: got {leaf.shape} {leaf.dtype}, expected {tuple(want.shape)} {want.dtype}"
        (value,) = Delivery([leaf], got.data).values()
        assert value.tensor is not None
        values.append(value._replace(tensor=as_bits(value.tensor).reshape(want.shape).view(want.dtype)))
    return values


def wrong_update(got: Sequence[Value], expected: Sequence[Value], call: Call, reference: Reference) -> str:
    """A small step of an optimiser is within the tolerance of no step at all, so the change itself is compared."""
    before = {value.path: value.tensor for value in reference.written(None, reference.draw(call))}
    for own, theirs in zip(got, expected, strict=True):
        start = before.get(theirs.path)
        if start is None or own.tensor is None or theirs.tensor is None or holds_codes(theirs):
            continue
        old, left, right = (sample_of(tensor, _SAMPLE).double() for tensor in (start, own.tensor, theirs.tensor))
        made, wanted = (left - old).nan_to_num(0, 0, 0), (right - old).nan_to_num(0, 0, 0)
        share = float(made @ wanted / wanted.square().sum())
        if int(wanted.count_nonzero()) >= _LEAST_CHANGED and abs(share - 1) > _MOST_OFF:
            found = f"its change is {share:.2g} times the reference's" if made.any() else "it is unchanged"
            return f"{title(theirs.path)}: {found}"
    return ""
