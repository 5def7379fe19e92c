"""What can be said about a submission without running it."""

import ast
import functools
import traceback
from pathlib import PurePosixPath

import msgspec

from kevalcli.core.sources import Submission
from kevalcli.core.syntax import Module, analyse, parse
from kevalcli.intake.entry_points import entry_point_names
from kevalcli.intake.hints import static_hints
from kevalcli.intake.imports import Imports, Summary, summarise
from kevalcli.intake.sameness import is_reference


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    syntax_error: str = ""
    """One line, such as "SyntaxError at line 3: invalid syntax". The other fields say little when it is set."""
    syntax_detail: str = ""
    """That error as Python prints it."""
    entry_points: tuple[str, ...] = ("ModelNew",)
    """The names by which its problem lets it offer its code, in order of preference."""
    no_entry_point: str = ""
    """The reason for its row, such as "the file defines no ModelNew", when none of them can be bound."""
    borrowed: tuple[str, ...] = ()
    """The names of `referenced` that the submission never binds itself."""
    referenced: tuple[str, ...] = ()
    """The problem's top-level names that the submission reads as globals."""
    is_reference: bool = False
    """Whether it just is the problem's reference. Such a file is right, so this is grounds for a warning only."""
    imports: frozenset[str] = frozenset()
    """The top-level packages that its files import anywhere outside a main guard."""
    build_calls: int = 0
    """How many places in its files call torch's `load_inline` or `load`."""
    may_build: bool = False
    """Whether any of its files imports or names torch's `cpp_extension`."""
    hints: tuple[str, ...] = ()
    """Warnings for the author. Never grounds for a verdict."""


def inspect_source(submission: Submission) -> Inspection:
    entry_points = entry_point_names(submission.problem)
    try:
        if (written := submission.written()) != submission.source:
            parse(written)  # An error at its end would otherwise be found in the adapter.
        module = analyse(submission.source)
    except SyntaxError as error:
        place = f" at line {error.lineno}" if error.lineno else ""
        message = f"{type(error).__name__}{place}: {error.msg}"
        error.filename, error.text = PurePosixPath(submission.name).name, error.text and error.text[:500]
        printed = "".join(traceback.format_exception_only(error))[:2000]
        return Inspection(syntax_error=message[:500], syntax_detail=printed, entry_points=entry_points)
    nodes = list(ast.walk(module.tree))
    imports = Imports(nodes)
    problem = _problem(submission.problem.source) if submission.problem else None
    referenced = sorted(module.reads & problem.binds) if problem else []
    others = [summarise(text) for name, text in submission.files.items() if name.endswith(".py")]
    whole = Summary(
        packages=imports.packages.union(*(other.packages for other in others)),
        build_calls=len(imports.builds) + sum(other.build_calls for other in others),
    )
    is_bound = any(map(module.may_bind, entry_points))
    return Inspection(
        entry_points=entry_points,
        no_entry_point="" if is_bound else f"the file defines no {entry_points[0]}",
        borrowed=tuple(name for name in referenced if name not in module.binds),
        referenced=tuple(referenced),
        is_reference=problem is not None and is_reference(module, problem),
        imports=whole.packages,
        build_calls=whole.build_calls,
        may_build=imports.names_builder or any(other.may_build for other in others),
        hints=static_hints(nodes, imports, submission, whole),
    )


@functools.lru_cache(maxsize=16)
def _problem(source: str) -> Module | None:
    try:
        return analyse(source)
    except SyntaxError:
        return None  # The judge reports a broken problem.
