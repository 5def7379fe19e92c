"""The probe in which both models are constructed with other weights."""

from collections.abc import Callable

from msgspec.structs import replace

from kevalcli.core.status import Status
from kevalcli.device.tuning import SLOW_CONSTRUCTOR_S
from kevalcli.ipc.convention import Fingerprint
from kevalcli.ipc.fault import Fault
from kevalcli.judge.checks.causes import joined
from kevalcli.judge.compare import explain
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.program.models import fingerprints


class OtherWeights:
    def __init__(
        self,
        reference: Reference,
        model: RemoteModel,
        seed: int,
        construct: Callable[[Reference], None],
        try_call: Callable[[Call], None],
    ) -> None:
        """`try_call` calls both sides as they were last constructed, and raises `Fault` if they differ."""
        self._reference, self._model, self._seed = reference, model, seed
        self._construct, self._try = construct, try_call

    def run(self) -> None:
        """By construction, not by assignment, so that constants which `__init__` derives from weights stay valid."""
        quick = self._model.facts.construct_s > SLOW_CONSTRUCTOR_S
        other = replace(self._reference.weights, seed=self._seed % 2**32, on_device=quick)
        for weights in (replace(other, random_norms=True), other):
            reference = self._reference.constructed_with(weights)
            theirs = fingerprints(reference.model, buffers=False)
            try:
                self._construct(reference)
            except Fault as fault:
                if fault.claim is None or fault.out_of_memory or not weights.on_device:
                    raise
                # Its constructor may need the CPU, as one that calls NumPy does.
                reference = self._reference.constructed_with(replace(weights, on_device=False))
                theirs = fingerprints(reference.model, buffers=False)
                self._construct(reference)
            own = self._model.fingerprints
            # A norm layer that only one side has is right only with its first gain and bias.
            if not (explain.unmatched_weights(theirs, own) or (weights.random_norms and _norms(own) != _norms(theirs))):
                return self._try_with(reference)
        # It has folded its weights, or it holds none. Either way it has to follow what its constructor draws.
        drops_norms = 0 < _norms(explain.unmatched_weights(theirs, own)) == _norms(theirs)
        reference = self._reference.constructed_with(replace(other, on_device=False, random_norms=drops_norms))
        self._construct(reference)
        try:
            self._try_with(reference)
        except Fault as fault:
            fault.reason = joined(fault.reason, "It does not hold the reference's parameters")
            raise

    def _try_with(self, reference: Reference) -> None:
        call = Call(self._seed)
        try:
            return self._try(call)
        except Fault as fault:
            if fault.status not in (Status.INCORRECT, Status.RUNTIME_ERROR):
                raise
        # A cache at module level still holds what the first instance put there, and a new process has none.
        self._model.close()
        self._construct(reference)
        self._try(call)
        self._model.close()


def _norms(weights: list[Fingerprint]) -> int:
    return sum(weight.count for weight in weights if weight.in_norm)
