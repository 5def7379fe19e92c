"""The names by which a problem and a submission offer their code: a class, or a plain function."""

import functools
import re

from kevalcli.core.sources import Problem
from kevalcli.core.syntax import analyse
from kevalcli.formats.registry import format_of

REFERENCES = ("Model", "reference")
NEEDS = "A problem defines get_inputs(), and the function reference() or the class Model."


def is_problem(source: str) -> bool:
    """Whether text that was given as a problem could be one. The judge says what it lacks."""
    return re.search(r"\b(Model|get_inputs|def reference)\b", source) is not None


@functools.lru_cache(maxsize=1024)
def _is_function(source: str) -> bool:
    if "reference" not in source:
        return False
    try:
        binds = analyse(source).binds
    except SyntaxError:
        return not definition_of(("Model",)).search(source)
    return "reference" in binds and "Model" not in binds


def entry_point_names(problem: Problem | None) -> tuple[str, ...]:
    """What a submission may define. For a `class Model` it is never `kernel`: such files call their extension that."""
    return ("kernel", "ModelNew") if problem and _is_function(problem.source) else ("ModelNew",)


def written_entry_points(problem: Problem | None) -> tuple[str, ...]:
    """What a submission's author defines. For another benchmark's problem, an adapter adds keval's own."""
    return found.interface.entry_points if (found := format_of(problem)) else entry_point_names(problem)


@functools.cache
def definition_of(names: tuple[str, ...], *, imports: bool = True) -> re.Pattern[str]:
    """Finds a top-level definition, assignment or import of one of the names, also in text that does not parse."""
    name = rf"(?:{'|'.join(names)})\b"
    imported = rf"from[ \t]+[\w.]+[ \t]+import\b(?:[ \t]*\([^()]{{0,2000}}|[^\n#]{{0,2000}})\b{name}(?![ \t]+as\b)"
    defined = rf"(?:class|def)[ \t]+{name}|{name}[ \t]*(?::[^\n=]*)?="
    return re.compile(rf"^(?:{defined}|{imported})" if imports else rf"^(?:{defined})", re.MULTILINE)
