"""From what a runner claims to a status. Any claim that would excuse the submission is checked first."""

import ast
import importlib.util
from collections.abc import Collection, Sequence

from kevalcli.build.messages import explain
from kevalcli.core.backends import GPU_BACKENDS
from kevalcli.core.sources import Submission
from kevalcli.core.status import FailureKind, Status
from kevalcli.core.syntax import nodes_of
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import file_name

_KINDS = {
    "context_lost": FailureKind.ILLEGAL_ACCESS,
    "missing_api": FailureKind.MISSING_API,
    "missing_module": FailureKind.MISSING_MODULE,
}
_NO_GRADIENT = "has no gradient, so its backward pass cannot run. Wrap the kernel in a torch.autograd.Function"


def classify(
    fault: Fault,
    submission: Submission,
    imports: frozenset[str],
    builds: Sequence[Build],
    gpu: bool,
    optional_backends: Collection[str] = (),
) -> Fault:
    claim = fault.claim
    if claim is None:
        return fault
    if claim.kind == "no_model":
        return Fault(Status.INVALID, claim.summary)
    if claim.kind == "no_gradient":
        return Fault(Status.INCORRECT, f"its {claim.summary} {_NO_GRADIENT}", kind=FailureKind.WRONG_GRADIENT)
    if claim.kind == "syntax":
        return Fault(Status.COMPILE_ERROR, claim.summary, fault.detail, kind=FailureKind.SYNTAX_ERROR)
    if claim.kind == "build":
        return build_failure(submission, builds) or Fault(Status.COMPILE_ERROR, fault.reason, fault.detail)
    if claim.kind in ("jit", "memory"):
        return Fault(Status.COMPILE_ERROR if claim.kind == "jit" else Status.OUT_OF_MEMORY, fault.reason, fault.detail)
    backends = sorted(imports & GPU_BACKENDS.keys())
    missing = claim.missing_module
    if missing in optional_backends and _is_absent(missing):
        return Fault(Status.SKIPPED, f"it needs {GPU_BACKENDS.get(missing, missing)}, which is not installed")
    if missing in backends and _is_absent(missing):
        advice = f"Install it, or skip such files with --optional-backend {missing}"
        fault.reason = f"it needs {GPU_BACKENDS[missing]}, which is not installed. {advice}"
    elif missing and "." not in missing and _is_absent(missing):
        fault.reason += ". Install it, or name its folder with --package or in a config's `packages`"
    elif not gpu and claim.kind == "no_gpu" and (backends or _asks_for_cuda(submission)):
        what = f"its {GPU_BACKENDS[backends[0]]} kernel" if backends else "it"
        return Fault(Status.SKIPPED, f"{what} needs a GPU", fault.detail)
    fault.kind = _KINDS.get(claim.kind, fault.kind)
    return fault


def _is_absent(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is None
    except ModuleNotFoundError:  # So is the package above it.
        return True


def _asks_for_cuda(submission: Submission) -> bool:
    """Whether its code names the device. A comment or an error's message that does so excuses nothing."""
    for source in submission.python_sources():
        for node in nodes_of(source):
            match node:
                case ast.Attribute(attr="cuda" | "is_cuda") | ast.keyword(arg="cuda_sources"):
                    return True
                case ast.Constant(value=str(text)) if text.partition(":")[0] == "cuda":
                    return True
                case ast.alias(name="cuda" | "torch.cuda" | "cupy") | ast.ImportFrom(module="torch.cuda"):
                    return True
    return False


def build_failure(submission: Submission, builds: Sequence[Build]) -> Fault | None:
    """The latest failed build, with its errors mapped to the submission's own lines."""
    for build in reversed(builds):
        if build.outcome.status == "failed":
            text = explain(build.outcome.log, build.request, submission.written(), file_name(submission))
            return Fault(Status.COMPILE_ERROR, text.partition("\n")[0], text)
    return None
