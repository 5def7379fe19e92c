"""Which files keval made. It writes over, or deletes, no others."""

from pathlib import Path

from kevalcli.store.journal import JOURNAL
from kevalcli.store.manifest import MANIFEST
from kevalcli.store.texts import LOGS, SOURCES

TABLES = ("results.csv", "results.parquet", "workloads.csv", "workloads.parquet")


def belongs_to_a_run(path: Path) -> bool:
    """Whether a run folder keeps this path for itself, even if there is no file yet."""
    if path.name in (MANIFEST, JOURNAL, *TABLES) and _is_run(path.parent):
        return True
    return path.parent.name in (LOGS, SOURCES) and _is_run(path.parent.parent)


def is_keval_parquet(path: Path) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            return b"keval" in (pq.read_schema(file).metadata or {})
    except pa.ArrowException:
        return False


def _is_run(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and (folder / JOURNAL).exists()
