"""Reading a file as text, within a size limit."""

import codecs
import io
import os
import re
import stat
import tokenize
from pathlib import Path

MAX_SOURCE_BYTES = 1 << 20

_DECLARATION = re.compile(r"\A((?:[ \t\f]*(?:#[^\n]*)?\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)
_LFS_POINTER = b"version https://git-lfs"


class Unreadable(Exception):
    """A file that cannot be used. The message completes a sentence about it, such as "is empty"."""


def read_bytes(path: Path, limit: int = MAX_SOURCE_BYTES) -> bytes:
    try:
        # Opening a named pipe would block until someone wrote to it.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Unreadable("is not a regular file")
            data = file.read(limit + 1)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    _require_small(len(data), limit)
    refuse_lfs_pointer(data)
    return data


def refuse_lfs_pointer(start: bytes) -> None:
    if start.startswith(_LFS_POINTER):
        raise Unreadable("is a Git LFS pointer, not the file itself. Run `git lfs pull`")


def read_text(path: Path, limit: int = MAX_SOURCE_BYTES) -> str:
    """A UTF-8 file, with or without a BOM, and with any line ends."""
    return _decode(read_bytes(path, limit), "utf-8-sig")


def read_python(path: Path) -> str:
    """A file as Python reads it: in UTF-8, unless a comment declares another encoding."""
    data = read_bytes(path)
    try:
        encoding, _ = tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)
    except SyntaxError as error:
        raise Unreadable(f"is not UTF-8 text ({error.msg}). Save it as UTF-8") from None
    if codecs.lookup(encoding).name in ("punycode", "idna"):  # They take quadratic time.
        raise Unreadable(f"declares {encoding}, which is no encoding for files. Save it as UTF-8")
    return from_string(_decode(data, encoding))


def _decode(data: bytes, encoding: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except (UnicodeError, LookupError) as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        name = encoding.upper().removesuffix("-SIG")
        raise Unreadable(f"is not {name} text at line {line}. Save it as UTF-8") from None
    _refuse_nul(text)
    return text


def from_string(text: str) -> str:
    """Python source that came as a string, held to the limits of a file."""
    try:
        _require_small(len(text.encode()), MAX_SOURCE_BYTES)
    except UnicodeEncodeError:
        raise Unreadable("is not text: it holds half of a surrogate pair") from None
    _refuse_nul(text)
    return declaring_utf8(io.StringIO(text.removeprefix("\ufeff"), newline=None).read())


def declaring_utf8(source: str) -> str:
    """The source is saved as UTF-8 before it runs, and Python would believe any other declaration."""
    return _DECLARATION.sub(r"\1utf-8", source[:1024]) + source[1024:]


def _refuse_nul(text: str) -> None:
    if "\0" in text:
        raise Unreadable("is not UTF-8 text: it holds NUL bytes, as binary files and UTF-16 do")


def _require_small(size: int, limit: int) -> None:
    if size > limit:
        raise Unreadable(f"is larger than the limit of {limit / (1 << 20):g} MiB")


def printable(name: str) -> str:
    """A file name that can be stored, whatever bytes the file system holds."""
    return os.fsencode(name).decode(errors="backslashreplace")


def looks_like_path(text: str) -> bool:
    return re.fullmatch(r"[^\n=()#]{1,4096}\.py", text) is not None
