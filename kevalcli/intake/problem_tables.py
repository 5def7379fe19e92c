"""Problems that come as rows: a table of problems, or the `reference_code` column of a table of submissions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.sources import Problem, digest
from kevalcli.formats.records import code, integer, label, read_records, without_point
from kevalcli.formats.text import Unreadable, from_string, printable
from kevalcli.intake.entry_points import NEEDS, REFERENCES, is_problem
from kevalcli.intake.fences import clean
from kevalcli.intake.naming import number_of, parse_ids

_SOURCE_COLUMNS = ("reference_code", "code")
_COLUMNS = (*_SOURCE_COLUMNS, "problem", "name", "level", "problem_id")


def read_problem_table(path: Path) -> Iterator[Problem]:
    """KernelBench publishes its problems with the columns `code`, `level`, `name` and `problem_id`."""
    for record in read_records(path, _COLUMNS):
        if record.error:
            raise UsageError(f"{path}: {record.place} {record.error}.")
        column = next((name for name in _SOURCE_COLUMNS if name in record.values), None)
        if column is None:
            raise UsageError(f"{path} has no column 'reference_code' or 'code'. It has {sorted(record.columns)[:20]}.")
        try:
            yield replace(problem_of(record.values, column), path=printable(str(path)))
        except ValueError as error:
            raise UsageError(f"{path}, {record.place}: {error}") from None


def problem_of(values: dict[str, Any], column: str) -> Problem:
    """The problem of one row, whose source is in `column`. Raises ValueError."""
    try:
        source = clean(from_string(code(values, column)), REFERENCES).text
    except Unreadable as error:
        raise ValueError(f"{column} {error}") from None
    if not is_problem(source):
        raise ValueError(f"{column} is not a problem. {NEEDS}")
    name = (label(values, "problem") or label(values, "name")).removesuffix(".py")
    level, number = integer(values, "level"), integer(values, "problem_id")
    if (ids := parse_ids(without_point(name))) and len(ids.numbers) == 1:
        level, number = level if ids.level is None else ids.level, ids.numbers.start
    return Problem(
        name=name or f"problem_{_hash(source) if number is None else number}",
        source=source,
        level=level,
        number=number_of(name) if number is None else number,
    )


def named_apart(problems: Iterable[Problem], taken: Iterable[str] = ()) -> dict[Problem, Problem]:
    """Each problem under a name of its own. Those that share one get their level, or else a hash of their source."""
    named, reserved = {problem: problem for problem in problems}, list(taken)

    def shared() -> list[Problem]:
        counts = Counter([*reserved, *(problem.name for problem in named.values())])
        return [original for original, problem in named.items() if counts[problem.name] > 1]

    named |= {p: replace(p, name=f"level{p.level}/{p.name}") for p in shared() if p.level is not None}
    named |= {p: replace(p, name=f"{named[p].name}_{_hash(p.source)}") for p in shared()}
    return named


def _hash(source: str) -> str:
    return digest(source)[:8]
