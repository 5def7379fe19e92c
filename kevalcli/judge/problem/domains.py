"""DOMAINS: the ranges in which a problem's inputs always lie, and which probes therefore never leave."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.program.models import is_arithmetic


class Domain(NamedTuple):
    low: float
    high: float

    def folded(self, tensor: torch.Tensor) -> torch.Tensor:
        """Values outside are mirrored at the bounds. Clamping would make most of them one value, which shows little."""
        low, high = self
        if math.isfinite(high - low) and high > low:
            inside = high - ((tensor.double() - low).remainder(2 * (high - low)) - (high - low)).abs()
        elif math.isfinite(low):
            inside = low + (tensor - low).abs()
        else:
            inside = high - (tensor - high).abs()
        return self.clamped(torch.where((tensor < low) | (tensor > high), inside.to(tensor.dtype), tensor))

    def clamped(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clamp_(self.low, self.high)


def read_domains(stated: Any, inputs: Sequence[Any], names: Sequence[str]) -> dict[int, Domain | None]:
    """By the position of the input, with None for one that is "fixed": no probe changes it.

    `inputs` are one draw, which has to keep to them.
    """
    if not isinstance(stated, Mapping):
        raise _refused(f"must be a dict such as {{0: (0.0, 1.0)}}, not a {type(stated).__name__}")
    domains: dict[int, Domain | None] = {}
    for key, bounds in stated.items():
        position = names.index(key) if key in names else key
        if type(position) is not int or not 0 <= position < len(inputs):
            raise _refused(f"names the input {key!r}, but get_inputs() gives the inputs 0 to {len(inputs) - 1}")
        if bounds == "fixed":
            domains[position] = None
            continue
        try:
            low, high = bounds
            domain = Domain(-math.inf if low is None else float(low), math.inf if high is None else float(high))
        except (TypeError, ValueError):
            raise _refused(f"needs a pair (low, high), or 'fixed', for the input {key!r}, not {bounds!r}") from None
        if not domain.low <= domain.high:
            raise _refused(f"has its bounds the wrong way round for the input {key!r}: {bounds!r}")
        for leaf in tree_leaves(inputs[position]):
            if is_arithmetic(leaf) and bool(((leaf < domain.low) | (leaf > domain.high)).any()):
                drawn = f"{float(leaf.min()):.4g} to {float(leaf.max()):.4g}"
                raise _refused(f"keeps the input {key!r} within {bounds!r}, but get_inputs() gives {drawn}")
        domains[position] = domain
    return domains


def _refused(why: str) -> Fault:
    return Fault(Status.PROBLEM_ERROR, f"DOMAINS {why}")
