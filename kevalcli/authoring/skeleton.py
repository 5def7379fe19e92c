"""A submission to start from: the problem's own code, whose result goes through a first kernel."""

import ast
import re
from collections.abc import Iterator

from kevalcli.authoring.definitions import assigned, is_import, needed, sorted_imports, template, written
from kevalcli.core.errors import UsageError
from kevalcli.core.sources import Problem
from kevalcli.formats.base import files_in
from kevalcli.formats.registry import format_of

_ENTRIES = {"Model": "ModelNew", "reference": "kernel"}
_DOCSTRING = '''"""A start that already passes: it computes as the reference does, and a kernel copies the result.

Move the work into the kernel step by step. Keep any layers, in their order, so that they get the reference's weights.
"""'''

_Edit = tuple[int, int, int, str]
"""A line, the bytes of it that are replaced, and their replacement."""


def skeleton(problem: Problem, backend: str, backward: bool) -> str:
    backward = backward or _is_backward(problem)
    source, entry_point = _as_submission(problem, "FirstKernel.apply" if backward else "launch")
    statements = needed(ast.parse(source), [entry_point])
    start = template(backend) + (template("backward") if backward else "") + template("each_tensor")
    own = ast.parse(start).body
    theirs = [s for s in statements if not is_import(s)]
    imports = {ast.unparse(s) for s in (*own, *statements) if is_import(s)}
    kernel = written([s for s in own if not is_import(s)], start)
    return f"{_DOCSTRING}\n\n" + "\n\n\n".join([sorted_imports(imports), kernel, written(theirs, source)]) + "\n"


def _as_submission(problem: Problem, launch: str) -> tuple[str, str]:
    """The problem's source with its reference renamed, and with `launch` around what that returns."""
    source, entry_points = _reference_of(problem)
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise UsageError(f"{problem.path} has a syntax error at line {error.lineno}: {error.msg}") from None
    defined = {s.name: s for s in tree.body if isinstance(s, ast.ClassDef | ast.FunctionDef)}
    reference = next((defined[name] for name in entry_points if name in defined), None)
    if reference is None:
        raise UsageError(f"{problem.path} defines no {' or '.join(entry_points)} of its own to start from.")
    old, new = reference.name, entry_points[reference.name]
    lines = [line.encode() for line in source.split("\n")]
    header = re.match(rb"(class|def)\s+", lines[reference.lineno - 1])
    assert header
    edits: list[_Edit] = [(reference.lineno, header.end(), header.end() + len(old), new)]
    if isinstance(reference, ast.ClassDef):
        uses = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == old)
        edits += [(node.lineno, node.col_offset, node.col_offset + len(old), new) for node in uses]
    forwards = [s for s in reference.body if isinstance(s, ast.FunctionDef) and s.name == "forward"]
    for function in forwards if isinstance(reference, ast.ClassDef) else [reference]:
        for value in _returned(function):
            line, end = value.end_lineno or 0, value.end_col_offset or 0
            opening, closing = ("(", ")") if isinstance(value, ast.Tuple) else ("", "")
            edits.append((value.lineno, value.col_offset, value.col_offset, f"each_tensor({launch}, {opening}"))
            edits.append((line, end, end, f"{closing})"))
    for line, start, end, text in sorted(edits, reverse=True):
        lines[line - 1] = lines[line - 1][:start] + text.encode() + lines[line - 1][end:]
    return b"\n".join(lines).decode(), new


def _reference_of(problem: Problem) -> tuple[str, dict[str, str]]:
    """The source that holds the reference, and the submission's name for each name that the reference may have."""
    if not (found := format_of(problem)) or not problem.benchmark:
        return problem.source, _ENTRIES
    if problem.benchmark.refusal:
        raise UsageError(f"{problem.name} cannot be judged: {problem.benchmark.refusal}.")
    if _is_backward(problem):
        raise UsageError(f"{problem.name} takes its gradients from autograd, so there is no code to start from.")
    _, entry_points, file, function = found.interface
    return files_in(problem.source)[file], {function: entry_points[0]}


def _is_backward(problem: Problem) -> bool:
    try:
        value = assigned(problem.source, "BACKWARD")
    except SyntaxError as error:
        raise UsageError(f"{problem.path} has a syntax error at line {error.lineno}: {error.msg}") from None
    return isinstance(value, ast.Constant) and value.value is True


def _returned(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value:
            yield child.value
        elif not isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _returned(child)
