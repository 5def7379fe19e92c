"""Which files keval made. It writes over, or deletes, no others."""

import os
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.paths import JOURNAL, LOCK, MANIFEST
from kevalcli.store.hashes import hash_file
from kevalcli.store.journal import is_blank, is_journal
from kevalcli.store.manifest import Manifest
from kevalcli.store.tables import RESULTS, TABLE_FILES, WORKLOADS
from kevalcli.store.texts import LOGS, SOURCES


def belongs_to_a_run(path: Path) -> bool:
    """Whether a run folder keeps this path for itself, even if there is no file yet."""
    if path.name in (MANIFEST, JOURNAL, LOCK, *TABLE_FILES) and _is_run(path.parent):
        return True
    return path.parent.name in (LOGS, SOURCES) and _is_run(path.parent.parent)


def require_own_journal(folder: Path, manifest: Manifest | None) -> None:
    path = folder / JOURNAL
    if path.is_file() and path.stat().st_size and not is_journal(folder) and not (manifest and is_blank(folder)):
        raise UsageError(f"{path} was not written by keval. Move it, or choose another --out.")


def own_tables(folder: Path, manifest: Manifest | None) -> list[Path]:
    """The tables that are there, and as keval wrote them."""
    return [folder / name for name in TABLE_FILES if _is_own_table(folder / name, manifest)]


def require_own_tables(folder: Path, manifest: Manifest | None) -> None:
    for path in (folder / name for name in TABLE_FILES):
        if os.path.lexists(path) and not _is_own_table(path, manifest):
            raise UsageError(
                f"{path} was not written by keval, or has been edited since, and the run needs its name. "
                "Move it, or choose another --out."
            )


def is_keval_parquet(path: Path) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            return b"keval" in (pq.read_schema(file).metadata or {})
    except pa.ArrowException:
        return False


def _is_own_table(path: Path, manifest: Manifest | None) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if manifest and manifest.tables is not None:
        return hash_file(path) == manifest.tables.get(path.name)
    # Format 1 kept no hashes, and a damaged run.json may have been deleted. Then the columns have to tell.
    if not manifest and not is_journal(path.parent):
        return False
    if path.suffix == ".parquet":
        return is_keval_parquet(path)
    with path.open("rb") as file:
        header = tuple(file.readline(1 << 16).decode(errors="replace").rstrip().split(","))
    columns = (RESULTS if path.stem == RESULTS.name else WORKLOADS).columns
    return header == columns or (header[-1] == "eval_s" and header == columns[: len(header)])  # Format 1 ended there.


def _is_run(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and (folder / JOURNAL).exists()
