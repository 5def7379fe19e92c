"""The stages that measure. Each fills its section of a workload's draft, or raises `Fault`."""

import functools

from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.sections import TimeSection
from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks.own_kernels import check_own_kernels
from kevalcli.judge.checks.timed_outputs import SpotCheck
from kevalcli.judge.draft import Draft
from kevalcli.judge.measure import figures
from kevalcli.judge.measure.ahead import recall
from kevalcli.judge.measure.cost import Cost, measure_cost, profile
from kevalcli.judge.measure.reference_timer import ReferenceTimer
from kevalcli.judge.measure.sampling import time_model
from kevalcli.judge.measure.timing import Timing
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.runners.device_clock import DeviceClock


def time_submission(attempt: Attempt, draft: Draft) -> None:
    """Right after the trials, so that it is timed in the state in which it was checked."""
    settings, judge, model = attempt.settings, attempt.judge, attempt.model
    if settings.no_timing or not draft.workload.timed:
        why = "--no-timing" if settings.no_timing else "the workload is not timed"
        draft.notices.append(not_measured("time, launches and energy", why))
        return

    def measure() -> Timing:
        spot_check = SpotCheck(model, draft.call_checks)
        try:
            return timed_and_checked(spot_check)
        except Fault as fault:
            wrong = fault.status in (Status.INCORRECT, Status.CHEATED) and not spot_check.any_right
            if not (wrong and model.alive and isinstance(model.clock, DeviceClock)) or model.clock.holds_streams:
                raise
            # No call was right, as with a stream of its own that starts before its inputs are there.
            model.clock.holds_streams = True
        return timed_and_checked(SpotCheck(model, draft.call_checks))

    def timed_and_checked(spot_check: SpotCheck) -> Timing:
        with ReferenceTimer(judge, attempt.problem, settings) as timer:
            timing = timer.alternate(model, draft.workload, spot_check) or time_model(model, settings, spot_check)
        draft.time = TimeSection(timing_seed=f"{timing.seed:016x}")
        spot_check.verify()
        return timing

    with attempt.stage("settle"):
        judge.runners.settle()
    with attempt.stage("timing"):
        draft.timing, disturbance = judge.undisturbed(measure, model)
    if disturbance:
        draft.notices.append(Notice(Code.DISTURBED, f"{disturbance} while it was timed"))


def profile_submission(attempt: Attempt, draft: Draft) -> None:
    """Its launches, memory and energy, and whether its own kernels do the work."""
    settings, judge, timing = attempt.settings, attempt.judge, draft.timing
    if not draft.workload.timed and any(other.workload.timed for other in attempt.drafts):
        return
    draft.measured_cost = Cost()
    if timing or settings.sanitize or settings.require_own_kernels or settings.min_own_share:
        model = attempt.instance(draft)
        with attempt.stage("cost"):
            if not model.calls:
                model.call(Call(settings.seed, timed=True))
            draft.measured_cost = (
                measure_cost(model, judge.meter, settings, timing) if timing else profile(model, judge.meter)
            )
    draft.cost = check_own_kernels(
        attempt.own_kernels(), draft.measured_cost, settings, judge.slot.is_gpu, draft.notices
    )


def open_next_runner(attempt: Attempt) -> None:
    """Its context is created beside the probes. Beside the trials, that would bring out a race by chance."""
    attempt.judge.runners.open_spare(trusted=_needs_the_reference(attempt))


def _needs_the_reference(attempt: Attempt) -> bool:
    timed = [draft.workload for draft in attempt.drafts if draft.timing]
    return bool([one for one in timed if not recall(attempt.judge, attempt.problem, one, attempt.settings)])


def measure_reference(attempt: Attempt) -> None:
    """End the submission, so that it cannot slow the reference, and put the two sides' figures together."""
    judge, problem, settings = attempt.judge, attempt.problem, attempt.settings
    with attempt.stage("close"), judge.runners.opening_spare(trusted=_needs_the_reference(attempt)):
        attempt.model.close()
        attempt.model.release()

    def times(_: Attempt, draft: Draft) -> None:
        if timing := draft.timing:
            reference_figures = timer.figures_for(timing, draft.workload)
            needed = functools.partial(timer.needed_bytes, reference_figures, draft.workload)
            draft.time = figures.time_section(timing, reference_figures, needed, judge, draft.notices)
            if precision := draft.call_checks[0].reduced:
                reduced = timer.at_precision(reference_figures, draft.workload, precision)
                draft.time = figures.with_reduced(draft.time, reduced, draft.notices)

    def costs(_: Attempt, draft: Draft) -> None:
        if draft.timing and draft.measured_cost:
            theirs = timer.cost(draft.workload)
            draft.cost = figures.cost_section(
                draft.cost, draft.measured_cost, theirs, draft.timing, judge.idle_watts, draft.notices
            )
            draft.time = figures.with_launches(draft.time, draft.cost, judge.device.tuning)
            draft.time = figures.with_slow_python(draft.time, draft.measured_cost, theirs, timer.clock(draft.workload))

    if any(draft.timing for draft in attempt.drafts):
        with attempt.stage("reference"), ReferenceTimer(judge, problem, settings) as timer:
            attempt.each(times)
            attempt.each(costs)
