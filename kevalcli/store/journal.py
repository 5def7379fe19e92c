"""results.jsonl: the append-only record, one line a row."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.store.disk import sync_folder, writing
from kevalcli.store.plain import to_plain

JOURNAL = "results.jsonl"
_LINE_START = b'{"key":'


class Stamp(msgspec.Struct, frozen=True, kw_only=True):
    """What a line holds besides the fields of its Result."""

    key: str
    command: int
    source_file: str = ""
    log_file: str = ""


_STAMP = msgspec.json.Decoder(Stamp)
_RESULT = msgspec.json.Decoder(Result, strict=False)  # Not strict, so that "inf" and "nan" are floats again.


def _decoded(line: bytes) -> Result:
    values = msgspec.json.decode(line, type=dict)
    if "notices" not in values:  # format 1 had no codes
        values["notices"] = [Code.OTHER] * len(values.get("warnings", ()))
    return msgspec.convert(values, Result, strict=False)


def encode(stamp: Stamp, result: Result) -> bytes:
    try:
        line = msgspec.json.encode(to_plain(stamp) | to_plain(result)) + b"\n"
        _RESULT.decode(line)  # A line that no reader accepts would be a row silently lost.
    except (TypeError, msgspec.MsgspecError) as error:
        raise KevalError(f"the row of {result.submission} cannot be stored: {error}. This is a bug in keval.") from None
    return line


def read_journal(folder: Path) -> Iterator[tuple[Stamp, Result]]:
    """Every whole row, oldest first. A torn or damaged line is passed over, so its submission is evaluated again."""
    path = folder / JOURNAL
    try:
        with path.open("rb") as file:
            for line in file:
                with suppress(msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
                    yield _STAMP.decode(line), _decoded(line)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


class Journal:
    """The open file. Its lock is the run folder's lock, which the OS drops when the process ends in any way."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("a+b", buffering=0)
        try:
            with writing(self.path):
                self._lock()
                sync_folder(folder)
        except BaseException:
            self._file.close()
            raise

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another keval is writing to {self.path.parent}. Wait for it, or choose another --out; "
                "each shard needs a folder of its own."
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                raise
            raise UsageError(f"the file system of {self.path.parent} has no locks. Choose another --out.") from None

    def is_foreign(self) -> bool:
        """Whether the file starts in a way that no journal does, torn or not."""
        return not _LINE_START.startswith(os.pread(self._file.fileno(), len(_LINE_START), 0).rstrip(b"\0"))

    def append(self, lines: bytes) -> None:
        """Durable on return. After a failure the file is as it was."""
        descriptor = self._file.fileno()
        with writing(self.path):
            if os.fstat(descriptor).st_nlink == 0:
                raise KevalError(f"{self.path} was deleted or replaced during the run. Repeat the command.")
            self.mend()
            size = os.fstat(descriptor).st_size
            try:
                rest = memoryview(lines)
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
                os.fsync(descriptor)
            except OSError:
                with suppress(OSError):
                    os.ftruncate(descriptor, size)
                raise

    def mend(self) -> None:
        """End the file on a line break, so that the next row does not join a torn one."""
        descriptor = self._file.fileno()
        with writing(self.path):
            size = os.fstat(descriptor).st_size
            if size == 0 or os.pread(descriptor, 1, size - 1) == b"\n":
                return
            with self.path.open("rb") as file:
                tail = next(line for line in file if not line.endswith(b"\n"))
            try:
                _decoded(tail)
            except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
                os.ftruncate(descriptor, size - len(tail))
            else:
                os.write(descriptor, b"\n")

    def close(self) -> None:
        if not self._file.closed:
            # A forked child shares the lock, and closing alone would leave it with that child.
            with suppress(OSError):
                fcntl.flock(self._file, fcntl.LOCK_UN)
            self._file.close()
