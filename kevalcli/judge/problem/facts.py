"""Study a problem once: how large it is, how its reference behaves, and what a pass on it would prove."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from kevalcli.core.status import Status
from kevalcli.device.memory import Footprint
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.tensors import Value, as_bits, dense_bytes, flatten
from kevalcli.judge.checks.call_check import compare
from kevalcli.judge.compare import together, tolerance
from kevalcli.judge.compare.tensors import Scale, Tolerance, alike, pairs
from kevalcli.judge.problem.inputs import Call, Features, changeable_dims, derive, subset_values
from kevalcli.judge.problem.reference import Behaviour, Reference
from kevalcli.judge.problem.state import is_lazy, state_of
from kevalcli.judge.problem.traits import TraitRecorder, Traits, leaves_unwritten
from kevalcli.judge.problem.variations import EXACT, Nudge, Variation
from kevalcli.judge.protocol import Weakness
from kevalcli.program.models import fingerprints

_UNSEEDED = (
    "get_inputs() gives other values for the same seed: draw from torch's global generator, not one of its own, "
    "and take unset memory only from torch.empty"
)


@dataclass(frozen=True)
class ProblemFacts:
    size: Footprint
    dtype: torch.dtype | None
    """Of the first floating input, or else output."""
    changeable: dict[int, list[int]]
    """The positions of the inputs that probes can change, each with the number of axes of its tensors."""
    scales: list[float]
    noise: list[float]
    """For each output, the mean distance of the reference from the exact answer, or 0 where that is unknown."""
    non_finite: int
    behaviour: Behaviour
    tight: bool
    """Whether its tensors are so large for the device that no copy or cache can be spared."""
    fp64_fits: bool
    """Whether there was room for fp64 when the problem was studied."""
    low_memory: bool
    """Whether memory ran low in the study, which may then have left fp64 out."""
    fingerprints: list[Fingerprint]
    """Of the weights."""
    construct_s: float
    weaknesses: tuple[Weakness, ...]

    @property
    def traits(self) -> Traits:
        return self.behaviour.traits

    @property
    def features(self) -> Features:
        dims = [dim for dims in self.changeable.values() for dim in dims]
        return Features(dims, bool(self.fingerprints), self.traits.multiplies, self.traits.reductions.takes_maximum)


def study(reference: Reference) -> ProblemFacts:
    """The reference is left with the behaviour that was found."""
    facts = _study(reference, seeds_itself=False)
    if any(found.kind == "fixed_inputs" for found in facts.weaknesses) and not reference.problem.benchmark:
        return _study(reference, seeds_itself=True)
    return facts


def _study(reference: Reference, seeds_itself: bool) -> ProblemFacts:
    reference.reset(Behaviour(Traits(seeds_itself=seeds_itself)))
    device, memory, model = reference.device, reference.device.memory, reference.model
    call = Call(derive(reference.options.seed, "study"))
    low_memory = memory.watch()
    weights = fingerprints(model, buffers=False)
    weight_bytes = sum(p.nbytes for p in model.parameters()) if isinstance(model, torch.nn.Module) else 0
    inputs = reference.draw(call)
    input_bytes, dtype = dense_bytes(flatten(inputs)), _floating(flatten(inputs))
    dims = changeable_dims(inputs[: -1 if reference.backward else None])
    changeable = {position: dim for position, dim in dims.items() if reference.domains.get(position, True)}

    lazy = is_lazy(model)  # its weights then depend on the first call's random state
    recorder = TraitRecorder(model, inputs)
    first = reference.run(model, inputs, call.random_seed, recorder.mode)
    traits = recorder.traits(first)._replace(seeds_itself=seeds_itself)
    if reference.problem.benchmark and any(value.tensor is not None for value in first):  # its rule is about these
        traits = traits._replace(written_inputs=(), written_buffers=())
    reference.learn(traits=traits)
    first = traits.with_kinds(first) + reference.written(model, inputs)
    del inputs, recorder
    state = state_of(model)  # what the first call fills in may be a mere cache
    state_after = device.random_state()
    device.seed(call.random_seed)
    reference.learn(random=state_after != device.random_state())
    if all(value.tensor is None for value in first):
        raise Fault(Status.PROBLEM_ERROR, f"the reference returns {first[0].kind} and writes nothing to compare")
    if reference.has_check and (complaint := reference.find_complaint(first, first, call)):
        raise Fault(Status.PROBLEM_ERROR, f"the problem's check() refuses the reference's own output: {complaint}")
    size = Footprint(input_bytes, dense_bytes(first), weight_bytes)
    if not (tight := memory.is_tight(size)):  # a reference may reuse its output's memory
        first = [value.cloned() for value in first]
    if not (fp64_fits := memory.fits_fp64(size)):
        reference.learn(fp64=False)
        if memory.would_fit_fp64_alone(size):
            memory.note_low_memory()

    audit = _Audit(reference, call, first)
    reruns = audit.reruns()
    reference.learn(stateful=reruns.stateful)
    weaknesses = tuple(audit.weaknesses(reruns))
    reference.learn(stateful=reruns.stateful or lazy or state_of(model) != state, fp64=audit.has_fp64)
    return ProblemFacts(
        size=size,
        dtype=dtype or _floating(first),
        changeable=changeable,
        scales=[scale.rms for scale in audit.scales],
        non_finite=sum(scale.non_finite for scale in audit.scales),
        behaviour=reference.behaviour,
        noise=audit.noise,
        tight=tight,
        fp64_fits=fp64_fits,
        low_memory=low_memory(),
        fingerprints=weights,
        construct_s=reference.construct_s,
        weaknesses=weaknesses,
    )


def _floating(values: list[Value]) -> torch.dtype | None:
    tensors = (value.tensor for value in values if value.kind == "tensor" and value.tensor is not None)
    return next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)


def _zeros_like(tensor: torch.Tensor) -> torch.Tensor:
    return as_bits(tensor).new_zeros(()).expand(tensor.shape).view(tensor.dtype)


class _Reruns(NamedTuple):
    repeats: bool
    """Whether the same call gives the same output again."""
    constant: bool
    """Whether the output for another input would pass for it."""
    stateful: bool
    """Whether it does not repeat, except in a new instance."""


class _Audit:
    """Questions about the reference, each answered by comparing another run with the first."""

    def __init__(self, reference: Reference, call: Call, first: list[Value]) -> None:
        self._reference, self._call, self._first = reference, call, first
        self._chunk = reference.device.chunk
        self._other = Call(derive(call.seed, "other"))
        self.has_fp64, self.noise = False, [0.0] * len(first)
        scales = together.scales(first, self._chunk)
        self.scales = [scales.get(i, Scale(0.0, 0)) for i in range(len(first))]
        sized = [(i, first[i], self.scales[i].rms) for i, _, _ in pairs(first, first)]
        self._plain = {i: tolerance.plain(value, reference.options) for i, value, _ in sized}
        self._scaled = {i: tolerance.scaled(value, rms, reference.options) for i, value, rms in sized}
        self._plain |= {i: self._scaled[i] for i, value, _ in sized if tolerance.holds_codes(value)}
        self.rounding = {i: tolerance.rounding(value, rms) for i, value, rms in sized}

    def same(self, other: list[Value], allowed: dict[int, Tolerance]) -> bool:
        return alike(other, self._first) and compare(self._first, other, allowed, self._chunk).passed

    def passes(self, other: list[Value]) -> bool:
        """Whether a submission could hand these in, which a problem's own check decides where there is one."""
        if not self._reference.has_check:
            return self.same(other, self._plain)
        return alike(other, self._first) and not self._reference.find_complaint(other, self._first, self._call)

    def reruns(self) -> _Reruns:
        reference, call = self._reference, self._call
        repeats = self.same(reference.expected(call), self.rounding)
        constant = self.passes(self._from_the_start(self._other, call.random_seed))
        # Some state, such as a running maximum, shows only after another input.
        if repeats and self.same(reference.expected(call), self.rounding):
            return _Reruns(True, constant, stateful=False)
        anew = reference.run(reference.new_model(), reference.draw(call), call.random_seed)
        return _Reruns(False, constant, stateful=self.same(anew, self.rounding))

    def weaknesses(self, reruns: _Reruns) -> Iterator[Weakness]:
        reference, call = self._reference, self._call
        if reruns.stateful:
            yield Weakness("stateful", "the reference keeps state between calls, which a submission has to follow")
        elif not reruns.repeats and self._subset_values(call) != self._subset_values(call):
            raise Fault(Status.PROBLEM_ERROR, _UNSEEDED)
        elif not reruns.repeats and not self.passes(reference.expected(call)):
            yield Weakness("unrepeatable", "the reference differs from itself by more than the tolerance")
        random = reference.behaviour.random
        if random and not self.same(self._from_the_start(call, call.random_seed + 1), self.rounding):
            yield Weakness("random", "the reference is random, so only a kernel that draws as PyTorch does can pass")
        if reference.wants_backward and not reference.backward:
            yield Weakness("no_gradient", "the reference's output has no gradient here, so only its values are checked")
        if count := sum(scale.non_finite for scale in self.scales):
            yield Weakness("non_finite", f"the reference's output holds {count:,} values that are NaN or infinite")
        if reference.traits.allocates and leaves_unwritten(self._first, self._varied(Variation(fill=1))):
            yield Weakness("unwritten", "the reference leaves part of its output unwritten, and that is not compared")
        yield from self._weak_outputs(self._other, reruns.constant and not reruns.stateful)
        yield from self._inexact()

    def _weak_outputs(self, other: Call, constant: bool) -> Iterator[Weakness]:
        zeros = [v if v.tensor is None else v._replace(tensor=_zeros_like(v.tensor)) for v in self._first]
        zeros_pass = self.passes(zeros)
        atol = max(allowed.atol for allowed in self._plain.values())
        rule = "the problem's check" if self._reference.has_check else f"at atol {atol:g}"
        ignores = constant and self._ignores_input(other, zeros_pass)
        if constant and self._subset_values(other) == self._subset_values(self._call):
            yield Weakness("fixed_inputs", "get_inputs() gives the same values for every seed, so a constant passes")
        elif ignores:
            yield Weakness("ignores_input", "the output does not depend on the input, so a constant passes")
        elif constant and not zeros_pass:
            yield Weakness("constant_passes", f"the output barely changes between inputs: a constant passes {rule}")
        if zeros_pass:
            scaled = max(allowed.atol for allowed in self._scaled.values())
            tightens = scaled < atol and not ignores and not self._reference.has_check
            remedy = f", so keval tightens it to {scaled:.2g}" if tightens else ""
            yield Weakness("zeros_pass", f"an output of zeros passes {rule}{remedy}")

    def _ignores_input(self, other: Call, all_zero: bool) -> bool:
        """Whether even inputs of another size change nothing. Smaller ones stay within any reference's domain."""
        allowed = self._plain if all_zero and self._is_noise() else self.rounding
        calls = (other, other._replace(change="tiny"))
        return all(self.same(self._from_the_start(call, self._call.random_seed), allowed) for call in calls)

    def _is_noise(self) -> bool:
        """Whether a tiny output is only rounding: then inputs that are off by a rounding give a wholly other one."""
        half = {i: Tolerance(self.scales[i].rms / 2, 0) for i in self._plain}
        nudged = self._varied(Variation(nudge=Nudge(1)))
        return nudged is not None and not self.same(nudged, half)

    def _varied(self, variation: Variation) -> list[Value] | None:
        self._reference.restart()
        self._reference.follow(self._call)
        return self._reference.varied(self._call, variation)

    def _inexact(self) -> Iterator[Weakness]:
        reference = self._reference
        if not reference.options.exact_reference:
            return
        exact = self._varied(EXACT)
        self.has_fp64 = exact is not None
        if exact is None:
            exact = next((outputs for _, outputs in reference.exact(self._call)), None)
        if exact is not None and alike(exact, self._first):
            call_check = compare(self._first, exact, self._plain, self._chunk)
            for i, found in call_check.differences.items():
                self.noise[i] = found.sum_abs / max(1, found.size)
            if not call_check.passed and not reference.has_check:
                distance = max(found.max_abs for found in call_check.differences.values())
                yield Weakness("inexact", f"the reference is {distance:.2g} from the exact answer, past the tolerance")

    def _subset_values(self, call: Call) -> list[object]:
        return subset_values(self._reference.draw(call))

    def _from_the_start(self, call: Call, random_seed: int) -> list[Value]:
        reference = self._reference
        model = reference.new_model() if reference.behaviour.stateful else reference.model
        return reference.run(model, reference.draw(call), random_seed)
