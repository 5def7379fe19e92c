"""From the PATHs of a command to its submissions and its problem set."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.formats.text import printable
from kevalcli.intake.layouts import Layout
from kevalcli.intake.paths import entrants_of, origins
from kevalcli.intake.precision import with_stated_precision
from kevalcli.intake.problem_tables import named_apart
from kevalcli.intake.problems import Catalogue, load_problem, load_problems, problem_order
from kevalcli.intake.search import Search
from kevalcli.intake.selection import check_per_problem, select_problems, select_submissions
from kevalcli.intake.shards import take_shard
from kevalcli.intake.tables import Table, is_table
from kevalcli.intake.walk import absolute


class Found(NamedTuple):
    submissions: list[Submission]
    """Sorted by problem."""
    problems: list[Problem]
    """The problem set, which scores count against: the catalogue after the filters, whatever the shard."""
    notes: list[str]
    """For the user to see once."""
    paths: list[Path]
    """The PATHs, without any `NAME=`."""
    settings: Settings
    """The settings to judge them under: those given, with the precision that their run folders state."""


def discover(arguments: Sequence[Path], settings: Settings, *, need_problems: bool = True) -> Found:
    """Without `need_problems`, as for compiling only, a file that pairs with none gets an empty one."""
    entrants = entrants_of(arguments)
    paths = list(entrants)
    submissions, catalogue, notes = _read(entrants, settings, need_problems)
    check_per_problem(catalogue, settings)
    problems = select_problems(catalogue, settings) if catalogue.problems else []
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
    if need_problems:
        settings, stated = with_stated_precision(submissions, settings)
        notes += stated + (_shared_slots(submissions) if settings.problem is None else [])
    if settings.shard:
        total, submissions = len(submissions), take_shard(submissions, settings.shard)
        notes.append(f"shard {settings.shard} holds {len(submissions):,} of {total:,} submissions")
    return Found(submissions, problems, notes, paths, settings)


def _read(
    entrants: dict[Path, str], settings: Settings, need_problems: bool
) -> tuple[list[Submission], Catalogue, list[str]]:
    """Every submission in the PATHs, the problem set, and notes."""
    # A folder sorts before what is in it, so overlapping PATHs give the same names in any order.
    roots = dict(sorted((absolute(path), entrant) for path, entrant in entrants.items()))
    tables = {root: Table(root) for root in roots if is_table(root)}
    carrying = any(table.carries_problems for table in tables.values())
    chosen = settings.problem is not None or settings.problems != Settings().problems
    optional = not chosen and (carrying or not need_problems) and not os.path.exists(settings.problems)
    catalogue = Catalogue([], Settings().problems) if optional else _catalogue(settings, list(roots))
    # A problem is trusted code, so no table overrules the problems that the user named.
    carried = None if chosen else _carried(tables.values(), catalogue)

    layout = Layout(catalogue, catalogue.problems[0] if settings.problem is not None else None)
    homes = {root: root if root in tables else layout.home_of(root) for root in roots}
    names = origins(set(homes.values()))
    search, rows = Search(layout, settings), list[Submission]()
    for root, home in homes.items():
        if root in tables:
            rows += tables[root].submissions(names[home], roots[root], layout, carried)
        else:
            search.add(root, home, names[home], roots[root])
    submissions = [search.packages.add_to(submission) for submission in (*rows, *search.submissions())]

    if carried:
        own = set(carried.values())
        others = catalogue.problems if any(s.problem and s.problem not in own for s in submissions) else []
        catalogue = Catalogue(sorted({*own, *others}, key=problem_order), "the column reference_code")
        search.notes.append("the column reference_code gives the problems, which run unconfined, as your own code")
    elif carrying and chosen:
        search.notes.append(f"the column reference_code is not used, as the problems come from {catalogue.where}")
    return submissions, catalogue, search.notes


def _carried(tables: Iterable[Table], catalogue: Catalogue) -> dict[Problem, Problem]:
    """What stands for each problem that the tables carry: its copy in the catalogue, or itself under a free name."""
    copies = {(problem.name, problem.source): problem for problem in catalogue.problems}
    carried = dict.fromkeys(problem for table in tables for problem in table.problems())
    known = {problem: copy for problem in carried if (copy := copies.get((problem.name, problem.source)))}
    return known | named_apart((p for p in carried if p not in known), taken=(name for name, _ in copies))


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


def _order(submission: Submission) -> tuple[bool, tuple[int, int, str], str, int, str]:
    problem = problem_order(submission.problem) if submission.problem else (0, 0, "")
    return submission.problem is None, problem, submission.origin, submission.sample or 0, submission.name


def _shared_slots(submissions: list[Submission]) -> list[str]:
    """Several run folders under one PATH are recorded as one entrant, which is rarely what was meant."""
    first: dict[tuple[str, str, int], Submission] = {}
    for s in submissions:
        if (
            s.problem
            and not s.solution
            and (other := first.setdefault((s.problem.name, s.entrant, s.sample or 0), s)) is not s
        ):
            return [
                f"{other.name} and {s.name} are both sample {s.sample or 0} of entrant {s.entrant!r} for "
                f"{s.problem.name}. Scores take each folder for an entrant; within one folder, number the samples apart"
            ]
    return []
