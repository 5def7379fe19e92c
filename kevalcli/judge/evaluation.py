"""One submission's way from a fresh runner to its row."""

import contextlib

from kevalcli.core.result import Result
from kevalcli.core.sections import BuildSection
from kevalcli.core.status import Status
from kevalcli.ipc.builds import build_log, build_seconds, routes
from kevalcli.ipc.fault import Fault
from kevalcli.judge import low_memory, notices
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks.counters import read_counters
from kevalcli.judge.checks.races import Races
from kevalcli.judge.checks.stages import run_probes, run_sanitizer, run_trials, search_for_races
from kevalcli.judge.draft import Draft
from kevalcli.judge.measure.stages import measure_reference, open_next_runner, profile_submission, time_submission
from kevalcli.judge.problem.workloads import Workload
from kevalcli.judge.protocol import Task
from kevalcli.judge.state import JudgeState
from kevalcli.judge.summary import outcome_values, summarise


def evaluate(task: Task, judge: JudgeState) -> Result:
    """Raises only `ReferenceBroke`."""
    attempt, whole = Attempt(task, judge), Draft(Workload())
    if judge.problems.forget_if_changed(attempt.problem):
        judge.figure_cache.known.clear()
    if decided := task.prebuilt.decided_row(judge.slot.is_gpu):
        with attempt.stage("problem"):
            whole.notices += notices.on_problem_if_cheap(attempt.problem, task.settings, judge)
        whole.fault = Fault(decided.status, decided.reason, decided.detail, kind=decided.failure_kind)
        return _row(attempt, [whole], decided)
    with attempt.model:
        with attempt.blaming(whole):
            _start(attempt, whole)
        if whole.fault is None:
            _run_stages(attempt)
    build = _build_section(attempt, whole.fault)
    return _row(attempt, [whole] if whole.fault else attempt.drafts, build)


def _run_stages(attempt: Attempt) -> None:
    """The order of work. Each line takes every workload that is still standing, before the next line begins."""
    settings = attempt.settings
    if settings.strict:
        attempt.each(run_trials, run_probes)
        if any(draft.fault and not draft.fault.status.machine_fault for draft in attempt.drafts):
            return
        attempt.model.close()  # the probes leave it in another state than a user's calls would
    if settings.strict and settings.no_timing:
        attempt.each(time_submission)
    else:
        attempt.each(run_trials, time_submission)
    attempt.each(profile_submission)  # after all timing: the profiler slows later launches
    with contextlib.closing(Races(attempt)) as races:
        if not settings.strict:
            open_next_runner(attempt)
            attempt.each(run_probes)  # last: probes may crash the runner
        races.screen()
        measure_reference(attempt)
        search_for_races(races, attempt)
    attempt.each(run_sanitizer)
    read_counters(attempt)


def _start(attempt: Attempt, whole: Draft) -> None:
    """The runner imports, and constructs for the first workload, while the judge studies that one."""
    judge, problem, settings = attempt.judge, attempt.problem, attempt.settings
    with attempt.stage("problem"):
        attempt.drafts = [Draft(workload) for workload in judge.problems.workloads(problem, settings)]
        attempt.stage.count_earlier("ahead", judge.figure_cache.take_ahead_s(problem))
    for draft in attempt.drafts:
        if draft.workload.error:
            draft.fault = Fault(Status.PROBLEM_ERROR, draft.workload.error)
    for first in [draft for draft in attempt.drafts if draft.fault is None][:1]:
        with attempt.blaming(first):
            _start_runner(attempt, first.workload)
            attempt.open(first)
    if any(draft.fault is None for draft in attempt.drafts):
        whole.notices += attempt.drafts[0].notices if len(attempt.drafts) == 1 else ()
        with attempt.stage("load"):
            attempt.model.await_import()


def _start_runner(attempt: Attempt, workload: Workload) -> None:
    judge, problem, settings = attempt.judge, attempt.problem, attempt.settings
    with attempt.stage("problem"):
        reference = judge.problems.unstudied(problem, workload, settings)
    with attempt.stage("start"):
        # Until its import has ended, a submission is told nothing of secret workloads.
        attempt.model.start(reference if settings.workloads is None else None)
        if not settings.no_timing and not judge.figure_cache.has(problem, workload, settings):
            judge.runners.start_spare(settings, trusted=True)


def _build_section(attempt: Attempt, fault: Fault | None) -> BuildSection:
    """`fault` is what ended its import, if anything did."""
    model, builds, log = attempt.model, attempt.model.builds, ""
    if attempt.settings.workloads is None or not model.imported:
        log = build_log(builds) + "".join(runner.log() for runner in model.runners) + attempt.tool_logs
    only_lacks_a_gpu = any(build.request.cuda and build.outcome.status == "built" for build in builds)
    compiled = model.imported or (only_lacks_a_gpu and fault is not None and fault.status is Status.SKIPPED)
    return BuildSection(
        compiled=compiled if model.imported or (model.runners and fault) else None,
        build_s=round(build_seconds(builds), 3) if builds else None,
        build_route=routes(builds),
        log=log[-400_000:],
    )


def _row(attempt: Attempt, drafts: list[Draft], build: BuildSection) -> Result:
    results = [draft.result() for draft in drafts]
    outcome = summarise(results)
    values = outcome_values(outcome)
    del values["warnings"], values["notices"], values["correct"]
    outcomes = [*attempt.task.prebuilt.builds, *(one.outcome for one in attempt.model.builds)]
    row = Result.of(
        attempt.task.submission,
        notices=outcome.each_notice(),
        device=attempt.judge.slot.name,
        backward=attempt.settings.backward or any(draft.backward for draft in attempt.drafts),
        workloads=tuple(results) if results[0].workload else (),
        problem_files=attempt.judge.problems.files(attempt.problem),
        includes=tuple(sorted({one.includes for one in outcomes} - {""})),
        missing_modules=tuple(sorted({draft.fault.missing_module for draft in drafts if draft.fault} - {""})),
        stages_s=attempt.stage.seconds,
        eval_s=attempt.stage.total(),
        compiled=build.compiled,
        build_s=build.build_s,
        build_route=build.build_route,
        log=build.log,
        **values,
    )
    row = row.with_notices(notices.on_row(row, attempt.task, attempt.inspection, attempt.model.builds))
    return row.with_notices(low_memory.notices_on(row)) if attempt.memory_ran_low() else row
