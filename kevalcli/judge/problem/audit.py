"""`keval audit`: what a pass on a problem would prove, over all its workloads."""

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.ipc.handle import Fault
from kevalcli.judge.problem.cache import ProblemCache
from kevalcli.judge.protocol import Finding


def audit(problems: ProblemCache, problem: Problem, settings: Settings) -> tuple[Finding, ...]:
    """Each kind of finding once, for the first workload that has it. Raises `Fault` if a workload cannot run."""
    found: dict[str, Finding] = {}
    for workload in problems.workloads(problem, settings):
        place = workload.name and f"workload {workload.name}: "
        try:
            if workload.error:
                raise Fault(Status.PROBLEM_ERROR, workload.error)
            facts = problems.study(problems.switch_to(problem, workload, settings))
        except Fault as fault:
            raise Fault(fault.status, place + fault.reason, fault.detail) from None
        for finding in facts.findings:
            found.setdefault(finding.kind, Finding(finding.kind, place + finding.text))
    return tuple(found.values())
