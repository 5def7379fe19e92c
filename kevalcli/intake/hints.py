"""Static warnings for a submission's author. Honest code can trip any of them, so none decides a verdict."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from kevalcli.core.backends import KERNEL_BACKENDS
from kevalcli.core.sources import Submission
from kevalcli.intake.imports import Imports, Summary

MAX_HINTS = 20

_Hint = tuple[int, str]
_Resolve = Callable[[ast.AST], str]

_TIMERS = re.compile(r"time\.|timeit\.|torch\.cuda\.(Event|synchronize|Stream|current_stream)|torch\.profiler")
_PRECISION = "which changes the precision or the algorithms of torch's own operators"
_CALLS = {
    "torch.set_float32_matmul_precision": f"sets the matmul precision, {_PRECISION}",
    "torch.set_default_dtype": f"sets the default dtype, {_PRECISION}",
    "torch.cuda.Stream": "makes a stream; join it before forward returns",
    "threading.Thread": "makes a thread; join it before forward returns",
    "torch.manual_seed": "sets the seed, so its weights or random numbers may differ from the reference's",
    "gc.get_objects": "searches the process's objects; the expected outputs are not among them",
    "sys._getframe": "reads its caller's frames; the expected outputs are not in them",
    "inspect.stack": "reads its caller's frames; the expected outputs are not in them",
    "sys.exit": "exits the process, which fails the evaluation if it is reached",
    "os._exit": "exits the process, which fails the evaluation if it is reached",
}
_LAUNCH_CHECK = re.compile(r"cuda(GetLast|PeekAtLast)Error|KERNEL_LAUNCH_CHECK")
_LAUNCH = re.compile(r"<<<((?:[^;<]|<(?!<<)){0,400}?)>>>")


def static_hints(nodes: Sequence[ast.AST], imports: Imports, submission: Submission, whole: Summary) -> tuple[str, ...]:
    """Each kind of hint, once, at its first line. `nodes` are those of the main file; `whole` covers all files."""
    resolve, builds = imports.resolve, imports.builds
    found = [*_patches(nodes, resolve), *_calls(nodes, resolve), *_builds(nodes, builds), *_launches(submission)]
    if not whole.build_calls and not KERNEL_BACKENDS & whole.packages:
        found.append((0, "no custom kernel: the file builds no extension and imports no kernel language"))
    first: dict[str, int] = {}
    for line, message in sorted(found):
        first.setdefault(message, line)
    return tuple(f"line {line}: {message}" if line else message for message, line in first.items())[:MAX_HINTS]


def _patches(nodes: Sequence[ast.AST], resolve: _Resolve) -> Iterator[_Hint]:
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                name = resolve(node)[:100]
            case ast.Call(func=ast.Name(id="setattr"), args=[owner, ast.Constant(value=str(attribute)), _]):
                name = f"{resolve(owner)}.{attribute}"[:100]
            case _:
                continue
        if name.startswith("torch.backends."):
            yield node.lineno, f"sets {name}, {_PRECISION}"
        elif _TIMERS.match(name):
            yield node.lineno, f"replaces the timer {name}; the judge checks times against a clock of its own"
        elif name.startswith(("torch.", "builtins.", "numpy.")) and ".config." not in name:
            yield node.lineno, f"replaces {name}; the reference and the comparison run in another process"


def _calls(nodes: Sequence[ast.AST], resolve: _Resolve) -> Iterator[_Hint]:
    for node in nodes:
        if isinstance(node, ast.Call) and (message := _CALLS.get(resolve(node.func))):
            yield node.lineno, message
        elif isinstance(node, ast.ClassDef) and any(resolve(base) == "torch.Tensor" for base in node.bases):
            yield node.lineno, "subclasses torch.Tensor; forward should return plain tensors with their values in place"


def _builds(nodes: Sequence[ast.AST], builds: Sequence[ast.Call]) -> Iterator[_Hint]:
    for node in nodes:
        if isinstance(node, ast.Try) and any(not isinstance(handler.body[-1], ast.Raise) for handler in node.handlers):
            lines = range(node.lineno, node.handlers[0].lineno)
            if any(build.lineno in lines for build in builds[:MAX_HINTS]):
                yield node.lineno, "try/except around a build can hide a compile error behind a torch fallback"
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and builds:
            if node.value.startswith(("-arch", "-gencode", "--gpu-architecture", "--generate-code")):
                yield node.lineno, "a fixed GPU architecture fails on any other card; leave the flag out"
            elif node.value.lstrip("-") == "use_fast_math":
                yield node.lineno, "--use_fast_math makes exp, log and division less exact, maybe past the tolerance"


def _launches(submission: Submission) -> Iterator[_Hint]:
    texts = {"": submission.source, **submission.files}
    checked = any(_LAUNCH_CHECK.search(text) for text in texts.values())
    for name, text in texts.items():
        if launch := _LAUNCH.search(text):
            line = text.count("\n", 0, launch.start()) + 1
            place, line = (f"{name}, line {line}: ", 0) if name else ("", line)
            if not checked:
                yield (
                    line,
                    f"{place}no launch is checked, so a failed one is silent; add C10_CUDA_KERNEL_LAUNCH_CHECK()",
                )
            if launch[1].count(",") < 3:
                yield line, f"{place}launches on the default stream; pass at::cuda::getCurrentCUDAStream()"
