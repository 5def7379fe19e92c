"""`keval audit`: what a pass on a problem would prove, over all its workloads."""

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.judge.problem.cache import ProblemCache
from kevalcli.judge.protocol import Weakness


def audit(problems: ProblemCache, problem: Problem, settings: Settings) -> tuple[Weakness, ...]:
    """Each kind of weakness once, for the first workload that has it. Raises `Fault` if a workload cannot run."""
    found: dict[str, Weakness] = {}
    for workload in problems.workloads(problem, settings):
        place = workload.name and f"workload {workload.name}: "
        try:
            if workload.error:
                raise Fault(Status.PROBLEM_ERROR, workload.error)
            _, facts = problems.open(problem, workload, settings)
        except Fault as fault:
            raise Fault(fault.status, place + fault.reason, fault.detail) from None
        for weakness in facts.weaknesses:
            found.setdefault(weakness.kind, Weakness(weakness.kind, place + weakness.text))
    return tuple(found.values())
