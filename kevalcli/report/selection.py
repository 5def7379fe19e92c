"""Which of the runs' files compete, on which problems, and under which entrant's name. No row is read for this."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from kevalcli.core.errors import UsageError
from kevalcli.formats.robust_kbench import BACKWARD
from kevalcli.intake import is_like, names_problem
from kevalcli.intake.naming import level_of
from kevalcli.report import units
from kevalcli.report.scores.scored_row import ProblemKey
from kevalcli.report.text import one_line
from kevalcli.store import Entry, Run
from kevalcli.store.manifest import ProblemInfo


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The flags that `score`, `report` and `export` share."""

    group_by: str | None = None
    """entrant, folder or run. With None, an entrant is split by folder where it holds rival files."""
    names: Sequence[str] = ()
    """Each is NAME=GLOB."""
    entrants: Sequence[str] = ()
    levels: Sequence[int] = ()
    only: Sequence[str] = ()
    attempted: bool = False


@dataclass(slots=True)
class File:
    """One submission of one run."""

    run_index: int
    entry: Entry
    entrant: str

    @property
    def problem(self) -> ProblemKey:
        return self.entry.level, self.entry.problem

    @property
    def score_key(self) -> tuple[str, ProblemKey, int]:
        """Files that have the same key are rivals for one place in the scores."""
        return self.entrant, self.problem, self.entry.sample or 0


@dataclass(frozen=True)
class Chosen:
    files: list[File]
    problems: set[ProblemKey]
    split: list[str]
    """The entrants that were split by folder without being asked to."""


def choose(runs: Sequence[Run], selection: Selection) -> Chosen:
    files = [File(index, e, e.entrant) for index, run in enumerate(runs) for e in run.manifest.submissions]
    split = _group(files, runs, selection.group_by)
    _rename(files, selection.names)
    before = [file.entrant for file in files]
    _tell_runs_apart(files, runs)
    if selection.entrants:
        wanted = _matching("--entrant", {*split, *before, *(file.entrant for file in files)}, selection.entrants)
        whole = wanted.intersection(split)
        files = [
            file
            for file, name in zip(files, before, strict=True)
            if name in wanted or file.entrant in wanted or file.entry.entrant in whole
        ]
    problems = _problems(runs, selection)
    if selection.levels or selection.only:
        files = [file for file in files if file.problem in problems]
        if not files:
            raise UsageError("no submission is left after the filters. Drop one of --entrant, --level and --only.")
    if selection.attempted:
        problems &= {file.problem for file in files}
    return Chosen(files, problems, split)


def one_entrant(flag: str, chosen: Chosen, pattern: str) -> str:
    found = _matching(flag, {file.entrant for file in chosen.files}, [pattern])
    if len(found) > 1 and pattern not in found:
        raise UsageError(
            f"{flag} takes one entrant, and {pattern!r} is like {one_line(units.first_few(sorted(found)))}."
        )
    return pattern if pattern in found else found.pop()


def are_shards(runs: Sequence[Run]) -> bool:
    return all(run.settings.shard for run in runs)


def run_names(runs: Sequence[Run]) -> list[str]:
    """Each run's folder, with as much of its path as tells them apart."""
    paths = [run.path.resolve() for run in runs]
    uses = Counter(path.name for path in paths)
    root = os.path.commonpath(paths)
    return [path.name if uses[path.name] == 1 else str(path.relative_to(root)) for path in paths]


def _group(files: Sequence[File], runs: Sequence[Run], group_by: str | None) -> list[str]:
    """Sets each file's entrant, and returns those that had to be split."""
    if group_by == "run":
        names = run_names(runs)
        for file in files:
            file.entrant = names[file.run_index]
    elif group_by == "folder":
        for file, folder in zip(files, _folders(files, runs), strict=True):
            file.entrant = folder
    elif group_by is None:
        return _split_rivals(files, runs)
    return []


def _split_rivals(files: Sequence[File], runs: Sequence[Run]) -> list[str]:
    """Two models' folders under one PATH have one entrant's name, and only one file of each pair could count."""
    uses = Counter(file.score_key for file in files)
    ambiguous = {entrant for (entrant, problem, _), number in uses.items() if number > 1 and problem[1]}
    split = []
    for entrant in sorted(ambiguous):
        own = [file for file in files if file.entrant == entrant and file.entry.problem]
        folders = _folders(own, runs)
        homes = Counter(
            score_key for score_key, _ in {(file.score_key, folder) for file, folder in zip(own, folders, strict=True)}
        )
        if max(homes.values()) > 1:
            split.append(entrant)
            for file, folder in zip(own, folders, strict=True):
                file.entrant = entrant if folder == entrant else f"{entrant}/{folder}"
    return split


def _folders(files: Sequence[File], runs: Sequence[Run]) -> list[str]:
    """For each file, the first folder in which the files of its PATH differ, or else that PATH's name.

    Folders that name a level or the file's problem are passed over.
    """
    paths = []
    spellings = {problem.name: _folder_names(problem) for run in runs for problem in run.problems}
    by_origin: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for entry in (file.entry for file in files):
        passed = spellings.get(entry.problem, ())
        paths.append(tuple(p for p in entry.name.split("/")[:-1] if p.casefold() not in passed and level_of(p) is None))
        if entry.problem:
            by_origin[entry.origin].add(paths[-1])
    depths = {origin: _shared_depth(found) for origin, found in by_origin.items()}
    return [
        next(iter(path[depths.get(file.entry.origin, 0) :]), file.entry.origin or file.entrant)
        for file, path in zip(files, paths, strict=True)
    ]


def _folder_names(problem: ProblemInfo) -> set[str]:
    """What the folders that stand for a problem can be called, in lower case."""
    names = problem.name.split("/")
    if benchmark := problem.benchmark:
        names += benchmark.aliases
        if benchmark.format == "robust-kbench":
            names += [benchmark.name.removesuffix(BACKWARD), "forward", "backward"]
    return {name.casefold() for name in names}


def _shared_depth(paths: Iterable[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _rename(files: Sequence[File], names: Sequence[str]) -> None:
    entrants = {file.entrant for file in files}
    renamed: dict[str, str] = {}
    for given in names:
        name, _, pattern = given.partition("=")
        if not name or not pattern:
            raise UsageError(f"--name takes NAME=GLOB, such as 'Model A=model_a_*', and not {given!r}.")
        renamed |= dict.fromkeys(_matching("--name", entrants, [pattern]), name)
    for file in files:
        file.entrant = renamed.get(file.entrant, file.entrant)


def _tell_runs_apart(files: Sequence[File], runs: Sequence[Run]) -> None:
    """Runs that share an entrant are its shards or levels, unless both hold the same attempt: then each competes."""
    shards, names = are_shards(runs), run_names(runs)
    # Files that share a sample number can lie in different shards.
    held = {
        (file.run_index, file.score_key, file.entry.name if shards or not file.entry.problem else "") for file in files
    }
    uses = Counter((score_key, name) for _, score_key, name in held)
    repeated = {score_key[0] for (score_key, _), number in uses.items() if number > 1}
    for file in files:
        if file.entrant in repeated:
            file.entrant = f"{file.entrant} ({names[file.run_index]})"


def _matching(flag: str, entrants: Iterable[str], patterns: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        if not (like := {name for name in entrants if is_like(name, pattern)}):
            choices = one_line(", ".join(sorted(entrants)))
            raise UsageError(f"{flag}: no entrant is called {pattern!r}. These rows have: {choices}")
        found |= like
    return found


def _problems(runs: Sequence[Run], selection: Selection) -> set[ProblemKey]:
    known = {(p.level, p.name): p for run in runs for p in run.problems}
    levels = sorted({level for level, _ in known if level is not None})
    for level in selection.levels:
        if level not in levels:
            raise UsageError(f"--level: no problem has level {level}. Levels: {', '.join(map(str, levels)) or 'none'}")
    named: set[ProblemKey] = set()
    for pattern in selection.only:
        like = {key for key, p in known.items() if names_problem(pattern, p.name, p.level, p.number)}
        if not like:
            choices = one_line(units.first_few([name for _, name in known]))
            raise UsageError(f"--only: no problem is called {pattern!r}. The problems are: {choices}")
        named |= like
    return {key for key in (named or known) if not selection.levels or key[0] in selection.levels}
