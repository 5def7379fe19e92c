"""A race shows when warps run in an unusual order. So a kernel whose threads work together runs with delays."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from kevalcli.build import delays
from kevalcli.build.toolchain import Unavailable
from kevalcli.core.notices import not_measured
from kevalcli.core.sections import FailingCall
from kevalcli.core.status import FailureKind, Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import Runner
from kevalcli.ipc.messages import WeightsRecipe
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks.call_check import check_probe, check_unseen
from kevalcli.judge.draft import Draft
from kevalcli.judge.problem.inputs import Call, trial_calls
from kevalcli.judge.problem.opened import OWN_THREADS
from kevalcli.judge.runners.model import RemoteModel

_CALLS = 4
_ALIKE = 0.01
"""Two errors this close may be one mistake, with atomics adding in another order."""
_ADVICE = "Is a __syncthreads() missing, or does one block count on another? --sanitize names the lines"


class _WrongOutput(Fault):
    def __init__(self, reason: str, detail: str, call: FailingCall | None, errors: Sequence[float]) -> None:
        super().__init__(Status.INCORRECT, reason, detail, call=call)
        self.errors = errors

    def bare(self) -> "_WrongOutput":
        return _WrongOutput(self.reason, self.detail, self.call, self.errors)


def could_be_a_race(attempt: Attempt, fault: Fault) -> bool:
    """Not where `fragile` would be a pass, or is `incorrect` anyway."""
    settings = attempt.settings
    wanted = settings.races and settings.probes and not (settings.strict or settings.allow_fragile)
    wrong = fault.status is Status.INCORRECT and fault.kind in (FailureKind.WRONG_VALUES, FailureKind.WRONG_GRADIENT)
    return wanted and wrong and any(build.request.cuda for build in attempt.model.builds)


class Races:
    """Only a wrong output proves one, so neither atomics nor a race that changes nothing can raise an alarm."""

    def __init__(self, attempt: Attempt) -> None:
        """Starts to make the delayed copies, which would disturb a measurement."""
        self._attempt, settings = attempt, attempt.settings
        wanted = settings.races and (settings.probes or settings.strict)
        wanted = wanted and any(self.suspects())
        builds = [build for build in attempt.model.builds if build.request.cuda] if wanted else []
        self._libraries = {build.outcome.key: build.outcome.library for build in builds if build.outcome.library}
        # Only a stock build can register an operator, and doing that a second time ends the process.
        self._loads_twice = all(build.outcome.route == "thin" for build in builds)
        self._thread = ThreadPoolExecutor(1, OWN_THREADS)
        self._long = self._thread.submit(self._copies, delays.LONG)
        self._cleared: set[str] = set()
        self._models: dict[int, RemoteModel] = {}

    def close(self) -> None:
        self._thread.shutdown()
        for model in self._models.values():
            self._attempt.judge.runners.open_spare(trusted=False)
            model.close()
            model.release()

    def screen(self) -> None:
        """Clear what passes in the submission's own runner, after a second import. A failure there proves nothing."""
        model = self._attempt.model
        wait([self._long])
        standing = [draft for draft in self.suspects() if not draft.fault]
        if not (self._libraries and self._loads_twice and model.alive and standing):
            return
        with contextlib.suppress(Exception), self._attempt.stage("races"):  # `search` meets it again, and reports it
            if not (copies := self._long.result()):
                return
            runner, earlier = model.runner, len(model.runner.builds)
            model.import_again(copies)
            for draft in standing:
                self._run(model, draft, draft.quick_weights)
                if model.runner is runner and copies.keys() <= {b.outcome.key for b in runner.builds[earlier:]}:
                    self._cleared.add(draft.workload.name)

    def search(self, draft: Draft) -> Fault | None:
        """In a runner of its own, after the submission's has ended."""
        if draft.workload.name in self._cleared or not self._libraries:
            return None
        try:
            with self._attempt.stage("races"):
                fault = self._failure(draft, delays.LONG) if self._long.result() else None
                # The driver compiles the copy, perhaps with more registers than a launch may have.
                control = fault and self._failure(draft, delays.NONE)
            if fault is None:
                return None
            if control and not _are_wrong_differently(fault, control, _ALIKE if draft.fault else 0):
                raise Unavailable(f"the copy with delays fails without them too: {control.reason[:200]}")
        except Unavailable as error:
            draft.notices.append(not_measured("races", str(error)))
            return None
        reason = f"it has a race, and fails when warps are held up: {fault.reason}"
        return Fault(Status.FRAGILE, f"{reason}. {_ADVICE}", fault.detail, kind=FailureKind.RACE, call=fault.call)

    def suspects(self) -> Iterator[Draft]:
        """The workloads whose failure a race may explain, and the passing ones unless the row is fragile anyway."""
        drafts = self._attempt.drafts
        for draft in drafts:
            if draft.fault:
                by_chance = draft.intermittent or draft.trials.trials_passed == self._attempt.settings.trials
                is_suspect = by_chance and could_be_a_race(self._attempt, draft.fault)
            elif first := next((other.fragility for other in drafts if other.fragility), None):
                is_suspect = draft.fragility is first and first.kind is FailureKind.FAILED_PROBE
            else:
                is_suspect = True
            if is_suspect:
                yield draft

    def _run(self, model: RemoteModel, draft: Draft, weights: WeightsRecipe | None = None) -> None:
        call_ms = draft.time.time_ms or self._attempt.model.last_ms
        model.runner.renew()
        reference, facts = self._attempt.open(draft)
        model.construct(reference.constructed_with(weights) if weights else reference, facts)
        is_short = call_ms < self._attempt.judge.device.tuning.many_orders_ms
        for call in trial_calls(self._attempt.settings.seed, _CALLS if is_short else 1):
            _try(model, call, draft)

    def _failure(self, draft: Draft, bits: int) -> Fault | None:
        if bits not in self._models:
            self._models[bits] = self._delayed(bits)
        model = self._models[bits]
        try:
            model.start()
            self._run(model, draft)
        except Fault as fault:
            model.close()
            if fault.status.machine_fault:
                raise
            if fault.out_of_memory:
                raise Unavailable("it ran out of memory") from None
            return fault.bare()
        return None

    def _copies(self, bits: int) -> dict[str, bytes]:
        copies = {key: delays.with_delays(Path(path).read_bytes(), bits) for key, path in self._libraries.items()}
        return {key: copy for key, copy in copies.items() if copy}

    def _delayed(self, bits: int) -> RemoteModel:
        attempt, substitutes = self._attempt, self._long.result() if bits == delays.LONG else self._copies(bits)

        def new_runner() -> Runner:
            runner = attempt.judge.runners.confined(attempt.settings)
            runner.substitutes = substitutes
            return runner

        return RemoteModel(new_runner, attempt.load, attempt.judge.device, after_start=attempt.start_spare)


def _are_wrong_differently(one: Fault, other: Fault, alike: float) -> bool:
    """A launch that fails leaves the same output each time, and a race that any change brings out does not."""
    if not (isinstance(one, _WrongOutput) and isinstance(other, _WrongOutput)):
        return False
    if one.call != other.call or len(one.errors) != len(other.errors):
        return True
    pairs = zip(one.errors, other.errors, strict=True)
    return not all(math.isclose(a, b, rel_tol=alike) or (math.isnan(a) and math.isnan(b)) for a, b in pairs)


def _try(model: RemoteModel, call: Call, draft: Draft) -> None:
    """Atomics now add in another order, so an output is wrong only if a probe's wider tolerance refuses it too."""
    reference, scales, expected = model.reference, model.facts.scales, model.expect(call)
    model.runner.doing = "running with delays"
    got = model.inspect(call, expected).deliveries[0]
    call_check = check_unseen(got, expected, call, reference, scales, [one for one in draft.call_checks if one.passed])
    if not (call_check.passed or check_probe(got, expected, call, reference, scales, writes=False).passed):
        errors = [figure for found in call_check.differences.values() for figure in (found.wrong, found.max_abs)]
        raise _WrongOutput(
            call_check.fact or call_check.reason, call_check.detail, reference.failing_call(call), errors
        )
