"""Tables of sources: one submission a row."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code, Notice
from kevalcli.core.sources import Problem, Submission
from kevalcli.intake.naming import parse_ids
from kevalcli.intake.problems import Catalogue, Pairing
from kevalcli.intake.records import Record, read_records
from kevalcli.intake.submissions import with_text
from kevalcli.intake.text import printable


def read_table(path: Path, origin: str, entrant: str, catalogue: Catalogue, forced: Problem | None) -> list[Submission]:
    """A row that makes no sense becomes a rejected submission; a table without the columns is a UsageError."""
    entrant = entrant or origin.removesuffix(path.suffix)
    columns: set[str] = set()
    rows: list[Submission] = []
    for record in read_records(path):
        if not rows and _holds_whole_columns(record):
            raise UsageError(f'{path} holds columns, not rows. With pandas, save it by to_json(orient="records").')
        columns |= record.columns
        rows.append(replace(_submission(record, origin, entrant, catalogue, forced), path=printable(str(path))))
    if rows and not columns:
        raise UsageError(f"{path} is not a table of sources: {rows[0].rejected}. Each line should be one JSON object.")
    for name in ("kernel_code",) if forced else ("kernel_code", "problem"):
        if rows and name not in columns:
            nearest = difflib.get_close_matches(name, columns, n=1, cutoff=0.4)
            advice = f"Rename {nearest[0]!r}?" if nearest else f"It has {sorted(columns)[:20]}."
            raise UsageError(f"{path} has no column {name!r}. {advice}")
    return list(_named(rows))


def _holds_whole_columns(record: Record) -> bool:
    return "kernel_code" in record.values and all(isinstance(value, dict | list) for value in record.values.values())


def _submission(record: Record, origin: str, entrant: str, catalogue: Catalogue, forced: Problem | None) -> Submission:
    blank = Submission(name=record.place.replace(" ", "_"), source="", problem=forced, entrant=entrant, origin=origin)
    if record.error:
        return replace(blank, rejected=f"{record.place} {record.error}")
    values = record.values
    try:
        blank = replace(blank, entrant=_label(values, "entrant") or entrant)
        pairing = Pairing(forced) if forced else _pair(_label(values, "problem"), _integer(values, "level"), catalogue)
        blank = replace(blank, problem=pairing.problem, notices=pairing.notices, rejected=pairing.why_not)
        blank = replace(blank, sample=_integer(values, "sample"))
        code = values.get("kernel_code")
        if not isinstance(code, str | None):
            raise ValueError(f"kernel_code should be text, not {type(code).__name__}")
    except ValueError as error:
        return replace(blank, rejected=f"{record.place}: {error}")
    row = with_text(blank, code or "")
    return replace(row, rejected=f"{record.place}: {row.rejected}") if row.rejected else row


def _label(values: dict[str, Any], column: str) -> str:
    value = values.get(column)
    if isinstance(value, float):  # pandas turns a column of integers with a gap into floats, and a gap into NaN.
        value = None if value != value else int(value) if value.is_integer() else value
    if isinstance(value, bool | list | dict):
        raise ValueError(f"{column} should be text or a number, not {type(value).__name__}")
    text = "" if value is None else str(value).strip().encode(errors="backslashreplace").decode()
    if len(text) > 255 or "\n" in text:
        raise ValueError(f"{column} should be one line of at most 255 characters")
    return text


def _integer(values: dict[str, Any], column: str) -> int | None:
    text = _label(values, column)
    if not text:
        return None
    if match := re.fullmatch(rf"(?:{column}[ _-]?|{column[0]})?([0-9]{{1,9}})(?:\.0+)?", text, re.IGNORECASE):
        return int(match[1])
    raise ValueError(f"{column} should be a whole number from 0, not {text!r}")


def _pair(label: str, level: int | None, catalogue: Catalogue) -> Pairing:
    if not label:
        return Pairing(None, "it names no problem")
    name = label.replace("\\", "/").removesuffix(".py")
    if found := catalogue.named(name, f"level{level}"):
        return found
    if (ids := parse_ids(name)) and len(ids.numbers) == 1:
        return catalogue.numbered(level if ids.level is None else ids.level, ids.numbers.start).claiming(level)
    path = PurePosixPath(name)
    why_not = f"no problem to pair it with: {catalogue.where} has none named {label!r}.{catalogue.hint(name)}"
    return (catalogue.named(path.name, path.parent.name) or Pairing(None, why_not)).claiming(level)


def _named(rows: list[Submission]) -> Iterator[Submission]:
    """Name rows by what they are and not by their line, so that a table can grow anywhere and still resume."""
    taken = {(row.problem, row.entrant, row.sample) for row in rows}
    counters: dict[tuple[Problem, str], Iterator[int]] = defaultdict(count)
    seen: Counter[str] = Counter()
    for row in rows:
        if row.problem is None:
            yield row
            continue
        sample = row.sample
        if sample is None:
            sample = next(n for n in counters[row.problem, row.entrant] if (row.problem, row.entrant, n) not in taken)
        name, notices = f"{row.problem.name}/{row.entrant}/{sample}", row.notices
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name}#{seen[name]}"
            notices += (Notice(Code.PAIRING, "an earlier row of the table has the same problem, entrant and sample"),)
        yield replace(row, name=name, sample=sample, notices=notices)
