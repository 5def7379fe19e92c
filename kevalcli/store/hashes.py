"""Hashes of what is on disk. None depends on where a file lies, or on when it was written."""

import functools
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from kevalcli.core.paths import LOCK, is_run_folder
from kevalcli.core.sources import digest

ABSENT = "absent"
_LARGE_BYTES = 1 << 22
_CODE = (".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".so")


def hash_file(path: Path | str) -> str:
    """Of a file's bytes, or of the names in a folder."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size > _LARGE_BYTES:
            return _hash_large(path, (status.st_ino, status.st_size, status.st_ctime_ns))
        if stat.S_ISREG(status.st_mode):
            return _hash_bytes(path)
        return digest(sorted(name for name in os.listdir(os.fsencode(path)) if not name.startswith((b".", b"__"))))[:20]
    except (OSError, ValueError):
        return ABSENT


@functools.lru_cache(maxsize=1024)
def _hash_large(path: Path | str, version: tuple[int, ...]) -> str:
    """Once for each version, since a server asks about its problem's data at every row."""
    return _hash_bytes(path)


def _hash_bytes(path: Path | str) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 16):
            hasher.update(chunk)
    return hasher.hexdigest()[:20]


def code_files(path: Path) -> Iterator[Path]:
    """A module's file, or the source files and libraries of a package."""
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(_CODE))


def hash_code(path: Path) -> str:
    return digest([(os.fsencode(file.relative_to(path)), hash_file(file)) for file in code_files(path)])[:20]


def hash_package(path: Path) -> str:
    """Of a module, or of a package with its data. A run folder inside it is no part of it."""
    hashes = [(b"", hash_file(path))] if path.is_file() else []
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        if is_run_folder(names) or LOCK in names:
            folders.clear()
            continue
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        hashes += [(os.fsencode(file.relative_to(path)), hash_file(file)) for file in files]
    return digest(hashes)[:20]


@functools.cache
def keval_digest() -> str:
    """Of the installed source, since the version number stays the same from one commit to the next."""
    return hash_code(Path(__file__).parents[1])
