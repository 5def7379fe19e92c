"""Whether an exception on a machine without a GPU is for want of one, whatever the file's own message says."""

import ast
import contextlib
import linecache
import tempfile
import traceback

import torch

from kevalcli.core.backends import GPU_BACKENDS

_GPU_PACKAGES = tuple(f"{name}." for name in ("torch.cuda", "cupy", *GPU_BACKENDS))


def wants_a_gpu(error: BaseException, stack: traceback.StackSummary) -> bool:
    if isinstance(error, torch.AcceleratorError):
        return True
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    if any(f"{module}.".startswith(_GPU_PACKAGES) for module in modules):
        return True
    last = next((frame for frame in reversed(stack) if frame.filename.startswith(tempfile.gettempdir())), None)
    tree = _parsed(last.filename) if last else None
    around = _statements_around(tree, last.lineno or 0) if tree and last else []
    if around and isinstance(around[-1], ast.Assert | ast.Raise):
        return any(_asks_about_the_device(node.test) for node in around if isinstance(node, ast.If | ast.Assert))
    if isinstance(error, NotImplementedError):
        return True  # torch lacks this operator, or this dtype of it, on the CPU
    if tree is None or not around:
        return False
    if isinstance(error, NameError | AttributeError | TypeError):
        # A file that builds only where there is a GPU now lacks its extension.
        return not _set_only_with_a_gpu(tree).isdisjoint(_names(around[-1]))
    return isinstance(error, RuntimeError) and _takes_a_gpu(around[-1])


def _takes_a_gpu(statement: ast.stmt) -> bool:
    """Whether it names the device with no alternative, or holds another call that torch refuses without a GPU."""
    nodes = list(ast.walk(statement))
    if _asks_about_the_device(statement) and not any(isinstance(node, ast.If | ast.IfExp) for node in nodes):
        return True
    keywords = {node.arg or "" for node in nodes if isinstance(node, ast.keyword)}
    return any(name == "pin_memory" or name.startswith("cudnn_") for name in keywords | _names(statement))


def _parsed(filename: str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        return ast.parse("".join(linecache.getlines(filename)))
    return None


def _statements_around(tree: ast.Module, line: int) -> list[ast.stmt]:
    """From the outermost in."""
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    return [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]


def _asks_about_the_device(code: ast.AST) -> bool:
    return any(
        (isinstance(node, ast.Attribute) and node.attr in ("cuda", "is_cuda"))
        or (isinstance(node, ast.Constant) and _names_the_device(node.value))
        for node in ast.walk(code)
    )


def _names_the_device(value: object) -> bool:
    return isinstance(value, str) and (value.partition(":")[0] == "cuda" or value.startswith("torch.cuda."))


def _set_only_with_a_gpu(tree: ast.Module) -> set[str]:
    guards = [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.IfExp)]
    bodies = [node for node in guards if _asks_about_the_device(node.test)]
    names = {name for node in bodies for name in _names(node, ast.Store)}
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign) and node.value in bodies)
    return names | {name for node in assignments for name in _names(node, ast.Store)}


def _names(node: ast.AST, context: type[ast.expr_context] = ast.Load) -> set[str]:
    parts = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts if isinstance(part.ctx, context)}
