"""A race shows when warps run in an unusual order. So a kernel whose threads work together runs with delays."""

from pathlib import Path

from kevalcli.build import delays
from kevalcli.build.toolchain import Unavailable
from kevalcli.core.notices import not_measured
from kevalcli.core.status import FailureKind, Status
from kevalcli.ipc.handle import Fault, Runner
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks.verdict import check_probe, check_unseen
from kevalcli.judge.draft import Draft
from kevalcli.judge.problem.inputs import Call, trial_calls
from kevalcli.judge.runners.model import RemoteModel

_CALLS = 4
_LONG_MS = 20
"""A long call has met far more orders than a few short ones."""
_ADVICE = "Is a __syncthreads() missing, or does one block count on another? --sanitize names the lines"


class Races:
    """Only a wrong output proves one, so neither atomics nor a race that changes nothing can raise an alarm."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._models: dict[int, RemoteModel | None] = {}

    def close(self) -> None:
        for model in filter(None, self._models.values()):
            self._attempt.station.runners.open_spare(trusted=False)
            model.close()
            model.release()

    def search(self, draft: Draft) -> Fault | None:
        try:
            if not (fault := self._failure(draft, delays.LONG)):
                return None
            # The driver compiles the copy, perhaps with more registers than a launch may have.
            if (control := self._failure(draft, delays.NONE)) and not _are_wrong_differently(fault, control):
                raise Unavailable(f"the copy with delays fails without them too: {control.reason[:200]}")
        except Unavailable as error:
            draft.notices.append(not_measured("races", str(error)))
            return None
        reason = f"it has a race: right as it is, it fails when warps are held up: {fault.reason}"
        return Fault(Status.FRAGILE, f"{reason}. {_ADVICE}", fault.detail, kind=FailureKind.RACE, call=fault.call)

    def _failure(self, draft: Draft, bits: int) -> Fault | None:
        if bits not in self._models:
            self._models[bits] = self._delayed(bits)
        if (model := self._models[bits]) is None:
            return None
        try:
            model.start()
            model.construct(*self._attempt.open(draft))
            model.runner.renew()
            call_ms = draft.time.time_ms or self._attempt.model.last_ms
            for call in trial_calls(self._attempt.settings.seed, _CALLS if call_ms < _LONG_MS else 1):
                _try(model, call, draft)
        except Fault as fault:
            model.close()
            if fault.status.machine_fault:
                raise
            if fault.status is Status.OUT_OF_MEMORY or (fault.claim and fault.claim.kind == "memory"):
                raise Unavailable("it ran out of memory") from None
            return fault.bare()
        return None

    def _delayed(self, bits: int) -> RemoteModel | None:
        attempt = self._attempt
        built = {b.outcome.key: b.outcome.library for b in attempt.model.builds if b.request.cuda}
        copies = {key: delays.with_delays(Path(path).read_bytes(), bits) for key, path in built.items() if path}
        if not (substitutes := {key: copy for key, copy in copies.items() if copy}):
            return None

        def new_runner() -> Runner:
            runner = attempt.station.runners.confined(attempt.settings)
            runner.substitutes = substitutes
            return runner

        return RemoteModel(new_runner, attempt.load, attempt.station.memory, after_start=attempt.start_spare)


def _are_wrong_differently(one: Fault, other: Fault) -> bool:
    """A launch that fails leaves the same output each time, and a race that any change brings out does not."""
    return one.status is other.status is Status.INCORRECT and (one.call, one.detail) != (other.call, other.detail)


def _try(model: RemoteModel, call: Call, draft: Draft) -> None:
    """Atomics now add in another order, so an output is wrong only if a probe's wider tolerance refuses it too."""
    reference, scales, expected = model.reference, model.facts.scales, model.expect(call)
    model.runner.stage = "running with delays"
    got = model.inspect(call, expected).deliveries[0]
    verdict = check_unseen(got, expected, call, reference, scales, draft.verdicts)
    if not (verdict.passed or check_probe(got, expected, call, reference, scales, writes=False).passed):
        raise Fault(Status.INCORRECT, verdict.fact or verdict.reason, verdict.detail, call=reference.recipe(call))
