"""The files that a problem's code opens, lists or imports. Its rows hold only while those stay as they are."""

import contextlib
import functools
import importlib.util
import os
import site
import sys
import sysconfig
import tempfile
import threading
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kevalcli.core.paths import cache_dir

OWN_THREADS = "keval-"
"""Starts the name of a thread whose files are nothing to a problem."""

_recordings: list[tuple[set[str], set[str]]] = []
"""For each open `recording`, the paths that were read and those that were written."""


@contextlib.contextmanager
def recording(paths: set[str]) -> Iterator[None]:
    """Add to `paths` what the block reads, or tries to. Libraries, and files that it writes itself, are left out."""
    _listen()
    read: set[str] = set()
    written: set[str] = set()
    _recordings.append((read, written))
    try:
        yield
    finally:
        _recordings.pop()
        paths.update(path for path in map(_source, read - written) if not path.startswith(_not_the_problems()))


def forget_modules(paths: set[str]) -> None:
    """Unload the modules among these files, so that the next problem that imports one reads it again."""
    for name, module in list(sys.modules.items()) if paths else ():
        if getattr(module, "__dict__", {}).get("__file__") in paths:
            del sys.modules[name]


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)  # A hook cannot be removed, so there is one for the life of the process.


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _recordings or event not in ("open", "os.listdir", "os.scandir", "sqlite3.connect"):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike) or threading.current_thread().name.startswith(
        OWN_THREADS
    ):
        return
    if event != "open" and sys._getframe(1).f_globals.get("__name__", "").startswith(("importlib", "_frozen")):
        return  # Python lists each folder of the import path, and what else lies there is nothing to the problem.
    read, written = _recordings[-1]
    is_written = event == "open" and arguments[2] & (os.O_CREAT | os.O_TRUNC | os.O_WRONLY)
    path = os.fsdecode(arguments[0])
    if event == "sqlite3.connect":
        path = urllib.parse.unquote(urllib.parse.urlsplit(path).path) if path.startswith("file:") else path
        if path in ("", ":memory:"):
            return
    (written if is_written else read).add(os.path.abspath(path))


def _source(path: str) -> str:
    """Python opens only the bytecode of a module that it has compiled before."""
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    return path


@functools.cache
def _not_the_problems() -> tuple[str, ...]:
    libraries = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
    chosen = map(os.environ.get, ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR"))
    caches = (*chosen, os.path.expanduser("~/.triton"), os.path.expanduser("~/.cache/torch_extensions"))
    folders = (
        *libraries,
        *filter(None, caches),
        Path(__file__).parents[2],
        cache_dir(),
        "/proc",
        "/sys",
        "/dev",
        "/etc",
    )
    prefixes = {f"{form(str(folder))}/" for folder in folders for form in (os.path.abspath, os.path.realpath)}
    return (*prefixes, os.path.join(tempfile.gettempdir(), "torchinductor_"))
