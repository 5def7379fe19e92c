"""Whether the submission's own kernels did the work."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence

from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.sections import CostSection, KernelStat
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.core.status import FailureKind, Status
from kevalcli.core.syntax import dotted, nodes_of
from kevalcli.ipc.builds import Build
from kevalcli.ipc.fault import Fault
from kevalcli.judge.measure.cost import Cost

BACKENDS = frozenset({"triton", "tilelang", "cutlass", "cupy", "numba"})

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = re.compile(r"\b__(?:launch_bounds|cluster_dims|maxnreg|attribute)__\s*\((?:[^()]|\([^()]*\))*\)")
_GLOBAL = re.compile(r"\b__global__\b[^(){};]{0,200}?(\w+)\s*\(")
_JIT_DECORATORS = ("jit", "kernel", "prim_func")
_TEMPLATE_LIBRARIES = ("cub", "thrust", "cutlass", "cute")
TORCH_NAMESPACE = re.compile(r"\b(at|c10|at_cuda_detail|cudnn\w*)::")


class OwnKernels:
    """The kernels that a submission defines, found in what it gave to a compiler."""

    def __init__(self, submission: Submission, builds: Sequence[Build], imports: frozenset[str]) -> None:
        python = submission.python_sources()
        built = [text for b in builds if b.outcome.status == "built" for text in b.request.files.values()]
        native = _ATTRIBUTE.sub(" ", _COMMENT.sub(" ", "\n".join(built or python * ("cupy" in imports))))
        self.compiled = frozenset(_GLOBAL.findall(native))
        self.jitted = frozenset(name for text in python if imports & BACKENDS for name in _jitted(text))
        self.any_code = bool(built or self.compiled or self.jitted)
        self.needs_gpu = not built and "numba" not in imports
        self._identifiers = frozenset(re.findall(r"\w+", native))
        self._templates = [name for name in _TEMPLATE_LIBRARIES if name in self._identifiers]

    def idle(self, launched: Sequence[str | None]) -> list[str]:
        """A jitted function may be one that another kernel calls, so it is missed only if none runs."""
        return sorted(self.compiled - set(launched) if any(launched) else self.compiled | self.jitted)

    def launched_as(self, symbol: str) -> str | None:
        """The submission's name for a kernel that the profiler calls `symbol`, or None if it is a library's."""
        head = re.split(r"[<(]", symbol.replace("(anonymous namespace)", "").removeprefix("void "))[0]
        name: str = head.rpartition("::")[2].strip()
        if TORCH_NAMESPACE.search(head):
            return None
        if name in self.compiled or name in self.jitted:
            return name
        # TileLang and CuTe DSL wrap a function's name in their own.
        if wrapped := next((n for n in self.jitted if name == f"{n}_kernel" or f"_cutlass_{n}_" in f"{name}_"), None):
            return str(wrapped)
        is_instance = any(head.startswith(f"{library}::") for library in self._templates)
        return name if is_instance or (name in self._identifiers and not TORCH_NAMESPACE.search(symbol)) else None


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


def check_ownership(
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
