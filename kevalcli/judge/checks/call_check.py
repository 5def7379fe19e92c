"""Whether one call's outputs are right."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from kevalcli.core.status import FailureKind
from kevalcli.ipc.tensors import Value, is_returned, is_written
from kevalcli.judge.checks.causes import coarse_variations, deeper_cause, joined
from kevalcli.judge.checks.rounding import Rounding, without_unwritten
from kevalcli.judge.checks.updates import wrong_returned, wrong_written
from kevalcli.judge.checks.written import written_by
from kevalcli.judge.compare import explain, together, tolerance
from kevalcli.judge.compare.tensors import Difference, Tolerance, alike, pairs, scale_of
from kevalcli.judge.problem.inputs import CHANGES, Call
from kevalcli.judge.problem.own_check import answers_in_place
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.variations import Nudge, Variation
from kevalcli.judge.runners.exchange import Delivery
from kevalcli.program.writes import running_statistics

_Comparison = Callable[[list[Value], list[Value], Call, Reference], "CallCheck"]

_NUDGED = Variation(nudge=Nudge(1))
_HEADROOM = 16
"""Nearer than this to the largest number, another order of the same steps may overflow."""
_LEAST_FOR_SHARES = 256
_LOST, _MOSTLY_STEADY = 1 / 2, 1 / 3
"""Shares of an output's size. No rounding explains an error above the first, where it moves less than the second."""
_PARTLY_LOST, _BEYOND_NOISE = 1 / 4, 3
"""Nor one above this share that is this many times what rounding moves."""
_COARSEST = 0.02
"""A mean error, as a share of the output's size. A larger one is another answer, and no lack of bits."""
_MOST_TIES = 0.01
"""As a share of an output. In 16 bits a rounding can change nearly all of it."""


@dataclass(frozen=True)
class CallCheck:
    differences: dict[int, Difference] = field(default_factory=dict)
    tolerances: dict[int, Tolerance] = field(default_factory=dict)
    matched: str = "default"
    reason: str = ""
    fact: str = ""
    """For wrong values: the reason without its guess at a cause."""
    detail: str = ""
    kind: FailureKind = FailureKind.WRONG_VALUES
    left_out: "CallCheck | None" = None
    """The verdict on what the reference writes and does not return, where that alone is wrong."""
    reduced: str = ""
    """For a pass with fewer bits than the problem has: "tf32", "fp16" or "bf16"."""

    @property
    def passed(self) -> bool:
        return not self.reason and (not self.wrong or self.matched == "check")

    @property
    def wrong(self) -> int:
        return sum(d.wrong for d in self.differences.values())

    @property
    def worst(self) -> float:
        return max((d.worst for d in self.differences.values()), default=0.0)


def check(
    got: Delivery,
    expected: list[Value],
    call: Call,
    reference: Reference,
    trials: Sequence[CallCheck] = (),
    slack: float = 1,
) -> CallCheck:
    """Right means within tolerance of the reference, or as near to the exact one. Further runs follow a miss."""
    comparison = functools.partial(_within_tolerance, slack=slack)
    call_check = _judged(got, expected, call, reference, comparison, writes=not any(trial.left_out for trial in trials))
    if (
        call_check.passed
        and reference.traits.returned_inputs
        and not (call.change or call.timed or reference.has_check)
    ):
        values = got.without_writes().values()
        if complaint := wrong_returned(values, expected, call, reference):
            return CallCheck(call_check.differences, call_check.tolerances, reason=complaint)
    return call_check


def check_unseen(
    got: Delivery,
    expected: list[Value],
    call: Call,
    reference: Reference,
    usual: Sequence[float],
    trials: Sequence[CallCheck],
) -> CallCheck:
    """For inputs from a secret seed. A kernel that came close in the `trials` must not fail on them by chance."""
    call_check = check(got, expected, call, reference, trials, slack_after(trials))
    if call_check.left_out and trials:  # it made these writes before
        return call_check.left_out
    wrong = {i: found for i, found in call_check.differences.items() if found.wrong}
    only_ties = wrong and all(
        tolerance.holds_codes(expected[i]) and found.wrong <= 1 + _MOST_TIES * found.size for i, found in wrong.items()
    )
    # Integers may differ where rounding changes them in the reference itself.
    if only_ties and not reference.has_check and check_probe(got, expected, call, reference, usual).passed:
        return CallCheck()
    return call_check


def slack_after(trials: Sequence[CallCheck]) -> float:
    return max([1.0, *(2 * trial.worst for trial in trials if not trial.wrong)])


def _judged(
    got: Delivery, expected: list[Value], call: Call, reference: Reference, comparison: _Comparison, writes: bool
) -> CallCheck:
    """A miss in the `writes` alone is kept apart, unless they are the reference's whole result."""
    own = [value for value in expected if not is_written(value.path)]
    returned = got.without_writes()
    if mismatch := explain.structure(returned.leaves, own, reference.any_float):
        return CallCheck(reason=mismatch.reason, kind=mismatch.kind)
    values, written = _filled(returned.values(), own), expected[len(own) :]
    if not (written and writes):
        return _by_the_rules(values + written, expected, call, reference, comparison)
    unchecked = running_statistics(reference.convention.writes) if call.timed else set()
    if isinstance(theirs := written_by(got, written, unchecked), str):
        whole = CallCheck(reason=theirs)
    elif (whole := _by_the_rules(values + theirs, expected, call, reference, comparison)).passed:
        is_trial = reference.traits.written_inputs and not (call.change or call.timed)
        is_trial = is_trial and not (reference.has_check and answers_in_place(expected))
        if not (complaint := is_trial and wrong_written(values + theirs, expected, call, reference)):
            return whole
        whole = CallCheck(reason=complaint)
    if all(value.tensor is None for value in own) or any(d.wrong for i, d in whole.differences.items() if i < len(own)):
        return whole
    rest = _by_the_rules(values + written, expected, call, reference, comparison)
    return replace(rest, left_out=replace(whole, kind=FailureKind.MISSING_WRITE)) if rest.passed else rest


def _by_the_rules(
    values: list[Value], expected: list[Value], call: Call, reference: Reference, comparison: _Comparison
) -> CallCheck:
    """By `comparison`, except that a problem's own check decides on the model's answer."""
    if not reference.has_check:
        return comparison(values, expected, call, reference)
    if complaint := reference.find_complaint(values, expected, call):
        exactly = dict.fromkeys(range(len(expected)), Tolerance(0, 0))
        errors = compare(values, expected, exactly, reference.device.chunk).differences
        return CallCheck(errors, reason=f"the problem's check refuses it: {complaint}")
    values = [_in_dtype_of(expected_value, value) for value, expected_value in zip(values, expected, strict=True)]
    if (call_check := comparison(values, expected, call, reference)).passed:
        return call_check
    is_checked = is_written if answers_in_place(expected) else is_returned
    rest = [
        expected_value if is_checked(expected_value.path) else value
        for value, expected_value in zip(values, expected, strict=True)
    ]
    beyond = comparison(rest, expected, call, reference)
    return CallCheck(call_check.differences, matched="check") if beyond.passed else beyond


def _in_dtype_of(expected: Value, got: Value) -> Value:
    return (
        got
        if got.tensor is None or expected.tensor is None
        else got._replace(tensor=got.tensor.to(expected.tensor.dtype))
    )


def _within_tolerance(
    values: list[Value], expected: list[Value], call: Call, reference: Reference, slack: float
) -> CallCheck:
    settings, chunk = reference.options, reference.device.chunk
    limits = {i: _times(tolerance.plain(expected[i], settings), slack) for i, _, _ in pairs(values, expected)}
    sizes = _sizes(values, expected, chunk)
    allowed = {i: _times(tolerance.scaled(expected[i], sizes[i], settings), slack) for i in limits}

    def loosened(other: list[Value]) -> CallCheck:
        noise = _noise(expected, other, allowed, chunk)
        allowed.update({i: tolerance.above_noise(allowed[i], limits[i], noise[i], sizes[i]) for i in limits})
        return compare(values, expected, allowed, chunk)

    values, first = _compared_where_written(values, expected, allowed, call, reference)
    if first.passed:
        return first
    most_exact, second = (Variation(), expected), first
    for variation, exact in reference.exact(call):
        if alike(exact, expected):
            most_exact = variation, exact
            if allowed != limits and (first := loosened(exact)).passed:
                return first
            if (second := compare(values, exact, allowed, chunk)).passed:
                return replace(second, matched="exact")
    # With no exact answer to measure it by, the reference's rounding shows on inputs that are off by a rounding.
    nudged = reference.varied(call, _NUDGED) if allowed != limits and not most_exact[0].fp64 else None
    if nudged and alike(nudged, expected) and (first := loosened(nudged)).passed:
        return first
    if settings.exact_reference:
        missed = {i: allowed[i] for i, found in first.differences.items() if found.wrong}
        explained = Rounding(values, expected, most_exact, call, reference).explain(
            missed, slack, settings.atol is None
        )
        first, second = (replace(one, differences=one.differences | explained) for one in (first, second))
        if first.passed:
            return replace(first, matched="exact")
    if 0 < 2 * second.wrong < first.wrong:  # the reference's own rounding would bury the fault
        nearer = _explained(second, values, most_exact[1], call, reference)
        return replace(nearer, reason=f"against the exact reference, {nearer.reason}")
    return _explained(first, values, expected, call, reference)


def check_probe(
    got: Delivery,
    expected: list[Value],
    call: Call,
    reference: Reference,
    usual: Sequence[float],
    writes: bool = True,
    in_part: bool = False,
    reduced: str = "",
) -> CallCheck:
    """A probe allows for whatever the reference itself loses to rounding on it, and for its conditioning.

    `in_part` is for inputs on which some of the reference's output is not finite. With the `reduced` precision
    that the trials let pass, it also allows for what the reference loses at that precision.
    """

    def comparison(values: list[Value], expected: list[Value], call: Call, reference: Reference) -> CallCheck:
        values = _filled(values, expected)
        values = [*map(_where_defined, values, expected)] if in_part else values
        return _within_probe_tolerance(values, expected, call, reference, usual, reduced)

    call_check = _judged(got, expected, call, reference, comparison, writes)
    call_check = call_check.left_out or call_check
    if call_check.passed or not reference.has_check or explain.structure(got.leaves, expected, reference.any_float):
        return call_check
    # A check's own tolerances are for the problem's inputs, and may be too tight for a probe's.
    return CallCheck() if comparison(got.values(), expected, call, reference).passed else call_check


def _where_defined(got: Value, expected: Value) -> Value:
    """Outside its domain, another formula may be NaN in other places, and what is chosen among NaNs is free."""
    left, right = got.tensor, expected.tensor
    if left is None or right is None or tolerance.holds_codes(expected):
        return expected
    is_defined = (right.abs() < torch.finfo(right.dtype).max / _HEADROOM) & ~left.isnan()
    return got._replace(tensor=left.where(is_defined, right))


def _filled(values: list[Value], expected: list[Value]) -> list[Value]:
    """Where the structure is right, only a gradient of zeros can be absent."""
    return [expected_value if got.tensor is None else got for got, expected_value in zip(values, expected, strict=True)]


def is_as_coarse_as_before(
    refused: CallCheck, expected: list[Value], trials: Sequence[CallCheck], usual: Sequence[float], chunk: int
) -> bool:
    """Whether a probe's errors are, for the size of its output, those that the problem's check let pass in the trials.

    A check that admits TF32 by a fixed atol refuses the same arithmetic on larger inputs.
    """
    accepted = [trial.differences for trial in trials if trial.matched == "check"]

    def is_alike(i: int, found: Difference) -> bool:
        tensor = expected[i].tensor
        if tensor is None or tolerance.holds_codes(expected[i]) or not usual[i]:
            return not found.wrong
        before = max((one[i].sum_abs / max(1, one[i].size) / usual[i] for one in accepted if i in one), default=0)
        allowed = tolerance.NOISE_MARGIN * max(before, tolerance.eps(expected[i])) * scale_of(tensor, chunk).rms
        return before <= _COARSEST and math.isfinite(found.max_abs) and found.sum_abs <= allowed * found.size

    return bool(accepted and refused.differences) and all(is_alike(*item) for item in refused.differences.items())


def _within_probe_tolerance(
    values: list[Value], expected: list[Value], call: Call, reference: Reference, usual: Sequence[float], reduced: str
) -> CallCheck:
    chunk = reference.device.chunk
    settings, sizes = reference.options, _sizes(values, expected, chunk)
    # Most activations are near zero on negative inputs, where a fast intrinsic is no more exact than elsewhere.
    is_negative = call.change in CHANGES and CHANGES[call.change].all_negative
    scales = {i: max(size, usual[i]) for i, size in sizes.items()} if is_negative else sizes
    allowed = {i: tolerance.for_probe(expected[i], scale, usual[i], settings) for i, scale in scales.items()}
    values, call_check = _compared_where_written(values, expected, allowed, call, reference)
    if call_check.passed:
        return call_check
    excused, most_exact, missed_by = dict.fromkeys(allowed, 0), (Variation(), expected), call_check.differences
    for variation, other in _varied_runs(call, reference, reduced):
        if not alike(other, expected):
            return CallCheck()
        most_exact = most_exact if variation.nudge or variation.coarse else (variation, other)
        moved, noise = compare(expected, other, allowed, chunk).differences, _noise(expected, other, allowed, chunk)
        for i, found in moved.items():
            if _is_gross(missed_by[i], found, sizes[i]):
                continue
            if math.isinf(found.max_abs) or tolerance.holds_codes(expected[i]):
                # Rounding alone changes some codes or NaNs, so about as many may differ in the submission.
                excused[i] = max(excused[i], tolerance.NOISE_MARGIN * (found.wrong + bool(found.wrong)))
            else:
                allowed[i] = tolerance.above_probe_noise(expected[i], allowed[i], noise[i], sizes[i], settings)
        call_check = compare(values, expected, allowed, chunk)
        if all(found.wrong <= excused[i] for i, found in call_check.differences.items()):
            return CallCheck()
    missed = {i: allowed[i] for i, found in call_check.differences.items() if found.wrong > excused[i]}
    explained = Rounding(values, expected, most_exact, call, reference).explain(missed)
    if not (left := {i: call_check.differences[i] for i in missed if i not in explained}):
        return CallCheck()
    return _explained(replace(call_check, differences=left), values, expected, call, reference)


def _is_gross(error: Difference, noise: Difference, rms: float) -> bool:
    """Whether much of an output is lost, and rounding changes only a small part, as in a softmax of large scores."""
    whole = rms * error.size
    is_lost = error.sum_abs > _LOST * whole and noise.sum_abs < _MOSTLY_STEADY * whole
    is_partly_lost = error.sum_abs > max(_PARTLY_LOST * whole, _BEYOND_NOISE * noise.sum_abs)
    return error.size >= _LEAST_FOR_SHARES and (is_lost or is_partly_lost)


def compare(got: Sequence[Value], expected: Sequence[Value], allowed: dict[int, Tolerance], chunk: int) -> CallCheck:
    return CallCheck(together.differences(got, expected, allowed, chunk), dict(allowed))


def _compared_where_written(
    values: list[Value], expected: list[Value], allowed: dict[int, Tolerance], call: Call, reference: Reference
) -> tuple[list[Value], CallCheck]:
    """With the values that were compared. It takes a run to learn what the reference writes, so only a miss asks."""
    call_check = compare(values, expected, allowed, reference.device.chunk)
    if call_check.passed or not reference.traits.allocates:
        return values, call_check
    values = without_unwritten(values, expected, call, reference)
    return values, compare(values, expected, allowed, reference.device.chunk)


def _sizes(values: Sequence[Value], expected: Sequence[Value], chunk: int) -> dict[int, float]:
    return {i: scale.rms for i, scale in together.scales(expected, chunk).items() if values[i].tensor is not None}


def _varied_runs(call: Call, reference: Reference, reduced: str) -> Iterator[tuple[Variation, list[Value]]]:
    off_by_a_rounding = Variation(nudge=Nudge(1, fp8=bool(call.change)))
    if nudged := reference.varied(call, off_by_a_rounding):
        yield off_by_a_rounding, nudged
    del nudged
    yield from reference.exact(call)
    for variation in coarse_variations(reduced):
        if coarse := reference.varied(call, variation):
            yield variation, coarse
        del coarse


def _noise(
    expected: Sequence[Value], other: Sequence[Value], allowed: dict[int, Tolerance], chunk: int
) -> dict[int, float]:
    """The most that two runs differ by, beyond what a relative tolerance covers: a huge element has a huge rounding."""
    relative = {i: Tolerance(0, one.rtol / tolerance.NOISE_MARGIN) for i, one in allowed.items()}
    return {i: found.max_beyond for i, found in compare(expected, other, relative, chunk).differences.items()}


def _times(allowed: Tolerance, factor: float) -> Tolerance:
    return Tolerance(allowed.atol * factor, allowed.rtol * factor)


def _explained(
    call_check: CallCheck, got: list[Value], expected: list[Value], call: Call, reference: Reference
) -> CallCheck:
    # A wrong output comes before the gradients that follow from it, and wrong values before their indices.
    wrong = {i: found for i, found in call_check.differences.items() if found.wrong}
    index = max(wrong, key=lambda i: (is_returned(got[i].path), not tolerance.holds_codes(got[i]), wrong[i].worst))
    explanation = explain.values(
        got[index], expected[index], wrong[index], call_check.tolerances[index], reference.device.chunk
    )
    cause, kind = explanation.cause, explain.kind_at(got[index].path, call_check.kind)
    if not reference.has_check:
        cause, kind = deeper_cause(got, expected, index, call, reference) or (cause, kind)
    return replace(
        call_check, reason=joined(explanation.fact, cause), fact=explanation.fact, detail=explanation.detail, kind=kind
    )
