"""Whether a submission's entry point just is the problem's reference. In doubt the answer is no."""

import ast
import copy

from kevalcli.core.scopes import imported_names
from kevalcli.core.syntax import Module, dotted

_MODELS = ("Model", "ModelNew")
_IGNORED_FIELDS = frozenset({"annotation", "returns", "type_comment", "kind", "ctx"})


def is_reference(submission: Module, problem: Module) -> bool:
    theirs, entry_point = ("Model", "ModelNew") if "Model" in problem.binds else ("reference", "kernel")
    models = [node for node in problem.tree.body if _binds(node) == {theirs}]
    mine = [node for node in submission.tree.body if entry_point in _binds(node)]
    if len(models) != 1 or len(mine) != 1:
        return False
    try:
        stands_for = _stands_for_model if theirs == "Model" else _stands_for_function
        if not (_shape(mine[0]) == _shape(models[0]) or stands_for(mine[0])):
            return False
        # The same text means something else if a layer or a function that it uses was replaced.
        needed = _needed(problem, models[0])
        known = {_shape(node) for node in problem.tree.body}
        imports = {name: target for node in problem.tree.body for name, target in imported_names(node).items()}
        return all(
            node is mine[0] or _is_inert(node) or _shape(node) in known or _leaves_alone(node, needed, imports)
            for node in submission.tree.body
        )
    except RecursionError:
        return False


def _binds(node: ast.stmt) -> set[str]:
    """The names that a plain definition binds; nothing for any other statement."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Assign(targets=targets):
            parts = [part for target in targets for part in getattr(target, "elts", [target])]
            names = [part.id for part in parts if isinstance(part, ast.Name)]
            return set(names) if len(names) == len(parts) else set()
    return set()


def _needed(problem: Module, model: ast.stmt) -> set[str]:
    needed, queue = _binds(model), [model]
    while queue:
        names = {node.id for node in ast.walk(queue.pop()) if isinstance(node, ast.Name)} - needed
        needed |= names
        queue += [node for node in problem.tree.body if _binds(node) & names]
    return needed


def _leaves_alone(node: ast.stmt, needed: set[str], imports: dict[str, str]) -> bool:
    if names := imported_names(node):
        return all(name not in needed or imports.get(name) == target for name, target in names.items())
    return bool(_binds(node)) and not _binds(node) & needed


def _is_inert(node: object) -> bool:
    """A docstring, `pass` or `...`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _shape(node: object) -> object:
    """A hashable form of the code that ignores docstrings, annotations and the entry point's own name."""
    if isinstance(node, list):
        return tuple(_shape(item) for item in node if not _is_inert(item))
    if not isinstance(node, ast.AST):
        return repr("Model" if node == "ModelNew" else node)
    if isinstance(node, ast.Call) and dotted(node.func) == "super" and node.args and dotted(node.args[0]) in _MODELS:
        node = ast.Call(func=node.func, args=[], keywords=[])
    if isinstance(node, ast.FunctionDef) and node.name == "kernel":
        node = copy.copy(node)
        node.name = "reference"
    return type(node), *(_shape(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS)


def _stands_for_function(node: ast.stmt) -> bool:
    """An alias, or a function that only hands its arguments to `reference`."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return node.value is not None and dotted(node.value) == "reference"
    return isinstance(node, ast.FunctionDef) and not node.decorator_list and _only_calls(node, ("", "reference"))


def _stands_for_model(node: ast.stmt) -> bool:
    """An alias, a subclass that adds nothing, or a module that only hands its calls to a Model."""
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return node.value is not None and dotted(node.value) == "Model"
    if not isinstance(node, ast.ClassDef) or node.decorator_list or node.keywords or len(node.bases) != 1:
        return False
    body = [item for item in node.body if not _is_inert(item)]
    methods = {item.name: item for item in body if isinstance(item, ast.FunctionDef) and not item.decorator_list}
    if len(methods) != len(body):
        return False
    if dotted(node.bases[0]) == "Model":
        return all(_only_calls(method, ("super", name)) for name, method in methods.items())
    if methods.keys() != {"__init__", "forward"} or not dotted(node.bases[0]).endswith("Module"):
        return False
    match [item for item in methods["__init__"].body if not _is_inert(item)]:
        case [ast.Expr(value=ast.Call() as start), ast.Assign(targets=[target], value=ast.Call() as made)]:
            return (
                _callee(start) == ("super", "__init__")
                and dotted(made.func) == "Model"
                and _passes_on(made, methods["__init__"])
                and any(_only_calls(methods["forward"], ("", dotted(target) + end)) for end in ("", ".forward"))
            )
    return False


def _callee(call: ast.Call) -> tuple[str, str]:
    match call.func:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
            return "super", name
    return "", dotted(call.func)


def _only_calls(method: ast.FunctionDef, callee: tuple[str, str]) -> bool:
    match [item for item in method.body if not _is_inert(item)]:
        case [ast.Return(value=ast.Call() as call)]:
            return _callee(call) == callee and _passes_on(call, method)
        case [ast.Expr(value=ast.Call() as call)] if method.name == "__init__":
            return _callee(call) == callee and _passes_on(call, method)
    return False


def _passes_on(call: ast.Call, method: ast.FunctionDef) -> bool:
    """Whether the call's arguments are the method's own, in order."""
    own = method.args
    parameters = [arg.arg for arg in (*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg) if arg]
    parameters = parameters if method.name == "kernel" else parameters[1:]
    values = [
        *(arg.value if isinstance(arg, ast.Starred) else arg for arg in call.args),
        *(k.value for k in call.keywords),
    ]
    return [dotted(value) for value in values] == parameters
