"""One command's rows, each durable as it arrives."""

import dataclasses
import threading
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Self

from msgspec.structs import replace

from kevalcli.core.errors import KevalError
from kevalcli.core.machine import Machine
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.version import __version__
from kevalcli.store.folder import Folder, now
from kevalcli.store.journal import read_journal
from kevalcli.store.manifest import Entry, Manifest, ProblemInfo, write_manifest
from kevalcli.store.resume import Keys, comparable_entries


class RunWriter:
    """Holds `out` from construction until `close`, which writes the tables.

    With `keep_earlier`, the previous command's rows stay in the run if they were judged under today's conditions.
    """

    kept: list[Result]
    """Earlier rows that still hold. They have their columns only; `read_run` gives the details."""
    pending: list[Submission]
    """The submissions to evaluate, in the order given."""

    def __init__(
        self,
        out: Path,
        settings: Settings,
        machine: Machine,
        problems: Iterable[Problem],
        submissions: Iterable[Submission],
        *,
        keep_earlier: bool = False,
    ) -> None:
        self._mutex = threading.Lock()
        self._closed = False
        self._keys = Keys(settings, machine)
        self._entries: dict[tuple[str, str], Entry] = {}
        self._folder = Folder(out)
        try:
            infos = {problem.name: ProblemInfo.of(problem) for problem in problems}
            earlier = self._folder.earlier
            if keep_earlier and earlier:
                finished = self._folder.rows(comparable_entries(earlier, settings, machine, infos.values()))
                self._entries = {entry.identity: entry for entry in finished}
                carried = {entry.problem for entry in self._entries.values()}
                infos = {info.name: info for info in earlier.problems if info.name in carried} | infos
            command = self._resume(list(submissions), settings.fresh)
            self.kept = list(self._folder.rows(self._entries.values()).values())
            self._manifest = Manifest(
                keval_version=__version__,
                command=command,
                started=now(),
                settings=settings,
                machine=machine,
                problems=list(infos.values()),
                submissions=list(self._entries.values()),
            )
            self._folder.begin(self._manifest)
        except BaseException:
            self._folder.close()
            raise

    def _resume(self, submissions: list[Submission], fresh: bool) -> int:
        """Split the submissions into kept and pending, and return this command's number."""
        entries = [self._keys.entry(submission, command=0) for submission in submissions]
        if len({entry.identity for entry in entries}) < len(entries):
            raise KevalError("two submissions share an origin and a name, so they cannot each have a row")
        earlier = self._folder.earlier
        # A row older than the one that the last command waited for was given up, as by an interrupted --fresh.
        oldest = {entry.key: entry.command for entry in earlier.submissions} if earlier else {}
        wanted = set() if fresh else {entry.key for entry in entries}
        last = earlier.command if earlier else 0
        holding: dict[str, int | None] = {}
        for stamp, result in read_journal(self._folder.path):
            last = max(last, stamp.command)
            if stamp.key in wanted and stamp.command >= oldest.get(stamp.key, 0):
                holding[stamp.key] = None if result.status.machine_fault else stamp.command

        self.pending = []
        for submission, entry in zip(submissions, entries, strict=True):
            if (command := holding.get(entry.key)) is None:
                command = last + 1
                self.pending.append(submission)
            self._entries[entry.identity] = replace(entry, command=command)
        return last + 1

    def append(self, submission: Submission, result: Result) -> None:
        """Store a row, durably. It replaces any other row of the same origin and name."""
        with self._mutex:
            if self._closed:
                raise KevalError(
                    f"the run in {self._folder.path} is closed, so the row of {submission.name} is not kept"
                )
            entry = self._keys.entry(submission, self._manifest.command)
            row = dataclasses.replace(result, origin=submission.origin, submission=submission.name)
            self._folder.append(self._folder.line(entry, row, submission.source, result.log))
            if self._entries.get(entry.identity) != entry:
                self._enrol(entry, submission.problem)

    def _enrol(self, entry: Entry, problem: Problem | None) -> None:
        entries = self._entries | {entry.identity: entry}
        infos = {info.name: info for info in self._manifest.problems}
        if problem:
            infos[problem.name] = ProblemInfo.of(problem)
        manifest = replace(self._manifest, submissions=list(entries.values()), problems=list(infos.values()))
        write_manifest(self._folder.path, manifest)
        self._manifest, self._entries = manifest, entries

    def close(self) -> None:
        with self._mutex:
            if self._closed:
                return
            self._closed = True
            try:
                self._folder.write_tables(self._manifest)
            finally:
                self._folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self.close()
        except KevalError as failure:
            if error is None:
                raise
            error.add_note(str(failure))  # The first error is the cause, and decides the exit code.
