"""The cache's locks and work folders. A lock ends with its process, however that dies."""

import contextlib
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kevalcli.sandbox import scratch

if TYPE_CHECKING:
    from filelock import BaseFileLock

_WORK = re.compile(r"keval-[0-9a-f]{32}")
"""The name of a work folder. The cache may share its folder with a user's files, and these must not match."""


@contextlib.contextmanager
def locked(cache_dir: Path, name: str) -> Iterator[None]:
    """Excludes other threads as well as other processes."""
    (cache_dir / "locks").mkdir(parents=True, exist_ok=True)
    with _lock(cache_dir / "locks" / f"keval-{name}").acquire(poll_interval=0.01):
        yield


@contextlib.contextmanager
def work_folder(cache_dir: Path) -> Iterator[Path]:
    """A new folder on the cache's own file system, so that what is made in it can be published by a rename."""
    (cache_dir / "work").mkdir(parents=True, exist_ok=True)
    folder = cache_dir / "work" / f"keval-{uuid.uuid4().hex}"
    with _lock(folder):  # Taken before the folder exists, so that no folder in use is ever without it.
        try:
            folder.mkdir(mode=0o700)
            yield folder
        finally:
            _remove(folder)


@contextlib.contextmanager
def replacing(cache_dir: Path, target: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `target` when the block ends. Readers see all of it or none of it."""
    with work_folder(cache_dir) as work:
        (work / "new").mkdir()
        yield work / "new"
        with contextlib.suppress(FileNotFoundError):
            target.rename(work / "old")
        (work / "new").rename(target)


def remove_abandoned(cache_dir: Path) -> None:
    """Remove the work folders of processes that were killed."""
    for folder in (cache_dir / "work").glob("keval-*"):
        if _WORK.fullmatch(folder.name) and not folder.is_symlink():
            with contextlib.suppress(OSError), _lock(folder).acquire(blocking=False):  # A Timeout is an OSError.
                _remove(folder)


def _remove(folder: Path) -> None:
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    scratch.remove(str(folder))
    with contextlib.suppress(OSError):
        folder.with_suffix(".lock").unlink()


def _lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock  # It brings asyncio, and most processes that import this file take no lock.

    return FileLock(f"{path}.lock", thread_local=False)
