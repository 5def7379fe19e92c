"""What a judge does when device memory runs low: whom it blames, what the row says, and which studies it makes again.

`device/memory.py` knows when it has run low. `engine/retries.py` gives a row that it may have decided a second try.
"""

from collections.abc import Iterator

from cachetools import LRUCache

from kevalcli.core.notices import Code, Notice
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.device.memory import Footprint, MemoryBudget
from kevalcli.ipc.fault import Fault
from kevalcli.judge.problem.cache import REMEMBERED, ProblemCache
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.guard import describe_error
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.problem.workloads import Workload


class LowMemoryPolicy:
    def __init__(self, memory: MemoryBudget, problems: ProblemCache) -> None:
        self._memory, self._problems = memory, problems
        self._without_fp64: LRUCache[str, Footprint] = LRUCache(REMEMBERED)
        """By key, the studies that left fp64 out because memory was low at the time."""

    def note_use(self, key: str, facts: ProblemFacts) -> None:
        """Memory that was low during a study counts as low for every row that rests on it."""
        if facts.low_memory:
            self._memory.note_low_memory()
            if not facts.fp64_fits:
                self._without_fp64[key] = facts.size

    def forget_studies(self, problem: Problem, settings: Settings, in_doubt: bool) -> None:
        """Every one that left fp64 out though that fits now, and this problem's if a row of it is `in_doubt`."""
        keys = [key for key, size in self._without_fp64.items() if self._memory.fits_fp64(size)]
        keys += self._problems.keys_of(problem, settings) if in_doubt else []
        for key in keys:
            self._without_fp64.pop(key, None)
        if keys or in_doubt:
            self._problems.forget(keys)

    def blame(self, problem: Problem, workload: Workload, settings: Settings, free_beside_runner: int) -> Fault:
        """The judge ran out of memory. That is the problem's doing only if it recurs now that the runner is dead."""
        had_run = self._problems.is_studied(problem, workload, settings)
        self._problems.release()
        try:
            reference, facts = self._problems.open(problem, workload, settings)
            reference.expected(Call(settings.seed))
        except Fault as fault:
            return fault.bare()
        except (RuntimeError, MemoryError) as error:
            return Fault(Status.PROBLEM_ERROR, describe_error(error))
        if had_run and not self._memory.runner_held_too_much(facts.size, free_beside_runner):
            return Fault(Status.PROBLEM_ERROR, "the problem does not fit the device twice over; shrink it with `sizes`")
        return Fault(Status.OUT_OF_MEMORY, "it holds so much memory that the reference cannot run beside it")


def notices_on(row: Result) -> Iterator[Notice]:
    """For a row during which memory ran low. That can only have caused a mismatch."""
    if row.status is Status.INCORRECT or row.failed_probes or row.failed_shape_probes:
        yield Notice(Code.LOW_MEMORY, "device memory ran low, which can change how it or the reference rounds")


def notice_on_probe(name: str, in_runner: bool) -> Notice:
    text = f"it ran out of memory in the {name} probe" if in_runner else f"the {name} probe does not fit in memory"
    return Notice(Code.LOW_MEMORY, text)
