"""A run folder held for writing. `keval eval`, `keval merge` and the servers all go through it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.paths import LOCK, MANIFEST
from kevalcli.core.result import Result
from kevalcli.store import texts
from kevalcli.store.disk import TEMP_FILES, inherit, keep_a_copy, replacing, writing
from kevalcli.store.hashes import hash_file
from kevalcli.store.journal import Journal, read_journal
from kevalcli.store.lines import Stamp, encode
from kevalcli.store.manifest import Manifest, read_manifest, write_manifest
from kevalcli.store.own_files import own_tables, require_own_journal, require_own_tables
from kevalcli.store.run import Run, load
from kevalcli.store.tables import RESULTS, WORKLOADS, write_csv, write_parquet


class Folder:
    journal: Journal
    """Open while the folder is held."""

    def __init__(self, path: Path, *, needs_tables: bool = True) -> None:
        """Without `needs_tables`, a user's file in a table's place stops only the writing of tables."""
        self.path, self._needs_tables = path, needs_tables
        self.manifest: Manifest | None = None
        """What run.json says, as of the time when the folder was last held."""
        self._seen: tuple[int, ...] | None = None
        self._removed: dict[str, os.stat_result] = {}

    def check(self, wait_s: float) -> None:
        """Raises where `hold` would refuse the files that are there. It creates none."""
        try:
            self._inspect()
        except (UsageError, OSError):  # Unlocked, it may have met tables that another keval was replacing.
            self.hold(wait_s).close()

    def hold(self, wait_s: float = 0) -> ExitStack:
        """Lock the folder until the stack closes, or the process ends in any way.

        Holding it again costs the same at any size, unless someone else has written run.json meanwhile.
        """
        import filelock

        with ExitStack() as stack, writing(self.path):
            if not (self.path / LOCK).exists():
                self._inspect()  # A folder that is refused does not even gain a lock file.
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.path / LOCK, thread_local=False)
                stack.enter_context(lock.acquire(timeout=wait_s, poll_interval=0.005))
            except filelock.Timeout:
                raise UsageError(
                    f"another keval is writing to {self.path}. Wait for it, or choose another --out; "
                    "each shard needs a folder of its own."
                ) from None
            if self._seen is None or self._seen != self._version():
                self._inspect()
            self.journal = Journal(self.path)
            stack.callback(self.journal.close)
            self.journal.mend()
            return stack.pop_all()

    def read(self) -> Run | None:
        """The run that is there, without its details."""
        return load(self.path, self.manifest) if self.manifest else None

    def next_command(self) -> int:
        used = (line.stamp.command for line in read_journal(self.path) if line.stamp)
        return 1 + max(self.manifest.command if self.manifest else 0, max(used, default=0))

    def begin(self, manifest: Manifest) -> None:
        """Make this the latest command. The tables go first, since a kill would leave them describing another."""
        self.remove_tables()
        with writing(self.path):
            (self.path / texts.LOGS).mkdir(exist_ok=True)
            for part in ("", texts.LOGS, texts.SOURCES):
                for draft in (self.path / part).glob(TEMP_FILES):
                    draft.unlink(missing_ok=True)
        self._record(replace(manifest, tables={}))

    def append(self, stamp: Stamp, result: Result, source: str, own: Mapping[str, str]) -> None:
        """Store a row durably, after the source, the author's files and the log that its line names."""
        stamp = replace(
            stamp,
            source_file=texts.save_source(self.path, source),
            own_files={name: texts.save_source(self.path, own[name], is_python=name.endswith(".py")) for name in own},
            log_file=texts.save_log(self.path, result.submission, result.log),
        )
        self.journal.append(encode(stamp, result))

    def remove_tables(self) -> None:
        with writing(self.path):
            for path in own_tables(self.path, self.manifest):
                if path.suffix == ".csv" and not (self.manifest and self.manifest.tables is not None):
                    keep_a_copy(path)  # There is no hash of it.
                self._removed[path.name] = path.stat()
                path.unlink()

    def refresh_tables(self) -> None:
        """From the journal, so that they hold each durable row wherever an interrupt fell."""
        if run := self.read():
            self.write_tables(run.manifest, run.results)

    def write_tables(self, manifest: Manifest, results: Sequence[Result]) -> None:
        """run.json gets their hashes before they get their names, so a kill leaves none that looks like a user's."""
        self.remove_tables()
        require_own_tables(self.path, self.manifest)
        hashes, provenance = {}, manifest.provenance()
        with ExitStack() as drafts:
            for table in (RESULTS, WORKLOADS):
                for name in (f"{table.name}.csv", f"{table.name}.parquet"):
                    file = drafts.enter_context(replacing(self.path / name))
                    if name in self._removed:
                        inherit(Path(file.name), self._removed[name])
                    if name.endswith(".csv"):
                        write_csv(results, file, table)
                    else:
                        write_parquet(results, file, provenance, table)
                    file.flush()
                    hashes[name] = hash_file(file.name)
            self._record(replace(manifest, tables=hashes))

    def _inspect(self) -> None:
        """Refuse a later format, and a folder in which keval would have to write over what it did not make."""
        seen, manifest = self._version(), read_manifest(self.path)
        require_own_journal(self.path, manifest)
        if self._needs_tables:
            require_own_tables(self.path, manifest)
        self._seen, self.manifest = seen, manifest

    def _record(self, manifest: Manifest) -> None:
        write_manifest(self.path, manifest)
        self._seen, self.manifest = self._version(), manifest

    def _version(self) -> tuple[int, ...] | None:
        try:
            status = (self.path / MANIFEST).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
