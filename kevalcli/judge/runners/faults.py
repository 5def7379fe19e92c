"""From what a runner claims to a status. Any claim that would excuse the submission is checked first."""

import importlib.util
from collections.abc import Sequence

from kevalcli.build.messages import explain
from kevalcli.core.sources import Submission
from kevalcli.core.status import Status
from kevalcli.ipc.handle import Build, Fault
from kevalcli.ipc.messages import file_name

GPU_BACKENDS = {"triton": "Triton", "tilelang": "TileLang", "cutlass": "CuTe DSL"}


def classify(
    fault: Fault, submission: Submission, imports: frozenset[str], builds: Sequence[Build], gpu: bool
) -> Fault:
    claim = fault.claim
    if claim is None:
        return fault
    if claim.kind == "no_model":
        return Fault(Status.INVALID, "the file defines no ModelNew")
    if claim.kind == "build":
        return build_failure(submission, builds) or Fault(Status.COMPILE_ERROR, fault.reason, fault.detail)
    if claim.kind in ("jit", "memory"):
        return Fault(Status.COMPILE_ERROR if claim.kind == "jit" else Status.OUT_OF_MEMORY, fault.reason, fault.detail)
    backends = sorted(imports & GPU_BACKENDS.keys())
    missing = claim.missing_module.partition(".")[0]
    if missing in backends and importlib.util.find_spec(missing) is None:
        return Fault(Status.SKIPPED, f"it needs {GPU_BACKENDS[missing]}, which is not installed")
    if not gpu and claim.kind == "no_gpu" and (backends or "cuda" in submission.source.lower()):
        what = f"its {GPU_BACKENDS[backends[0]]} kernel" if backends else "it"
        return Fault(Status.SKIPPED, f"{what} needs a GPU", fault.detail)
    return fault


def build_failure(submission: Submission, builds: Sequence[Build]) -> Fault | None:
    """The latest failed build, with its errors mapped to the submission's own lines."""
    for build in reversed(builds):
        if build.outcome.status == "failed":
            text = explain(build.outcome.log, build.request, submission.source, file_name(submission))
            return Fault(Status.COMPILE_ERROR, text.partition("\n")[0], text)
    return None


def routes(builds: Sequence[Build]) -> str:
    return "+".join(dict.fromkeys(build.outcome.route for build in builds if build.outcome.route))


def build_log(builds: Sequence[Build]) -> str:
    parts = []
    for outcome in {build.outcome.key: build.outcome for build in builds}.values():
        why = f" ({outcome.reason})" if outcome.reason else ""
        parts.append(f"[build: {outcome.status}, route {outcome.route or 'none'}{why}, {outcome.seconds:.1f} s]\n")
        parts.append(outcome.log[-30_000:])
    return "".join(parts)[-120_000:]
