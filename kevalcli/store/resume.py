"""The key of a row: a hash of what is known to decide it before it is evaluated."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import asdict, replace

from kevalcli.core.machine import Machine
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.store.environment import environment
from kevalcli.store.hashes import hash_code, hash_file, keval_digest
from kevalcli.store.manifest import Entry, Manifest, OnDisk, ProblemInfo


class Keys:
    """Makes the entries of one command. No key holds a path, so that a moved project still resumes."""

    def __init__(self, out: Path, settings: Settings, machine: Machine) -> None:
        self._out = os.path.abspath(out)
        self._settings = settings
        self._installation = _installation(keval_digest(), machine)
        self._hash = functools.cache(hash_file)
        self._hash_package = functools.cache(hash_code)
        self._settings_digest = functools.cache(lambda problem: settings.for_problem(problem).verdict_digest())
        self._infos: dict[tuple[str, str | None, str], ProblemInfo] = {}

    def entry(self, submission: Submission, command: int) -> Entry:
        s, problem = submission, submission.problem
        conditions = self.conditions(self.info(problem) if problem else None)
        return Entry(
            name=s.name,
            origin=s.origin,
            problem=problem.name if problem else "",
            entrant=s.entrant,
            level=problem.level if problem else None,
            number=problem.number if problem else None,
            sample=s.sample,
            solution=s.solution,
            key=digest(conditions, asdict(replace(s, problem=None, path=None)))[:32],
            command=command,
            code=digest(s.source, s.files)[:20],
            conditions=conditions,
            file=self.on_disk(s.path, self._others(s.path, s.files)) if s.path else None,
        )

    def conditions(self, problem: ProblemInfo | None) -> str:
        judged = problem and (asdict(replace(problem, file=None, benchmark=None)), self._settings_digest(problem.name))
        return digest(self._installation, judged)[:12]

    def describe(self, manifest: Manifest) -> bool:
        """Whether what that run.json says of settings and machine is true of this command too."""
        ours, theirs = self._settings, manifest.settings
        same_settings = (ours.verdict_digest(), ours.per_problem) == (theirs.verdict_digest(), theirs.per_problem)
        return same_settings and self._installation == _installation(manifest.keval_digest, manifest.machine)

    def on_disk(self, path: str, others: tuple[str, ...] = ()) -> OnDisk:
        """The file as it is now."""
        parts = [os.path.normpath(os.path.join(os.path.dirname(path), other)) for other in others]
        hashes = [self._hash_package(Path(part)) if os.path.isdir(part) else self._hash(part) for part in parts]
        return OnDisk(path=relative(path, self._out), others=others, digest=digest(self._hash(path), hashes)[:20])

    def info(self, problem: Problem) -> ProblemInfo:
        if (known := (problem.name, problem.path, problem.source)) not in self._infos:
            file = self.on_disk(problem.path) if problem.path else None
            self._infos[known] = replace(ProblemInfo.of(problem), file=file)
        return self._infos[known]

    def _others(self, path: str, files: Iterable[str]) -> tuple[str, ...]:
        folder = os.path.dirname(path)
        # A solution's JSON holds its files under sources/, and may have read them from beside itself.
        names = {name.removeprefix("sources/") if path.endswith(".json") else name for name in files}
        beside = sorted(name for name in names if os.path.isfile(os.path.join(folder, name)))
        packages = self._settings.packages if len(beside) < len(names) else ()
        return (*beside, *(relative(package, folder) for package in packages))


def relative(path: str, folder: str) -> str:
    """As text that JSON can hold."""
    return os.fsencode(os.path.relpath(path, folder)).decode(errors="replace")


def _installation(keval: str, machine: Machine) -> str:
    return digest(keval, environment(machine), sorted(machine.sandbox_missing))
