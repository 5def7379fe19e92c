"""Keeps other keval runs off a GPU while anything is measured. Runs that only check can share it."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator

_FOLDER = "/tmp"
"""Not TMPDIR, which CI runners and Slurm set for each job."""


@contextlib.contextmanager
def lease(uuid: str, exclusive: bool) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        # Whoever waits holds the queue, or runs that share the GPU could keep another waiting for ever.
        with _locked(f"{uuid}.queue", exclusive=True):
            held.enter_context(_locked(uuid, exclusive))
        yield


@contextlib.contextmanager
def _locked(name: str, exclusive: bool) -> Iterator[None]:
    """Not `filelock.FileLock`, which cannot be shared, and opens for writing a file that may be another user's."""
    path = os.path.join(_FOLDER if os.access(_FOLDER, os.W_OK) else tempfile.gettempdir(), f"keval-{name}.lock")
    try:
        fd = os.open(path, os.O_RDONLY)  # with O_CREAT, the kernel refuses another user's file
    except FileNotFoundError:
        fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        os.close(fd)
