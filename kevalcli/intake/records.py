"""The rows of a JSONL or Parquet file, streamed, with only the columns that keval uses."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from kevalcli.core.errors import UsageError

TABLE_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json", ".parquet", ".pq"})
MAX_LINE_CHARS = 32 << 20
_COLUMNS = ("problem", "kernel_code", "entrant", "sample", "level")
_BAD_BYTE = re.compile("[\udc80-\udcff]")


class Record(NamedTuple):
    place: str
    """Such as "line 3"."""
    values: dict[str, Any]
    columns: frozenset[str] = frozenset()
    error: str = ""


def read_records(path: Path) -> Iterator[Record]:
    try:
        with path.open("rb") as file:
            start = file.read(16)
        if start.startswith(b"PAR1") or path.suffix.lower() in (".parquet", ".pq"):
            yield from _parquet(path, start)
        else:
            with path.open(encoding="utf-8-sig", errors="surrogateescape") as text:
                yield from _json(text, path)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _column(name: str) -> str:
    return re.sub(r"[ -]", "_", name.strip().lower())


def _record(place: str, row: Any) -> Record:
    if not isinstance(row, dict):
        return Record(place, {}, error="is not a JSON object")
    values = {_column(name): value for name, value in row.items()} | row
    used = {name: values[name] for name in _COLUMNS if name in values}
    if any(isinstance(value, str) and _BAD_BYTE.search(value) for value in used.values()):
        return Record(place, {}, frozenset(values), "is not valid UTF-8; save the table as UTF-8")
    return Record(place, used, frozenset(values))


def _json(file: TextIO, path: Path) -> Iterator[Record]:
    """Python's own decoder reads the NaN that pandas and `json.dumps` write."""
    number, first = 0, True
    while line := file.readline(MAX_LINE_CHARS):
        number += 1
        if not line.strip(" \t\r\n\x1a\ufeff") or line.lstrip().startswith(("#", "//", "```")):
            continue
        if first and (line.lstrip().startswith("[") or line.strip() == "{"):
            yield from _document(line + file.read(MAX_LINE_CHARS), path)
            return
        first, place = False, f"line {number}"
        if len(line) == MAX_LINE_CHARS and not line.endswith("\n"):
            while (rest := file.readline(MAX_LINE_CHARS)) and not rest.endswith("\n"):
                pass
            yield Record(place, {}, error=f"is longer than the limit of {MAX_LINE_CHARS >> 20} MiB")
            continue
        try:
            yield _record(place, json.loads(line.lstrip("\ufeff").rstrip(", \t\r\n\x1a"), strict=False))
        except (ValueError, RecursionError) as error:
            yield Record(place, {}, error=f"is not valid JSON ({getattr(error, 'msg', 'too deep or too long')})")


def _document(text: str, path: Path) -> Iterator[Record]:
    """An array of rows, or rows that were printed over several lines each."""
    decoder, space = json.JSONDecoder(strict=False), re.compile(r"[\s\x1a]*")
    rows: list[Any] = []
    position = 0
    while (gap := space.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"{path} is not valid JSON, or is over {MAX_LINE_CHARS >> 20} MiB ({error}). Write one object a line."
            ) from None
        rows += value if isinstance(value, list) else [value]
    for number, row in enumerate(rows, 1):
        yield _record(f"row {number}", row)


def _parquet(path: Path, start: bytes) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if start.startswith(b"version https:"):
        raise UsageError(f"{path} is a Git LFS pointer, not the table itself. Run `git lfs pull`.")
    try:
        with path.open("rb") as file, pq.ParquetFile(file) as table:
            names = table.schema_arrow.names
            columns = frozenset(map(_column, names))
            batches = table.iter_batches(256, columns=[name for name in names if _column(name) in _COLUMNS])
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                text = {k: v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for k, v in row.items()}
                yield _record(f"row {number}", text)._replace(columns=columns)
    except pa.ArrowException as error:
        raise UsageError(f"cannot read {path} as Parquet: {error}") from None
