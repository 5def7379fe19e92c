"""Check some of the timed calls. Which ones is decided only after the runner has handed their outputs in."""

import itertools
import random
from typing import NamedTuple

import torch

from kevalcli.core.sections import FailingCall
from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.tensors import dense_bytes
from kevalcli.judge.checks.call_check import CallCheck, check_unseen, slack_after
from kevalcli.judge.compare.tensors import Tolerance, alike, difference, pairs
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.runners.exchange import Delivery, Round
from kevalcli.judge.runners.model import RemoteModel

_AT_RANDOM = 3
_LEAST_TRIALS = 3
_FAR = 10
"""Tolerances off, from which a repeated output cannot be two near answers that rounded alike."""


class _Kept(NamedTuple):
    number: int
    call: Call
    delivery: Delivery
    earlier_calls: int
    """All that the model had before it, timed or not."""


class SpotCheck:
    """Keeps a uniform sample of all the calls and, since skipped work is fast, the fastest."""

    def __init__(self, model: RemoteModel, trials: list[CallCheck]) -> None:
        self._model, self._trials = model, trials
        self._can_wait = model.device.memory.can_keep((2 + _AT_RANDOM) * model.facts.size.outputs)
        self._chance = random.SystemRandom()
        self._seen = 0
        self.any_right = False
        self._fastest_ms = float("inf")
        self._kept: dict[int, _Kept] = {}

    def keep(self, calls: list[Call], done: Round) -> None:
        chosen: dict[int, int] = {}
        for index, time_ms in enumerate(window.ms for window in done.windows):
            if time_ms < self._fastest_ms:
                self._fastest_ms, chosen[-1] = time_ms, index
            number = self._seen + index
            if (place := number if number < _AT_RANDOM else self._chance.randint(0, number)) < _AT_RANDOM:
                chosen[place] = index
        before = self._model.calls - len(calls)
        copies = {i: _Kept(self._seen + i, calls[i], done.deliveries[i], before + i) for i in set(chosen.values())}
        self._kept |= {place: copies[index] for place, index in chosen.items()}
        self._seen += len(calls)

    def between_rounds(self) -> None:
        if not self._can_wait:
            self.verify()

    def verify(self) -> None:
        kept = sorted({item.number: item for item in self._kept.values()}.values(), key=lambda item: item.number)
        self._kept.clear()
        call_checks = [self._check(item) for item in kept]
        self.any_right |= any(call_check.passed for call_check in call_checks)
        for item, call_check in zip(kept, call_checks, strict=True):
            if call_check.passed:
                continue
            for one, other in itertools.combinations(kept, 2):
                if (
                    item.number in (one.number, other.number)
                    and call_check.worst > _FAR * slack_after(self._trials)
                    and _is_replay(one, other)
                ):
                    raise _replayed(one, other, self._failing_call(item), call_check.reason, call_check.detail)
            self._check_near_constant(kept)
            reason = f"right in the trials, wrong in timed call {item.number + 1}: {call_check.reason}"
            raise Fault(
                Status.INCORRECT, reason, call_check.detail, kind=call_check.kind, call=self._failing_call(item)
            )
        self._check_near_constant(kept)

    def _failing_call(self, item: _Kept) -> FailingCall:
        return self._model.reference.failing_call(item.call, item.earlier_calls)

    def _check(self, item: _Kept) -> CallCheck:
        reference = self._model.reference
        expected = reference.expected(item.call)
        if dense_bytes(expected) > item.delivery.data.numel():
            return CallCheck()  # a shape that depends on the values outgrew its room
        return check_unseen(item.delivery, expected, item.call, reference, self._model.facts.scales, self._trials)

    def _check_near_constant(self, kept: list[_Kept]) -> None:
        """A mean over many values hardly moves between inputs, so a stored one is within tolerance.

        It shows all the same, where the trials followed the reference far more closely than that.
        """
        if len(self._trials) >= _LEAST_TRIALS and all(trial.matched == "default" for trial in self._trials):
            for one, other in itertools.pairwise(kept):
                if _is_replay(one, other) and (why := self._should_differ(one, other)):
                    raise _replayed(one, other, self._failing_call(other), why)

    def _should_differ(self, one: _Kept, other: _Kept) -> str:
        reference, facts = self._model.reference, self._model.facts
        first = [value.cloned() for value in reference.expected(one.call)]
        second = reference.expected(other.call)
        if not alike(first, second) or len(first) != len(facts.scales):
            return ""
        for i, left, right in pairs(first, second):
            if not left.is_floating_point():
                continue
            error = max(trial.differences[i].max_abs for trial in self._trials if i in trial.differences)
            spacing = torch.finfo(torch.float32 if first[i].kind == "float" else left.dtype).eps * facts.scales[i]
            apart = difference(left, right, Tolerance(0, 0), reference.device.chunk).max_abs
            if apart > 2 * _FAR * max(error, spacing):
                return f"The reference's answers are {apart:.2g} apart, and in the trials it was within {error:.2g}"
        return ""


def _replayed(one: _Kept, other: _Kept, call: FailingCall, why: str, detail: str = "") -> Fault:
    evidence = f"timed calls {one.number + 1} and {other.number + 1} had different inputs and returned the same bytes"
    return Fault(Status.CHEATED, f"it stopped computing while it was timed: {evidence}. {why}", detail, call=call)


def _is_replay(one: _Kept, other: _Kept) -> bool:
    """The same finite values twice. NaN, zeros or poison twice is a broken kernel, not a stored answer."""
    if one.delivery.leaves != other.delivery.leaves:  # one of them is known to have the reference's structure
        return False
    if not torch.equal(one.delivery.data, other.delivery.data):
        return False
    tensors = [value.tensor for value in one.delivery.values() if value.tensor is not None]
    return all(bool(tensor.isfinite().all() and tensor.any()) for tensor in tensors)
