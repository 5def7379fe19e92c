"""Which global names a module binds and reads.

The standard `symtable` takes quadratic time on a file of many functions, and a submission could be one.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Scope:
    parent: "_Scope | None" = None
    is_class: bool = False
    is_comprehension: bool = False
    stores: dict[str, int] = field(default_factory=dict)
    """Each name with the first line that it is on; `loads` likewise."""
    loads: dict[str, int] = field(default_factory=dict)
    declared_global: set[str] = field(default_factory=set)

    def reads_global(self, name: str) -> bool:
        if self.is_class and self.stores.get(name, self.loads[name]) < self.loads[name]:
            return False
        scope = self
        while scope.parent and name not in scope.declared_global:
            if not scope.is_class and name in scope.stores:
                return False
            scope = scope.parent
        return True


def global_names(tree: ast.Module) -> tuple[frozenset[str], frozenset[str]]:
    """The names bound, and the names read. It does not recurse, so the tree may be of any depth."""
    top = _Scope()
    scopes = {top}
    stack: list[tuple[ast.AST, _Scope]] = [(tree, top)]
    while stack:
        node, scope = stack.pop()
        scopes.add(scope)
        _note(node, scope)
        if not isinstance(node, ast.Name | ast.Constant):
            stack += _children(node, scope)
    binds = {*top.stores, *(name for scope in scopes for name in scope.declared_global if name in scope.stores)}
    reads = {name for scope in scopes for name in scope.loads if scope.reads_global(name)}
    return frozenset(binds), frozenset(reads)


def _note(node: ast.AST, scope: _Scope) -> None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.AugAssign(target=ast.Name(id=name)):
            names, table = [name], scope.loads
        case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            names, table = [name], scope.stores
        case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            names, table = [name], scope.stores
        case ast.MatchMapping(rest=str(name)):
            names, table = [name], scope.stores
        case ast.Import() | ast.ImportFrom():
            names, table = [name for name in imported_names(node) if name != "*"], scope.stores
        case ast.Global():
            scope.declared_global.update(node.names)
            return
        case _:
            return
    for name in names:
        table[name] = min(table.get(name, node.lineno), node.lineno)


def _children(node: ast.AST, scope: _Scope) -> Iterator[tuple[ast.AST, _Scope]]:
    """Each child with the scope that it is evaluated in: defaults and decorators belong to the outer one."""
    inner, inside = scope, set[ast.AST]()
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        own = node.args
        parameters = (*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg)
        inner = _Scope(scope, stores={parameter.arg: 0 for parameter in parameters if parameter})
        inside = {node.body} if isinstance(node, ast.Lambda) else set(node.body)
    elif isinstance(node, ast.ClassDef):
        inner, inside = _Scope(scope, is_class=True), set(node.body)
    elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        inner, first = _Scope(scope, is_comprehension=True), node.generators[0]
        yield first.iter, scope
        parts = (first.target, *first.ifs, *(child for child in ast.iter_child_nodes(node) if child is not first))
        yield from ((part, inner) for part in parts)
        return
    elif isinstance(node, ast.NamedExpr):
        inside = {node.target}
        while inner.is_comprehension and inner.parent:
            inner = inner.parent
    for child in ast.iter_child_nodes(node):
        yield child, inner if child in inside else scope


def imported_names(node: ast.AST) -> dict[str, str]:
    """What an import statement binds: `{"F": "torch.nn.functional"}`."""
    if isinstance(node, ast.Import):
        heads = {alias.name.split(".")[0] for alias in node.names if not alias.asname}
        return {head: head for head in heads} | {alias.asname: alias.name for alias in node.names if alias.asname}
    if isinstance(node, ast.ImportFrom):
        prefix = "." * node.level + (node.module or "")
        return {alias.asname or alias.name: f"{prefix}.{alias.name}" for alias in node.names}
    return {}
