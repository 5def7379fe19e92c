"""From the PATHs of a command to its submissions and its problem set."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.intake.companions import SUFFIXES, Neighbours
from kevalcli.intake.layouts import Layout
from kevalcli.intake.packages import Packages
from kevalcli.intake.paths import entrants_of, origins
from kevalcli.intake.problems import Catalogue, load_problem, load_problems, problem_order
from kevalcli.intake.records import TABLE_SUFFIXES
from kevalcli.intake.selection import select_problems, select_submissions
from kevalcli.intake.shards import take_shard
from kevalcli.intake.siblings import Siblings
from kevalcli.intake.submissions import with_file
from kevalcli.intake.tables import read_table
from kevalcli.intake.text import printable
from kevalcli.intake.walk import absolute, files_around, is_python, walk

_OTHER_FORMATS = SUFFIXES | {".csv", ".tsv", ".xlsx", ".zip", ".tar", ".gz", ".zst", ".ipynb", ".yaml", ".yml"}


class Found(NamedTuple):
    submissions: list[Submission]
    """Sorted by problem."""
    problems: list[Problem]
    """What scores count against: the problem set after the filters, whatever the shard."""
    notes: list[str]
    """For the user to see once."""
    paths: list[Path]
    """The PATHs, without any `NAME=`."""


def discover(arguments: Sequence[Path], settings: Settings, *, need_problems: bool = True) -> Found:
    """Without `need_problems`, as for compiling only, a file that pairs with none gets an empty one."""
    entrants = entrants_of(arguments)
    paths = list(entrants)
    optional = not need_problems and settings.problem is None and settings.problems == Settings().problems
    catalogue = Catalogue([], "") if optional and not os.path.exists(settings.problems) else _catalogue(settings, paths)
    _check_per_problem(catalogue, settings)
    problems = select_problems(catalogue, settings) if catalogue.problems else []
    notes: list[str] = []
    submissions = list(_read(entrants, catalogue, settings, notes))
    if not need_problems:
        blank = Problem(name="", source="")
        submissions = [replace(s, problem=blank, rejected="") if s.source and not s.problem else s for s in submissions]
    if not submissions:
        folders = "A folder is searched for .py files; a table must be given as a path of its own."
        raise UsageError(
            f"no submission found in {', '.join(map(str, paths)) or 'an empty list of paths'}. "
            + (folders if any(path.is_dir() for path in paths) else "Give a folder, a file or a table with rows.")
            + "".join(f" Note: {note}." for note in notes[:3])
        )
    if (settings.levels or settings.only) and (unpaired := sum(s.problem is None for s in submissions)):
        notes.append(f"the filters also leave out the files that pair with no problem: {unpaired:,}")
    submissions = sorted(select_submissions(submissions, problems, settings), key=_order)
    notes += _shared_slots(submissions) if need_problems and settings.problem is None else []
    if settings.shard:
        total, submissions = len(submissions), take_shard(submissions, settings.shard)
        notes.append(f"shard {settings.shard} holds {len(submissions):,} of {total:,} submissions")
    return Found(submissions, problems, notes, paths)


def _catalogue(settings: Settings, submissions: Sequence[Path]) -> Catalogue:
    if settings.problem is not None:
        path = Path(settings.problem)
        if path.is_dir():
            raise UsageError(f"--problem takes one file, and {path} is a folder. Use --problems for a folder.")
        return Catalogue([load_problem(path)], printable(path.name))
    path = Path(settings.problems)
    if not os.path.exists(path):
        raise UsageError(f"the problems folder {path} does not exist. Give --problems DIR, or --problem FILE.")
    # Submissions often carry a copy of Model, and may lie under the problems folder.
    problems = load_problems([path], skip=set(map(absolute, submissions)))
    # Only the last part goes into reasons, which must not depend on where the project lies.
    return Catalogue(problems, printable(absolute(path).name))


def _check_per_problem(catalogue: Catalogue, settings: Settings) -> None:
    unknown = settings.per_problem.keys() - {problem.name for problem in catalogue.problems}
    if unknown and settings.problem is not None:
        # A project's config also speaks of the problems that --problem leaves out.
        with suppress(UsageError):
            unknown -= {problem.name for problem in load_problems([Path(settings.problems)])}
    if unknown:
        name = min(unknown)
        raise UsageError(f"per_problem: {catalogue.where} has no problem named {name!r}.{catalogue.hint(name)}")


def _read(
    entrants: dict[Path, str], catalogue: Catalogue, settings: Settings, notes: list[str]
) -> Iterator[Submission]:
    layout = Layout(catalogue, catalogue.problems[0] if settings.problem is not None else None)
    # A folder sorts before what is in it, so overlapping PATHs give the same names in any order.
    roots = dict(sorted((absolute(path), entrant) for path, entrant in entrants.items()))
    homes = {root: root if _is_table(root) else layout.home_of(root) for root in roots}
    names = origins(set(homes.values()))
    problems = {absolute(Path(path)) for path in (settings.problems, settings.problem) if path}
    hidden = problems | {Path(p.path) for p in catalogue.problems if p.path} | {absolute(Path(settings.out))}
    packages = Packages(settings.packages, hidden)
    siblings = Siblings(layout.role_of, hidden, packages.folders)
    tables: list[Submission] = []
    read: dict[Path, Submission] = {}
    around: dict[Path, Neighbours] = {}
    for root, home in homes.items():
        if _is_table(root):
            tables += read_table(root, names[home], roots[root], catalogue, layout.forced)
            continue
        if root.is_dir():
            listing = walk(root, problems | set(packages.folders.values()))
            notes += listing.notes
            files, neighbours = [file for file in listing.files if is_python(file)], Neighbours(listing.files)
            if not files and root.suffix.lower() in TABLE_SUFFIXES:
                notes.append(f"{root} is a folder, not a table; give the files in it as paths")
            elif not files and len(roots) > 1:
                notes.append(f"{root} holds no .py file")
        elif root.suffix.lower() in _OTHER_FORMATS:
            raise UsageError(f"{root} is not a submission. Give a folder, a .py file, or a JSONL or Parquet table.")
        else:
            if root.parent not in around:
                around[root.parent] = Neighbours(files_around(root))
            files, neighbours = [root], around[root.parent]
        for file in files:
            if file not in read:
                blank = layout.place(file, home, names[home], alone=file == root)
                read[file] = with_file(replace(blank, entrant=roots[root] or blank.entrant), file, neighbours, siblings)
    if helpers := [read.pop(file).name for file in sorted(siblings.helpers & read.keys())]:
        listed = ", ".join(helpers[:3]) + ", ..." * (len(helpers) > 3)
        notes.append(f"files that a submission imports are part of it, and get no row: {listed}")
    return map(packages.add_to, (*tables, *read.values()))


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def _order(submission: Submission) -> tuple[bool, tuple[int, int, str], str, int, str]:
    problem = problem_order(submission.problem) if submission.problem else (0, 0, "")
    return submission.problem is None, problem, submission.origin, submission.sample or 0, submission.name


def _shared_slots(submissions: list[Submission]) -> list[str]:
    """Several run folders under one PATH become one entrant, which is rarely what was meant."""
    first: dict[tuple[str, str, int], Submission] = {}
    for s in submissions:
        if s.problem and (other := first.setdefault((s.problem.name, s.entrant, s.sample or 0), s)) is not s:
            return [
                f"{other.name} and {s.name} are both sample {s.sample or 0} of entrant {s.entrant!r} for "
                f"{s.problem.name}; number them apart, or give each entrant a path of its own"
            ]
    return []
