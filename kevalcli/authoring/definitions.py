"""The part of a Python module that some of its names need, as text with its comments."""

import ast
import symtable
from collections.abc import Iterable, Iterator
from importlib.resources import files

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def needed(tree: ast.Module, names: Iterable[str], *, annotations: bool = True) -> list[ast.stmt]:
    """The statements that define these names, and those that they use in turn, in the module's order."""
    wanted, kept = set(names), set[ast.stmt]()
    prefix = "" if annotations else "from __future__ import annotations\n"
    imported = {name for statement in tree.body if is_import(statement) for name in _bound(statement)}
    while found := [s for s in tree.body if s not in kept and _defines(s, wanted, imported)]:
        kept.update(found)
        wanted |= {name for s in found for name in _globals(symtable.symtable(prefix + ast.unparse(s), "", "exec"))}
    return [_narrowed(statement, wanted) for statement in tree.body if statement in kept]


def assigned(source: str, name: str) -> ast.expr | None:
    """What a module last assigns to the name at its top level."""
    found = None
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and name in _bound(statement):
            found = statement.value
    return found


def is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def sorted_imports(lines: Iterable[str]) -> str:
    return "\n".join(sorted(lines, key=lambda line: ("__future__" not in line, line.startswith("from"), line)))


def template(name: str) -> str:
    return files("kevalcli.authoring").joinpath(f"templates/{name}.py.tmpl").read_text("utf-8")


def written(statements: Iterable[ast.stmt], source: str) -> str:
    """Statements as `source` has them, with blank lines around functions and classes."""
    lines, text = source.split("\n"), ""
    for statement in statements:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        last = lines[(statement.end_lineno or first) - 1].encode()
        shares_a_line = statement.col_offset or last[statement.end_col_offset :].lstrip().startswith(b";")
        own = ast.unparse(statement) if shares_a_line else "\n".join(lines[first - 1 : statement.end_lineno])
        text = f"{text.rstrip()}\n\n\n{own}\n\n\n" if isinstance(statement, _SCOPES) else f"{text}{own}\n"
    return text.strip()


def _defines(statement: ast.stmt, wanted: set[str], imported: set[str]) -> bool:
    if isinstance(statement, ast.ImportFrom) and (statement.module == "__future__" or statement.names[0].name == "*"):
        return True
    return bool(wanted & (set(_bound(statement)) | ({_changed(statement)} - imported)))


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _SCOPES):
        yield node.name
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension | ast.Lambda) and not _is_main_guard(node):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    at_top = scope.get_type() == "module"
    yield from (s.get_name() for s in scope.get_symbols() if s.is_referenced() and (at_top or s.is_global()))
    for child in scope.get_children():
        yield from _globals(child)


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _changed(statement: ast.stmt) -> str:
    """The name that a statement such as `table[0] = 1` or `table.append(1)` changes in place."""
    node = statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        node = call.func if isinstance(call.func, ast.Attribute) else None
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _narrowed(statement: ast.stmt, wanted: set[str]) -> ast.stmt:
    if isinstance(statement, ast.ImportFrom):
        statement.names = [alias for alias in statement.names if set(_bound(alias)) & wanted] or statement.names
    return statement
