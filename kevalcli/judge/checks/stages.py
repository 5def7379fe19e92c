"""The stages that check one workload. Each fills its section of the draft, or raises `Fault`."""

from dataclasses import replace

from kevalcli.core.status import FailureKind, Status
from kevalcli.ipc.fault import Fault
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks.causes import REDUCED, REMEDIES
from kevalcli.judge.checks.probes import Probes
from kevalcli.judge.checks.races import Races, could_be_a_race
from kevalcli.judge.checks.sanitize import sanitize
from kevalcli.judge.checks.trials import Trials
from kevalcli.judge.draft import Draft


def run_trials(attempt: Attempt, draft: Draft) -> None:
    trials = Trials(attempt.instance(draft, fresh=True), attempt.settings, attempt.judge, draft.notices)
    try:
        with attempt.stage("trials"):
            trials.run()
    except Fault as fault:
        if could_be_a_race(attempt, fault):
            with attempt.stage("races"):
                draft.intermittent = trials.failure_is_intermittent()
        raise
    finally:
        draft.trials, draft.call_checks = trials.section(), trials.call_checks
    if trials.fragility:
        _weaken(attempt, draft, trials.fragility)
    if attempt.settings.require_full_precision and (name := trials.call_checks[0].reduced):
        reason = f"its errors are those of {REDUCED[name]}, and these settings demand full precision. {REMEDIES[name]}"
        raise Fault(Status.INCORRECT, reason, kind=FailureKind.LOW_PRECISION)


def run_probes(attempt: Attempt, draft: Draft) -> None:
    settings = attempt.settings
    if not (settings.probes or settings.strict or settings.shape_probes):
        return
    model, has_own_code = attempt.instance(draft), attempt.own_kernels().any_code
    probes = Probes(model, settings, attempt.task.fatal_probes, draft.notices, draft.call_checks, has_own_code)
    try:
        with attempt.stage("probes"):
            probes.run()
    finally:
        draft.probes, draft.quick_weights = probes.section(), probes.quick_weights
    if fault := probes.failure():
        _weaken(attempt, draft, fault)


def search_for_races(races: Races, attempt: Attempt) -> None:
    """A race is `fragile` whether or not it happened to show in an earlier call, and the reason names it."""
    for draft in races.suspects():
        with attempt.blaming(draft):
            if fault := races.search(draft):
                failed, findings = (*draft.probes.failed_probes, "race"), (*draft.probes.findings, fault.reason)
                draft.probes = replace(draft.probes, failed_probes=failed, findings=findings)
                if earlier := draft.fault or draft.fragility:
                    fault.reason += f". With no warp held up: {earlier.reason}"
                draft.fault = draft.fragility = None
                _weaken(attempt, draft, fault)


def run_sanitizer(attempt: Attempt, draft: Draft) -> None:
    if not attempt.settings.sanitize:
        return
    reference, facts = attempt.open(draft)
    with attempt.stage("sanitize"):
        names = attempt.own_kernels().launched(draft.measured_cost)
        report = sanitize(attempt.judge, attempt.task, attempt.load, reference, facts, names)
    draft.probes = report.added_to(draft.probes)
    draft.notices += report.notices
    attempt.tool_logs += report.log
    if report.fault:
        _weaken(attempt, draft, report.fault)


def _weaken(attempt: Attempt, draft: Draft, fault: Fault) -> None:
    """The row is fragile, for the first reason that was found, unless the settings make it more or less than that."""
    draft.probes = replace(draft.probes, robust=False)
    if attempt.settings.strict:
        fault.status = Status.INCORRECT
        raise fault
    if not attempt.settings.allow_fragile:
        draft.fragility = draft.fragility or fault
