"""Locks and work folders that the kernel frees when their process dies, however it dies."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from kevalcli.sandbox import scratch

_GRACE_S = 60
"""A work folder is locked just after it is made, so a young one is never taken for abandoned."""


@contextlib.contextmanager
def locked(cache_dir: Path, name: str) -> Iterator[None]:
    """Excludes other threads as well as other processes."""
    (cache_dir / "locks").mkdir(parents=True, exist_ok=True)
    with _holding(os.open(cache_dir / "locks" / name, os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX):
        yield


@contextlib.contextmanager
def work_folder(cache_dir: Path) -> Iterator[Path]:
    """On the cache's own file system, so that what is made in it can be published by a rename."""
    (cache_dir / "work").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=cache_dir / "work"))
    with _holding(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX):
        try:
            yield folder
        finally:
            _remove(folder)


def remove_abandoned(cache_dir: Path) -> None:
    for folder in (cache_dir / "work").glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _GRACE_S:
                with _holding(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB):
                    _remove(folder)


def _remove(folder: Path) -> None:
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    scratch.remove(str(folder))


@contextlib.contextmanager
def _holding(descriptor: int, operation: int) -> Iterator[None]:
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing alone would leave it to a child that was forked meanwhile.
        os.close(descriptor)
