"""The rows of a JSONL, CSV or Parquet file, streamed, with only the columns that are asked for."""

import csv
import json
import re
from collections.abc import Collection, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from kevalcli.core.errors import UsageError
from kevalcli.formats.text import Unreadable, refuse_lfs_pointer

TABLE_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".pq"})
MAX_LINE_CHARS = 32 << 20

_BAD_BYTE = re.compile("[\udc80-\udcff]")
_MAX_TITLE_LINES = 20
_FULL_CELL = 32_767  # Excel cuts a longer text to this many characters.


class Record(NamedTuple):
    place: str
    """Such as "line 3"."""
    values: dict[str, Any]
    columns: frozenset[str] = frozenset()
    """The names of all its columns, also of those that were not asked for."""
    error: str = ""
    """What is wrong with the row. It completes a sentence that starts with `place`."""


def read_records(path: Path, wanted: Collection[str]) -> Iterator[Record]:
    """Column names match in any case, and with a space or a hyphen for an underscore."""
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(64)
        refuse_lfs_pointer(start)
        if suffix in (".parquet", ".pq"):
            yield from _parquet(path, wanted)
            return
        if b"\0" in start:
            raise Unreadable("is not UTF-8 text: it holds NUL bytes, as binary files and UTF-16 do. Save it as UTF-8")
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as text:
            yield from _csv(text, wanted) if suffix in (".csv", ".tsv") else _json(text, wanted)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except Unreadable as error:
        raise UsageError(f"{path} {error}.") from None


def _column(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.strip().lower())


def _record(place: str, row: Any, wanted: Collection[str]) -> Record:
    if not isinstance(row, dict):
        return Record(place, {}, error="is not a JSON object")
    values = {_column(name): value for name, value in row.items()} | row
    used = {name: values[name] for name in wanted if name in values}
    if any(isinstance(value, str) and _BAD_BYTE.search(value) for value in used.values()):
        return Record(place, {}, frozenset(values), "is not valid UTF-8. Save the table as UTF-8")
    return Record(place, used, frozenset(values))


def _json(file: TextIO, wanted: Collection[str]) -> Iterator[Record]:
    """One object a line, or one array of them. Python's own decoder reads the NaN that `json.dumps` writes."""
    is_array = file.read(256).lstrip().startswith("[")
    file.seek(0)
    if is_array:
        try:
            rows = json.loads(file.read(MAX_LINE_CHARS))
        except (ValueError, RecursionError) as error:
            limit = f"{MAX_LINE_CHARS >> 20} MiB"
            raise Unreadable(f"is not valid JSON, or is over {limit} ({error}). Write one object a line") from None
        yield from (_record(f"row {number}", row, wanted) for number, row in enumerate(rows, 1))
        return
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 1):
        place = f"line {number}"
        if len(line) == MAX_LINE_CHARS and not line.endswith("\n"):
            while (rest := file.readline(MAX_LINE_CHARS)) and not rest.endswith("\n"):
                pass
            yield Record(place, {}, error=f"is longer than the limit of {MAX_LINE_CHARS >> 20} MiB")
        elif line.strip():
            try:
                yield _record(place, json.loads(line), wanted)
            except (ValueError, RecursionError) as error:
                yield Record(place, {}, error=f"is not valid JSON ({getattr(error, 'msg', 'too deep or too long')})")


def _csv(file: TextIO, wanted: Collection[str]) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    line = 1
    try:
        delimiter, titles = _header(file, wanted)
        file.seek(0)
        reader = csv.reader(islice(file, titles, None), delimiter=delimiter, strict=True, skipinitialspace=True)
        line = titles + 1
        names = [_column(name) for name in next(reader, [])]
        if repeated := [name for name in wanted if names.count(name) > 1]:
            raise Unreadable(f"has two columns named {repeated[0]!r}. Keep one")
        line = titles + reader.line_num + 1
        for cells in reader:
            if any(map(str.strip, cells)) and [_column(cell) for cell in cells] != names:
                yield _csv_record(f"line {line}", names, cells, wanted)
            line = titles + reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(f"is not valid CSV in the row from line {line} ({error}). Check its quotes") from None


def _header(file: TextIO, wanted: Collection[str]) -> tuple[str, int]:
    """The delimiter, and how many lines stand above the header, which is where the most wanted names are."""
    lines = list(islice(file, _MAX_TITLE_LINES)) or [""]

    def names_found(choice: tuple[str, int]) -> int:
        delimiter, index = choice
        cells = next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True), [])
        return len(set(map(_column, cells)) & set(wanted))

    return max(((delimiter, index) for index in range(len(lines)) for delimiter in ",;\t|"), key=names_found)


def _csv_record(place: str, names: list[str], cells: list[str], wanted: Collection[str]) -> Record:
    if any(map(str.strip, cells[len(names) :])):
        return Record(place, {}, frozenset(names), "has more cells than the header. Put its code in double quotes")
    record = _record(place, dict(zip_longest(names, cells[: len(names)], fillvalue="")), wanted)
    if any(len(value) == _FULL_CELL for value in record.values.values()):
        return record._replace(error=f"has a cell of {_FULL_CELL:,} characters, where Excel cuts text off. Use JSONL")
    return record


def _parquet(path: Path, wanted: Collection[str]) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file, pq.ParquetFile(file) as table:
            names = table.schema_arrow.names
            columns = frozenset(map(_column, names))
            batches = table.iter_batches(256, columns=[name for name in names if _column(name) in wanted])
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                text = {k: v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for k, v in row.items()}
                yield _record(f"row {number}", text, wanted)._replace(columns=columns)
    except pa.ArrowException as error:
        raise Unreadable(f"cannot be read as Parquet: {error}") from None


def label(values: dict[str, Any], column: str) -> str:
    """A cell as one short line of text. Raises ValueError."""
    value = values.get(column)
    if isinstance(value, float):  # pandas turns a column of integers with a gap into floats, and a gap into NaN.
        value = None if value != value else int(value) if value.is_integer() else value
    if isinstance(value, bool | list | dict):
        raise ValueError(f"{column} should be text or a number, not {type(value).__name__}")
    text = "" if value is None else str(value).strip().encode(errors="backslashreplace").decode()
    if len(text) > 255 or "\n" in text:
        raise ValueError(f"{column} should be one line of at most 255 characters")
    return text


def without_point(text: str) -> str:
    """`19` for `19.0`, as pandas writes it in a CSV column with a gap. The text may also be a name as it stands."""
    return re.sub(r"^([0-9]+)\.0+$", r"\1", text)


def integer(values: dict[str, Any], column: str) -> int | None:
    """A cell such as `2`, `2.0` or `level2`. Raises ValueError."""
    text = label(values, column)
    if not text:
        return None
    if match := re.fullmatch(rf"(?:{column}[ _-]?|{column[0]})?([0-9]{{1,9}})(?:\.0+)?", text, re.IGNORECASE):
        return int(match[1])
    raise ValueError(f"{column} should be a whole number from 0, not {text!r}")


def code(values: dict[str, Any], column: str) -> str:
    """A cell of source text, or "" if it is blank. Raises ValueError."""
    value = values.get(column)
    if value is None or value != value:
        return ""
    if not isinstance(value, str):
        raise ValueError(f"{column} should be text, not {type(value).__name__}")
    return value if value.strip() else ""
