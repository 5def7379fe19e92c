"""What a judge knows of problems: one reference at a time on the device, and small facts about many."""

import os
from collections.abc import Iterable
from typing import Protocol

from cachetools import LRUCache

from kevalcli.core.settings import InputOptions, Settings
from kevalcli.core.sources import Problem, digest
from kevalcli.device import torch_globals
from kevalcli.device.base import Device
from kevalcli.judge.problem.facts import ProblemFacts, study
from kevalcli.judge.problem.guard import ProblemGuard
from kevalcli.judge.problem.opened import forget_modules
from kevalcli.judge.problem.reference import Behaviour, Reference
from kevalcli.judge.problem.workloads import Workload, read_workloads

REMEMBERED = 4096


class User(Protocol):
    """Whatever keeps a reference, and so keeps its weights on the device."""

    def release_unless(self, key: str) -> None: ...


class ProblemCache:
    def __init__(self, device: Device, guard: ProblemGuard) -> None:
        self._device, self._guard = device, guard
        self._workloads: LRUCache[str, list[Workload]] = LRUCache(REMEMBERED)
        self._facts: LRUCache[str, ProblemFacts] = LRUCache(REMEMBERED)
        self._restore_torch = torch_globals.restorer()  # what a problem sets must not reach the next one
        self._on_device: Reference | None = None
        self._opened: LRUCache[Problem, set[str]] = LRUCache(REMEMBERED)
        self._sizes_and_mtimes: dict[str, tuple[int, int] | None] = {}
        self._imports: set[str] = set()
        """The files of the problem that ran last, among them the local modules that are loaded."""

    def files(self, problem: Problem) -> tuple[str, ...]:
        """What its code has opened or imported so far, apart from libraries."""
        paths = sorted(self._opened.get(problem, ()))
        self._sizes_and_mtimes |= {path: _size_and_mtime(path) for path in paths if path not in self._sizes_and_mtimes}
        return tuple(paths)

    def forget_if_changed(self, problem: Problem) -> bool:
        """Drop all that is known if one of this problem's files has changed, since other problems may read it too."""
        if all(_size_and_mtime(path) == self._sizes_and_mtimes[path] for path in self.files(problem)):
            return False
        self.release()
        forget_modules(self._imports)
        for known in (self._workloads, self._facts, self._opened, self._sizes_and_mtimes):
            known.clear()
        return True

    def workloads(self, problem: Problem, settings: Settings) -> list[Workload]:
        """The first time, this loads the problem in order to read them, and any other leaves the device."""
        key = digest(problem, settings.values_of(InputOptions))
        if key not in self._workloads:
            module = self.unstudied(problem, Workload(), settings).module
            self._workloads[key] = read_workloads(module, problem, settings)
        return self._workloads[key]

    def open(
        self, problem: Problem, workload: Workload, settings: Settings, users: Iterable[User] = ()
    ) -> tuple[Reference, ProblemFacts]:
        """The reference on the device, with its facts, found now or earlier. `users` first let go of any other."""
        key = self.key(problem, workload, settings)
        for user in users:
            user.release_unless(key)
        reference = self.unstudied(problem, workload, settings)
        if key not in self._facts:
            try:
                self._facts[key] = study(reference)
            except BaseException:
                self._on_device = None  # it has run in part, and its module may keep state
                raise
        return reference, self._facts[key]

    def unstudied(self, problem: Problem, workload: Workload, settings: Settings) -> Reference:
        """Enough to read its module, but not to run it. Any other leaves the device, and torch's globals are reset."""
        key = self.key(problem, workload, settings)
        if self._on_device is None or self._on_device.key != key:
            self.release()
            options = workload.settings_from(settings)
            if (opened := self._opened.setdefault(problem, set())) is not self._imports:
                forget_modules(self._imports)  # another problem may have a module of the same name
                self._imports = opened
            behaviour = self._facts[key].behaviour if key in self._facts else Behaviour()
            guard = self._guard.noting(opened)
            self._on_device = Reference(key, problem, workload, options, self._device, guard, behaviour)
        return self._on_device

    def is_studied(self, problem: Problem, workload: Workload, settings: Settings) -> bool:
        return self.key(problem, workload, settings) in self._facts

    def keys_of(self, problem: Problem, settings: Settings) -> list[str]:
        """One for each of its workloads, once those are read."""
        workloads = self._workloads.get(digest(problem, settings.values_of(InputOptions)), ())
        return [self.key(problem, workload, settings) for workload in workloads]

    def forget(self, keys: Iterable[str]) -> None:
        """Study these anew next time."""
        for key in keys:
            self._facts.pop(key, None)
        self.release()

    def release(self) -> None:
        self._on_device = None
        self._restore_torch()
        self._device.memory.give_back()

    @staticmethod
    def key(problem: Problem, workload: Workload, settings: Settings) -> str:
        """Names a reference, and all that is found out about it."""
        return digest(problem, workload.name, settings.values_of(InputOptions), settings.timeout)


def _size_and_mtime(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns
