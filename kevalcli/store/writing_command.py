"""One command that adds rows to a run folder: which rows it reuses, and what it records of each new one."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.errors import KevalError
from kevalcli.core.machine import Machine
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.core.version import __version__
from kevalcli.store.dependencies import Dependencies
from kevalcli.store.earlier import Earlier
from kevalcli.store.folder import Folder, now
from kevalcli.store.hashes import keval_digest
from kevalcli.store.journal import read_journal
from kevalcli.store.lines import DAMAGE, Added, Stamp, decode_row
from kevalcli.store.manifest import Entry, Identity, Manifest
from kevalcli.store.resume import Keys


class WritingCommand:
    """The caller holds the folder."""

    def __init__(self, folder: Folder, settings: Settings, machine: Machine) -> None:
        self._folder, self._settings, self._machine = folder, settings, machine
        self._keys = Keys(folder.path, settings, machine)
        self._dependencies = Dependencies(machine)
        self._listed: dict[Identity, Entry] = {}
        self.kept: list[Result] = []
        self.pending: list[Submission] = []
        self.notes: list[str] = []

    def is_latest(self) -> bool:
        """Whether run.json is true of this command too, so that it can add rows without beginning anew."""
        return self._folder.manifest is not None and self._keys.describe(self._folder.manifest)

    def begin(self, problems: Iterable[Problem], submissions: Iterable[Submission], paths: Iterable[Path] = ()) -> None:
        """Sort the submissions into kept and pending, and write run.json."""
        settings, given = self._settings, list(submissions)
        if len({(s.origin, s.name) for s in given}) < len(given):
            raise KevalError("two submissions share an origin and a name, so they cannot each have a row")
        infos = {problem.name: self._keys.info(problem) for problem in problems}
        staying: list[Entry] = []
        absent: tuple[str, ...] = ()
        if run := self._folder.read():
            run.results.clear()  # Only its entries and stamps are needed.
            earlier = Earlier(run, given, self._keys, self._dependencies)
            given = earlier.named_as_before(given)
            staying, other_problems = earlier.staying(given, infos, settings, paths)
            infos |= {problem.name: problem for problem in other_problems}
            self.notes = earlier.notes()
            if staying or settings.shard:  # Otherwise it was given all of the run.
                absent = tuple(shard for shard in run.manifest.absent_shards if shard != settings.shard)
            if staying and not run.settings.shard:  # A shard's files do not make a whole run a shard.
                settings = dataclasses.replace(settings, shard=None)
        number = self._folder.next_command()
        self._resume(given, number, run.manifest.submissions if run else [])
        self._folder.begin(
            Manifest(
                keval_version=__version__,
                keval_digest=keval_digest(),
                command=number,
                started=now(),
                settings=settings,
                machine=self._machine,
                problems=list(infos.values()),
                absent_shards=absent,
                submissions=[*staying, *self._listed.values()],
            )
        )

    def append(self, submission: Submission, result: Result) -> None:
        """Store a row, durably. It replaces any other row of the same origin and name."""
        assert self._folder.manifest is not None
        entry = self._keys.entry(submission, self._folder.manifest.command)
        added = None
        if self._listed.get(entry.identity) != entry:  # Its line announces it: rewriting run.json takes ever longer.
            self._listed.pop(entry.identity, None)
            added = Added(entry, self._keys.info(submission.problem) if submission.problem else None)
        depends_on = self._dependencies.of(submission, result)
        stamp = Stamp(key=entry.key, command=entry.command, depends_on=depends_on, added=added)
        row = dataclasses.replace(result, origin=submission.origin, submission=submission.name)
        self._folder.append(stamp, row, submission.source, submission.own_files())

    def _resume(self, given: Sequence[Submission], number: int, before: Sequence[Entry]) -> None:
        entries = [self._keys.entry(submission, number) for submission in given]
        # A row older than the one that the last command waited for was given up, as by an interrupted --fresh.
        oldest = {entry.key: entry.command for entry in before}
        wanted = {} if self._settings.fresh else {entry.key: s for entry, s in zip(entries, given, strict=True)}
        holding: dict[str, tuple[int, Result] | None] = {}
        for _, _, line, stamp in read_journal(self._folder.path) if wanted else ():
            if stamp and stamp.key in wanted and stamp.command >= oldest.get(stamp.key, 0):
                result = self._reusable(line, stamp, wanted[stamp.key].problem)
                holding[stamp.key] = (stamp.command, result) if result else None

        kept = []
        for submission, entry in zip(given, entries, strict=True):
            if held := holding.get(entry.key):
                entry = replace(entry, command=held[0])
                kept.append((entry.order(), held[1]))
            else:
                self.pending.append(submission)
                self._dependencies.look_at(submission.problem)
            self._listed[entry.identity] = entry
        self.kept = [result for _, result in sorted(kept, key=lambda pair: pair[0])]

    def _reusable(self, line: bytes, stamp: Stamp, problem: Problem | None) -> Result | None:
        try:
            result = decode_row(line, stamp, details=False)
        except DAMAGE:
            return None
        holds = self._dependencies.hold(stamp.depends_on, problem.path if problem else None)
        return result if holds and not result.status.machine_fault else None
