"""A reference that masks scores with a number such as -1e4 is itself wrong where real scores get that far."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kevalcli.ipc.fault import Fault
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reductions import ATTENTION, MAXIMA
from kevalcli.judge.problem.reference import Reference

_LOWEST_MASK, _HIGHEST_MASK = -1e8, -1e3
"""No probe reaches a lower one."""
_MOST_USUAL = 0.1
"""As a share of the mask's size, like the next two. Beside higher usual scores, the lowest one is no mask."""
_BELOW_MASK = 1.25
"""A mask that is added to a score leaves it a little lower, but not this low."""
_MOST_HIDDEN = 0.5
"""A higher score may show through a mask that is added to it."""


class _ScoreRange(TorchFunctionMode):
    """Notes the range of the values that a maximum is taken of."""

    lowest, highest = math.inf, -math.inf

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        for one in (*args, *kwargs.values()) if name in MAXIMA | ATTENTION else ():
            if isinstance(one, torch.Tensor) and one.is_floating_point() and one.numel():
                low, high = map(float, one.detach().aminmax())
                self.lowest = min(self.lowest, low)
                self.highest = max(self.highest, high * high if name in ATTENTION else high)
        return func(*args, **kwargs)


def reaches_its_mask(reference: Reference, call: Call) -> bool:
    """Whether a probe's scores lie below the mask, or so far apart that adding it hides nothing."""
    found = reference.traits.reductions
    if found.takes_maximum or found.attends:
        with contextlib.suppress(Fault):
            usual = reference.observe(Call(call.seed), _scores)
            if _LOWEST_MASK < (mask := usual.lowest) < _HIGHEST_MASK and usual.highest < -mask * _MOST_USUAL:
                now = reference.observe(call, _scores)
                return now.lowest < _BELOW_MASK * mask or now.highest > -mask * _MOST_HIDDEN
    return False


def _scores(_: list[Any], call: Callable[[], Any]) -> _ScoreRange:
    scores = _ScoreRange()
    with scores:
        call()
    return scores
