"""The trials: one instance, new inputs each time, and a stop at the first failure."""

import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from kevalcli.build.device_code import flag_at_fault
from kevalcli.core.notices import Code, Notice
from kevalcli.core.sections import TrialSection
from kevalcli.core.settings import Settings
from kevalcli.core.status import FailureKind, Status
from kevalcli.device.tuning import HANDING_OVER_MS
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.tensors import Value
from kevalcli.judge.checks.call_check import CallCheck, check, check_unseen
from kevalcli.judge.checks.causes import REDUCED, joined, reduced_precision
from kevalcli.judge.checks.unset_weights import refuse_unset_weights
from kevalcli.judge.compare import explain
from kevalcli.judge.compare.tolerance import NOISE_MARGIN
from kevalcli.judge.problem.inputs import Call, trial_calls
from kevalcli.judge.runners.exchange import Delivery, Round
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.runners.overrun import Overrun
from kevalcli.judge.state import JudgeState
from kevalcli.program.models import PRECISIONS, in_eval_mode

_REPEATS = 4
_PRECISION_OF = {str(dtype): name for name, dtype in PRECISIONS.items()}


class Trials:
    """All but the last follow `seed`. The last has a secret seed, so that no file can hold its answer."""

    def __init__(self, model: RemoteModel, settings: Settings, judge: JudgeState, notices: list[Notice]) -> None:
        self._model, self._settings, self._judge, self._notices = model, settings, judge, notices
        self.call_checks: list[CallCheck] = []
        self.fragility: Fault | None = None
        """Set where it leaves out what the reference writes and does not return."""
        self._failed: tuple[Call, Delivery] | None = None
        self._secret = Call(secrets.randbits(63))
        self._begun, self._passed, self._tf32 = 0, 0, ""
        self._quickest_ms = self._reference_ms = math.inf

    def run(self) -> None:
        """Raises `Fault` unless all pass."""
        settings, runner = self._settings, self._model.runner
        for number, call in enumerate([*trial_calls(settings.seed, settings.trials - 1), self._secret], 1):
            self._begun, runner.doing = number, f"running trial {number}"
            # A first call may try many kernels without a pause, so it has the whole limit.
            calls_after = 0 if number == 1 else settings.trials - number + (not settings.no_timing)
            try:
                is_busy, tuning = self._judge.is_kept_busy, self._judge.device.tuning
                with runner.watched(Overrun(runner, calls_after, settings.timeout, is_busy, tuning)):
                    self._trial(number, call)
            except Fault as fault:
                fault.call = self._model.reference.failing_call(call)
                raise
            self._passed = number
        if not settings.allow_fragile and (
            left_out := next(filter(None, (v.left_out for v in self.call_checks)), None)
        ):
            refuse_unset_weights(self._model, left_out, self._secret)

    def failure_is_intermittent(self) -> bool:
        """Whether the call that failed is right when made again. The same wrong bytes end that with no comparison."""
        model = self._model
        if self._failed is None or model.facts.tight:
            return False
        with model.device.memory.if_it_fits():
            return self._is_right_again(self._failed[0], self._failed[1].snapshot())
        model.close()
        return False

    def _is_right_again(self, call: Call, wrong: Delivery) -> bool:
        model = self._model
        try:
            for _ in range(_REPEATS):
                expected = model.expect(call)
                model.runner.renew()
                got = model.inspect(call, expected).deliveries[0]
                if torch.equal(got.data, wrong.data):
                    break
                if check(got, expected, call, model.reference).passed:
                    return True
        except Fault as fault:  # the first failure stands
            model.recover(fault)
        return False

    def section(self) -> TrialSection:
        compared = self.call_checks if self.call_checks and self.call_checks[-1].differences else self.call_checks[:-1]
        found = [difference for call_check in compared for difference in call_check.differences.values()]
        tolerances = [allowed for call_check in compared for allowed in call_check.tolerances.values()]
        tolerances = [] if self._model.reference.has_check else tolerances
        tightest = min([allowed for allowed in tolerances if any(allowed)] or tolerances, default=None)
        matches = (
            {call_check.matched for call_check in self.call_checks} if self._passed == len(self.call_checks) else set()
        )
        dtype = str(self._model.facts.dtype or "")
        return TrialSection(
            trials=self._settings.trials,
            trials_passed=self._passed,
            secret_seed=f"{self._secret.seed:016x}" if self._begun == self._settings.trials else "",
            max_abs_err=max((d.max_abs for d in found), default=None),
            mean_abs_err=sum(d.sum_abs for d in found) / max(1, sum(d.size for d in found)) if found else None,
            max_rel_err=max((d.max_rel for d in found), default=None),
            atol=None if tightest is None else float(tightest.atol),
            rtol=None if tightest is None else float(tightest.rtol),
            precision=_PRECISION_OF.get(dtype, dtype.removeprefix("torch.")),
            tf32=self._tf32,
            matched=next((name for name in ("check", "exact", "default") if name in matches), ""),
        )

    def _trial(self, number: int, call: Call) -> None:
        model = self._model
        started = time.perf_counter()
        expected = model.expect(call)
        model.device.synchronize()
        reference_ms = (time.perf_counter() - started) * 1e3
        done = model.inspect(call, expected, hand_back=not model.facts.traits.changes_inputs)
        if call is self._secret:
            call_check = check_unseen(
                done.deliveries[0], expected, call, model.reference, model.facts.scales, self.call_checks
            )
        else:
            call_check = check(done.deliveries[0], expected, call, model.reference, self.call_checks)
        if call_check.passed and number == 1:
            call_check = replace(call_check, reduced=self._reduced(call_check, done, expected, call))
        if call_check.left_out:
            reason = (
                f"its output is right, but not what the reference writes beside it. In {call_check.left_out.reason}"
            )
            failing_call = model.reference.failing_call(call)
            self.fragility = Fault(
                Status.FRAGILE, reason, call_check.left_out.detail, kind=call_check.left_out.kind, call=failing_call
            )
        self.call_checks.append(call_check)
        self._tf32 = done.ran.tf32
        if done.changed_inputs:
            self._notices.append(Notice(Code.WRITES_INPUT, "it writes to its input"))
        if call_check.matched == "check":
            self._notices.append(Notice(Code.PROBLEMS_RULE, "only the problem's own check lets it pass"))
        hint = done.ran.launch_error and arch_hint(model.builds, self._judge.slot.arch)
        launch = done.ran.launch_error and f"A launch failed unchecked: {done.ran.launch_error}{hint}"
        if not call_check.passed:
            self._failed = call, done.deliveries[0]
            when = f"trial {number}, after {number - 1} passed: " if number > 1 else ""
            cause, kind = (launch, FailureKind.LAUNCH_FAILED) if launch else self._cause(call_check, call)
            raise Fault(Status.INCORRECT, when + joined(call_check.reason, cause), call_check.detail, kind=kind)
        if launch:  # the caller's next torch operation would raise it
            raise Fault(Status.RUNTIME_ERROR, f"{launch}. Its output matches even so", kind=FailureKind.LAUNCH_FAILED)
        self._check_speed(number, done.waiting_ms, reference_ms)

    def _check_speed(self, number: int, call_ms: float, reference_ms: float) -> None:
        """The quickest call so far counts, since a first one may compile or tune."""
        self._quickest_ms, most = min(self._quickest_ms, call_ms), self._settings.max_slowdown
        self._reference_ms = reference_ms if number <= 2 else max(self._reference_ms, reference_ms)
        if most and number > 1 and self._quickest_ms > most * self._reference_ms + HANDING_OVER_MS:
            reason = f"a call takes {self._quickest_ms:.3g} ms, over {most:g} times the reference's (--max-slowdown)"
            raise Fault(Status.TIMEOUT, reason)

    def _reduced(self, call_check: CallCheck, done: Round, expected: list[Value], call: Call) -> str:
        model = self._model
        errors = {i: found.sum_abs / max(1, found.size) for i, found in call_check.differences.items()}
        if len(expected) != len(model.facts.noise):
            return ""
        unusual = [i for i, error in errors.items() if error > NOISE_MARGIN * model.facts.noise[i]]
        values = done.deliveries[0].without_writes().values()
        name = reduced_precision(values, expected, {i: errors[i] for i in unusual}, call, model.reference)
        if name == "fp16" and "matmul" in done.ran.tf32:  # cuBLAS rounds to TF32 as a cast to fp16 does
            name = "tf32"
        if name:
            self._notices.append(
                Notice(Code.REDUCED_PRECISION, f"it passes, but its errors are those of {REDUCED[name]}")
            )
        return name

    def _cause(self, call_check: CallCheck, call: Call) -> tuple[str, FailureKind]:
        """What in its construction explains wrong values, if anything does."""
        model = self._model
        if call_check.kind is FailureKind.WRONG_VALUES:
            if model.eval_mode and not in_eval_mode(model.reference.model):
                return (
                    "Its BatchNorm or dropout is in eval mode, and the reference's is in training mode",
                    call_check.kind,
                )
            refuse_unset_weights(model, call_check, call)
            if differing := explain.weights(model.facts.fingerprints, model.fingerprints):
                return differing, FailureKind.WEIGHTS_DIFFER
        return "", call_check.kind


def arch_hint(builds: Sequence[Build], arch: str | None) -> str:
    flags = (flag_at_fault(build.request, arch) for build in builds) if arch else ()
    return next((f", since {flag} leaves no code for this GPU" for flag in flags if flag), "")
