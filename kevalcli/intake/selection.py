"""The filters `levels`, `only`, `entrants` and `per_problem`. One that matches nothing is a mistake, and is named."""

import difflib
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from kevalcli.core.errors import UsageError
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission
from kevalcli.intake.naming import parse_ids
from kevalcli.intake.problems import Catalogue, load_problems


def check_per_problem(catalogue: Catalogue, settings: Settings) -> None:
    """A misspelt name would leave its problem without its tolerance or its secret workloads."""
    unknown = settings.per_problem.keys() - {problem.name for problem in catalogue.problems}
    if unknown and settings.problem:
        with suppress(UsageError):  # a project's config also speaks of its other problems
            unknown -= {problem.name for problem in load_problems([Path(settings.problems)])}
    if unknown:
        name = min(unknown)
        raise UsageError(f"per_problem: {catalogue.where} has no problem named {name!r}.{catalogue.hint(name)}")


def select_problems(catalogue: Catalogue, settings: Settings) -> list[Problem]:
    problems = catalogue.problems
    levels = sorted({problem.level for problem in problems if problem.level is not None})
    for level in settings.levels:
        if level not in levels:
            has = f"Its levels are {', '.join(map(str, levels))}." if levels else "It has no level<N> folders."
            raise UsageError(f"levels: {catalogue.where} has no level {level}. {has}")
    for pattern in settings.only:
        if not any(_matches(pattern, problem) for problem in problems):
            raise UsageError(f"only: {pattern!r} matches no problem in {catalogue.where}.{catalogue.hint(pattern)}")
    chosen = [
        problem
        for problem in problems
        if (not settings.levels or problem.level in settings.levels)
        and (not settings.only or any(_matches(pattern, problem) for pattern in settings.only))
    ]
    if not chosen:
        raise UsageError(
            f"no problem is both in levels {settings.levels} and in only {settings.only}. Drop one filter."
        )
    return chosen


def _matches(pattern: str, problem: Problem) -> bool:
    return names_problem(pattern, problem.name, problem.level, problem.number)


def names_problem(pattern: str, name: str, level: int | None, number: int | None) -> bool:
    """Whether a value of `only` stands for this problem."""
    if (ids := parse_ids(pattern)) and number is not None and number in ids.numbers:
        return ids.level in (None, level)
    bare = name.rpartition("/")[2]
    with_level = (f"L{level}/{name}", f"L{level}/{bare}", f"level{level}/{bare}")
    names = (name, *(with_level if "/" in pattern and level is not None else ()))
    return any(is_like(candidate, pattern.removesuffix(".py")) for candidate in names)


def is_like(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name.casefold(), pattern.casefold())


def select_submissions(submissions: list[Submission], problems: list[Problem], settings: Settings) -> list[Submission]:
    entrants = sorted({submission.entrant for submission in submissions})
    for pattern in settings.entrants:
        if not any(is_like(entrant, pattern) for entrant in entrants):
            nearest = difflib.get_close_matches(pattern, entrants, n=1)
            known = ", ".join(entrants[:8]) + ", ..." * (len(entrants) > 8)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The entrants are: {known}"
            raise UsageError(f"entrants: {pattern!r} matches no entrant. {hint}")
    if settings.entrants:
        wanted = {entrant for entrant in entrants if any(is_like(entrant, pattern) for pattern in settings.entrants)}
        submissions = [submission for submission in submissions if submission.entrant in wanted]
    if settings.levels or settings.only:
        names = {problem.name for problem in problems}
        submissions = [s for s in submissions if s.problem and s.problem.name in names]
    if not submissions:
        filters = [f"{name} {value}" for name in ("levels", "only", "entrants") if (value := getattr(settings, name))]
        raise UsageError(f"no submission is left after the filters: {', '.join(filters)}")
    return submissions
