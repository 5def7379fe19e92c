"""Finished builds on disk. An entry appears by one rename, and is checked against its digests before each use."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from pathlib import Path

import msgspec

from kevalcli.build.folders import locked, remove_abandoned, replacing, work_folder
from kevalcli.build.outcome import BuildOutcome
from kevalcli.core.errors import UsageError

DEFAULT_LIMIT_GB = 5.0
_IN_USE_S = 600
"""An entry used this recently may be about to be read, so pruning to the standing limit leaves it."""
_TOOLCHAIN_UNUSED_S = 14 * 86400
_PRUNE_EVERY_S = 300
_KEY = re.compile("[0-9a-f]{64}")
_TOOLCHAIN = re.compile("[0-9a-f]{16}")


class _BuildRecord(msgspec.Struct, frozen=True):
    outcome: BuildOutcome
    digest: str


class _PackedBuild(msgspec.Struct, frozen=True):
    record: _BuildRecord
    library: bytes


class Usage(msgspec.Struct, frozen=True):
    entries: int
    entry_bytes: int
    prepared_bytes: int


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def locked(self, key: str) -> contextlib.AbstractContextManager[None]:
        """Keys share locks, so that the number of lock files is bounded."""
        return locked(self.folder, key[:3])

    def get(self, key: str) -> BuildOutcome | None:
        """None for a damaged entry too: the next `put` replaces it."""
        packed_build = self._use(key)
        if packed_build is None:
            return None
        return msgspec.structs.replace(self._located(packed_build.record.outcome), cached=True)

    def put(self, outcome: BuildOutcome, library: bytes) -> BuildOutcome:
        """The caller holds the key's lock."""
        entry = self._entry(outcome.key)
        entry.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder, entry) as new:
            (new / "record.json").write_bytes(msgspec.json.encode(_BuildRecord(outcome, _digest(outcome, library))))
            (new / "library.so").write_bytes(library)
        self._prune_now_and_then()
        return self._located(outcome)

    def get_bytes(self, key: str) -> bytes | None:
        packed_build = self._use(key)
        return packed_build.library if packed_build else None

    def put_bytes(self, key: str, data: bytes) -> None:
        """Keep other data as a build's library is kept: checked when it is read, and pruned by its last use."""
        with self.locked(key):
            self.put(BuildOutcome(key=key, status="built"), data)

    def pack(self, key: str) -> bytes:
        packed_build = self._read(key)
        if packed_build is None:
            raise KeyError(f"the build cache has no entry {key}")
        return msgspec.msgpack.encode(packed_build)

    @staticmethod
    def unpack(blob: bytes) -> tuple[BuildOutcome, bytes]:
        try:
            packed_build = msgspec.msgpack.decode(blob, type=_PackedBuild)
        except msgspec.DecodeError as error:
            raise ValueError(f"not a build cache entry: {error}") from None
        if not _is_intact(packed_build):
            raise ValueError("the build cache entry was damaged on its way")
        return packed_build.record.outcome, packed_build.library

    def _entry(self, key: str) -> Path:
        if not _KEY.fullmatch(key):
            raise ValueError(f"{key[:80]!r} is not a build key")
        return self.folder / "builds" / key

    def _located(self, outcome: BuildOutcome) -> BuildOutcome:
        library = str(self._entry(outcome.key) / "library.so") if outcome.status == "built" else None
        return msgspec.structs.replace(outcome, library=library)

    def _use(self, key: str) -> _PackedBuild | None:
        """Read an entry, and put off its pruning."""
        packed_build = self._read(key)
        if packed_build is not None:
            with contextlib.suppress(OSError):
                os.utime(self._entry(key))
        return packed_build

    def _read(self, key: str) -> _PackedBuild | None:
        try:
            record = msgspec.json.decode((self._entry(key) / "record.json").read_bytes(), type=_BuildRecord)
            packed_build = _PackedBuild(record, (self._entry(key) / "library.so").read_bytes())
        except (OSError, ValueError):
            return None
        return packed_build if record.outcome.key == key and _is_intact(packed_build) else None

    def _prune_now_and_then(self) -> None:
        marker = self.folder / "keval-pruned"
        if _age(marker) > _PRUNE_EVERY_S:
            marker.touch()
            prune(self.folder)


def limit_bytes() -> int:
    chosen = os.environ.get("KEVAL_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", chosen):
        raise UsageError(f"KEVAL_CACHE_GB is {chosen!r}. Give a number of gigabytes, such as 5")
    return int(float(chosen) * 1e9)


def usage(cache_dir: Path) -> Usage:
    entries = _builds(cache_dir)
    return Usage(len(entries), sum(map(_size, entries)), sum(map(_size, _toolchains(cache_dir))))


def prune(cache_dir: Path, max_bytes: int | None = None) -> int:
    """Remove the least recently used entries beyond `max_bytes`, and what killed builds left. Returns bytes freed."""
    room, spared_s = (limit_bytes(), _IN_USE_S) if max_bytes is None else (max_bytes, -1)
    remove_abandoned(cache_dir)
    doomed = [folder for folder in _toolchains(cache_dir) if _age(folder) > _TOOLCHAIN_UNUSED_S]
    for age, entry in sorted((_age(entry), entry) for entry in _builds(cache_dir)):
        room -= _size(entry)
        if room < 0 and age > spared_s:
            doomed.append(entry)
    return _remove(cache_dir, doomed)


def clear(cache_dir: Path) -> int:
    """Remove every entry and all preparation, but nothing else that lies in the folder. Returns bytes freed."""
    remove_abandoned(cache_dir)
    return _remove(cache_dir, [*_builds(cache_dir), *_toolchains(cache_dir)])


def _builds(cache_dir: Path) -> list[Path]:
    return _made_by_keval(cache_dir / "builds", _KEY, "record.json", b'"outcome":')


def _toolchains(cache_dir: Path) -> list[Path]:
    return _made_by_keval(cache_dir / "toolchains", _TOOLCHAIN, "toolchain.json", b'"torch_dir":')


def _made_by_keval(parent: Path, name: re.Pattern[str], record: str, mark: bytes) -> list[Path]:
    """The folders with such a name, and the mark in their record. KEVAL_CACHE_DIR may also hold a user's own."""
    found = []
    for folder in parent.glob("*"):
        with contextlib.suppress(OSError):
            if name.fullmatch(folder.name) and not folder.is_symlink() and mark in (folder / record).read_bytes():
                found.append(folder)
    return found


def _remove(cache_dir: Path, folders: list[Path]) -> int:
    freed = 0
    for folder in folders:
        freed += _size(folder)
        try:
            with work_folder(cache_dir) as work:
                folder.rename(work / "old")  # Readers see all of it or none of it.
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)  # A full disk has no room for a work folder.
    return freed


def _digest(outcome: BuildOutcome, library: bytes) -> str:
    return hashlib.sha256(msgspec.json.encode(outcome) + library).hexdigest()


def _is_intact(packed_build: _PackedBuild) -> bool:
    outcome = packed_build.record.outcome
    return bool(_KEY.fullmatch(outcome.key)) and packed_build.record.digest == _digest(outcome, packed_build.library)


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
