"""After a pass: does it still hold on inputs and weights that the trials never show?"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from kevalcli.core.notices import Code
from kevalcli.core.status import Status
from kevalcli.device.base import is_out_of_memory
from kevalcli.ipc.handle import Fault
from kevalcli.ipc.messages import Done, Fingerprint, Load
from kevalcli.ipc.tensors import Value
from kevalcli.judge.checks import shapes
from kevalcli.judge.checks.verdict import check_probe, compare
from kevalcli.judge.compare import explain, tolerance
from kevalcli.judge.compare.tensors import pairs, scale_of
from kevalcli.judge.problem.inputs import Call, derive
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.row import Row
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.program.models import fingerprints

NO_ROOM = "it does not fit in memory"
_INPUTS = {
    "signed": "with signed inputs",
    "large": "with inputs x100",
    "negative": "with inputs x-100",
    "tiny": "with inputs x0.001",
}
_MOST_SINGLE_INPUTS = 4
_SLOW_CONSTRUCTOR_S = 0.1


class ReferenceBroke(Exception):
    """A probe made the reference fail a device assert, which costs the judge its context."""


class _Inapplicable(Exception):
    pass


class Probes:
    def __init__(self, model: RemoteModel, load: Load, row: Row, fatal: tuple[str, ...]) -> None:
        self._model, self._load, self._row, self._fatal = model, load, row, set(fatal)
        if "signed" in fatal:  # it would cost the judge its context once more
            self._fatal.add("negative")
        self._reference, self._study = model.reference, model.study
        self._seed = derive(self._reference.settings.seed, "probes")
        self._cut_short = False
        self._deadline = time.monotonic() + model.runner.remaining

    def run(self) -> None:
        settings = self._reference.settings
        if settings.probes or settings.strict:
            failed = self._failures(self._standard())
            robust = None if self._cut_short and not failed else not failed
            self._row.set(robust=robust, failed_probes=tuple(failed))
            if failed and settings.strict:
                raise Fault(Status.INCORRECT, f"passed the trials, but {next(iter(failed.values()))} (--strict)")
        if settings.shape_probes:
            failed = self._failures(self._shapes())
            general = None if self._cut_short and not failed else not failed
            self._row.set(general=general, failed_shape_probes=tuple(failed))

    def _standard(self) -> Iterator[tuple[str, str, Callable[[], str]]]:
        if self._study.stateful:  # the profiler's and the energy meter's calls went uncounted
            yield "restart", "when constructed again", lambda: self._construct(self._reference)
        else:
            yield "repeat", "on a repeated input", self._repeat
        for name, phrase in _INPUTS.items() if self._study.continuous else ():
            yield name, phrase, functools.partial(self._other_inputs, name)
        if self._study.weights:
            yield "weights", "with other weights", self._other_weights

    def _shapes(self) -> Iterator[tuple[str, str, Callable[[], str]]]:
        def strided() -> str:
            return self._construct(self._reference) or self._probe(Call(self._seed, "strided"))

        yield "strided", "with non-contiguous inputs", strided
        for name, resize in shapes.RESIZES.items():
            yield name, f"with {name.replace('_', ' ')}", functools.partial(self._other_sizes, resize)

    def _failures(self, probes: Iterator[tuple[str, str, Callable[[], str]]]) -> dict[str, str]:
        failed, runner = {}, self._model.runner
        for name, phrase, probe in probes:
            if runner.closed or self._deadline - time.monotonic() < 3 * self._model.last_ms / 1e3:
                self._cut_short = True
                self._row.absent(f"the probes from {name} on", "its process had ended or its time had run out")
                break
            runner.stage = f"running the {name} probe"
            if reason := self._attempt(name, probe):
                failed[name] = f"fails {phrase}: {reason}"
                self._row.findings.append(f"{name}: {failed[name]}")
        return failed

    def _attempt(self, name: str, probe: Callable[[], str]) -> str:
        try:
            if name in self._fatal:
                raise _Inapplicable("the reference fails a device assert there")
            return probe()
        except _Inapplicable as why:
            self._row.findings.append(f"{name}: does not apply, since {why}")
        except Fault as fault:
            if fault.status is Status.OUT_OF_MEMORY or (fault.claim and fault.claim.kind == "memory"):
                return self._no_room(name)
            if fault.status is not Status.PROBLEM_ERROR:
                if not fault.claim or "CUDA error" in fault.reason:  # its context is lost
                    self._model.runner.close()
                return fault.reason
            if not self._model.device.healthy():
                raise ReferenceBroke(name) from None
            self._row.findings.append(f"{name}: does not apply, since {fault.reason}")
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            return self._no_room(name)
        return ""

    def _no_room(self, name: str) -> str:
        self._cut_short = True
        self._row.warn(f"not measured: the {name} probe ({NO_ROOM})", Code.LOW_MEMORY)
        return ""

    def _allow_a_step(self) -> None:
        """Each step has the whole time limit, so that one that runs out of it has hung."""
        self._model.runner.remaining = self._reference.settings.timeout

    def _other_inputs(self, change: str) -> str:
        call, positions = Call(derive(self._seed, change), change), self._study.continuous
        try:
            return self._probe(call)
        except _Inapplicable as error:
            why = str(error)  # the error itself would keep the expected outputs alive
        # One input's domain, such as a variance's, need not spare the others.
        for position in positions[:_MOST_SINGLE_INPUTS] if len(positions) > 1 else ():
            with contextlib.suppress(_Inapplicable):
                if reason := self._probe(call._replace(only=position)):
                    return f"{reason} (only input {position} was changed)"
                why = ""
        if why:
            raise _Inapplicable(why)
        return ""

    def _non_finite(self, outputs: list[Value]) -> int:
        return sum(scale_of(one, self._model.device.chunk).non_finite for _, one, _ in pairs(outputs, outputs))

    def _probe(self, call: Call) -> str:
        model = self._model
        usual = self._non_finite(model.reference.expected(Call(call.seed))) if self._study.non_finite else 0
        expected = model.expect(call)
        if self._non_finite(expected) > usual or len(expected) != len(self._study.scales):
            if self._study.stateful:
                self._construct(model.reference)
            raise _Inapplicable("the reference is not finite there")
        self._allow_a_step()
        done = model.inspect(call, expected)
        return check_probe(done.deliveries[0], expected, call, model.reference, self._study.scales).reason

    def _repeat(self) -> str:
        """Values that move earn a warning, not a failure: each output alone was within tolerance in the trials."""
        if self._study.low_memory:
            self._row.absent("the repeat probe and writes to inputs", "the tensors are too large to copy")
            return ""
        call, chunk = Call(self._seed), self._model.device.chunk
        expected = self._model.expect(call)
        self._allow_a_step()
        first = self._model.inspect(call, expected).deliveries[0].snapshot()
        second = self._model.inspect(call, expected).deliveries[0]
        if mismatch := explain.structure(first.leaves, expected) or explain.structure(second.leaves, expected):
            return mismatch
        one, other = first.values(), second.values()
        if len(one) == len(self._study.scales):
            allowed = {i: tolerance.rounding(one[i], self._study.scales[i]) for i, _, _ in pairs(one, other)}
            verdict = compare(one, other, allowed, chunk)
            if not verdict.passed and not any(f.kind == "ignores_input" for f in self._study.findings):
                distance = max(found.max_abs for found in verdict.differences.values())
                self._row.warn(
                    f"one input gave outputs {distance:.2g} apart, more than rounding: a race or unset memory?"
                )
        return ""

    def _construct(self, reference: Reference) -> str:
        self._allow_a_step()
        self._model.construct(reference)
        return ""

    def _other_weights(self) -> str:
        """By construction, not by assignment, so that constants which `__init__` derives from weights stay valid."""
        quick = self._study.construct_s > _SLOW_CONSTRUCTOR_S
        other = replace(self._reference.weights, seed=derive(self._seed, "weights") % 2**32, on_device=quick)
        for weights in (replace(other, random_norms=True), other):
            reference = self._reference.variant(weights)
            try:
                self._construct(reference)
            except Fault as fault:
                if fault.claim is None:
                    raise
                raise _Inapplicable(f"a second instance cannot be constructed ({fault.reason})") from None
            theirs, own = fingerprints(reference.model, buffers=False), self._model.weights
            # A norm layer that only one side has is right only with its first gain and bias.
            if not (explain.unmatched_weights(theirs, own) or (weights.random_norms and _norms(own) != _norms(theirs))):
                call = Call(derive(self._seed, "weights"))
                return (reason := self._probe(call)) and self._imported_again(reference, call, reason)
        raise _Inapplicable("its parameters do not receive the reference's values")

    def _imported_again(self, reference: Reference, call: Call, reason: str) -> str:
        """A cache at module level still holds what the first instance put there."""
        try:
            self._model.runner.ask(self._load, Done)
            self._construct(reference)
        except Fault as fault:
            if fault.claim is None:
                raise
            return reason
        return self._probe(call)

    def _other_sizes(self, resize: Callable[[int], int]) -> str:
        found = shapes.resized(self._reference, resize)
        if found is None:
            raise _Inapplicable("the problem has no module-level size that can be changed")
        reference, sizes = found
        reason = self._construct(reference) or self._probe(Call(self._seed))
        return reason and f"{reason} ({', '.join(f'{name}={size}' for name, size in sizes.items())})"


def _norms(weights: list[Fingerprint]) -> int:
    return sum(weight.count for weight in weights if weight.in_norm)
