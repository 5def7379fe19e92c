"""Turn an exception in a runner into a message, without keval's own frames."""

import importlib
import linecache
import os
import tempfile
import traceback
import types

from kevalcli.build.standin import BuildFailed, called_placeholder
from kevalcli.core.sources import ADAPTER_MARK, SOLUTION_FOLDER
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.formats.runtime import NoFunction
from kevalcli.ipc.messages import ErrorKind, Failed
from kevalcli.program.calling import NoGradient
from kevalcli.program.loading import missing_module
from kevalcli.runner.importing import NoModel
from kevalcli.runner.no_gpu import wants_a_gpu
from kevalcli.sandbox.policy import PACKAGE

_JIT_ERRORS = {"CompilationError", "PTXASError"}


def describe(error: BaseException, filename: str, context_lost: bool) -> Failed:
    if isinstance(error, NoModel | NoFunction | NoGradient):
        return Failed("no_gradient" if isinstance(error, NoGradient) else "no_model", str(error))
    report = traceback.TracebackException.from_exception(error)
    files = _Files(filename)
    report.stack[:] = [frame for frame in report.stack if not files.is_kevals(frame)]
    own = [frame for frame in report.stack if files.name(frame.filename)]
    lines = [line.strip() for line in _message(error)[:5000].splitlines() if line.strip()]
    summary = type(error).__name__ + (f": {lines[0][:400]}" if lines else "")
    if _is_jit_error(error) and len(lines) > 1:  # Triton puts the cause after the source that it quotes
        summary = f"{type(error).__name__}: {lines[-1][:400]}"
    kind: ErrorKind = "context_lost" if context_lost else _kind(error, report)
    if not context_lost and isinstance(error, SyntaxError) and (name := files.name(str(error.filename))):
        kind = "syntax"
        summary = f"{type(error).__name__} at line {error.lineno} of {name}: {str(error.msg)[:400]}"
        summary += f" ({str(error.text).strip()[:200]})" if error.text else ""
    elif own:
        summary += f" ({files.place(own[-1], has_message=bool(lines))})"
    text = "".join(report.format()).replace(files.home, "").replace(files.scratch, "")
    text = text if len(text) <= 16_000 else f"{text[:6000]}\n[cut]\n{text[-10_000:]}"
    return Failed(kind, _encodable(summary[:900]), _encodable(text), _encodable(missing_module(error)[:200]))


class _Files:
    """The submission's files in the scratch folder, by the names that its author gave them."""

    def __init__(self, filename: str) -> None:
        self.scratch = f"{os.path.realpath(tempfile.gettempdir())}/"
        self._main = self.scratch + filename
        written, mark, _ = "".join(linecache.getlines(self._main)).rpartition(ADAPTER_MARK)
        self._last_line = written.count("\n") + 1 if mark else None
        self.home = f"{self.scratch}{SOLUTION_FOLDER}/" if mark and not written else self.scratch

    def is_kevals(self, frame: traceback.FrameSummary) -> bool:
        if frame.filename == self._main and self._last_line:
            return (frame.lineno or 0) > self._last_line
        return frame.filename.startswith((str(PACKAGE), importlib.__file__, "<frozen importlib"))

    def name(self, path: str) -> str:
        """Empty for any other file. What torch and Triton generate lies in hidden folders."""
        is_own = path == self._main or (path.startswith(self.scratch) and not path.startswith(f"{self.scratch}."))
        return path.removeprefix(self.home).removeprefix(self.scratch) if is_own else ""

    def place(self, frame: traceback.FrameSummary, *, has_message: bool) -> str:
        statement = f": {frame.line or ''}"[:200]
        if frame.filename != self._main:
            return f"{self.name(frame.filename)}, line {frame.lineno}{statement}"
        return f"line {frame.lineno}{'' if has_message else statement}"  # a bare assert says nothing else


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:
        return ""


def _kind(error: BaseException, report: traceback.TracebackException) -> ErrorKind:
    causes = _chain(error)
    if any(isinstance(cause, BuildFailed) for cause in causes):
        return "build"
    if any(map(is_out_of_memory, causes)):
        return "memory"
    if _is_jit_error(error):
        return "jit"
    if not os.environ.get("CUDA_VISIBLE_DEVICES") and wants_a_gpu(error, report.stack):
        return "no_gpu"
    if called_placeholder() and not isinstance(error, NameError | ImportError):
        return "called_placeholder"
    if isinstance(error, ModuleNotFoundError):
        return "missing_module"
    if isinstance(error, ImportError) or (
        isinstance(error, AttributeError) and isinstance(error.obj, types.ModuleType)
    ):
        return "missing_api"
    return "exception"


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) is not None and len(chain) < 20:
        chain.append(cause)
    return chain


def _is_jit_error(error: BaseException) -> bool:
    return any(kind.__name__ in _JIT_ERRORS and kind.__module__.startswith("triton") for kind in type(error).__mro__)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
