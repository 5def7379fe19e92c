"""Whether the submission's own kernels did the work."""

import ast
import functools
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from kevalcli.core.backends import JIT_BACKENDS
from kevalcli.core.cpp import without_comments, without_literals
from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.sections import CostSection, KernelStat
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.core.status import FailureKind, Status
from kevalcli.core.syntax import dotted, nodes_of
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.judge.measure.cost import Cost

_ATTRIBUTE = re.compile(r"\b__(?:launch_bounds|cluster_dims|maxnreg|attribute)__\s*\((?:[^()]|\([^()]*\))*\)")
_GLOBAL = re.compile(r"\b__global__\b[^(){};]{0,200}?(?<![#\w])(\w+)\s*\(")
_JIT_DECORATORS = ("jit", "kernel", "prim_func")
_CUPY_COMPILERS = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")
TORCH_NAMESPACE = re.compile(r"\b(at|c10|at_cuda_detail|cudnn\w*)::")


class OwnKernels:
    """A submission's kernels: those in the libraries that were built for it, and those that it gives to a JIT."""

    def __init__(self, submission: Submission, builds: Sequence[Build], imports: frozenset[str]) -> None:
        python = submission.python_sources()
        built = [build for build in builds if build.outcome.status == "built"]
        self._libraries = [build.outcome.library for build in built if build.request.cuda and build.outcome.library]
        self._for_cupy = frozenset(text for source in python if "cupy" in imports for text in _for_cupy(source))
        native = [*(text for build in built for text in build.request.files.values()), *self._for_cupy]
        code = (_ATTRIBUTE.sub(" ", without_literals(without_comments(text))) for text in native)
        self.declared = frozenset(name for text in code for name in _GLOBAL.findall(text))
        """The names after `__global__`, for notices and counters. They decide no verdict."""
        self.jitted = frozenset(name for text in python if imports & JIT_BACKENDS for name in _jitted(text))
        self.any_code = bool(built or self._for_cupy or self.jitted)
        self.needs_gpu = not built and "numba" not in imports

    def idle(self, launched: Sequence[str | None]) -> list[str]:
        """A jitted function may be one that another kernel calls, so it is missed only if none runs."""
        return sorted(self.declared - set(launched) if any(launched) else self.declared | self.jitted)

    def launched(self, cost: Cost | None) -> list[str] | None:
        """Their names, the longest-running first. None where it may have some, and there is no profile."""
        if cost is None or cost.activities is None:
            return None if self.any_code else []
        return list(dict.fromkeys(filter(None, (self.launched_as(kernel.name) for kernel in cost.kernels))))

    def launched_as(self, symbol: str) -> str | None:
        """The submission's name for a kernel that the profiler calls `symbol`, or None if it is a library's."""
        head = re.split(r"[<(]", symbol.replace("(anonymous namespace)", "").removeprefix("void "))[0]
        name: str = head.rpartition("::")[2].strip()
        if TORCH_NAMESPACE.search(head):
            return None
        if name in self.jitted or any(name == text.partition("<")[0] for text in self._for_cupy):
            return name
        if wrapped := next(
            (one for one in self.jitted if one in name and re.search(kernel_pattern([one]), name)), None
        ):
            return str(wrapped)
        # A library holds each of its kernels' symbols: with its length in front, or bare under `extern "C"`.
        forms = [f"{len(name)}{name}", f"{name}\0"] if symbol == name else [f"{len(name)}{name}"]
        return name if name and any(form.encode() in binary for form in forms for binary in self._binaries) else None

    @functools.cached_property
    def _binaries(self) -> list[bytes]:
        return [Path(library).read_bytes() for library in self._libraries]


def kernel_pattern(functions: Sequence[str]) -> str:
    """Finds the names of their kernels. TileLang, Helion and CuTe DSL wrap a function's name in their own."""
    names = "|".join(functions)
    return f"^(_helion_)?({names})(_kernel)?$|_cutlass_({names})(_|$)"


def _for_cupy(source: str) -> list[str]:
    """Its strings, among them each kernel's source and name, if it calls one of CuPy's compilers."""
    nodes = list(nodes_of(source))
    compiles = any(isinstance(node, ast.Call) and dotted(node.func).endswith(_CUPY_COMPILERS) for node in nodes)
    return [node.value for node in nodes if compiles and isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _jitted(source: str, in_text: bool = False) -> Iterator[str]:
    """The functions under a JIT's decorator, also in Python that the file holds as text, to run it later."""
    for node in nodes_of(source):
        match node:
            case ast.FunctionDef(name=name, decorator_list=decorators):
                called = (one.func if isinstance(one, ast.Call) else one for one in decorators)
                if any((dotted(one) or "").endswith(_JIT_DECORATORS) for one in called):
                    yield name
            case ast.Constant(value=str(text)) if "@" in text and not in_text:
                yield from _jitted(textwrap.dedent(text), in_text=True)


def check_own_kernels(
    own: OwnKernels, cost: Cost, settings: Settings, on_gpu: bool, notices: list[Notice]
) -> CostSection:
    """Raises `Fault` where the settings demand its own kernels, and they did not do the work."""
    names = [own.launched_as(kernel.name) for kernel in cost.kernels]
    stats = [KernelStat(k.name, k.count, k.time_ms, bool(name)) for k, name in zip(cost.kernels, names, strict=True)]
    total_ms = sum(stat.time_ms for stat in stats)
    share = sum(stat.time_ms for stat in stats if stat.own) / total_ms if total_ms else 0.0
    complaint = "" if own.any_code else "it is only torch calls, with no kernel of its own"
    if cost.activities is not None:
        if idle := own.idle(names):
            notices.append(Notice(Code.IDLE_KERNELS, f"built and never launched: {', '.join(idle[:5])}"))
        if not complaint and not share:
            complaint = "none of its own kernels ran"
        elif not complaint and share < settings.min_own_share:
            complaint = f"its own kernels take {share:.0%} of the GPU time, below {settings.min_own_share:.0%}"
    demanded = settings.require_own_kernels or settings.min_own_share
    if demanded and not complaint and cost.activities is None:
        if on_gpu:
            complaint = f"no profile shows that its own kernels ran ({cost.no_launches})"
        else:
            notices.append(not_measured("whether its own code did the work", "no GPU"))
    if complaint and demanded:
        reason = f"{complaint}, and these settings demand its own kernels"
        raise Fault(Status.INCORRECT, reason, kind=FailureKind.NO_OWN_KERNELS)
    if complaint:
        notices.append(Notice(Code.NO_OWN_KERNELS, complaint))
    elif own.needs_gpu and not on_gpu:
        notices.append(Notice(Code.NO_OWN_KERNELS, "its kernels need a GPU, so torch calls did the work"))
    elif on_gpu and cost.no_launches:
        notices.append(Notice(Code.OWN_KERNELS_UNKNOWN, f"nothing shows that its own kernels ran ({cost.no_launches})"))
    elif demanded and cost.activities is not None:
        text = "that its own kernels ran is its own process's report, which keval cannot check from outside"
        notices.append(Notice(Code.OWN_KERNELS_REPORTED, text))
    return CostSection() if cost.activities is None else CostSection(kernels=tuple(stats[:100]), own_kernel_share=share)
