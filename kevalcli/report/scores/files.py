"""Writes scores in the format that was asked for."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from kevalcli.report import output, records
from kevalcli.report.scores import tables
from kevalcli.report.scores.score import Scores
from kevalcli.store import csv_cell

_FIGURE = output.OutputKind("fast_p figure", rb".*Written by keval score")
_KINDS = {
    "json": output.OutputKind("JSON scores", rb'\{\s*"scores": \[\s*(\]|\{\s*"entrant":.*"machine_faults":)'),
    "csv": output.OutputKind("CSV scores", ",".join(tables.CSV_COLUMNS).encode()),
    "markdown": output.OutputKind("Markdown scores", rb"<!-- Written by keval score"),
    "latex": output.OutputKind("LaTeX scores", rb"% Written by keval score"),
}


def write(
    found: Scores, notes: Sequence[str], kind: str, path: Path, *, asked_for: Sequence[str], meanings: Sequence[str]
) -> list[str]:
    """Returns notes on the file itself."""
    on_the_file: list[str] = []
    with output.opened(path, _KINDS.get(kind, _FIGURE)) as file:
        if kind == "json":
            document = {**vars(found), "notes": notes}
            file.write(f"{records.to_json(document)}\n".encode())
        elif kind == "csv":
            text = io.StringIO()
            lines = (map(csv_cell, row) for row in (tables.CSV_COLUMNS, *tables.csv_rows(found)))
            csv.writer(text, lineterminator="\n").writerows(lines)
            file.write(text.getvalue().encode())
        elif kind in ("markdown", "latex"):
            render = tables.markdown if kind == "markdown" else tables.latex
            file.write(render(tables.tables(found, asked_for, meanings), notes).encode())
        else:
            from kevalcli.report.scores.figure import curves  # matplotlib takes a second to import.

            drawn, on_the_file = curves(found, kind)
            file.write(drawn)
    return on_the_file
