"""Whether an exception on a machine without a GPU is for want of one, whatever the file's own message says."""

import ast
import contextlib
import linecache
import tempfile
import traceback

import torch

_GPU_FOLDERS = ("/torch/cuda/", "/triton/", "/tilelang/", "/cutlass/", "/cupy/")


def wants_a_gpu(error: BaseException, stack: traceback.StackSummary) -> bool:
    if isinstance(error, torch.AcceleratorError):
        return True
    if any(folder in frame.filename for folder in _GPU_FOLDERS for frame in stack):
        return True
    last = stack[-1] if stack else None
    tree = _own_tree(last.filename) if last else None
    around = _statements_around(tree, last.lineno or 0) if tree and last else []
    if around and isinstance(around[-1], ast.Assert | ast.Raise):
        return any(_asks_about_the_device(node.test) for node in around if isinstance(node, ast.If | ast.Assert))
    if isinstance(error, NameError | AttributeError | TypeError):
        # A file that builds only where there is a GPU now lacks its extension.
        return tree is not None and bool(around) and not _set_only_with_a_gpu(tree).isdisjoint(_names(around[-1]))
    if isinstance(error, NotImplementedError) and last and last.filename.endswith("/torch/_ops.py"):
        return True  # the dispatcher has no CPU kernel for this operator
    failing = (node for statement in around[-1:] for node in ast.walk(statement))
    return isinstance(error, RuntimeError) and any(map(_takes_a_gpu, failing))


def _takes_a_gpu(node: ast.AST) -> bool:
    """Whether it is a call that torch refuses in C++ without a GPU, as for pinned memory or a CUDA generator."""
    match node:
        case ast.keyword(arg="pin_memory", value=ast.Constant(value=True)):
            return True
        case ast.Attribute(attr=name):
            return name == "pin_memory" or name.startswith("cudnn_")
        case ast.Call(func=ast.Attribute(attr="Generator" | "Stream" | "Event")):
            return _asks_about_the_device(node)
    return False


def _own_tree(filename: str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        return ast.parse("".join(linecache.getlines(filename))) if filename.startswith(tempfile.gettempdir()) else None
    return None


def _statements_around(tree: ast.Module, line: int) -> list[ast.stmt]:
    """From the outermost in."""
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    return [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]


def _asks_about_the_device(condition: ast.expr) -> bool:
    return any(
        (isinstance(node, ast.Attribute) and node.attr in ("cuda", "is_cuda"))
        or (isinstance(node, ast.Constant) and node.value == "cuda")
        for node in ast.walk(condition)
    )


def _set_only_with_a_gpu(tree: ast.Module) -> set[str]:
    guards = [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.IfExp)]
    bodies = [node for node in guards if _asks_about_the_device(node.test)]
    names = {name for node in bodies for name in _names(node, ast.Store)}
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign) and node.value in bodies)
    return names | {name for node in assignments for name in _names(node, ast.Store)}


def _names(node: ast.AST, context: type[ast.expr_context] = ast.Load) -> set[str]:
    parts = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts if isinstance(part.ctx, context)}
