"""The seeded trials: one instance, new inputs each time, and a stop at the first failure."""

from kevalcli.build.device_code import flag_at_fault
from kevalcli.core.status import Status
from kevalcli.ipc.handle import Fault, Runner
from kevalcli.ipc.messages import Ran
from kevalcli.judge.checks.verdict import Verdict, check
from kevalcli.judge.compare import explain
from kevalcli.judge.problem.inputs import Call, trial_calls
from kevalcli.judge.row import Row
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.runners.overrun import Overrun, may_tune
from kevalcli.judge.station import Station
from kevalcli.program.models import in_eval_mode


def run_trials(model: RemoteModel, row: Row, station: Station) -> list[Verdict]:
    """Raises `Fault` unless all pass."""
    settings = model.reference.settings
    verdicts: list[Verdict] = []
    row.set(trials=settings.trials, trials_passed=0)
    for number, call in enumerate(trial_calls(settings.seed, settings.trials), 1):
        model.runner.stage = f"running trial {number}"
        tuning = number == 1 and may_tune(row.submission)
        calls_after = 0 if tuning else settings.trials - number + (not settings.no_timing)
        with model.runner.watched(Overrun(model.runner, calls_after, settings.timeout, station.is_kept_busy)):
            verdict, ran = _trial(model, call)
        verdicts.append(verdict)
        _record(verdicts, row)
        row.set(tf32=ran.tf32)
        if ran.changed_inputs:
            row.warn("it writes to its input")
        hint = ran.launch_error and arch_hint(model.runner, station.slot.arch)
        launch = ran.launch_error and f"A launch failed unchecked: {ran.launch_error}{hint}"
        if not verdict.passed:
            when = f"trial {number}, after {number - 1} passed: " if number > 1 else ""
            cause = launch or (verdict.differences and _constructed_otherwise(model))
            raise Fault(Status.INCORRECT, when + _joined(verdict.reason, cause or ""), verdict.detail)
        if launch:  # the caller's next torch operation would raise it
            raise Fault(Status.RUNTIME_ERROR, f"{launch}. Its output matches even so")
        row.set(trials_passed=number)
    return verdicts


def arch_hint(runner: Runner, arch: str | None) -> str:
    flags = (flag_at_fault(build.request, arch) for build in runner.builds) if arch else ()
    return next((f", since {flag} leaves no code for this GPU" for flag in flags if flag), "")


def _trial(model: RemoteModel, call: Call) -> tuple[Verdict, Ran]:
    expected = model.expect(call)
    done = model.inspect(call, expected)
    return check(done.deliveries[0], expected, call, model.reference), done.ran


def _constructed_otherwise(model: RemoteModel) -> str:
    if model.eval_mode and not in_eval_mode(model.reference.model):
        return "Its BatchNorm or dropout is in eval mode, and the reference's is in training mode"
    return explain.weights(model.study.weights, model.weights)


def _joined(reason: str, cause: str) -> str:
    return f"{reason}{'' if reason.endswith('?') else '.'} {cause}" if cause else reason


def _record(verdicts: list[Verdict], row: Row) -> None:
    found = [difference for verdict in verdicts for difference in verdict.differences.values()]
    if not verdicts[-1].differences:
        return
    tolerances = [allowed for verdict in verdicts for allowed in verdict.tolerances.values()]
    tightest = min([allowed for allowed in tolerances if any(allowed)] or tolerances)
    row.set(
        max_abs_err=max(d.max_abs for d in found),
        mean_abs_err=sum(d.sum_abs for d in found) / max(1, sum(d.size for d in found)),
        max_rel_err=max(d.max_rel for d in found),
        atol=float(tightest.atol),
        rtol=float(tightest.rtol),
        matched=""
        if not verdicts[-1].passed
        else "exact"
        if any(v.matched == "exact" for v in verdicts)
        else "default",
    )
