"""Python packages whose files travel with the submissions that import them."""

import functools
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Notice
from kevalcli.core.paths import MANIFEST, is_run_folder
from kevalcli.core.sources import Submission
from kevalcli.formats.text import Unreadable, printable, read_python, read_text
from kevalcli.intake.companions import SUFFIXES, left_out
from kevalcli.intake.imports import imported_among
from kevalcli.intake.walk import absolute, walk

MAX_FILES = 4096
MAX_TOTAL_BYTES = 32 << 20
MAX_DATA_BYTES = 256 << 10

_DATA = frozenset({".json", ".yaml", ".yml", ".toml", ".txt", ".csv", ".jinja", ".jinja2", ".j2", ".tmpl"})
_COMPILED = frozenset({".so", ".cubin", ".fatbin"})
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", ".git")


class Contents(NamedTuple):
    files: dict[str, str]
    """By path, which starts with the package's name."""
    notices: tuple[Notice, ...] = ()


def read_package(folder: Path, hidden: Collection[Path]) -> Contents:
    """The source and small data files of a package, less the `hidden` paths and any run's results.

    Raises Unreadable past the limits.
    """
    files: dict[str, str] = {}
    notices: list[Notice] = []
    size, real = 0, _real(folder)
    for path in _without(walk(folder, hidden).files, hidden, real):
        name, suffix = path.relative_to(folder.parent).as_posix(), path.suffix.lower()
        if suffix != ".py" and suffix not in SUFFIXES | _DATA | _COMPILED:
            continue
        try:
            files[name] = _read(path, real)
        except Unreadable as error:
            notices.append(left_out(printable(name), str(error)))
            continue
        size += len(files[name])
        if len(files) > MAX_FILES or size > MAX_TOTAL_BYTES:
            raise Unreadable(f"has more than {MAX_FILES} files or {MAX_TOTAL_BYTES >> 20} MiB of source and data")
    return Contents(files, tuple(notices[:5]))


def _without(files: list[Path], hidden: Collection[Path], package: Path) -> list[Path]:
    """By where each file really lies, since a link may lead to it or to its folder."""
    runs = [path.parent for path in files if path.name == MANIFEST and is_run_folder(os.listdir(path.parent))]
    places = {*map(_real, runs), *(place for place in map(_real, hidden) if package in place.parents)}
    return [path for path in files if places.isdisjoint((real := _real(path), *real.parents))]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _read(path: Path, package: Path) -> str:
    suffix = path.suffix.lower()
    if path.is_symlink():
        target = _real(path)
        if not target.is_relative_to(package):
            raise Unreadable("is a link that leads out of its package")
        if any(part.startswith(".") for part in target.relative_to(package).parts):
            raise Unreadable("is a link to a hidden file")
    if not str(path.relative_to(path.anchor)).isprintable():
        raise Unreadable("has a name that is not printable text")
    if suffix in _COMPILED:
        raise Unreadable("is compiled. Build it from source with torch.utils.cpp_extension.load")
    if suffix == ".py":
        return read_python(path)
    return read_text(path, MAX_DATA_BYTES) if suffix in _DATA else read_text(path)


class Packages:
    """The packages of the `packages` setting. Each is read once, when a submission first imports it."""

    def __init__(self, folders: Iterable[str | os.PathLike[str]], hidden: Collection[Path] = ()) -> None:
        self.folders: dict[str, Path] = {}
        self._hidden = hidden
        self._read = functools.cache(self._contents)
        for given in folders:
            for folder in _packages_in(absolute(Path(given)), os.fspath(given)):
                if self.folders.setdefault(folder.name, folder) != folder:
                    raise UsageError(f"packages: {self.folders[folder.name]} and {folder} have one name. Give one.")

    def add_to(self, submission: Submission) -> Submission:
        """The submission with the files of each package that it imports, directly or through another."""
        if not self.folders:
            return submission
        files, notices, provided = submission.files, submission.notices, submission.provided
        waiting, done = self._imported({".py": submission.source, **files}), set[str]()
        while waiting:
            done.add(name := min(waiting))
            contents, imported = self._read(name)
            files, notices, provided = files | contents.files, notices + contents.notices, (*provided, *contents.files)
            waiting = (waiting | imported) - done
        return replace(submission, files=files, notices=notices, provided=provided)

    def _contents(self, name: str) -> tuple[Contents, set[str]]:
        try:
            contents = read_package(self.folders[name], self._hidden)
        except Unreadable as error:
            raise UsageError(f"the package {self.folders[name]} {error}") from None
        return contents, self._imported(contents.files, but=name)

    def _imported(self, files: dict[str, str], but: str = "") -> set[str]:
        names = self.folders.keys() - {but}
        return {name for path, text in files.items() if path.endswith(".py") for name in imported_among(text, names)}


def _packages_in(folder: Path, given: str) -> list[Path]:
    """The folder itself or, for a project's root or its `src`, the packages in it."""
    if not folder.is_dir():
        state = "is not a folder" if os.path.lexists(folder) else "does not exist"
        raise UsageError(f"packages: {given} {state}. Give the folder of a Python package.")
    if (folder / "__init__.py").exists() and folder.name != "src":
        if not folder.name.isidentifier():
            raise UsageError(f"packages: Python cannot import a package named {folder.name!r}. Rename its folder.")
        return [folder]
    source = folder if folder.name == "src" else folder / "src"
    found = {file.parent for file in (*source.glob("*/*.py"), *folder.glob("*/__init__.py"))} - {source}
    is_project = any((folder / name).exists() for name in _PROJECT_FILES)
    if not is_project and (any(folder.glob("*.py")) or (not found and any(folder.glob("*/*.py")))):
        found.add(folder)  # A package needs no __init__.py.
    if packages := sorted(package for package in found if package.name.isidentifier()):
        return packages
    raise UsageError(f"packages: {given} is no Python package, and holds none. Give the folder that has __init__.py.")
