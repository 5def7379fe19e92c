"""Tables of sources: one submission a row."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code, Notice
from kevalcli.core.sources import Problem, Submission
from kevalcli.formats.records import TABLE_SUFFIXES, Record, code, integer, label, read_records
from kevalcli.formats.solutions import is_solution
from kevalcli.formats.text import printable
from kevalcli.intake.layouts import Layout
from kevalcli.intake.naming import bare_path
from kevalcli.intake.problem_tables import problem_of
from kevalcli.intake.problems import Catalogue, Pairing
from kevalcli.intake.submissions import with_text

_COLUMNS = ("problem", "kernel_code", "reference_code", "entrant", "sample", "level", "problem_id")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir() and not is_solution(path)


class Table:
    """A row that makes no sense becomes a rejected submission; a table without the columns is a UsageError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._records = list(read_records(path, _COLUMNS))
        self._columns = frozenset[str]().union(*(record.columns for record in self._records))
        if self._records and _holds_whole_columns(self._records[0]):
            raise UsageError(f'{path} holds columns, not rows. With pandas, save it by to_json(orient="records").')
        if self._records and not self._columns:
            why = f"{self._records[0].place} {self._records[0].error}"
            raise UsageError(f"{path} is not a table of sources: {why}. Each line should be one JSON object.")
        self._require("kernel_code")
        self.carries_problems = "reference_code" in self._columns

    def problems(self) -> Iterator[Problem]:
        """Those in its `reference_code` column."""
        for record in self._records if self.carries_problems else ():
            with suppress(ValueError):  # The row says why.
                yield problem_of(record.values, "reference_code")

    def submissions(
        self, origin: str, entrant: str, layout: Layout, carried: Mapping[Problem, Problem] | None
    ) -> Iterator[Submission]:
        """`carried` has the final form of each of its `problems`, or is None where the column must not be used."""
        if not (layout.forced or "problem_id" in self._columns or (self.carries_problems and carried is not None)):
            self._require("problem")
        entrant = entrant or origin.removesuffix(self._path.suffix)
        path = printable(str(self._path))
        blank = Submission(name="", source="", problem=layout.forced, path=path, entrant=entrant, origin=origin)
        return _named([_submission(record, blank, layout, carried) for record in self._records])

    def _require(self, name: str) -> None:
        if self._records and name not in self._columns:
            nearest = difflib.get_close_matches(name, self._columns - {"reference_code"}, n=1, cutoff=0.4)
            advice = f"Rename {nearest[0]!r}?" if nearest else f"It has {sorted(self._columns)[:20]}."
            raise UsageError(f"{self._path} has no column {name!r}. {advice}")


def _holds_whole_columns(record: Record) -> bool:
    return "kernel_code" in record.values and all(isinstance(value, dict | list) for value in record.values.values())


def _submission(
    record: Record, blank: Submission, layout: Layout, carried: Mapping[Problem, Problem] | None
) -> Submission:
    blank, values = replace(blank, name=record.place.replace(" ", "_")), record.values
    if record.error:
        return replace(blank, rejected=f"{record.place} {record.error}")
    try:
        blank = replace(blank, entrant=label(values, "entrant") or blank.entrant)
        if layout.forced:
            pairing = Pairing(layout.forced)
        elif carried is not None and code(values, "reference_code"):
            pairing = Pairing(carried[problem_of(values, "reference_code")])
        else:
            given = label(values, "problem") or label(values, "problem_id")
            pairing = _pair(given, integer(values, "level"), layout.catalogue)
        blank = replace(blank, problem=pairing.problem, notices=pairing.notices, rejected=pairing.why_not)
        blank = replace(blank, sample=integer(values, "sample"))
        row = with_text(blank, code(values, "kernel_code"))
    except ValueError as error:
        return replace(blank, rejected=f"{record.place}: {error}")
    return replace(row, rejected=f"{record.place}: {row.rejected}") if row.rejected else row


def _pair(given: str, level: int | None, catalogue: Catalogue) -> Pairing:
    if not given:
        return Pairing(None, "it names no problem")
    path = PurePosixPath(bare_path(given))
    if found := catalogue.find(given, level) or catalogue.named(path.name, path.parent.name):
        return found.at_level(level)
    hint = catalogue.hint(str(path))
    return Pairing(None, f"no problem to pair it with: {catalogue.where} has none named {given!r}.{hint}")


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
