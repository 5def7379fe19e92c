"""Searching the PATHs of a command for files, and reading each as a submission."""

import functools
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.formats.records import TABLE_SUFFIXES
from kevalcli.intake.companions import SUFFIXES, Companions
from kevalcli.intake.layouts import Layout
from kevalcli.intake.packages import Packages
from kevalcli.intake.precision import stated_precision
from kevalcli.intake.siblings import Siblings
from kevalcli.intake.submissions import with_file
from kevalcli.intake.walk import absolute, files_around, walk

_OTHER_FORMATS = SUFFIXES | {".xlsx", ".xls", ".ods", ".zip", ".tar", ".gz", ".zst", ".ipynb", ".yaml", ".yml"}


class Search:
    """Collects the submissions of several PATHs. A file that two of them hold is read once."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self.notes: list[str] = []
        self._layout = layout
        self._problems = {absolute(Path(path)) for path in (settings.problems, settings.problem) if path}
        hidden = {Path(problem.path) for problem in layout.catalogue.problems if problem.path}
        hidden |= {*self._problems, *map(absolute, settings.hidden_paths())}
        self.packages = Packages(settings.packages, hidden)
        self._siblings = Siblings(layout.role_of, hidden, self.packages.folders)
        self._precision = functools.cache(stated_precision)
        self._around: dict[Path, Companions] = {}
        self._read: dict[Path, Submission] = {}

    def add(self, root: Path, home: Path, origin: str, entrant: str) -> None:
        """Read a folder or a file. Its submissions are named from `home`, which goes by the name `origin`."""
        files, companions = self._in_folder(root) if root.is_dir() else self._alone(root)
        for file in files:
            if file not in self._read:
                blank = self._layout.place(file, home, origin, alone=file == root)
                blank = replace(blank, entrant=entrant or blank.entrant, precision=self._precision(file.parent, home))
                self._read[file] = with_file(blank, file, companions, self._siblings)

    def submissions(self) -> Iterable[Submission]:
        if helpers := [self._read.pop(file).name for file in sorted(self._siblings.helpers & self._read.keys())]:
            listed = ", ".join(helpers[:3]) + ", ..." * (len(helpers) > 3)
            self.notes.append(f"files that a submission imports are part of it, and get no row: {listed}")
        return self._read.values()

    def _in_folder(self, root: Path) -> tuple[list[Path], Companions]:
        listing = walk(root, self._problems | set(self.packages.folders.values()))
        self.notes += listing.notes
        files = [file for file in listing.files if self._layout.is_submission(file)]
        if not files and root.suffix.lower() in TABLE_SUFFIXES:
            self.notes.append(f"{root} is a folder, not a table; give the files in it as paths")
        elif not files:
            self.notes.append(f"{root} holds no submission")
        return files, Companions(listing.files)

    def _alone(self, file: Path) -> tuple[list[Path], Companions]:
        if file.suffix.lower() in _OTHER_FORMATS and not self._layout.benchmarks.takes(file):
            raise UsageError(
                f"{file} is not a submission. Give a folder, a .py file, or a JSONL, CSV or Parquet table."
            )
        if file.parent not in self._around:
            self._around[file.parent] = Companions(files_around(file))
        return [file], self._around[file.parent]
