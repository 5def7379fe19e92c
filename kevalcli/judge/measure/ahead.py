"""A reference's figures before a submission needs them: from an earlier run, or while the GPU waits for builds."""

import time
from pathlib import Path

from kevalcli.core.resources import usable_cores
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.device.tuning import BUSY_CORES_SHARE
from kevalcli.judge.measure.reference_timer import ReferenceTimer
from kevalcli.judge.problem.workloads import Workload
from kevalcli.judge.state import JudgeState


def recall(judge: JudgeState, problem: Problem, workload: Workload, settings: Settings) -> bool:
    """Load an earlier run's figures if need be, and say whether there are any. Study the problem first."""
    known, key = judge.figure_cache.known, judge.figure_cache.key(problem, workload, settings)
    if key not in known and not settings.fresh and (saved := judge.saved.load(key, judge.problems.files(problem))):
        known[key] = saved
    return key in known


def measure_ahead(judge: JudgeState, problem: Problem, settings: Settings) -> None:
    """Do the part of a problem's first evaluation that needs no submission."""
    cache, started = judge.figure_cache, time.monotonic()
    keys = {w.name: cache.key(problem, w, settings) for w in judge.problems.workloads(problem, settings)}
    workloads = [
        workload
        for workload in judge.problems.workloads(problem, settings)
        if not (workload.error or keys[workload.name] in cache.known or keys[workload.name] in cache.measured_ahead)
    ]
    if not workloads:
        return
    cache.measured_ahead.update({keys[workload.name]: True for workload in workloads})
    judge.runners.start_spare(settings, trusted=True)
    judge.runners.open_spare(trusted=True)  # its context is created while the problem is studied
    try:
        for workload in workloads:
            judge.problems.open(problem, workload, settings)
        workloads = [workload for workload in workloads if not recall(judge, problem, workload, settings)]
        if settings.compile_baseline:  # files that fail would wait minutes for it
            return
        busy = _host_is_busy()
        with ReferenceTimer(judge, problem, settings) as timer:
            taken = [(workload, timer.timed(workload)) for workload in workloads if workload.timed]
            for workload, _ in taken:
                timer.cost(workload)
        for workload, figures in taken if busy or _host_is_busy() else ():
            if figures.follows_the_host:
                del cache.known[keys[workload.name]]
    finally:
        cache.uncounted_s[problem] = time.monotonic() - started


def _host_is_busy() -> bool:
    """Whether so many threads are running, as compilers do, that they must share physical cores."""
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return running > BUSY_CORES_SHARE * usable_cores()
