"""The code in a project folder on the import path, told apart from the secrets, notes and results beside it.

A package, which is a folder with an `__init__.py`, may also hold the kinds of data that libraries ship, unless a
file's name or keys mark it as private. Elsewhere only source files and libraries count.
"""

import contextlib
import functools
import os
import re
from pathlib import Path

_CODE = re.compile(r".*\.(pyi?|so(\.\d+)*|h|hh|hpp|cuh|inl|c|cc|cpp|cu|ptx|cubin|fatbin)")
_DATA = re.compile(
    r"[^.]+|.*\.(json|ya?ml|toml|ini|cfg|txt|csv|tsv|np[yz]|pth?|pkl|safetensors|bin|dat|parquet"
    r"|typed|pyc|jinja2?|j2|tm?pl|in|inc|[ht]xx|[ti]pp|cxx|def|a|o|bc|ll|mlir|cmake)"
)
_CONFIG = re.compile(r"[^.]+|.*\.(json|ya?ml|toml|ini|cfg|txt)")
_PRIVATE = re.compile(
    r"^\.|^id_|^keval\.ya?ml|(^|[._-])(env|secrets?|credentials?|keys?|token|passwords?|notes?|todo)($|[._-])", re.I
)
_HOLDS_A_SECRET = re.compile(
    rb"""((\b|_|api|access|secret|private)key|(?-i:[a-z]Key)|secret|pass(word|wd|phrase)|authorization
        |(api|auth|access)_?token)["']?\s*[:=]
    # Any other token, unless its value is a switch, a count or a tokenizer's mark, such as <s>.
    |token["']?\s*[:=]\s*["']?(?!(true|false|null|none|[\d.]{1,9})(["',\s}]|$))\w
    |://[^\s/:@]*:[^\s/@]+@
    |PRIVATE[ ]KEY""",
    re.IGNORECASE | re.VERBOSE,
)
_PROBLEM = re.compile(rb"^(class Model|def reference)\b", re.MULTILINE)
_NOT_SOURCE = {"run.json", "pyvenv.cfg"}
"""Files that mark a run folder and a virtual environment."""

# Bounds on the search outside packages, where a data set may lie.
_MAX_DEPTH = 3
_MAX_ENTRIES = 2000
_HEAD_BYTES = 16 << 10


@functools.cache
def code_in(folder: Path) -> tuple[Path, ...]:
    """Files and whole folders, as few as will do: each becomes a rule that every confined process has to add."""
    if not folder.is_dir():  # an archive, or one module
        return (folder,)
    return tuple(_loose(folder, 0, _installed_names(folder)))


@functools.cache
def code_in_package(folder: Path) -> tuple[Path, ...]:
    return tuple(_package(folder))


def _loose(folder: Path, depth: int, installed: set[str]) -> list[Path]:
    """The code in a folder that is no package. Python can still import from it, as a namespace package."""
    entries = _entries(folder)
    if depth and (len(entries) > _MAX_ENTRIES or any(entry.name in _NOT_SOURCE for entry in entries)):
        return []
    found: list[Path] = []
    for entry in entries:
        path = Path(entry.path)
        if entry.name in installed or entry.name.endswith(".egg-info"):
            found.append(path)
        elif entry.is_dir():
            if os.path.isfile(path / "__init__.py"):
                found += _package(path)
            elif depth < _MAX_DEPTH and entry.name.isidentifier() and entry.name != "__pycache__":
                found += _loose(path, depth + 1, set())
        elif _CODE.fullmatch(entry.name) and not entry.name.startswith("."):
            if not _is_problem_or_submission(path):
                found.append(path)
            elif depth:
                return []
    return found


def _package(folder: Path) -> list[Path]:
    """`folder` itself if nothing in it is private, and else the parts that are not."""
    entries = _entries(folder)
    if any(entry.name in _NOT_SOURCE for entry in entries):
        return []
    paths = [Path(entry.path) for entry in entries]
    judged = [path for path in paths if _is_problem_or_submission(path)]
    found: list[Path] = []
    for entry, path in zip(entries, paths, strict=True):
        if not (_is_private(path) or path in judged or (judged and entry.name == "__pycache__")):
            found += _package(path) if entry.is_dir() else [path]
    return [folder] if found == paths else found


def _is_private(path: Path) -> bool:
    if path.is_dir():
        return bool(_PRIVATE.search(path.name)) and not os.path.isfile(path / "__init__.py")
    if _CODE.fullmatch(path.name):
        return path.name.startswith(".")
    if (_PRIVATE.search(path.name) and path.suffix != ".pyc") or not _DATA.fullmatch(path.name):
        return True
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return bool(_CONFIG.fullmatch(path.name) and _HOLDS_A_SECRET.search(file.read(_HEAD_BYTES)))
    return True


def _is_problem_or_submission(path: Path) -> bool:
    if path.suffix == ".py":
        with contextlib.suppress(OSError):
            text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
            return b"\nclass ModelNew" in b"\n" + text or (b"def get_inputs" in text and bool(_PROBLEM.search(text)))
    return False


def _installed_names(folder: Path) -> set[str]:
    """What `pip install --target` put there, which needs no search."""
    names: set[str] = set()
    for record in folder.glob("*.dist-info/RECORD"):
        with contextlib.suppress(OSError):
            names.update(re.findall(r"^[^./,\n][^/,\n]*", record.read_text(errors="replace"), re.MULTILINE))
    return names


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Without links, since a rule for one would open its target."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [
            entry for entry in entries if entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False)
        ]
    return []
