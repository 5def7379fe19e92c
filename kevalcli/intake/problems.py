"""Reading problems, and looking one up by the names that submissions use for it."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from kevalcli.core.errors import UsageError
from kevalcli.core.notices import Code, Notice
from kevalcli.core.sources import Problem, digest
from kevalcli.formats.records import TABLE_SUFFIXES, without_point
from kevalcli.formats.registry import problems_among
from kevalcli.formats.text import Unreadable, from_string, looks_like_path, printable, read_python
from kevalcli.intake.entry_points import NEEDS, REFERENCES, is_problem
from kevalcli.intake.fences import clean
from kevalcli.intake.naming import bare_path, level_of, number_of, parse_ids
from kevalcli.intake.problem_tables import named_apart, read_problem_table
from kevalcli.intake.walk import absolute, is_python, walk

_LOOKS_LIKE_ONE = re.compile(
    r"^(?:class[ \t]+Model\b|def[ \t]+(?:get_inputs|reference)\b|get_inputs[ \t]*=|from .* import .*\bget_inputs\b)",
    re.M,
)
_WHOLE = (re.compile(r"^def get_inputs\b", re.M), re.compile(r"^def (reference|get_init_inputs)\b", re.M))


def load_problem(problem: Path | str) -> Problem:
    """A str is source text."""
    if isinstance(problem, str) and looks_like_path(problem):
        raise UsageError(f"the problem is a str, which stands for source text. Pass Path({problem!r}) for a file.")
    if isinstance(problem, Path) and (marked := problems_among([absolute(problem)])):
        if marked[1:]:
            raise UsageError(
                f"{problem} holds {len(marked):,} problems. Give it as --problems, and choose with --only."
            )
        return marked[0]
    loaded = _read(problem)
    if not is_problem(loaded.source):
        raise UsageError(f"{'the text' if isinstance(problem, str) else problem} is not a problem. {NEEDS}")
    return loaded


def _read(problem: Path | str) -> Problem:
    try:
        if isinstance(problem, str):
            return Problem(name="problem", source=clean(from_string(problem), REFERENCES).text)
        source = clean(read_python(problem), REFERENCES).text
    except Unreadable as error:
        raise UsageError(f"the problem {'text' if isinstance(problem, str) else problem} {error}") from None
    path = absolute(problem)
    return Problem(
        name=printable(path.stem),
        source=source,
        path=printable(str(path)),
        level=level_of(path.parent.name),
        number=number_of(path.stem),
    )


def load_problems(paths: Sequence[Path], skip: Collection[Path] = ()) -> list[Problem]:
    """The problems in these files, tables and folders, sorted, each with a name of its own. `skip` is as for `walk`."""
    found: list[Problem] = []
    for path in paths:
        if path.is_dir():
            inside = _in_folder(absolute(path), skip)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            inside = problems_among([absolute(path)]) or _in_tables([absolute(path)])
        else:
            inside = [load_problem(path)]
        if not inside:
            raise UsageError(f"there is no problem in {path}. {NEEDS}")
        found += inside
    problems = list(dict.fromkeys(found))
    depth = 1
    while shared := {name for name, count in Counter(p.name for p in problems).items() if count > 1}:
        depth += 1
        problems = [replace(p, name=_tail(p, depth)) if p.name in shared else p for p in problems]
    return sorted(problems, key=problem_order)


def _in_folder(folder: Path, skip: Collection[Path]) -> list[Problem]:
    files = walk(folder, skip).files
    marked = problems_among(files)
    plain = _plain(files, beside=marked)
    if (marked or not plain) and any(path != folder and path.is_relative_to(folder) for path in skip):
        marked = problems_among(walk(folder).files)  # A benchmark keeps solutions in its problems' folders.
    # A data set from a hub is a folder of Parquet files.
    return marked + plain or _in_tables([file for file in files if file.suffix.lower() == ".parquet"])


def _plain(files: Sequence[Path], beside: Sequence[Problem]) -> list[Problem]:
    """A benchmark's checkout is full of other Python, so `beside` its problems only a whole one counts."""
    theirs = {Path(problem.path or "").parent for problem in beside}
    problems = []
    for file in files:
        if is_python(file) and theirs.isdisjoint(file.parents):
            try:
                problems.append(_read(file))
            except UsageError:
                if not beside:
                    raise
    return [p for p in problems if all(mark.search(p.source) for mark in (_WHOLE if beside else [_LOOKS_LIKE_ONE]))]


def _in_tables(tables: Sequence[Path]) -> list[Problem]:
    return list(named_apart(problem for table in tables for problem in read_problem_table(table)).values())


def _tail(problem: Problem, depth: int) -> str:
    path = Path(problem.path or "")
    parts = (
        path.with_suffix("").parts if is_python(path) else (*path.with_suffix("").parts, problem.name.split("/")[-1])
    )
    return "/".join(parts[-depth:]) if depth < len(parts) else f"{path}:{digest(problem)[:8]}"


def problem_order(problem: Problem) -> tuple[int, int, str]:
    return problem.level or 0, problem.number or 0, problem.name


class Pairing(NamedTuple):
    problem: Problem | None
    why_not: str = ""
    notices: tuple[Notice, ...] = ()

    def at_level(self, level: int | None) -> "Pairing":
        """With a warning if the submission says that it is of another level."""
        if self.problem is None or level is None or self.problem.level in (None, level):
            return self
        warning = f"it is given as level {level}, but is paired with {self.problem.name} of level {self.problem.level}"
        return self._replace(notices=tuple(dict.fromkeys((*self.notices, Notice(Code.PAIRING, warning)))))


class Catalogue:
    """The problems found. `where` names it in messages, which advise on --problems unless their reader is `remote`."""

    def __init__(self, problems: Sequence[Problem], where: str, *, remote: bool = False) -> None:
        self.problems = list(problems)
        self.where, self._remote = where, remote
        self._exact = {problem.name: problem for problem in problems}
        self._loose: dict[str, list[Problem]] = defaultdict(list)
        self._numbered: dict[int | None, list[Problem]] = defaultdict(list)
        self._hints: dict[str, str] = {}
        for problem in problems:
            aliases = problem.benchmark.aliases if problem.benchmark else ()
            for name in {_fold(name) for name in (problem.name.rpartition("/")[2], *aliases)}:
                self._loose[name].append(problem)
            self._numbered[problem.number].append(problem)

    def find(self, given: str, level: int | None = None) -> Pairing | None:
        """By a name, an id, or a name after its level: `L1/19_ReLU`, `level1/19_ReLU.py`. None if it is none such."""
        name = bare_path(given)
        if found := self.named(name, f"level{level}") or self.named(without_point(name), f"level{level}"):
            return found
        if (ids := parse_ids(without_point(name))) and len(ids.numbers) == 1:
            return self.numbered(level if ids.level is None else ids.level, ids.numbers.start)
        path = PurePosixPath(name)
        folder = re.sub(r"^[Ll](?=\d)", "level", path.parent.name)
        return None if level_of(folder) is None else self.named(path.name, folder)

    def named(self, name: str, within: str = "") -> Pairing | None:
        """None if no problem has this name. `within` is the folder around the name, which settles a shared one."""
        exact, level = self._exact.get(name) or self._exact.get(f"{within}/{name}"), level_of(within)
        matches = [exact] if exact else self._loose.get(_fold(name), [])
        if level is not None and len(matches) > 1:
            matches = [problem for problem in matches if problem.level == level]
        return self.one_of(matches, repr(name)).at_level(level) if matches else None

    def numbered(self, level: int | None, number: int) -> Pairing:
        label = f"problem {number}" if level is None else f"level {level}, problem {number}"
        candidates = self._numbered.get(number, [])
        if matches := [problem for problem in candidates if level in (None, problem.level)]:
            return self.one_of(matches, label)
        if len(candidates) == 1 and all(problem.level is None for problem in self.problems):
            warning = f"paired with {candidates[0].name} by its number alone, as {self.where} has no level folders"
            return Pairing(candidates[0], notices=(Notice(Code.PAIRING, warning),))
        advice = "" if self._remote else " Point --problems at KernelBench/."
        return Pairing(None, f"no problem to pair it with: {self.where} has no {label}.{advice}")

    def one_of(self, matches: list[Problem], label: str) -> Pairing:
        if len(matches) == 1:
            return Pairing(matches[0])
        names = ", ".join(problem.name for problem in matches[:4])
        advice = "" if self._remote else ", or narrow --problems"
        return Pairing(None, f"{label} fits several problems ({names}). Give its level or set{advice}.")

    def hint(self, *names: str) -> str:
        """A sentence that suggests the nearest problem, or nothing."""
        for name in names:
            if name not in self._hints:
                ids = parse_ids(name)
                by_id = self.numbered(ids.level, ids.numbers.start).problem if ids else None
                nearest = [by_id.name] if by_id else difflib.get_close_matches(name[:200], self._exact, n=1, cutoff=0.5)
                self._hints[name] = f" Did you mean {nearest[0]!r}?" if nearest else ""
            if self._hints[name]:
                return self._hints[name]
        return ""


def _fold(name: str) -> str:
    """macOS stores accents decomposed, and it and Windows ignore case."""
    return unicodedata.normalize("NFC", name).casefold()
