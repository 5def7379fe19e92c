"""The inputs and buffers that a submission hands back after a call, beside those that the reference wrote to."""

import math
from collections.abc import Container, Sequence

from kevalcli.ipc.tensors import Value, as_bits, title
from kevalcli.judge.runners.exchange import Delivery


def written_by(got: Delivery, expected: Sequence[Value], unchecked: Container[str]) -> list[Value] | str:
    """Its own, in the reference's shapes, or why they cannot be compared."""
    leaves, values = {leaf.path: leaf for leaf in got.leaves}, []
    for path, kind, theirs in expected:
        leaf = leaves.get(path)
        if path in unchecked:
            values.append(Value(path, kind, theirs))
            continue
        if theirs is None or leaf is None or leaf.kind != "tensor":
            return f"{title(path)}: there is no such tensor"
        if (math.prod(leaf.shape), leaf.dtype, leaf.device) != (
            theirs.numel(),
            str(theirs.dtype),
            theirs.device.type,
        ):
            return f"{title(path)}: got {leaf.shape} {leaf.dtype}, expected {tuple(theirs.shape)} {theirs.dtype}"
        (value,) = Delivery([leaf], got.data).values()
        assert value.tensor is not None
        values.append(value._replace(tensor=as_bits(value.tensor).reshape(theirs.shape).view(theirs.dtype)))
    return values
