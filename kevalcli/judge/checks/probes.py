"""After the trials: does it still hold on inputs and weights that they never show?"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.sections import ProbeSection
from kevalcli.core.settings import Settings
from kevalcli.core.status import FailureKind, Status
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import WeightsRecipe
from kevalcli.ipc.tensors import Value, is_written
from kevalcli.judge import low_memory
from kevalcli.judge.checks import masks, shapes, shares
from kevalcli.judge.checks.call_check import CallCheck, check_probe, compare, is_as_coarse_as_before
from kevalcli.judge.checks.causes import REDUCED, joined
from kevalcli.judge.checks.weights import OtherWeights
from kevalcli.judge.compare import explain, tolerance
from kevalcli.judge.compare.tensors import alike, chunks, pairs
from kevalcli.judge.problem.inputs import CHANGES, Call, derive, trial_calls
from kevalcli.judge.problem.patterns import OFFSET, SHRINKINGS
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.exchange import Delivery
from kevalcli.judge.runners.model import RemoteModel

_MOST_SINGLE_INPUTS = 4
_MOST_NOT_FINITE = 0.9
_DIRECTIONS = 6
"""Each makes the scores of about half of the heads negative."""
_CHUNK = 1 << 26
"""Elements tested at a time for being finite, which takes less memory than comparing them."""
_OUT_OF_RANGE = ("signed", "large")


class ReferenceBroke(Exception):
    """A probe made the reference fail a device assert, which costs the judge its context."""

    def __init__(self, probe: str) -> None:
        super().__init__(f"the {probe} probe broke the reference")
        self.probe = probe


class _Inapplicable(Exception):
    pass


class _Probe(NamedTuple):
    name: str
    phrase: str
    """Completes "it fails ..."."""
    run: Callable[[], None]
    """Raises `Fault` if the submission fails, and `_Inapplicable` if the probe cannot tell."""
    shows_robustness: bool = True
    breaks_with: tuple[str, ...] = ()
    """If one of these probes broke the reference, this one would cost the judge its context once more."""


class _Tally:
    """How a group of probes went."""

    def __init__(self) -> None:
        self.failed: dict[str, Fault] = {}
        self.applied = self.unfinished = False

    @property
    def passed(self) -> bool | None:
        return False if self.failed else (self.applied and not self.unfinished) or None


class Probes:
    def __init__(
        self,
        model: RemoteModel,
        settings: Settings,
        fatal: tuple[str, ...],
        notices: list[Notice],
        trials: list[CallCheck],
        has_own_code: bool,
    ) -> None:
        self._has_own_code, self._trials = has_own_code, trials
        self._model, self._settings, self._fatal, self._notices = model, settings, set(fatal), notices
        self._reference, self._facts = model.reference, model.facts
        self._seed = derive(settings.seed, "probes")
        self._values, self._shapes = _Tally(), _Tally()
        self._findings: list[str] = []
        self._inapplicable: set[str] = set()
        self._doing = "running the probes"
        self.quick_weights: WeightsRecipe | None = None
        """Weights that it has passed with and that are drawn on the device, in place of a slow constructor's."""
        (self._known,) = trial_calls(settings.seed, 1)
        self._repeats: list[Delivery] = []
        """Outputs for the known inputs. The calls of one probe serve the other."""
        self._reduced = next((trial.reduced for trial in trials if trial.reduced), "")
        self._left_out = next((trial.left_out for trial in trials if trial.left_out), None)
        if self._left_out:
            self._findings.append(f"writes: {self._left_out.reason}")

    def run(self) -> None:
        settings = self._settings
        if settings.probes or settings.strict:
            self._run(self._value_probes(), self._values, must_finish=settings.strict or not settings.allow_fragile)
        if settings.shape_probes and not (settings.strict and self._values.failed):
            self._run(self._shape_probes(), self._shapes, must_finish=False)

    def section(self) -> ProbeSection:
        return ProbeSection(
            robust=False if self._left_out else self._values.passed,
            failed_probes=tuple(self._values.failed),
            general=self._shapes.passed,
            failed_shape_probes=tuple(self._shapes.failed),
            findings=tuple(self._findings),
        )

    def failure(self) -> Fault | None:
        if not (failed := self._values.failed):
            return None
        first = next(iter(failed.values()))
        names = f"probe{'s' * (len(failed) > 1)} {', '.join(failed)}"
        reason = f"passed the trials, but not the {names}. It {first.reason}"
        if self._reduced:
            reason = joined(reason, f"It computes in {REDUCED[self._reduced]}")
        kind = FailureKind.ILLEGAL_ACCESS if [*failed] == ["bounds"] else FailureKind.FAILED_PROBE
        return Fault(Status.FRAGILE, reason, first.detail, kind=kind, call=first.call)

    def _value_probes(self) -> Iterator[_Probe]:
        if self._facts.behaviour.stateful:  # the profiler's and the energy meter's calls went uncounted
            yield _Probe("restart", "when constructed again", lambda: self._construct(self._reference), False)
        features = self._facts.features
        for name, change in CHANGES.items():
            suits = len(features.dims) >= change.least_inputs and change.suits(features)
            if suits and change.in_place_of in ("", *self._inapplicable):
                run = functools.partial(self._other_inputs, name)
                yield _Probe(name, change.phrase, run, breaks_with=("signed",) if change.negates else ())
        if self._facts.traits.reductions.attends and features.has_weights and features.dims and not self._values.failed:
            yield _Probe("aligned", "with large rows that all point one way", self._aligned, breaks_with=_OUT_OF_RANGE)
        if shares.needs_spikes(self._facts) and not self._values.failed:
            run = functools.partial(self._pattern, "spikes", shares.DROPPED, self._facts.traits.reductions.longest)
            yield _Probe(
                "spikes", "with one large value in a row, often its first or last", run, breaks_with=_OUT_OF_RANGE
            )
        for name, factor in SHRINKINGS.items():
            if shares.needs_shrinking(self._facts) and not self._values.failed:
                yield _Probe(name, f"with its data divided by {factor:,}", functools.partial(self._shrunk, name))
        if shares.needs_offset(self._facts, self._reference) and not self._values.failed:
            phrase = f"with rows whose mean is {OFFSET} times their spread"
            yield _Probe("offset", phrase, self._offset, False, breaks_with=_OUT_OF_RANGE)
        if self._has_own_code and self._settings.races:
            yield _Probe("bounds", "with unmapped memory around its tensors", self._bounds, False)
        if not self._facts.behaviour.stateful:
            yield _Probe("repeat", "on a repeated input", self._repeat, False)
        if self._facts.fingerprints:
            yield _Probe("weights", "with other weights", self._other_weights)

    def _shape_probes(self) -> Iterator[_Probe]:
        def strided() -> None:
            self._construct(self._reference)
            self._try(Call(self._seed, "strided"))

        yield _Probe("strided", "with non-contiguous inputs", strided)
        for name, resize in shapes.RESIZES.items():
            yield _Probe(name, f"with {name.replace('_', ' ')}", functools.partial(self._other_sizes, resize))

    def _run(self, probes: Iterator[_Probe], tally: _Tally, must_finish: bool) -> None:
        """What the submission keeps from finishing, it has failed. Lack of memory in the judge is no pass either."""
        for probe in probes:
            if not self._model.alive and tally.failed:
                self._notices.append(not_measured(f"the probes from {probe.name} on", "its process had ended"))
                break
            try:
                if self._apply(probe):
                    tally.applied |= probe.shows_robustness
            except Fault as fault:
                if fault.status is Status.INTERNAL_ERROR:  # as when its next runner cannot start
                    raise
                self._model.recover(fault)
                if fault.out_of_memory:
                    self._notices.append(low_memory.notice_on_probe(probe.name, in_runner=True))
                fault.reason = f"fails {probe.phrase}: {fault.reason}"
                tally.failed[probe.name] = fault.bare()
                self._findings.append(f"{probe.name}: {fault.reason}")
            except (RuntimeError, MemoryError) as error:
                if must_finish or not is_out_of_memory(error):
                    raise
                tally.unfinished = True
                self._notices.append(low_memory.notice_on_probe(probe.name, in_runner=False))

    def _apply(self, probe: _Probe) -> bool:
        """Whether it applied."""
        try:
            if self._fatal & {probe.name, *probe.breaks_with}:
                raise _Inapplicable("the reference fails a device assert there")
            self._doing = f"running the {probe.name} probe"
            probe.run()
        except _Inapplicable as inapplicable:
            why = str(inapplicable)
        except Fault as fault:
            if fault.status is not Status.PROBLEM_ERROR:
                raise
            if not self._model.device.healthy():
                raise ReferenceBroke(probe.name) from None
            why = fault.reason
        else:
            return True
        self._findings.append(f"{probe.name}: does not apply, since {why}")
        self._inapplicable.add(probe.name)
        return False

    def _next_step(self) -> None:
        """Each step has the whole time limit, so that one that runs out of it has hung."""
        self._model.runner.renew()
        self._model.runner.doing = self._doing

    def _try(self, call: Call, allowing: str = "") -> None:
        """It allows for rounding to the precision that is named, or else to the one that the trials showed."""
        model = self._model
        usual = _non_finite_share(model.reference.expected(Call(call.seed))) if self._facts.non_finite else 0
        expected = model.expect(call)
        share = _non_finite_share(expected)
        is_one_input = call.only is not None or len(self._facts.changeable) == 1
        is_comparable = is_one_input and not (self._facts.behaviour.stateful or model.reference.has_check)
        in_part = is_comparable and usual < share < _MOST_NOT_FINITE
        if (share > usual and not in_part) or len(expected) != len(self._facts.scales):
            if self._facts.behaviour.stateful:
                self._construct(model.reference)
            raise _Inapplicable("the reference is not finite there")
        if (
            model.reference.has_check
            and not self._facts.behaviour.stateful
            and model.reference.find_complaint(expected, expected, call)
        ):
            raise _Inapplicable("the problem's check refuses the reference there")
        self._next_step()
        try:
            done = model.inspect(call, expected)
            call_check = check_probe(
                done.deliveries[0],
                expected,
                call,
                model.reference,
                self._facts.scales,
                not self._left_out,
                in_part,
                allowing or self._reduced,
            )
            scales, chunk = self._facts.scales, model.device.chunk
            if not call_check.passed and not is_as_coarse_as_before(call_check, expected, self._trials, scales, chunk):
                if call.change and masks.reaches_its_mask(model.reference, call):
                    raise _Inapplicable("the reference's scores reach its own mask there")
                raise Fault(Status.INCORRECT, call_check.reason, call_check.detail)
        except Fault as fault:
            fault.call = fault.call or model.reference.failing_call(call)
            raise
        if in_part:
            raise _Inapplicable("the reference is not finite in part of its output. The rest matches")

    def _construct(self, reference: Reference) -> None:
        self._model.await_import()
        self._next_step()
        self._model.construct(reference, self._facts)

    def _other_inputs(self, change: str) -> None:
        call, positions = Call(derive(self._seed, change), change), [*self._facts.changeable]
        try:
            return self._try(call)
        except _Inapplicable as error:
            why = str(error)  # the error itself would keep the expected outputs alive
        except Fault as fault:
            if (
                fault.status is not Status.PROBLEM_ERROR
                or self._facts.behaviour.stateful
                or not self._model.device.healthy()
            ):
                raise
            why = fault.reason
        # One input's domain, such as a variance's, need not spare the others.
        for position in positions[:_MOST_SINGLE_INPUTS] if len(positions) > 1 == CHANGES[change].least_inputs else ():
            try:
                with contextlib.suppress(_Inapplicable):
                    self._try(call._replace(only=position))
                    why = ""
            except Fault as fault:
                if fault.status is not Status.PROBLEM_ERROR or not self._model.device.healthy():
                    fault.reason += f" (only input {position} was changed)"
                    raise
        if why:
            raise _Inapplicable(why)

    def _aligned(self) -> None:
        """It looks for rows that are lost. Which of such scores is the largest, a few bits decide."""
        with _advising("Does a running maximum start at a finite number?"):
            for direction in range(_DIRECTIONS):
                self._try(Call(derive(self._seed, f"aligned {direction}"), "aligned"), allowing="bf16")

    def _pattern(self, name: str, advice: str, length: int = 0) -> None:
        with _advising(advice):
            self._try(Call(derive(self._seed, name), name, length=length))

    def _shrunk(self, name: str) -> None:
        if not shares.has_an_epsilon(self._reference, Call(derive(self._seed, name), name), SHRINKINGS[name]):
            raise _Inapplicable("no epsilon of the reference's counts there")
        self._pattern(name, shares.EPSILON)

    def _offset(self) -> None:
        call, reference = Call(derive(self._seed, "offset"), "offset"), self._reference
        expected = self._model.expect(call)
        if len(expected) != len(self._facts.scales):
            raise _Inapplicable("the reference has other outputs there")
        self._next_step()
        try:
            delivery = self._model.inspect(call, expected).deliveries[0]
            returned = delivery.without_writes()
            expected = [value for value in expected if not is_written(value.path)]
            if explain.structure(returned.leaves, expected, reference.any_float):
                return
            length = self._facts.traits.reductions.centred
            if not shares.refuse_bias(returned.values(), expected, call, reference, length):
                raise _Inapplicable("the reference has no exact answer there")
        except Fault as fault:
            fault.call = fault.call or reference.failing_call(call)
            raise

    def _repeat(self) -> None:
        """Values that move earn a notice, not a failure: each output alone was within tolerance in the trials."""
        if self._facts.tight:
            self._notices.append(not_measured("the repeat probe and writes to inputs", "the tensors are too large"))
            return
        call, chunk = self._known, self._model.device.chunk
        expected = self._model.expect(call)
        self._next_step()
        while len(self._repeats) < 2:
            self._repeats.append(self._model.inspect(call, expected).deliveries[0].snapshot())
        (first, second), self._repeats = self._repeats, []
        returned = [value for value in expected if not is_written(value.path)]
        for delivery in first, second:
            leaves = delivery.without_writes().leaves
            if mismatch := explain.structure(leaves, returned, self._reference.any_float):
                raise Fault(Status.INCORRECT, mismatch.reason, call=self._reference.failing_call(call))
        one, other = first.values(), second.values()
        if len(one) == len(self._facts.scales) and alike(one, other) and not self._reference.has_check:
            allowed = {i: tolerance.rounding(one[i], self._facts.scales[i]) for i, _, _ in pairs(one, other)}
            call_check = compare(one, other, allowed, chunk)
            if not call_check.passed and not any(f.kind == "ignores_input" for f in self._facts.weaknesses):
                distance = max(found.max_abs for found in call_check.differences.values())
                text = f"one input gave outputs {distance:.2g} apart, more than rounding: a race or unset memory?"
                self._notices.append(Notice(Code.UNSTEADY_OUTPUT, text))

    def _bounds(self) -> None:
        """On inputs that it has passed, so that only the place of its tensors is new."""
        if self._facts.tight:
            raise _Inapplicable("the tensors are too large")
        call = self._known
        for side, where in (("end", "past the end"), ("start", "before the start")):
            self._next_step()
            try:
                done = self._model.inspect(call, guarded_side=side)
                if done.ran.wrote_outside:
                    raise Fault(Status.INCORRECT, "it writes outside a tensor")
                self._repeats.append(done.deliveries[0].snapshot())
            except Fault as fault:
                if fault.status is Status.CRASHED or (fault.claim and fault.claim.kind == "context_lost"):
                    fault.reason = f"it reads or writes {where} of a tensor"
                elif fault.claim:  # it resizes a tensor, say, or captures a graph
                    raise _Inapplicable(f"it cannot run on such tensors: {fault.reason}") from None
                fault.call = fault.call or self._reference.failing_call(call)
                raise

    def _other_weights(self) -> None:
        OtherWeights(self._reference, self._model, derive(self._seed, "weights"), self._construct, self._try).run()
        if (passed := self._model.reference.weights).on_device:
            self.quick_weights = passed

    def _other_sizes(self, resize: Callable[[int], int]) -> None:
        found = shapes.resized(self._reference, resize)
        if found is None:
            raise _Inapplicable("the problem has no module-level size that can be changed")
        reference, sizes = found
        try:
            self._construct(reference)
            self._try(Call(self._seed))
        except Fault as fault:
            fault.reason += f" ({', '.join(f'{name}={size}' for name, size in sizes.items())})"
            raise


@contextlib.contextmanager
def _advising(advice: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        if fault.status is Status.INCORRECT:
            fault.reason = joined(fault.reason, advice)
        raise


def _non_finite_share(outputs: list[Value]) -> float:
    parts = (part for _, one, _ in pairs(outputs, outputs) for (part,) in chunks((one,), _CHUNK))
    counts = [(part.numel(), part.isfinite().count_nonzero()) for part in parts]
    return sum(size - int(finite) for size, finite in counts) / max(1, sum(size for size, _ in counts))
