"""The probes for a reduction that gets the share of one element, or of its epsilon, wrong."""

import torch

from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.tensors import Value
from kevalcli.judge.checks.causes import joined
from kevalcli.judge.compare import bias, explain, tolerance
from kevalcli.judge.compare.tensors import alike, difference, pairs
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.patterns import OFFSET
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.variations import EXACT

_HALF_EPS, _BF16_EPS = 2**-10, 2**-7
_SUBSET = 4096
_HIDDEN_IN_16_BITS, _HIDDEN_IN_32_BITS = 16, 2048
"""In a longer reduction, one element's share may be within the trials' tolerance."""
_MISCOUNT_LENGTHS = range(32, 4097)
"""In a shorter mean the trials show a miscount, and in a longer one no offset that 16 bits can hold does."""
_MOST_MISCOUNTED = 3
"""Elements by which a mean's count is taken to be off at most."""
_ONLY_SCALED = 1e-3
"""The relative tolerance within which one output is a multiple of another."""
DROPPED = "Does a sum, mean or maximum skip or repeat an element? Check its masks and loop bounds at both ends"
EPSILON = "Does it have the reference's epsilon, at the same place in the formula?"
_MISCOUNTED = (
    "Every row is off in the same way. "
    "Does a mean divide by the wrong count, round that count to 16 bits, or skip an element?"
)


def needs_spikes(facts: ProblemFacts) -> bool:
    hidden = _HIDDEN_IN_16_BITS if facts.traits.input_eps >= _HALF_EPS else _HIDDEN_IN_32_BITS
    return _keeps_patterns(facts) and facts.traits.reductions.longest > hidden


def needs_offset(facts: ProblemFacts, reference: Reference) -> bool:
    is_plain = _keeps_patterns(facts) and facts.behaviour.fp64 and not (facts.behaviour.stateful or reference.has_check)
    return is_plain and facts.traits.input_eps >= _HALF_EPS and facts.traits.reductions.centred in _MISCOUNT_LENGTHS


def needs_shrinking(facts: ProblemFacts) -> bool:
    """In fp32, `tiny` shows as much. In fp16, such squares underflow."""
    return needs_spikes(facts) and facts.traits.input_eps >= _BF16_EPS


def has_an_epsilon(reference: Reference, call: Call, factor: int) -> bool:
    """Whether dividing the data by `factor` does more than scale the output. If not, any guard against zero will do."""

    def subset(one: Call) -> torch.Tensor:
        first = next((value.tensor for value in reference.expected(one) if value.tensor is not None), torch.zeros(0))
        return first.flatten()[:_SUBSET].double()

    shrunk, whole = subset(call), subset(call._replace(change=""))
    scaled = (shrunk * factor**power for power in range(3))
    return shrunk.shape == whole.shape and not any(torch.allclose(one, whole, _ONLY_SCALED, 0, True) for one in scaled)


def _keeps_patterns(facts: ProblemFacts) -> bool:
    """A matrix product smears them, and codes lose them."""
    return bool(facts.changeable and facts.traits.input_eps) and not (facts.traits.multiplies or facts.traits.rounds)


def refuse_bias(values: list[Value], expected: list[Value], call: Call, reference: Reference, length: int) -> bool:
    """Raises `Fault` for an error that all rows share. False if the reference has no exact answer to tell that by.

    Rounding a sum or a mean of this `length` to 16 bits moves a row as far as a miscount does, so no one row can fail.
    """
    allowed, chunk = tolerance.for_16_bits(reference.options), reference.device.chunk
    for i, got, expected_tensor in pairs(values, expected):
        if (
            tolerance.holds_codes(expected[i])
            or expected_tensor.is_complex()
            or not bias.is_suspect(got, expected_tensor, allowed)
        ):
            continue
        exact = reference.varied(call, EXACT)
        if exact is None or not alike(exact[: len(expected)], expected):
            return False
        exact_tensor = exact[i].tensor
        if exact_tensor is not None and bias.is_biased(
            got, expected_tensor, exact_tensor, allowed, most=min(1, _MOST_MISCOUNTED * OFFSET / length)
        ):
            explanation = explain.values(
                values[i], expected[i], difference(got, expected_tensor, allowed, chunk), allowed, chunk
            )
            raise Fault(Status.INCORRECT, joined(explanation.fact, _MISCOUNTED), explanation.detail)
    return True
