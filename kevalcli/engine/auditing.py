"""Audit problems, one after another, on one device."""

from collections.abc import Iterator, Sequence

from kevalcli.core.paths import cache_dir
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.device.inventory import find_slots
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import JudgeProcess
from kevalcli.engine.retries import RetryPolicy
from kevalcli.ipc import handle
from kevalcli.judge import protocol


def audit_all(problems: Sequence[Problem], settings: Settings) -> Iterator[tuple[Problem, protocol.Audited]]:
    slot = find_slots(settings.device)[0]
    with Forks([handle.MAIN_MODULE, protocol.MAIN_MODULE]) as forks:
        judge = JudgeProcess(forks, slot, cache_dir(), hidden=())
        try:
            for problem in problems:
                RetryPolicy.start(judge)
                yield problem, judge.audit(problem, settings.for_problem(problem.name))
        finally:
            judge.join()
