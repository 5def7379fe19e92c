"""Writes that survive a crash: a file is whole, or it is as it was."""

import errno
import filecmp
import itertools
import logging
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kevalcli.core.errors import KevalError, UsageError

TEMP_FILES = f".{'[0-9a-f]' * 12}.keval-draft"
"""A glob for the files that `replacing` leaves if it is killed."""
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WRONG_PLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError into an error that names the file and the way out."""
    try:
        yield
    except OSError as error:
        cause = f"cannot write {path}: {error.strerror or error}."
        if error.errno in _FULL:
            raise KevalError(f"{cause} No finished row is lost: free some space and repeat the command.") from error
        if error.errno in _WRONG_PLACE:
            raise UsageError(f"{cause} Choose a path that you can write to.") from error
        raise KevalError(cause) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and its permissions, once it is complete and on disk."""
    with writing(path):
        if path.exists() and not path.is_file():
            # A rename would replace /dev/stdout or a pipe instead of writing to it.
            with path.open("wb") as stream:
                yield stream
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(6).hex()}.keval-draft")
        try:
            with draft.open("xb") as file:
                with suppress(FileNotFoundError):
                    inherit(draft, path.stat())
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()
        sync_folder(path.parent)


def keep_a_copy(path: Path) -> None:
    """For a file that is about to be replaced, and looks like keval's own, but may hold a user's edits."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    with writing(path):
        copy = next(name for name in names if not os.path.lexists(name) or filecmp.cmp(name, path, shallow=False))
        if not copy.exists():
            copy.touch(0o600)
            shutil.copyfile(path, copy)
            inherit(copy, path.stat())
    logging.getLogger("kevalcli").warning(f"note: keval cannot tell whether {path} was edited, so it is kept as {copy}")


def inherit(path: Path, earlier: os.stat_result) -> None:
    """Give a file the group and mode of the one that it replaces, so that a private file stays private."""
    mode = stat.S_IMODE(earlier.st_mode)
    try:
        os.chown(path, -1, earlier.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG  # Those rights were meant for another group.
    with suppress(PermissionError):  # Some file systems have no modes.
        path.chmod(mode)


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
