"""Pairing a file with its problem, and naming it and its entrant, by where it lies."""

import re
from pathlib import Path

from kevalcli.core.sources import Problem, Submission
from kevalcli.formats.text import Unreadable, printable, read_python
from kevalcli.intake.benchmarks import Benchmarks
from kevalcli.intake.entry_points import definition_of, written_entry_points
from kevalcli.intake.naming import level_of, parse_file_name
from kevalcli.intake.problems import Catalogue, Pairing
from kevalcli.intake.siblings import Role
from kevalcli.intake.walk import is_python

_DEVICE_FUNCTION = re.compile(r"^@[\w.]*jit\b.*\ndef ", re.MULTILINE)
_USUAL_NAMES = ("submission", "kernel", "forward", "backward")
"""What benchmarks call every entrant's file."""


class Layout:
    """The rules for one catalogue. `forced` is the problem of `--problem`, which takes every file."""

    def __init__(self, catalogue: Catalogue, forced: Problem | None = None) -> None:
        self.catalogue, self.forced, self.benchmarks = catalogue, forced, Benchmarks(catalogue)

    def home_of(self, path: Path) -> Path:
        """The folder that a PATH's files are named from.

        A folder that stands for a problem or a level is part of their names, so that `relu/alice.py` is called that
        whether the PATH is the file, `relu`, or the folder above.
        """
        folder = path if path.is_dir() else path.parent
        folder = self.benchmarks.folder_of(folder) or folder
        if found := self._by_folder(folder):
            is_nested = found.problem and found.problem.name == f"{folder.parent.name}/{folder.name}"
            folder = folder.parent.parent if is_nested else folder.parent
        return folder.parent if level_of(folder.name) is not None else folder

    def place(self, path: Path, home: Path, origin: str, *, alone: bool) -> Submission:
        """The file's row, without its text. `alone` says that the file itself was the PATH."""
        known = parse_file_name(path)
        pairing = self._pairing(path)
        by_stem = self.catalogue.named(printable(path.stem), path.parent.name)
        own_name = not known and (self._is_shared(path) or (alone and self.forced and not by_stem))
        header = self.benchmarks.header(path)
        return Submission(
            name=printable(path.relative_to(home).as_posix()),
            source="",
            problem=pairing.problem,
            path=printable(str(path)),
            entrant=(header and header.author) or (printable(path.stem) if own_name else origin),
            origin=origin,
            solution=header.name if header else "",
            sample=known.sample if known else None,
            notices=pairing.notices,
            rejected=pairing.why_not,
        )

    def role_of(self, path: Path) -> Role:
        problem = self._pairing(path).problem
        if problem is None or path.name.startswith("_") or not _defines_entry_point(path, problem):
            return Role.HELPER
        is_shared = self.forced or self._by_folder(path.parent) or problem.benchmark or parse_file_name(path)
        return Role.RIVAL if is_shared else Role.SAME_ENTRANT

    def is_submission(self, path: Path) -> bool:
        """Whether a file that was found in a folder gets a row."""
        if not is_python(path):
            return self.benchmarks.takes(path)
        return not (self.benchmarks and self.benchmarks.is_bystander(path, paired=bool(self._pairing(path).problem)))

    def _is_shared(self, path: Path) -> bool:
        """Whether the file's folder is a problem's, in which each file is an entrant."""
        if self.benchmarks.folder_of(path.parent):
            return path.stem not in _USUAL_NAMES
        return self._by_folder(path.parent) is not None

    def _by_folder(self, folder: Path) -> Pairing | None:
        return self.catalogue.named(printable(folder.name), folder.parent.name)

    def _pairing(self, path: Path) -> Pairing:
        if self.forced:
            return Pairing(self.forced)
        if self.benchmarks and (found := self.benchmarks.pairing(path)):
            return found
        if known := parse_file_name(path):
            return self.catalogue.numbered(known.level, known.number)
        folder, stem = printable(path.parent.name), printable(path.stem)
        if found := self._by_folder(path.parent) or self.catalogue.named(stem, path.parent.name):
            return found
        return Pairing(
            None,
            f"no problem to pair it with: {self.catalogue.where} has none named {folder!r} or {stem!r}."
            f"{self.catalogue.hint(folder, stem)} Save it as <problem>/<name>.py, or give --problem.",
        )


def _defines_entry_point(path: Path, problem: Problem) -> bool:
    try:
        source = read_python(path)
    except Unreadable:
        return True  # Its row says why.
    # A Triton function named `kernel` is no entry, since only a launcher can call it.
    return definition_of(written_entry_points(problem)).search(_DEVICE_FUNCTION.sub("", source)) is not None
