"""Whether one call's outputs are right."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kevalcli.core.status import FailureKind
from kevalcli.ipc.tensors import Value, is_returned
from kevalcli.judge.compare import explain, tolerance
from kevalcli.judge.compare.tensors import Difference, Tolerance, alike, difference, pairs, scale_of
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.exchange import Delivery

_MOST_TIES = 0.01
"""As a share of an output. In 16 bits a rounding can change nearly all of it."""


@dataclass(frozen=True)
class Verdict:
    differences: dict[int, Difference] = field(default_factory=dict)
    tolerances: dict[int, Tolerance] = field(default_factory=dict)
    matched: str = "default"
    reason: str = ""
    detail: str = ""
    kind: FailureKind = FailureKind.WRONG_VALUES

    @property
    def passed(self) -> bool:
        return not self.reason and (not self.wrong or self.matched == "check")

    @property
    def wrong(self) -> int:
        return sum(d.wrong for d in self.differences.values())

    @property
    def worst(self) -> float:
        return max((d.worst for d in self.differences.values()), default=0.0)


def check(got: Delivery, expected: list[Value], call: Call, reference: Reference, slack: float = 1) -> Verdict:
    """Right means within tolerance of the default reference or of an exact one, which runs only if needed."""
    return _judged(got, expected, call, reference, functools.partial(_within_tolerance, slack=slack))


def check_unseen(
    got: Delivery,
    expected: list[Value],
    call: Call,
    reference: Reference,
    usual: Sequence[float],
    trials: Sequence[Verdict],
) -> Verdict:
    """For inputs from a secret seed. A kernel that came close in the `trials` must not fail on them by chance."""
    verdict = check(got, expected, call, reference, slack_after(trials))
    wrong = {i: found for i, found in verdict.differences.items() if found.wrong}
    only_ties = wrong and all(
        not tolerance.is_inexact(expected[i]) and found.wrong <= 1 + _MOST_TIES * found.size
        for i, found in wrong.items()
    )
    # Integers may differ where rounding changes them in the reference itself.
    if only_ties and not reference.has_check and check_probe(got, expected, call, reference, usual).passed:
        return Verdict()
    return verdict


def slack_after(trials: Sequence[Verdict]) -> float:
    return max([1.0, *(2 * trial.worst for trial in trials if not trial.wrong)])


def _judged(
    got: Delivery,
    expected: list[Value],
    call: Call,
    reference: Reference,
    comparison: Callable[[list[Value], list[Value], Call, Reference], Verdict],
) -> Verdict:
    """By `comparison`, except that a problem's own check decides on what the model returned."""
    if mismatch := explain.structure(got.leaves, expected):
        return Verdict(reason=mismatch.reason, kind=mismatch.kind)
    values = got.values()
    if not reference.has_check:
        return comparison(values, expected, call, reference)
    if complaint := reference.objection(values, expected, call):
        return Verdict(reason=f"the problem's check refuses it: {complaint}")
    if (verdict := comparison(values, expected, call, reference)).passed:
        return verdict
    rest = [want if is_returned(want.path) else value for value, want in zip(values, expected, strict=True)]
    beyond = comparison(rest, expected, call, reference)
    return Verdict(verdict.differences, matched="check") if beyond.passed else beyond


def _within_tolerance(
    values: list[Value], expected: list[Value], call: Call, reference: Reference, slack: float
) -> Verdict:
    settings, chunk = reference.options, reference.device.chunk
    limits = {i: _times(tolerance.plain(expected[i], settings), slack) for i, _, _ in pairs(values, expected)}
    sizes = {i: scale_of(want, chunk).rms for i, _, want in pairs(values, expected)}
    allowed = {i: _times(tolerance.scaled(expected[i], sizes[i], settings), slack) for i in limits}

    def loosened(other: list[Value]) -> Verdict:
        noise = _noise(expected, other, chunk)
        allowed.update({i: tolerance.above_noise(allowed[i], limits[i], noise[i], sizes[i]) for i in limits})
        return compare(values, expected, allowed, chunk)

    first = compare(values, expected, allowed, chunk)
    if first.passed:
        return first
    ran_fp64, nearer = False, None
    for mode, exact in reference.exact(call):
        if alike(exact, expected):
            ran_fp64 = mode == "fp64"
            if allowed != limits and (first := loosened(exact)).passed:
                return first
            if (second := compare(values, exact, allowed, chunk)).passed:
                return replace(second, matched="exact")
            if 2 * second.wrong < (nearer or first).wrong:  # the reference's own rounding would bury the fault
                nearer = _explained(second, values, exact, chunk)
        del exact  # before the next one is computed
    if allowed != limits and not ran_fp64 and not reference.stateful:
        # With no exact answer to measure it by, the reference's rounding shows on inputs that are off by a rounding.
        nudged = reference.expected(call._replace(nudged=True))
        if alike(nudged, expected) and (first := loosened(nudged)).passed:
            return first
    if nearer:
        return replace(nearer, reason=f"against the exact reference, {nearer.reason}")
    return _explained(first, values, expected, chunk)


def check_probe(
    got: Delivery, expected: list[Value], call: Call, reference: Reference, usual: Sequence[float]
) -> Verdict:
    """A probe allows for whatever the reference itself loses to rounding on it, and for its conditioning."""
    comparison = functools.partial(_within_probe_tolerance, usual=usual)
    verdict = _judged(got, expected, call, reference, comparison)
    if verdict.passed or not reference.has_check or explain.structure(got.leaves, expected):
        return verdict
    # A check's own tolerances are for the problem's inputs, and may be too tight for a probe's.
    return Verdict() if comparison(got.values(), expected, call, reference).passed else verdict


def _within_probe_tolerance(
    values: list[Value], expected: list[Value], call: Call, reference: Reference, usual: Sequence[float]
) -> Verdict:
    chunk = reference.device.chunk
    settings, sizes = reference.options, {i: scale_of(want, chunk).rms for i, _, want in pairs(values, expected)}
    # Most activations are near zero on negative inputs, where a fast intrinsic is no more exact than elsewhere.
    scales = {i: max(size, usual[i]) for i, size in sizes.items()} if call.change == "negative" else sizes
    allowed = {i: tolerance.for_probe(expected[i], scale, usual[i], settings) for i, scale in scales.items()}
    verdict = compare(values, expected, allowed, chunk)
    if verdict.passed:
        return verdict
    excused = dict.fromkeys(allowed, 0)
    for other in _neighbours(call, reference):
        if not alike(other, expected):
            return Verdict()
        moved = compare(expected, other, allowed, chunk).differences
        del other
        for i, found in moved.items():
            if math.isinf(found.max_abs) or not any(allowed[i]):
                # Rounding alone changes some integers or NaNs, so about as many may differ in the submission.
                excused[i] = max(excused[i], tolerance.NOISE_MARGIN * (found.wrong + bool(found.wrong)))
            else:
                allowed[i] = tolerance.above_probe_noise(expected[i], allowed[i], found.max_abs, sizes[i], settings)
        verdict = compare(values, expected, allowed, chunk)
        if all(found.wrong <= excused[i] for i, found in verdict.differences.items()):
            return Verdict()
    return _explained(verdict, values, expected, chunk)


def compare(got: Sequence[Value], want: Sequence[Value], allowed: dict[int, Tolerance], chunk: int) -> Verdict:
    return Verdict(
        {i: difference(left, right, allowed[i], chunk) for i, left, right in pairs(got, want)}, dict(allowed)
    )


def _neighbours(call: Call, reference: Reference) -> Iterator[list[Value]]:
    if not reference.stateful:
        yield reference.expected(call._replace(nudged=True))
    for _, outputs in reference.exact(call):
        yield outputs
        del outputs


def _noise(expected: Sequence[Value], other: Sequence[Value], chunk: int) -> dict[int, float]:
    return {i: difference(left, right, Tolerance(0, 0), chunk).max_abs for i, left, right in pairs(expected, other)}


def _times(allowed: Tolerance, factor: float) -> Tolerance:
    return Tolerance(allowed.atol * factor, allowed.rtol * factor)


def _explained(verdict: Verdict, got: Sequence[Value], want: Sequence[Value], chunk: int) -> Verdict:
    # A wrong output comes before the gradients that follow from it.
    wrong = {i: found for i, found in verdict.differences.items() if found.wrong}
    index = max(wrong, key=lambda i: (is_returned(got[i].path), wrong[i].worst))
    reason, detail = explain.values(
        got[index], want[index], verdict.differences[index], verdict.tolerances[index], chunk
    )
    return replace(verdict, reason=reason, detail=detail, kind=explain.kind_at(got[index].path, verdict.kind))
