"""results.jsonl: the append-only record, one line a row."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.paths import JOURNAL
from kevalcli.store.disk import sync_folder, writing
from kevalcli.store.lines import DAMAGE, Stamp, decode_stamp

_BOM = b"\xef\xbb\xbf"
_LINE_START = re.compile(rb'\{"key": ?"[0-9a-f]{32}", ?"command": ?\d')
_ANY_START = b'{"key":"' + b"0" * 32 + b'","command":0'


class Line(NamedTuple):
    number: int
    offset: int
    data: bytes
    stamp: Stamp | None
    """None if the line is torn or damaged."""


def read_journal(folder: Path) -> Iterator[Line]:
    """Every line that is not blank, oldest first."""
    path = folder / JOURNAL
    try:
        with path.open("rb", buffering=1 << 20) as file:
            offset = file.seek(len(_BOM) if file.read(len(_BOM)) == _BOM else 0)
            for number, data in enumerate(file, 1):
                if not data.isspace():
                    yield Line(number, offset, data, _stamp(data))
                offset += len(data)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def is_journal(folder: Path) -> bool:
    """Whether any line of the file is keval's."""
    return any(_LINE_START.match(line.data) for line in read_journal(folder))


def is_blank(folder: Path) -> bool:
    """Whether the file holds nothing but what a kill may leave of keval's first line."""
    return all(_is_torn(line.data) for line in read_journal(folder))


class Journal:
    """The file, open for appending. Whoever opens it holds the run folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL
        with writing(self.path):
            self._file = self.path.open("a+b", buffering=0)
            if not self.size:
                sync_folder(folder)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def append(self, lines: bytes) -> None:
        """Durable on return. After a failure the file is as it was."""
        descriptor = self._file.fileno()
        with writing(self.path):
            if os.fstat(descriptor).st_nlink == 0:
                raise KevalError(f"{self.path} was deleted or replaced during the run. Repeat the command.")
            self.mend()
            size = self.size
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
        """End the file on a line break, so that the next row does not join another. Only a torn row is cut off."""
        descriptor, size = self._file.fileno(), self.size
        with writing(self.path):
            if size == 0 or os.pread(descriptor, 1, size - 1) == b"\n":
                return
            tail = next((line for line in read_journal(self.path.parent) if not line.data.endswith(b"\n")), None)
            if tail and _is_torn(tail.data):
                os.ftruncate(descriptor, tail.offset)
            else:
                os.write(descriptor, b"\n")

    def close(self) -> None:
        self._file.close()


def _stamp(data: bytes) -> Stamp | None:
    try:
        return decode_stamp(data)
    except DAMAGE:
        return None


def _is_torn(data: bytes) -> bool:
    """Whether it is the start of one of keval's lines. After a power cut, the rest can read as zeros."""
    start = data.rstrip(b"\0")
    return bool(_LINE_START.match(start + _ANY_START[len(start) :])) and _stamp(data) is None
