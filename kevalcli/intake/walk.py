"""Listing a folder's files, without the litter that tools leave in it."""

import os
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kevalcli.core.errors import UsageError
from kevalcli.core.paths import is_run_folder

_LITTER = frozenset({"__pycache__", "__MACOSX", "node_modules", "site-packages"})
_NOT_CANDIDATES = frozenset({"__init__.py", "__main__.py", "conftest.py"})
_MAX_FOLDERS_AROUND = 200


class Listing(NamedTuple):
    files: list[Path]
    notes: list[str]


def absolute(path: Path) -> Path:
    """Links stay as they are, since a link's name is the one that its user chose."""
    return Path(os.path.abspath(path))


def walk(root: Path, skip: Collection[Path] = ()) -> Listing:
    """Every file under `root`, sorted. `skip` holds absolute paths of files and folders to leave out."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot list {error.filename}: {error.strerror}. Mend its permissions, or move it away.")

    files: list[Path] = []
    notes: list[str] = []
    for parent, folders, names in os.walk(root, onerror=refuse):
        here = Path(parent)
        if here != root and ("pyvenv.cfg" in names or "conda-meta" in folders):
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _LITTER and here / f not in skip)
        notes += [
            f"{here / name} is a link to a folder and was not followed; give it as a path of its own"
            for name in folders
            if (here / name).is_symlink()
        ]
        if "sources" in folders and is_run_folder(names):
            folders.remove("sources")  # A run folder's copies of what it evaluated.
        files += [path for name in sorted(names) if not name.startswith(".") and (path := here / name) not in skip]
    return Listing(files, notes)


def is_python(path: Path) -> bool:
    return path.suffix.lower() == ".py" and path.name not in _NOT_CANDIDATES


def files_around(file: Path) -> list[Path]:
    """The files beside one file and a few folders down. It may lie in a home folder, so the search is bounded."""
    files: list[Path] = []
    queue = deque([file.parent])
    for _ in range(_MAX_FOLDERS_AROUND):
        if not queue:
            break
        folder = queue.popleft()
        entries = visible_entries(folder)
        files += [folder / entry.name for entry in entries if not entry.is_dir()]
        queue += [folder / entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    return files


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as scan:
        return sorted((e for e in scan if not e.name.startswith(".") and e.name not in _LITTER), key=str)
    return []
