"""One file or text, read and cleaned into a Submission."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.sources import Problem, Submission
from kevalcli.formats.base import MAX_JSON_BYTES
from kevalcli.formats.registry import format_of
from kevalcli.formats.text import Unreadable, from_string, looks_like_path, printable, read_python, read_text
from kevalcli.intake.companions import Companions
from kevalcli.intake.entry_points import written_entry_points
from kevalcli.intake.fences import clean
from kevalcli.intake.layouts import Layout
from kevalcli.intake.packages import Packages
from kevalcli.intake.precision import stated_precision
from kevalcli.intake.problems import Catalogue
from kevalcli.intake.siblings import Siblings
from kevalcli.intake.walk import absolute, files_around


def load_submission(
    submission: Path | str,
    problem: Problem,
    packages: Iterable[str | os.PathLike[str]] = (),
    hidden_paths: Iterable[Path] = (),
) -> Submission:
    """A str is source text. Text, or a file that exists, comes back with `rejected` set if it cannot be used."""
    hidden = {*map(absolute, hidden_paths), *([Path(problem.path)] if problem.path else ())}
    given = Packages(packages, hidden)
    if isinstance(submission, str):
        return given.add_to(with_text(Submission(name="submission.py", source="", problem=problem), submission))
    if not os.path.lexists(submission) or submission.is_dir():
        raise UsageError(f"the submission {submission} {'is a folder' if submission.is_dir() else 'does not exist'}")
    path, layout = absolute(submission), Layout(Catalogue([problem], problem.name), problem)
    home = layout.home_of(path)
    blank = layout.place(path, home, printable(home.name), alone=True)
    blank = replace(blank, precision=stated_precision(path.parent, home))
    siblings = Siblings(layout.role_of, hidden, given.folders)
    return given.add_to(with_file(blank, path, Companions(files_around(path)), siblings))


def with_file(blank: Submission, path: Path, companions: Companions, siblings: Siblings) -> Submission:
    """`blank` with the file's cleaned text and its own Python, C++ and CUDA files."""
    try:
        # The source ends up in reports, so a link must not bring in a key or a password file.
        if path.is_symlink() and Path(os.path.realpath(path)).suffix.lower() != path.suffix.lower():
            raise Unreadable(f"is a link to something other than a {path.suffix or 'source'} file")
        found = format_of(blank.problem)
        if found and path.suffix.lower() in found.suffixes:
            return found.adapt(replace(blank, source=read_text(path, MAX_JSON_BYTES)))
        if blank.rejected and path.suffix.lower() != ".py":
            return blank
        cleaned = _cleaned(blank, read_python(path))
        python = siblings.imported_by(path, cleaned.source)
        modules = {name.removesuffix(".py"): text for name, text in python.files.items() if "/" not in name}
        native, notices = companions.files_of(path.parent, {path.stem: cleaned.source, **modules})
        notices = cleaned.notices + python.notices + notices
        return _adapted(replace(cleaned, files=python.files | native, notices=notices))
    except Unreadable as error:
        return replace(blank, rejected=f"the file {error}")


def with_text(blank: Submission, text: str) -> Submission:
    try:
        if looks_like_path(text):  # A model can write this too, so it costs a row and raises nothing.
            raise Unreadable("looks like a file's name. Pass the source text itself, or in Python a Path")
        return _adapted(_cleaned(blank, from_string(text)))
    except Unreadable as error:
        return replace(blank, rejected=f"the source {error}")


def _adapted(submission: Submission) -> Submission:
    found = format_of(submission.problem)
    return found.adapt(submission) if found else submission


def _cleaned(blank: Submission, text: str) -> Submission:
    if not text.strip():
        raise Unreadable("is empty")
    code = clean(text, written_entry_points(blank.problem))
    return replace(blank, source=code.text, notices=blank.notices + code.notices)
