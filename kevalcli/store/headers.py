"""The headers that a build takes from the machine, such as CUTLASS's. A build and its row hold while those do."""

import functools
import hashlib
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from kevalcli.core.compilers import find_nvcc
from kevalcli.core.cpp import INCLUDE
from kevalcli.core.sources import digest

_MOST_BYTES, _MOST_NAMES, _LONGEST_NAME = 4 << 20, 500, 200


def describe_includes(texts: Iterable[str], folders: Sequence[str]) -> str:
    """What these sources include, and where it is looked for before the machine's own folders. Empty if nothing."""
    names = sorted({name for text in texts for _, name in INCLUDE.findall(text) if len(name) <= _LONGEST_NAME})
    return msgspec.json.encode([folders, names[:_MOST_NAMES]]).decode() if names else ""


def hash_includes(described: str) -> str:
    """Of those headers and all that they include in turn. No file outside the searched folders is read."""
    given, names = msgspec.json.decode(described or "[[], []]", type=tuple[list[str], list[str]])
    folders = [*given, *_machines_folders()]
    inside = tuple(os.path.join(folder, "") for folder in folders)
    hashes: dict[str, str] = {}
    waiting = [os.path.join(folder, name) for name in names for folder in folders]
    seen = set(names)
    while waiting:
        path = os.path.normpath(waiting.pop())
        if path not in hashes and path.startswith(inside) and (version := _version(path)):
            hashes[path], included = _read(path, version)
            waiting += (os.path.join(os.path.dirname(path), name) for name in included)
            waiting += (os.path.join(folder, name) for name in included if name not in seen for folder in folders)
            seen.update(included)
    return digest(sorted(hashes.values()))[:20]


def _machines_folders() -> list[str]:
    listed = [part for name in ("CPATH", "CPLUS_INCLUDE_PATH") for part in os.environ.get(name, "").split(os.pathsep)]
    toolkit = [str(Path(nvcc).resolve().parents[1] / "include")] if (nvcc := find_nvcc()) else []
    return [*map(os.path.normpath, filter(os.path.isabs, listed)), *toolkit, "/usr/local/include", "/usr/include"]


def _version(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    is_header = stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES and os.access(path, os.R_OK)
    return (status.st_ino, status.st_ctime_ns) if is_header else None


@functools.lru_cache(maxsize=1 << 14)
def _read(path: str, version: tuple[int, int]) -> tuple[str, tuple[str, ...]]:
    data = Path(path).read_bytes()
    return hashlib.sha256(data).hexdigest(), tuple(name for _, name in INCLUDE.findall(data.decode(errors="replace")))
