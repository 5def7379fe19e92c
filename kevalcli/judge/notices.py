"""What a row says of a submission's file and its problem, whatever the stages found."""

from collections.abc import Iterator, Sequence

from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.intake.inspection import Inspection
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.protocol import Task
from kevalcli.judge.runners import faults
from kevalcli.judge.state import JudgeState

_SMALL_BYTES = 64 << 20
"""On the CPU, a larger problem takes too long to study only for the notices of a row that is decided."""


def on_problem(facts: ProblemFacts) -> list[Notice]:
    return [Notice(Code.WEAK_PROBLEM, f"weak problem: {weakness.text}") for weakness in facts.weaknesses]


def on_problem_if_cheap(problem: Problem, settings: Settings, judge: JudgeState) -> list[Notice]:
    """For a file that will not run. Its own verdict stands whatever is wrong with the problem."""
    problems = judge.problems
    try:
        workload = problems.workloads(problem, settings)[0]
        if workload.name:
            return []
        cheap = judge.slot.is_gpu or problems.is_studied(problem, workload, settings)
        cheap = cheap or problems.unstudied(problem, workload, settings).generator.size_bytes() < _SMALL_BYTES
        return on_problem(problems.open(problem, workload, settings)[1]) if cheap else []
    except (Fault, RuntimeError, MemoryError):
        return []


def on_row(row: Result, task: Task, inspection: Inspection, builds: Sequence[Build]) -> Iterator[Notice]:
    if inspection.borrowed:
        yield Notice(Code.BORROWS, f"it borrows from the problem's file: {', '.join(inspection.borrowed[:8])}")
    if inspection.is_reference:
        yield Notice(Code.IS_REFERENCE, "it is just the reference")
    if row.trials_passed and (failure := faults.build_failure(task.submission, builds)):
        yield Notice(Code.CAUGHT_BUILD, f"it caught its own failed build and carried on without it: {failure.reason}")
    if row.workloads and task.settings.workloads is not None:
        yield Notice(Code.SECRET_WORKLOADS, "its workloads are secret, so what it printed is left out of its log")
