"""The tables, as CSV and as Parquet: one row for each submission, and one for each of its workloads."""

import csv
import functools
import io
import itertools
import operator
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import msgspec

from kevalcli.core.columns import COLUMNS, WORKLOAD_COLUMNS
from kevalcli.core.result import ONLY_WORKLOAD, Result, WorkloadResult
from kevalcli.core.text import UNSAFE_CHARACTERS

MAX_CELL_CHARS = 32_000  # A spreadsheet's cell holds 32,767.

_UNSAFE = re.compile(rf"[\t\n{UNSAFE_CHARACTERS}]")
# Where the decimal mark is a comma, a spreadsheet splits lines at semicolons, so a cell can also start after one.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_BATCH_ROWS = 4096
_NAMES = ("submission", "origin", "problem", "entrant")
_names_of = operator.attrgetter(*_NAMES)
_outcome_of = operator.attrgetter(*WORKLOAD_COLUMNS[1:])

_Row = tuple[Any, ...]


class RunTable(NamedTuple):
    name: str
    columns: tuple[str, ...]
    rows: Callable[[Iterable[Result]], Iterator[_Row]]


def _workload_rows(results: Iterable[Result]) -> Iterator[_Row]:
    """Those of `Result.each_workload`, without the copy that it makes of a row that lists none."""
    for result in results:
        for outcome in result.workloads or (result,):
            yield (*_names_of(result), getattr(outcome, "workload", ONLY_WORKLOAD), *_outcome_of(outcome))


RESULTS = RunTable("results", COLUMNS, lambda results: map(operator.attrgetter(*COLUMNS), results))
WORKLOADS = RunTable("workloads", (*_NAMES, *WORKLOAD_COLUMNS), _workload_rows)
TABLE_FILES = tuple(f"{table.name}.{suffix}" for table in (RESULTS, WORKLOADS) for suffix in ("csv", "parquet"))


def write_csv(results: Iterable[Result], file: BinaryIO, table: RunTable = RESULTS) -> None:
    file.write(",".join(table.columns).encode() + b"\n")
    for batch in _batches(results, table):
        text = io.StringIO()
        cells = [_csv_cells(values, _kinds()[name]) for name, values in batch.items()]
        csv.writer(text, lineterminator="\n").writerows(zip(*cells, strict=True))
        file.write(text.getvalue().encode())


def write_parquet(
    results: Iterable[Result], file: BinaryIO, provenance: Mapping[str, Any], table: RunTable = RESULTS
) -> None:
    """With the provenance as JSON under the metadata key `keval`."""
    import pyarrow.parquet as pq

    schema = _schema(table).with_metadata({"keval": msgspec.json.encode(provenance)})
    with pq.ParquetWriter(file, schema) as writer:
        for batch in _batches(results, table):
            writer.write_table(_as_arrow(batch, schema))


def arrow_table(results: Iterable[Result], table: RunTable) -> Any:
    import pyarrow as pa

    schema = _schema(table)
    return pa.concat_tables([schema.empty_table(), *(_as_arrow(batch, schema) for batch in _batches(results, table))])


def _batches(results: Iterable[Result], table: RunTable) -> Iterator[dict[str, Sequence[Any]]]:
    """A few thousand rows at a time, by column, with lists joined."""
    rows = table.rows(results)
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        columns = zip(table.columns, zip(*batch, strict=True), strict=True)
        yield {name: list(map(_joined, values)) if _kinds()[name] is tuple else values for name, values in columns}


@functools.cache
def _kinds() -> dict[str, type]:
    """Whether each column holds a bool, an int, a float, a tuple or a str."""

    def kind(hint: Any) -> type:
        parts = (hint, typing.get_origin(hint), *typing.get_args(hint))
        return next((kind for kind in (tuple, bool, int, float) if kind in parts), str)

    hints = typing.get_type_hints(Result) | typing.get_type_hints(WorkloadResult)
    return {name: kind(hint) for name, hint in hints.items()}


def _csv_cells(values: Sequence[Any], kind: type) -> Iterable[Any]:
    return values if kind in (int, float) else map({value: csv_cell(value) for value in set(values)}.get, values)


def csv_cell(value: object) -> object:
    """A value as keval's CSV files spell it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    text = _inert(value)
    return text if len(text) <= MAX_CELL_CHARS else text[:MAX_CELL_CHARS] + "..."


def _inert(text: str) -> str:
    """Text that neither a terminal nor a spreadsheet will act on."""
    text = _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _FORMULA.sub("'", text)


def _joined(items: tuple[str, ...]) -> str:
    return ";".join(item.replace(";", ",") for item in items)


def _schema(table: RunTable) -> Any:
    import pyarrow as pa

    types = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    return pa.schema([(name, types.get(_kinds()[name], pa.string())) for name in table.columns])


def _as_arrow(columns: dict[str, Sequence[Any]], schema: Any) -> Any:
    """Through Arrow's CSV reader, since `pa.array` imports pandas: a third of the time of a whole rerun."""
    import pyarrow as pa
    import pyarrow.csv

    for name in columns:
        if _kinds()[name] is int:  # No true count overflows, and one row must not cost the table.
            columns[name] = [value if value is None or abs(value) < 2**63 else None for value in columns[name]]
    text = io.StringIO()
    rows = zip(*columns.values(), strict=True)
    csv.writer(text, quoting=csv.QUOTE_ALL, escapechar="\\").writerows([list(columns), *rows])
    data = text.getvalue().encode()
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(escape_char="\\", newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""]),
    )
