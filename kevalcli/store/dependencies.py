"""What a row depends on beyond its key: its problem's files and variables, its modules and headers, the compilers.

These are known only once the row is there, so its line records them, and a later command checks that they still hold.
"""

import functools
import importlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kevalcli.core.machine import Machine
from kevalcli.core.result import Result
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.store.hashes import ABSENT, code_files, hash_file, hash_package
from kevalcli.store.headers import hash_includes
from kevalcli.store.own_files import belongs_to_a_run

FILE, _MODULE, _VARIABLE, _INCLUDES, _COMPILERS = "file:", "module:", "variable:", "includes:", "compilers"
_NAMED = "named files"
"""Which of the files that a problem names are there. No event tells the judge of a look for one that is not."""
_LEVELS_ABOVE = 3
"""How far above its own folder a problem that starts from `__file__` is taken to look for its data."""

# A name too many costs one look-up, so these patterns may also match in a comment or a string.
_IMPORT = re.compile(
    r"""\bfrom[ \t]+(\.*\w*)[\w.]*[ \t]+import\b|\bimport[ \t]+([\w., \t]+)"""
    r"""|(?:import_module\(|__import__\(|find_spec\()["'](\w+)"""
)
_FILE_NAME = re.compile(r"""(?<![\w./-])([\w./-]*\.\w+)["']""")
_FOLDER_NAME = re.compile(r"""["'}]/?([\w./-]+)["'{]""")
_VARIABLE_NAME = re.compile(
    r"""(?:environ(?:\.\w+\(|\[)|getenv\()\s*["'](\w+)|["'](\w+)["'][ not]+in [\w.]*environ\b"""
)
_COMPUTED_VARIABLE = re.compile(r"""(?:environ(?:\.\w+\(|\[)|getenv\()\s*[^\s"')]|\w\s+in [\w.]*environ\b""")
_WORD = re.compile(r"""["']([A-Za-z]\w*)["'{%]""")
_COMPILES = re.compile(r"cpp_extension|torch\.compile|triton|tilelang")


class Dependencies:
    """Each file and module is looked at once, so one of these serves one command."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._file = functools.cache(hash_file)
        self._module = functools.cache(_module_version)
        self._includes = functools.cache(hash_includes)
        self._named_by = functools.cache(_named_by)
        self._present = functools.cache(self._hash_present)
        importlib.invalidate_caches()

    def of(self, submission: Submission, result: Result) -> dict[str, str]:
        problem = submission.problem
        folder = _folder(problem.path if problem else None)
        files = {*result.problem_files, *self.look_at(problem)}
        files -= {problem.path} if problem else set()  # Its text is in the key.
        texts = submission.python_sources()
        trusted = [problem.source if problem else "", *(_text(file) for file in files if file.endswith(".py"))]
        texts += trusted
        own = {Path(name).parts[0].removesuffix(".py") for name in submission.files}
        names = [FILE + _portable(file, folder) for file in sorted(files)]
        missing = {name.partition(".")[0] for name in result.missing_modules}
        names += [_MODULE + name for name in sorted(self._modules(texts, missing, own))]
        names += [_NAMED] if problem and (problem.path or "").endswith(".py") else []
        names += [_VARIABLE + name for name in sorted(_variables("\n".join(trusted)))]
        names += [_INCLUDES + described for described in result.includes]
        if result.build_route or result.compile_time_ms or any(map(_COMPILES.search, texts)):
            names.append(_COMPILERS)
        return {name: self._value(name, problem.path if problem else None) for name in names}

    def look_at(self, problem: Problem | None) -> set[str]:
        """Hash the files that a problem names. Done before it runs, an edit during the run outdates its rows."""
        if not problem or not problem.path:
            return set()
        files = self._named_by(problem.path, problem.source)
        for file in files:
            self._file(file)
        return files

    def hold(self, recorded: Mapping[str, str], problem_path: str | None) -> bool:
        return all(self._value(name, problem_path) == value for name, value in recorded.items())

    def _value(self, name: str, problem_path: str | None) -> str:
        folder = _folder(problem_path)
        if name == _NAMED:
            return self._present(problem_path or "")
        if name.startswith(FILE):
            return self._file(os.path.normpath(os.path.join(folder, name.removeprefix(FILE))))
        if name.startswith(_MODULE):
            return self._module(name.removeprefix(_MODULE))
        if name.startswith(_INCLUDES):
            return self._includes(name.removeprefix(_INCLUDES))
        if name.startswith(_VARIABLE):
            return _hash_variable(name.removeprefix(_VARIABLE))
        return digest(self._machine.compilers)[:20]

    def _hash_present(self, path: str) -> str:
        files = self._named_by(path, _text(path))
        return digest(sorted(os.fsencode(_portable(file, _folder(path))) for file in files))[:20]

    def _modules(self, texts: Iterable[str], missing: set[str], own: set[str]) -> set[str]:
        """With what they import in turn, unless they are installed. The key covers the machine's main libraries."""
        known = {*own, *sys.stdlib_module_names, *self._machine.versions, "kevalcli"}
        found: set[str] = set()
        waiting = [set(filter(str.isidentifier, missing)), *map(_imported, texts)]
        while waiting:
            for name in waiting.pop() - known - found:
                found.add(name)
                waiting += [_imported(_text(file)) for place in _own_places(name) for file in _python_files(place)]
        return found


def _variables(text: str) -> set[str]:
    """Where a variable's name is not written in place, any word in quotes may be it."""
    names = {"".join(match) for match in _VARIABLE_NAME.findall(text)}
    return names.union(_WORD.findall(text)) if _COMPUTED_VARIABLE.search(text) else names


def _hash_variable(name: str) -> str:
    """A name that ends in `_`, as in f"GAIN_{layer}", stands for all that start with it."""
    if name.endswith("_"):
        return digest({key: value for key, value in os.environ.items() if key.startswith(name)})[:20]
    return digest(os.environ.get(name))[:20]


def _imported(text: str) -> set[str]:
    listed = (part for match in _IMPORT.findall(text) for part in "".join(match).split(","))
    return {name for part in listed if (name := re.split(r"[.\s]", part.strip())[0]).isidentifier()}


def _places(module: str) -> list[Path]:
    """Where Python would import a top-level module from. Nothing of it runs."""
    import importlib.util

    with suppress(ImportError, ValueError):
        if module.isidentifier() and (spec := importlib.util.find_spec(module)):
            return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""] if place]
    return []


def _own_places(module: str) -> list[Path]:
    """Those whose code can change under the same version: on PYTHONPATH, or installed as editable."""
    return [place for place in _places(module) if {"site-packages", "dist-packages"}.isdisjoint(place.parts)]


def _module_version(module: str) -> str:
    import importlib.metadata

    if not (places := _places(module)):
        return ABSENT
    try:
        versions = [importlib.metadata.version(module)]
    except importlib.metadata.PackageNotFoundError:
        distributions = _distributions(module, hash_file(places[0].parent))
        versions = sorted({importlib.metadata.version(name) for name in distributions})
    return " ".join([*versions, *map(hash_package, _own_places(module) if versions else places)])


@functools.lru_cache(maxsize=1024)
def _distributions(module: str, neighbours: str) -> list[str]:
    """It reads every distribution's list of files, so the answer is kept until one is installed beside the module."""
    import importlib.metadata

    return list(importlib.metadata.packages_distributions().get(module, []))


def _named_by(path: str, source: str) -> set[str]:
    """The files that a problem's text names. The judge sees what Python opens, but not what a native reader does."""
    home = Path(path).parent
    found: set[Path] = set()
    waiting = [source]
    while waiting:
        text = waiting.pop()
        words = set(_FOLDER_NAME.findall(text))
        folders = _folders_named([home], words)
        places = (f / f"{name}{end}" for name in _imported(text) for f in folders for end in (".py", "/__init__.py"))
        packages = (place.parent if place.stem == "__init__" else place for place in places if os.path.isfile(place))
        modules = {file for place in packages for file in _python_files(place)} - found
        waiting += map(_text, modules)
        if "__file__" in text:
            folders += _folders_named(home.absolute().parents[:_LEVELS_ABOVE], words)
        found |= {*modules, *(file for name in set(_FILE_NAME.findall(text)) for file in _data_files(name, folders))}
        found |= {folder / word for folder in folders for word in words if os.path.isfile(folder / word)}
    return {os.path.abspath(file) for file in found if not belongs_to_a_run(file)}


def _folders_named(starts: Iterable[Path], words: set[str]) -> list[Path]:
    """`starts`, and the folders that these words lead to from them, one after another."""
    folders = dict.fromkeys(starts)
    names = sorted(word.lstrip("/") for word in words if word.strip("./"))
    for _ in range(_LEVELS_ABOVE):
        folders |= dict.fromkeys(folder / name for folder in folders for name in names if os.path.isdir(folder / name))
    return list(folders)


def _data_files(name: str, folders: list[Path]) -> Iterator[Path]:
    """`name` is a file's path, or only its end, as `.pt` is of f"weights_{size}.pt"."""
    places = [*(folder / name.lstrip("/") for folder in folders), Path(name)]
    if exact := [place for place in places if os.path.isfile(place)]:
        yield from exact
    elif not name.endswith(".py"):
        yield from (file for folder in folders for file in folder.glob(f"*{Path(name).name}") if file.is_file())


def _python_files(place: Path) -> Iterator[Path]:
    return (file for file in code_files(place) if file.suffix == ".py")


def _text(path: Path | str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _folder(problem_path: str | None) -> str:
    return os.path.dirname(problem_path or "") or os.curdir


def _portable(file: str, folder: str) -> str:
    """Relative to the problem's folder if it is part of the project, and so moves with it."""
    project = (Path(os.path.abspath(folder)).parent, Path.cwd())
    return os.path.relpath(file, folder) if any(map(Path(file).is_relative_to, project)) else file
