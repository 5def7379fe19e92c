"""A run folder held for writing. `keval eval` and `keval merge` both go through it."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from kevalcli.core.columns import COLUMNS
from kevalcli.core.errors import UsageError
from kevalcli.core.result import Result
from kevalcli.store import texts
from kevalcli.store.disk import DRAFT_SUFFIX, writing
from kevalcli.store.journal import Journal, Stamp, encode
from kevalcli.store.manifest import Entry, Manifest, read_manifest, write_manifest
from kevalcli.store.run import rows_of
from kevalcli.store.tables import CSV, PARQUET, write_csv, write_typed


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        read_manifest(path)  # Refuses a newer format before anything in the folder is touched.
        self._journal = Journal(path)
        try:
            self.earlier = read_manifest(path)
            if self.earlier is None and self._journal.is_foreign():
                raise UsageError(f"{self._journal.path} was not written by keval. Choose another --out.")
            self._journal.mend()
        except BaseException:
            self._journal.close()
            raise

    def begin(self, manifest: Manifest) -> None:
        """Make this the latest command. The tables go first, since a kill would leave them describing another."""
        with writing(self.path):
            (self.path / texts.LOGS).mkdir(exist_ok=True)
            drafts = [self.path.glob(f"{part}.*{DRAFT_SUFFIX}") for part in ("", f"{texts.LOGS}/", f"{texts.SOURCES}/")]
            for stale in (self.path / CSV, self.path / PARQUET, *(path for paths in drafts for path in paths)):
                stale.unlink(missing_ok=True)
        write_manifest(self.path, manifest)

    def line(self, entry: Entry, result: Result, source: str, log: str) -> bytes:
        """A row's line for `append`. The files that it names are on disk by then."""
        stamp = Stamp(
            key=entry.key,
            command=entry.command,
            source_file=texts.save_source(self.path, source),
            log_file=texts.save_log(self.path, entry.name, log),
        )
        return encode(stamp, replace(result, log=""))

    def append(self, lines: bytes) -> None:
        self._journal.append(lines)

    def rows(self, entries: Iterable[Entry]) -> dict[Entry, Result]:
        """The finished entries, sorted by problem. Samples and details, most of a row's size, are left on disk."""
        rows = {entry: _columns_only(result) for entry, _, result in rows_of(self.path, entries)}
        return {entry: rows[entry] for entry in sorted(rows, key=Entry.order)}

    def write_tables(self, manifest: Manifest) -> None:
        """From the journal, so that they hold each durable row wherever an interrupt fell."""
        results = list(self.rows(manifest.submissions).values())
        write_csv(results, self.path / CSV)
        write_typed(results, manifest.provenance(), self.path / PARQUET)

    def close(self) -> None:
        self._journal.close()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _columns_only(result: Result) -> Result:
    return Result(**{name: getattr(result, name) for name in COLUMNS})
