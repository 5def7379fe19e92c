"""What becomes of the submissions of a run that a later command is not given."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.store.dependencies import Dependencies
from kevalcli.store.manifest import CHANGED, Entry, OnDisk, ProblemInfo
from kevalcli.store.resume import Keys
from kevalcli.store.run import Run


class Earlier:
    """The run that a command finds in its folder.

    A submission that the command is not given stays in the run while its file exists. It keeps its row unless the
    file has changed, and the row is marked as outdated if it was judged under other conditions.
    """

    def __init__(self, run: Run, given: Sequence[Submission], keys: Keys, dependencies: Dependencies) -> None:
        self._run, self._keys, self._dependencies = run, keys, dependencies
        self._out = os.path.abspath(run.path)
        self._given = {s.path for s in given if s.path}
        self._roots = {(s.origin, _root(s.path, s.name)) for s in given if s.path}
        self._homes = functools.cache(self._find_homes)
        self._paths = {entry.identity: self._locate(entry) for entry in run.manifest.submissions}
        self._counts: Counter[str] = Counter()

    def named_as_before(self, given: Sequence[Submission]) -> list[Submission]:
        """A part of the run keeps its names, some of which came from the PATH that held the whole."""
        if all(not path or path in self._given for path in self._paths.values()):
            return list(given)
        before = {self._paths[e.identity]: e for e in self._run.manifest.submissions if e.file}
        renamed = [_renamed(s, before[s.path]) if s.path in before and _is_one_file(s.path) else s for s in given]
        return renamed if len({(s.origin, s.name) for s in renamed}) == len(given) else list(given)

    def staying(
        self, given: Sequence[Submission], problems: dict[str, ProblemInfo], settings: Settings, paths: Iterable[Path]
    ) -> tuple[list[Entry], list[ProblemInfo]]:
        """The entries that stay beside the given ones, and the problems that stay with them."""
        identities, rows = {(s.origin, s.name) for s in given}, {(s.path, s.name) for s in given}
        is_filtered = settings.shard or settings.levels or settings.only or settings.entrants
        others = {p.name: p for p in self._run.problems if p.name not in problems}
        current = {name: p for name, p in others.items() if self._is_unchanged(p.file)} | problems
        searched = [] if is_filtered else [os.path.abspath(path) for path in paths if path.is_dir()]
        entries = []
        for entry in self._run.manifest.submissions:
            path = self._paths[entry.identity]
            if entry.identity in identities:
                continue
            if path in self._given and (_is_one_file(path) or not is_filtered or (path, entry.name) in rows):
                continue  # It is given under another name, or its table no longer has it.
            if path and _is_one_file(path) and any(_is_searched(path, folder) for folder in searched):
                continue  # Its folder was given, and it no longer counts as a submission: another may import it now.
            if path is None:
                self._counts["deleted"] += 1
            else:
                entries.append(self._as_of_now(entry, path, current.get(entry.problem)))
        named = {entry.problem for entry in entries}
        return entries, [p for p in others.values() if entries and (p.name in named or p.name in current)]

    def notes(self) -> list[str]:
        texts = {
            "kept": "Also in this run, from earlier commands",
            "outdated": "Judged earlier under other settings or versions, and marked `outdated` until given again",
            "changed": "Changed since they were judged, and without a row until given again",
            "deleted": "Left out of the run, since their files are gone",
        }
        counts = ((text, self._counts[what]) for what, text in texts.items())
        notes = [f"{text}: {count:,} submission{'s' * (count > 1)}." for text, count in counts if count]
        if self._counts["outdated"] or self._counts["changed"]:
            notes.append("These fail a gate. Give them too, or choose another --out for a run without them.")
        return notes

    def _as_of_now(self, entry: Entry, path: str, problem: ProblemInfo | None) -> Entry:
        if entry.file:
            now = self._keys.on_disk(path, entry.file.others)
            if now.digest != entry.file.digest or entry.key == CHANGED:
                self._counts["changed"] += 1
                return replace(entry, key=CHANGED, code="", file=now, outdated=False)
            entry = replace(entry, file=now)
        place = self._run.places.get(entry.identity)
        problem_path = self._path(problem.file) if problem and problem.file else None
        holds = entry.conditions == self._keys.conditions(problem)
        outdated = place is not None and not (holds and self._dependencies.hold(place.stamp.depends_on, problem_path))
        self._counts["outdated" if outdated else "kept"] += 1
        return replace(entry, outdated=outdated)

    def _locate(self, entry: Entry) -> str | None:
        """Its file's path. None if the file is gone, and empty if it had none or there is no telling."""
        if entry.file and os.path.isfile(path := self._path(entry.file)):
            return path
        if entry.conditions and not entry.file:
            return ""
        # Format 1 kept no paths, and a run folder may have moved away from its project.
        for home in self._homes(entry.origin):
            if os.path.isfile(path := home if os.path.isfile(home) else os.path.join(home, entry.name)):
                return path
        return None if entry.file or self._homes(entry.origin) else ""

    def _find_homes(self, origin: str) -> list[str]:
        """The folders or tables of this name among the given ones, in them or beside them."""
        around = {folder for _, root in self._roots for folder in (root, os.path.dirname(root))}
        homes = sorted(root for name, root in self._roots if name == origin)
        homes += [os.path.abspath(os.path.join(folder, origin)) for folder in (*sorted(around), os.curdir) if origin]
        return [home for home in homes if os.path.exists(home)]

    def _is_unchanged(self, file: OnDisk | None) -> bool:
        return file is None or self._keys.on_disk(self._path(file)).digest == file.digest

    def _path(self, file: OnDisk) -> str:
        return os.path.normpath(os.path.join(self._out, file.path))


def _root(path: str, name: str) -> str:
    """The folder or table that a name is relative to."""
    return path.removesuffix(f"/{name}")


def _is_one_file(path: str | None) -> bool:
    return bool(path and path.lower().endswith(".py"))


def _is_searched(path: str, folder: str) -> bool:
    """Whether a search of the folder, which passes over hidden folders and links to folders, sees the file."""
    within = path.removeprefix(f"{folder}/")
    is_linked = os.path.realpath(os.path.dirname(path)) != os.path.dirname(f"{os.path.realpath(folder)}/{within}")
    return within != path and "/." not in f"/{within}" and not is_linked


def _renamed(submission: Submission, before: Entry) -> Submission:
    """An entrant that is not named for the file or its folder was chosen with NAME=PATH, and stays."""
    path = Path(submission.path or "")
    by_default = submission.entrant in (path.stem, submission.origin, path.parent.name)
    entrant = before.entrant if by_default else submission.entrant
    return replace(submission, name=before.name, origin=before.origin, entrant=entrant)
