"""Pairing the solutions of other benchmarks, which name their problem or lie some folders below its name."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kevalcli.core.sources import Problem
from kevalcli.formats.base import MAX_JSON_BYTES, Header
from kevalcli.formats.registry import format_of
from kevalcli.formats.text import Unreadable, printable, read_python, read_text
from kevalcli.intake.entry_points import definition_of
from kevalcli.intake.problems import Catalogue, Pairing
from kevalcli.intake.walk import visible_entries

_TASK_FILES = ("reference.py", "eval.py")
_FOLDERS_UP = 3
"""As in GPU MODE's `<problem>/solutions/correct/<name>.py`."""


class Benchmarks:
    """The problems of a catalogue that are in another benchmark's format."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._formats = list(dict.fromkeys(filter(None, map(format_of, catalogue.problems))))
        self._folders: set[Path] = set()
        self._known: dict[str, list[Problem]] = defaultdict(list)
        for problem in catalogue.problems:
            if problem.benchmark and problem.path:
                self._folders.add(Path(problem.path).parent)
                for name in {name.casefold() for name in (problem.benchmark.name, *problem.benchmark.aliases)}:
                    self._known[name].append(problem)
        self.header = functools.cache(self._header)
        self._sources = functools.cache(self._sources_in)

    def __bool__(self) -> bool:
        return bool(self._formats)

    def takes(self, path: Path) -> bool:
        """Whether a file that is not Python is a solution."""
        return path.suffix.lower() != ".py" and self.header(path) is not None

    def is_bystander(self, path: Path, *, paired: bool) -> bool:
        """Whether a Python file is no submission, but one of the many others that a benchmark's checkout holds."""
        if not self._formats:
            return False
        is_source = any(path.relative_to(up).as_posix() in self._sources(up) for up in path.parents[:2])
        if is_source or any(one.marks(path) for one in self._formats):
            return True
        if paired and path.parent not in self._folders and path.name not in _TASK_FILES:
            return False
        try:
            entry_points = tuple(name for one in self._formats for name in one.interface.entry_points)
            return path.name in _TASK_FILES or not definition_of(entry_points).search(read_python(path))
        except Unreadable:
            return False

    def folder_of(self, folder: Path) -> Path | None:
        """The nearest folder, from this one upwards, that is named after a problem."""
        return next((up for up in (folder, *folder.parents)[:_FOLDERS_UP] if up.name.casefold() in self._known), None)

    def pairing(self, path: Path) -> Pairing | None:
        """None if nothing about the file names one of these problems."""
        header = self.header(path) or Header()
        ambiguous = None
        for name in self._names(path, header):
            if matches := self._known.get((name.removesuffix(header.variant) + header.variant).casefold()):
                pairing = self._catalogue.one_of(_nearest(matches, path), repr(name))
                if pairing.problem:
                    return pairing
                ambiguous = ambiguous or pairing
        if header.error:
            return Pairing(None, f"the file {header.error}")
        if header.problem and not ambiguous:
            where, hint = self._catalogue.where, self._catalogue.hint(header.problem)
            return Pairing(None, f"no problem to pair it with: {where} has none named {header.problem!r}.{hint}")
        return ambiguous

    def _names(self, path: Path, header: Header) -> Iterator[str]:
        if header.problem:
            yield header.problem
        else:
            yield from (printable(folder.name) for folder in path.parents[:_FOLDERS_UP])
            yield from (header.hint, printable(path.stem))

    def _header(self, path: Path) -> Header | None:
        suffix = path.suffix.lower()
        if not (formats := [one for one in self._formats if suffix == ".py" or suffix in one.suffixes]):
            return None
        try:
            text = read_text(path, MAX_JSON_BYTES)
        except Unreadable:
            text = ""  # If its name makes it a solution, its row gives the cause.
        headers = [header for one in formats if (header := one.header(path, text)) is not None]
        return max(headers, key=any, default=None)

    def _sources_in(self, folder: Path) -> set[str]:
        """The files that the solutions in this folder list as their sources."""
        headers = (
            self.header(folder / entry.name) for entry in visible_entries(folder) if entry.name.endswith(".json")
        )
        return {name for header in headers if header for name in header.sources}


def _nearest(problems: list[Problem], path: Path) -> list[Problem]:
    """Of problems that share a name, those in whose folder the file lies, or whose set its path names."""

    def nearness(problem: Problem) -> tuple[bool, int]:
        inside = path.is_relative_to(Path(problem.path or "").parent)
        return inside, sum(part in path.parts for part in problem.name.split("/")[:-1])

    best = max(map(nearness, problems))
    return [problem for problem in problems if nearness(problem) == best]
