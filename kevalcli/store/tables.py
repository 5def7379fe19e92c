"""results.csv and results.parquet: the same columns, one row a submission."""

import csv
import io
import operator
import re
import typing
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from kevalcli.core.columns import COLUMNS
from kevalcli.core.result import Result
from kevalcli.store.disk import replacing

CSV = "results.csv"
PARQUET = "results.parquet"
MAX_CELL_CHARS = 32_000  # A spreadsheet's cell holds 32,767.

# Controls, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Where the decimal mark is a comma, a spreadsheet splits lines at semicolons, so a cell can also start after one.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_columns = operator.attrgetter(*COLUMNS)


def write_csv(results: Iterable[Result], path: Path) -> None:
    with replacing(path) as file:
        line = io.StringIO()
        writer = csv.writer(line, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(map(_cell, _columns(result)) for result in results)
        file.write(line.getvalue().encode())


def _cell(value: object) -> object:
    if value is None or isinstance(value, float):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, tuple):
        value = _joined(value)
    if isinstance(value, str) and value:
        text = _inert(value)
        return text if len(text) <= MAX_CELL_CHARS else text[:MAX_CELL_CHARS] + "..."
    return value


def _inert(text: str) -> str:
    """Text that neither a terminal nor a spreadsheet will act on."""
    text = _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _FORMULA.sub("'", text)


def _joined(items: tuple[str, ...]) -> str:
    return ";".join(item.replace(";", ",") for item in items)


def write_typed(results: Sequence[Result], provenance: Mapping[str, Any], path: Path) -> None:
    """Parquet, with the provenance as JSON under the metadata key `keval`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    hints = typing.get_type_hints(Result)
    columns = {}
    for name in COLUMNS:
        kind = next((kind for kind in (bool, int, float) if kind in (hints[name], *typing.get_args(hints[name]))), str)
        columns[name] = _arrow_array([getattr(result, name) for result in results], kind)
    table = pa.Table.from_arrays(
        list(columns.values()), list(columns), metadata={"keval": msgspec.json.encode(provenance)}
    )
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer)
    with replacing(path) as file:
        file.write(buffer.getvalue())


def _arrow_array(values: list[Any], kind: type) -> Any:
    """From buffers, since `pa.array` imports pandas where it is installed: a third of the time of a whole rerun."""
    import pyarrow as pa

    data: list[bytes]
    if kind is str:
        texts = [(_joined(v) if isinstance(v, tuple) else v or "").encode() for v in values]
        data = [array("i", accumulate(map(len, texts), initial=0)).tobytes(), b"".join(texts)]
    elif kind is bool:
        data = [_bitmap(values)]
    elif kind is int:
        # No true count overflows, and one row must not cost the table.
        values = [v if v is not None and -(2**63) <= v < 2**63 else None for v in values]
        data = [array("q", [v or 0 for v in values]).tobytes()]
    else:
        data = [array("d", [0.0 if v is None else v for v in values]).tobytes()]
    buffers = [pa.py_buffer(part) for part in (_bitmap([v is not None for v in values]), *data)]
    types = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    return pa.Array.from_buffers(types[kind], len(values), buffers)


def _bitmap(flags: list[Any]) -> bytes:
    """Arrow keeps the first flag in the lowest bit."""
    return int("0" + "".join(["1" if flag else "0" for flag in reversed(flags)]), 2).to_bytes(
        len(flags) // 8 + 1, "little"
    )
