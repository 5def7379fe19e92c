"""Run a problem's file, and call its functions with a workload's axes."""

import ast
import contextlib
import difflib
import inspect
import linecache
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from kevalcli.core.sources import Problem
from kevalcli.ipc.messages import Size
from kevalcli.ipc.tensors import DTYPES

PROBLEM_MODULE = "keval_problem"


def import_problem(problem: Problem, sizes: Mapping[str, Size]) -> types.ModuleType:
    """Run the problem's file, with `sizes` in place of its own, so that sizes derived from them follow."""
    filename = problem.path or f"{problem.name}.py"
    tree = ast.parse(problem.source, filename)
    known = module_names(tree)
    for name in sizes.keys() - known:
        raise NameError(f"sizes names {name!r}, which the problem does not set at module level{nearest(name, known)}")
    body: list[ast.stmt] = []
    for statement in tree.body:
        body.append(statement)
        for name in assigned_names(statement) & sizes.keys():
            body += ast.parse(f"{name} = __sizes__[{name!r}]").body
    tree.body = body

    earlier, identity = sys.modules.get(PROBLEM_MODULE), (filename, problem.source, dict(sizes))
    module = sys.modules[PROBLEM_MODULE] = types.ModuleType(PROBLEM_MODULE)
    vars(module).update(__file__=filename, __sizes__={name: _value(size) for name, size in sizes.items()})
    linecache.cache[filename] = (len(problem.source), None, problem.source.splitlines(keepends=True), filename)
    try:
        with beside(problem):
            exec(compile(tree, filename, "exec", dont_inherit=True), vars(module))
    except RuntimeError:  # some files run once in a process, as one that defines an operator does
        if earlier is None or vars(earlier).get("__identity__") != identity:
            raise
        module = sys.modules[PROBLEM_MODULE] = earlier
    vars(module)["__identity__"] = identity
    return module


def beside(problem: Problem) -> contextlib.AbstractContextManager[None]:
    """Within it, the modules in the problem's folder can be imported."""
    folder = os.path.dirname(os.path.abspath(problem.path)) if problem.path else ""
    return _importable(folder) if folder and folder not in sys.path else contextlib.nullcontext()


@contextlib.contextmanager
def _importable(folder: str) -> Iterator[None]:
    """It comes last, so that a problem called triton.py hides no library. No bytecode is left among a user's files."""
    sys.path.append(folder)
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(folder)


def _value(size: Size) -> object:
    """What a size stands for. A message holds tuples as lists, and dtypes by name."""
    if isinstance(size, list):
        return tuple(size)
    return DTYPES.get(size, size) if isinstance(size, str) else size


def as_size(value: object) -> Size:
    """A value in the form in which a message can hold it."""
    if isinstance(value, list | tuple) and all(isinstance(part, int) for part in value):
        return list(value)
    if isinstance(value, torch.dtype):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"a module-level size is a number, a list of integers, text or a dtype, not {value!r}")


def module_names(tree: ast.Module) -> set[str]:
    """The names that `sizes` can set."""
    return {name for statement in tree.body for name in assigned_names(statement)}


def assigned_names(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return set()
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def nearest(name: str, known: Iterable[str]) -> str:
    """A question to end a message with, if any name is known."""
    return "".join(f". Did you mean {one!r}?" for one in difflib.get_close_matches(name, sorted(known), 1, cutoff=0))


def reference_factory(module: types.ModuleType) -> Callable[..., Any] | None:
    """What constructs the problem's reference: its class, or else a stand-in that returns its function."""
    if hasattr(module, "Model"):
        return module.Model  # type: ignore[no-any-return]
    return function_factory(module.reference) if callable(getattr(module, "reference", None)) else None


def function_factory(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function is a model that needs no constructing."""
    return lambda *_: function


def axes_for(function: Callable[..., Any], axes: Mapping[str, Any]) -> dict[str, Any]:
    """The axes that a function names, or all of them if it takes **kwargs."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(axes)
    return {name: value for name, value in axes.items() if name in parameters}


def arguments_from(function: Callable[..., Any], axes: Mapping[str, Any]) -> list[Any]:
    """What `get_inputs` or `get_init_inputs` gives. A lone tensor is one argument, and not a list of its rows."""
    arguments = function(**axes_for(function, axes))
    return [arguments] if isinstance(arguments, torch.Tensor) else list(arguments)


def missing_module(error: BaseException) -> str:
    """The module that a failed import did not find, also where a library has raised its own `ImportError` for that."""
    causes = (error, error.__cause__ or error.__context__) if isinstance(error, ImportError) else ()
    return next((cause.name or "" for cause in causes if isinstance(cause, ModuleNotFoundError)), "")
