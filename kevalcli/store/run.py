"""Reading a run folder, finished or not."""

import functools
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.notices import Code, Notice
from kevalcli.core.paths import JOURNAL, MANIFEST
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.store import texts
from kevalcli.store.dependencies import FILE
from kevalcli.store.journal import read_journal
from kevalcli.store.lines import DAMAGE, Added, Stamp, decode_row, with_details
from kevalcli.store.manifest import Entry, Identity, Manifest, ProblemInfo, read_manifest
from kevalcli.store.tables import TABLE_FILES

_OUTDATED = Notice(
    Code.OUTDATED,
    "it was judged with other settings, or another version of its problem, the machine or keval, "
    "than the run's latest command: evaluate it again",
)
_log = logging.getLogger("kevalcli")


class Place(NamedTuple):
    """Where a row's line is in the journal."""

    stamp: Stamp
    offset: int
    size: int


@dataclass(frozen=True, kw_only=True)
class Run:
    """The submissions of a run folder, each with its row if it has one."""

    path: Path
    results: list[Result] = field(repr=False)
    """Sorted by problem. `log` is empty in each: ask `Run.log`."""
    missing: list[Entry] = field(repr=False)
    """The submissions that have no row: not evaluated yet, changed since, or with a damaged line."""
    manifest: Manifest = field(repr=False)
    places: dict[Identity, Place] = field(repr=False)
    damaged: tuple[int, ...] = ()
    """The numbers of the journal's lines that cannot be read."""
    lost_rows: bool = False
    """Whether one of those may be of a submission that only its own line names, so that `missing` lacks it."""

    @property
    def settings(self) -> Settings:
        return self.manifest.settings

    @property
    def machine(self) -> Machine:
        return self.manifest.machine

    @property
    def problems(self) -> list[ProblemInfo]:
        return self.manifest.problems

    def source(self, result: Result) -> str:
        """The text that was evaluated, after cleaning."""
        place = self.places.get((result.origin, result.submission))
        return texts.load(self.path, place.stamp.source_file) if place else ""

    def own_files(self, result: Result) -> dict[str, str]:
        """What its author wrote, by file name."""
        place = self.places.get((result.origin, result.submission))
        if not place:
            return {}
        kept = place.stamp.own_files or {os.path.basename(result.submission): place.stamp.source_file}
        return {name: text for name, file in kept.items() if (text := texts.load(self.path, file))}

    def is_of_a_benchmark(self, result: Result) -> bool:
        """Whether its problem is in another benchmark's format."""
        return any(problem.benchmark for problem in self.problems if problem.name == result.problem)

    def log(self, result: Result) -> str:
        place = self.places.get((result.origin, result.submission))
        return texts.load(self.path, place.stamp.log_file) if place else ""

    def whole(self, result: Result) -> Result:
        """A row that was read without its details, with them."""
        (whole,) = self.each_whole([result])
        return whole

    def each_whole(self, results: Iterable[Result] | None = None) -> Iterator[Result]:
        """These rows, or else all, with their details. Only one at a time is in memory."""
        for result, stamp, line in self.lines(self.results if results is None else results):
            yield with_details(result, decode_row(line, stamp))

    def lines(self, results: Iterable[Result]) -> Iterator[tuple[Result, Stamp, bytes]]:
        """Each row with its line in the journal."""
        with (self.path / JOURNAL).open("rb", buffering=0) as file:
            for result in results:
                stamp, offset, size = self.places[result.origin, result.submission]
                file.seek(offset)
                if stamp.key.encode() not in (line := file.read(size)):
                    raise KevalError(f"{self.path / JOURNAL} was replaced while it was read. Repeat the command.")
                yield result, stamp, line

    def part(self, results: list[Result]) -> "Run":
        """Enough to read these rows' details and texts, and small enough to send to another process."""
        places = {identity: self.places[identity] for identity in ((r.origin, r.submission) for r in results)}
        manifest = replace(self.manifest, submissions=[], problems=[])
        return Run(path=self.path, results=results, missing=[], manifest=manifest, places=places)

    def problem_files(self, problem: str) -> dict[str, str]:
        """A hash of each module and data file that the problem used, by its path from the problem's folder."""
        return self.files_by_problem.get(problem, {})

    @functools.cached_property
    def files_by_problem(self) -> dict[str, dict[str, str]]:
        files: dict[str, dict[str, str]] = {}
        for entry in self.manifest.submissions:
            if not entry.outdated and (place := self.places.get(entry.identity)):
                used = {k.removeprefix(FILE): v for k, v in place.stamp.depends_on.items() if k.startswith(FILE)}
                files.setdefault(entry.problem, {}).update(used)
        return files


def load_run(path: Path | str, *, details: bool = True) -> Run:
    """`path` is a run folder, or a table or record in it.

    Without `details`, the samples, kernels and long error texts stay on disk, and `Run.whole` reads them.
    """
    folder = Path(path)
    if folder.name in (MANIFEST, JOURNAL, *TABLE_FILES) and not folder.is_dir():
        folder = folder.parent
    manifest = read_manifest(folder)
    if manifest is None:
        raise UsageError(_not_a_run(folder))
    run = load(folder, manifest, details=details)
    if run.damaged:
        numbers = ", ".join(map(str, run.damaged[:5])) + (", ..." if run.damaged[5:] else "")
        _log.warning(
            f"warning: {folder / JOURNAL} has lines that cannot be read ({numbers}). "
            "Repeat the `keval eval` command to replace their rows, and delete those lines."
        )
    return run


def load(folder: Path, manifest: Manifest, *, details: bool = False) -> Run:
    """The rows of the manifest's entries, and of those that lines of its command add."""
    entries = {entry.identity: entry for entry in manifest.submissions}
    wanted = {(entry.key, entry.command): entry.identity for entry in manifest.submissions}
    rows: dict[Identity, tuple[Place, Result]] = {}
    last_added: dict[str, Added] = {}
    damaged, nameless = [], False
    for number, offset, line, stamp in read_journal(folder):
        if stamp is None:
            damaged.append(number)
            nameless = True
            continue
        if stamp.added and stamp.command == manifest.command:
            entry = stamp.added.entry
            entries[entry.identity], last_added[entry.problem] = entry, stamp.added
            wanted[entry.key, entry.command] = entry.identity
        identity = wanted.get((stamp.key, stamp.command))
        if identity and entries[identity].key == stamp.key:
            try:
                rows[identity] = Place(stamp, offset, len(line)), decode_row(line, stamp, details=details)
            except DAMAGE:
                damaged.append(number)
                rows.pop(identity, None)

    manifest = _with_added(manifest, entries.values(), last_added)
    ordered = sorted(manifest.submissions, key=Entry.order)
    found = ((entry, rows[entry.identity][1]) for entry in ordered if entry.identity in rows)
    return Run(
        path=folder,
        results=[row.with_notices([_OUTDATED]) if entry.outdated else row for entry, row in found],
        missing=[entry for entry in ordered if entry.identity not in rows],
        manifest=manifest,
        places={identity: place for identity, (place, _) in rows.items()},
        damaged=tuple(damaged),
        lost_rows=nameless and bool(last_added) and not manifest.tables,
    )


def _with_added(manifest: Manifest, entries: Iterable[Entry], last_added: dict[str, Added]) -> Manifest:
    """A problem can be edited while a server runs. Then the rows of its earlier version are outdated."""

    def marked(entry: Entry) -> Entry:
        last = last_added.get(entry.problem)
        return replace(entry, outdated=True) if last and last.entry.conditions != entry.conditions else entry

    problems = {problem.name: problem for problem in manifest.problems}
    problems |= {name: added.problem for name, added in last_added.items() if added.problem}
    return replace(manifest, submissions=list(map(marked, entries)), problems=list(problems.values()))


def _not_a_run(folder: Path) -> str:
    advice = "Give the folder that `keval eval --out` wrote."
    if not folder.exists():
        return f"{folder} does not exist. {advice}"
    if inside := sorted(folder.glob(f"*/{MANIFEST}")):
        advice = f"Did you mean {inside[0].parent}?"
    return f"{folder} is not a run folder: it has no {MANIFEST}. {advice}"
