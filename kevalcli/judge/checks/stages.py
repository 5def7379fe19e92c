"""The stages that check one workload. Each fills its section of the draft, or raises `Fault`."""

from kevalcli.core.status import Status
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks.probes import Probes
from kevalcli.judge.checks.sanitize import sanitize
from kevalcli.judge.checks.trials import Trials
from kevalcli.judge.draft import Draft


def run_trials(attempt: Attempt, draft: Draft) -> None:
    trials = Trials(attempt.instance(draft, fresh=True), attempt.settings, attempt.station, draft.notices)
    try:
        with attempt.stage("trials"):
            trials.run()
    finally:
        draft.trials, draft.verdicts = trials.section(), trials.verdicts


def run_probes(attempt: Attempt, draft: Draft) -> None:
    settings = attempt.settings
    if not (settings.probes or settings.strict or settings.shape_probes):
        return
    probes = Probes(attempt.instance(draft), settings, attempt.task.fatal_probes, draft.notices)
    try:
        with attempt.stage("probes"):
            probes.run()
    finally:
        draft.probes = probes.section()
    if settings.strict and (fault := probes.failure(Status.INCORRECT)):
        raise fault
    if not settings.allow_fragile:
        draft.fragility = probes.failure(Status.FRAGILE)


def run_sanitizer(attempt: Attempt, draft: Draft) -> None:
    if not attempt.settings.sanitize:
        return
    reference, facts = attempt.open(draft)
    with attempt.stage("sanitize"):
        report = sanitize(attempt.station, attempt.task, attempt.load, reference, facts, attempt.own_kernels())
    draft.probes = report.added_to(draft.probes)
    draft.notices += report.notices
    attempt.tool_logs += report.log
