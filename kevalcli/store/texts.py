"""sources/ and logs/: texts named by their content, so that a row's files never change."""

import hashlib
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from kevalcli.store.disk import replacing

SOURCES = "sources"
LOGS = "logs"
MAX_LOG_CHARS = 1 << 20
_NAME = re.compile(rf"({SOURCES}|{LOGS})/[\w-]+\.(py|txt|log)")


def save_source(folder: Path, source: str, *, is_python: bool = True) -> str:
    return _save(folder, f"{SOURCES}/{{}}.{'py' if is_python else 'txt'}", source)


def save_log(folder: Path, submission: str, log: str) -> str:
    if len(log) > MAX_LOG_CHARS:
        half = MAX_LOG_CHARS // 2 - 50  # Leaves room for the mark, so that a cut log is not cut again.
        log = f"{log[:half]}\n[{len(log) - 2 * half:,} characters cut]\n{log[-half:]}"
    label = re.sub(r"[^A-Za-z0-9_]+", "-", submission.removesuffix(".py"))[-80:].strip("-") or "log"
    return _save(folder, f"{LOGS}/{label}-{{}}.log", log)


def _save(folder: Path, pattern: str, text: str) -> str:
    """The file's path within the folder; an empty text has no file."""
    if not text:
        return ""
    data = text.encode(errors="backslashreplace")
    name = pattern.format(hashlib.sha256(data).hexdigest()[:20])
    if not (folder / name).is_file():
        with replacing(folder / name) as file:
            file.write(data)
    return name


def load(folder: Path, name: str) -> str:
    """Empty if the file is gone."""
    with suppress(OSError):
        if path := _inside(folder, name):
            with open(path, "rb", buffering=0) as file:
                return file.read().decode(errors="replace")
    return ""


def share(folder: Path, name: str, other: Path) -> None:
    """Give another run folder the same file: by a hard link, which is far quicker, or else as a copy."""
    target = f"{other}/{name}"
    if (path := _inside(folder, name)) and not os.path.lexists(target):
        try:
            os.link(path, target)
        except OSError:
            try:
                shutil.copyfile(path, target)
            except BaseException:
                Path(target).unlink(missing_ok=True)  # Its name promises the whole text.
                raise


def _inside(folder: Path, name: str) -> str | None:
    """The path of a text. A run folder may come from a stranger, so nothing outside it is read."""
    path, match = f"{folder}/{name}", _NAME.fullmatch(name)
    with suppress(OSError):
        if match and stat.S_ISREG(os.lstat(path).st_mode) and not os.path.islink(f"{folder}/{match[1]}"):
            return path
    return None
