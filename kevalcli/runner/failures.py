"""Turn an exception in a runner into a message, without keval's own frames."""

import os
import tempfile
import traceback
import types

from kevalcli.build.standin import BuildFailed, answered_falsely
from kevalcli.device.base import is_out_of_memory
from kevalcli.ipc.messages import ErrorKind, Failed
from kevalcli.program.calling import NoGradient
from kevalcli.runner.importing import NoModel
from kevalcli.runner.no_gpu import wants_a_gpu
from kevalcli.sandbox.policy import PACKAGE

_JIT_ERRORS = {"CompilationError", "PTXASError"}


def describe(error: BaseException, filename: str, device_lost: bool) -> Failed:
    if isinstance(error, NoModel | NoGradient):
        return Failed("no_model" if isinstance(error, NoModel) else "no_gradient", str(error))
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(str(PACKAGE))]
    own = [frame for frame in report.stack if os.path.basename(frame.filename) == filename]
    lines = [line.strip() for line in _message(error)[:5000].splitlines() if line.strip()]
    summary = type(error).__name__ + (f": {lines[0][:400]}" if lines else "")
    if _is_jit_error(error) and len(lines) > 1:  # Triton puts the cause after the source that it quotes
        summary = f"{type(error).__name__}: {lines[-1][:400]}"
    if own:
        statement = "" if lines else f": {own[-1].line or ''}"[:200]  # a bare assert says nothing else
        summary += f" (line {own[-1].lineno}{statement})"
    text = "".join(report.format()).replace(f"{tempfile.gettempdir()}/", "")
    missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
    text = text if len(text) <= 16_000 else f"{text[:6000]}\n[cut]\n{text[-10_000:]}"
    return Failed(
        "device_fault" if device_lost else _kind(error, report),
        _encodable(summary[:900]),
        _encodable(text),
        _encodable(missing[:200]),
    )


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
    if answered_falsely() and not isinstance(error, NameError | ImportError):
        return "false_answer"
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
