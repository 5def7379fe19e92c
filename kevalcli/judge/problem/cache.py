"""What a judge knows of problems: one reference at a time on the device, and small facts about many."""

from cachetools import LRUCache

from kevalcli.core.settings import InputOptions, Settings
from kevalcli.core.sources import Problem, digest
from kevalcli.device import switches
from kevalcli.judge.problem.facts import ProblemFacts, study
from kevalcli.judge.problem.guard import Guard
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.problem.workloads import Workload, read_workloads
from kevalcli.judge.runners.memory import MemoryBudget

REMEMBERED = 4096


class Problems:
    def __init__(self, memory: MemoryBudget, guard: Guard) -> None:
        self._memory, self._guard = memory, guard
        self._workloads: LRUCache[str, list[Workload]] = LRUCache(REMEMBERED)
        self._facts: LRUCache[str, ProblemFacts] = LRUCache(REMEMBERED)
        self._restore_torch = switches.restorer()  # what a problem sets must not reach the next one
        self._latest: Reference | None = None

    def workloads(self, problem: Problem, settings: Settings) -> list[Workload]:
        key = digest(problem, settings.values_of(InputOptions))
        if key not in self._workloads:
            module = self.reference(problem, Workload(), settings).module
            self._workloads[key] = read_workloads(module, problem, settings)
        return self._workloads[key]

    def reference(self, problem: Problem, workload: Workload, settings: Settings) -> Reference:
        """The latest is kept, since constructing a large model takes seconds. Any other leaves the device."""
        key = self.key(problem, workload, settings)
        if self._latest is None or self._latest.key != key:
            self.release()
            options = workload.settings_from(settings)
            self._latest = Reference(key, problem, workload, options, self._memory.device, self._guard)
        return self._latest

    def facts(self, reference: Reference) -> ProblemFacts:
        if reference.key not in self._facts:
            self._facts[reference.key] = study(reference, self._memory)
        facts = self._facts[reference.key]
        facts.apply(reference)
        return facts

    def is_studied(self, problem: Problem, workload: Workload, settings: Settings) -> bool:
        return self.key(problem, workload, settings) in self._facts

    def forget(self, problem: Problem, settings: Settings) -> None:
        """Study it anew next time."""
        for workload in self._workloads.get(digest(problem, settings.values_of(InputOptions)), ()):
            self._facts.pop(self.key(problem, workload, settings), None)
        self.release()

    def release(self) -> None:
        self._latest = None
        self._restore_torch()
        self._memory.give_back()

    @staticmethod
    def key(problem: Problem, workload: Workload, settings: Settings) -> str:
        """Names a reference, and all that is found out about it."""
        return digest(problem, workload.name, settings.values_of(InputOptions), settings.timeout)
