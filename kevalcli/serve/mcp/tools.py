"""The tools, for one problem, apart from the protocol that carries them. Each docstring is what the model reads."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kevalcli.build.device_code import disassemble
from kevalcli.build.toolchain import Unavailable
from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.core.status import Status
from kevalcli.engine.prebuild import may_build, triage
from kevalcli.engine.sites import ThisMachine, sandbox_note
from kevalcli.intake import inspect_source, load_submission
from kevalcli.judge.protocol import Prebuilt
from kevalcli.judge.runners.faults import GPU_BACKENDS
from kevalcli.report import rows, units
from kevalcli.serve.mcp import replies
from kevalcli.serve.mcp.rehearsal import REFERENCE_ITSELF, unbuilt_cuda
from kevalcli.serve.mcp.replies import Reply
from kevalcli.serve.mcp.saving import Saver
from kevalcli.serve.mcp.specs import device_specs

_REMEMBERED = 64
_REHEARSAL_BUILD_S = 20
_NO_EXTRAS = {"probes": False, "shape_probes": False, "strict": False, "sanitize": False}
_ONE_TRIAL: dict[str, Any] = _NO_EXTRAS | {"trials": 1, "no_timing": True}
_PROFILE = _NO_EXTRAS | {"trials": 1, "no_timing": False}
_WEAK = "weak problem: "


class Tools:
    """Safe to call from several threads. It starts to get warm at once, and calls need not wait for that."""

    def __init__(self, problem: Problem, settings: Settings, entrant: str, note: Callable[[str], None]) -> None:
        if settings.ray:
            raise UsageError("`keval mcp` works on this machine's devices. Remove `ray` from the config")
        self._problem, self._entrant = problem, entrant
        self._settings = settings.for_problem(problem.name)
        self._site = ThisMachine(settings)
        if missing := sandbox_note(self._site.machine, settings):
            note(missing)
        self._builds: collections.OrderedDict[str, Prebuilt] = collections.OrderedDict()
        self._lock = threading.Lock()
        self._saver = Saver(settings, self._site.machine)
        self._pipeline = self._site.pipeline([self._saver.folder], note)
        # Judging the reference against itself pays for all that a problem's first submission would.
        self._rehearsal = self._pipeline.submit(
            self._load(REFERENCE_ITSELF), dataclasses.replace(self._settings, **_ONE_TRIAL)
        )
        self._preparing = threading.Thread(target=self._prepare_builds, daemon=True)
        self._preparing.start()

    def compile_kernel(self, kernel_code: str) -> Reply:
        """Compile the kernel and report the compiler's errors. Later calls with the same source reuse the build."""
        submission = self._load(kernel_code)
        ahead = self._compile(submission)
        if isinstance(ahead, Result):
            return replies.rejected("compile_kernel", ahead)
        built = {"compiled": True, "build_s": ahead.seconds, "build_route": ahead.route}
        return replies.passed("compile_kernel", "kernel compiled without errors.", result=built)

    def run_correctness(self, kernel_code: str) -> Reply:
        """Compare the kernel with the reference on seeded inputs, then probe it with others. Nothing is timed."""
        return replies.checked("run_correctness", self._evaluate(self._load(kernel_code), no_timing=True))

    def submit_kernel(self, kernel_code: str) -> Reply:
        """Check, probe and time the kernel, and save the result. Call it with your final version."""
        submission, out = self._load(kernel_code), self._saver.folder
        result = self._evaluate(submission)
        lines = replies.figures(result, "time", "speedup", "floor")
        try:
            self._saver.save(submission, result)
        except (KevalError, OSError) as error:
            reason = f"the verdict is {result.status}, but it could not be saved: {error}"
            return replies.failed("submit_kernel", reason, lines, machine_fault=True, result=replies.structured(result))
        return replies.checked("submit_kernel", result, [*lines, f"Saved as {submission.name} in {out}."], run=str(out))

    def profile_kernel(self, kernel_code: str) -> Reply:
        """Time a correct kernel: each GPU kernel's share, and how far the whole is from the device's limit."""
        return replies.profiled("profile_kernel", self._evaluate(self._load(kernel_code), **_PROFILE))

    def disassemble_kernel(self, kernel_code: str) -> Reply:
        """Show the SASS, registers, shared memory and spills of each CUDA kernel that load_inline builds."""
        ahead = self._compile(self._load(kernel_code))
        if isinstance(ahead, Result):
            return replies.rejected("disassemble_kernel", ahead)
        try:
            kernels = [kernel for library in ahead.libraries for kernel in disassemble(library)]
        except Unavailable as error:
            return replies.failed("disassemble_kernel", str(error), machine_fault=True)
        if not kernels:
            reason = "no CUDA kernel was built through load_inline or load. Triton and torch kernels cannot be shown."
            return replies.failed("disassemble_kernel", reason)
        return replies.disassembled("disassemble_kernel", kernels)

    def static_check(self, kernel_code: str) -> Reply:
        """Look for likely mistakes without compiling or running anything. Warnings never decide a verdict."""
        submission = self._load(kernel_code)
        if decided := triage(submission):
            return replies.rejected("static_check", decided)
        source = inspect_source(submission)
        warnings = [*submission.warnings, *source.findings]
        warnings += [f"it borrows from the problem's file: {', '.join(source.borrowed)}"] if source.borrowed else []
        warnings += ["its ModelNew is just the reference"] if source.is_reference else []
        summary = f"{units.plural(len(warnings), 'warning')}." if warnings else "no warnings."
        return replies.passed("static_check", summary, (f"Warning: {text}" for text in warnings), warnings=warnings)

    def get_problem(self) -> Reply:
        """The reference's source. Write a file with a class ModelNew that computes what its Model does, faster."""
        problem, settings, rehearsal = self._problem, self._settings, self._rehearsal.result()
        if rehearsal.status is Status.PROBLEM_ERROR:
            return replies.rejected("get_problem", dataclasses.replace(rehearsal, warnings=(), notices=()))
        weaknesses = [text for text in rows.cautions(rehearsal) if text.startswith(_WEAK)]
        limits = "" if rehearsal.atol is None else f" to atol={rehearsal.atol:.2e} rtol={rehearsal.rtol:.2e}"
        lines = [
            f"Problem {problem.name}. Write a Python file with a class ModelNew, whose constructor and forward take "
            f"Model's arguments. It must match Model{limits} in {units.plural(settings.trials, 'trial')}.",
            *([f"These sizes replace those in the source: {settings.sizes}"] if settings.sizes else []),
            *([f"Floating inputs and weights are cast to {settings.precision}."] if settings.precision else []),
            *(f"Warning: {text}" for text in weaknesses),
            f"```python\n{problem.source.rstrip()}\n```",
        ]
        data: dict[str, Any] = {"name": problem.name, "source": problem.source, "warnings": weaknesses}
        data |= {"atol": rehearsal.atol, "rtol": rehearsal.rtol, "trials": settings.trials}
        data["warm"] = not self._preparing.is_alive()
        return Reply("\n".join(lines), True, data)

    def get_gpu_specs(self) -> Reply:
        """The device that kernels run on: its architecture, memory and limits, and the library versions."""
        specs = device_specs(self._site.slots[0]) | self._site.machine.versions
        return Reply("\n".join(f"{name}: {value}" for name, value in specs.items()), True, {"specs": specs})

    def close(self) -> None:
        self._pipeline.close(wait_for_compilers=False)

    def _prepare_builds(self) -> None:
        with contextlib.suppress(Unavailable, KevalError, OSError):  # a call that needs it says what is wrong
            self._pipeline.prebuilder.builder(self._settings).warm()
            if self._site.slots[0].is_gpu and self._settings.route == "auto":
                brief = dataclasses.replace(self._settings, build_timeout=_REHEARSAL_BUILD_S)
                self._pipeline.build(self._load(unbuilt_cuda()), brief).result()

    def _load(self, kernel_code: str) -> Submission:
        loaded = load_submission(kernel_code, self._problem)
        name = f"{self._problem.name}/{digest(loaded.source)[:12]}.py"
        return replace(loaded, name=name, entrant=self._entrant, origin=self._entrant)

    def _evaluate(self, submission: Submission, **changes: Any) -> Result:
        ahead = self._built(submission) if may_build(submission) and not triage(submission) else None
        return self._pipeline.submit(submission, dataclasses.replace(self._settings, **changes), ahead).result()

    def _compile(self, submission: Submission) -> Prebuilt | Result:
        """Its builds, or the row that says why it does not compile."""
        if decided := triage(submission):
            return decided
        ahead = self._built(submission)
        if ahead.caught:
            reason = f"it caught its own failed build: {ahead.caught}"
            return Result.of(submission, Status.COMPILE_ERROR, reason, compiled=False)
        if ahead.status is not None and (ahead.settled or ahead.status in (Status.TIMEOUT, Status.COMPILE_ERROR)):
            return Result.of(submission, ahead.status, ahead.reason, detail=ahead.detail, compiled=False)
        # Building ahead has no device: an import may have failed only for that, and Triton compiles at the first call.
        if ahead.status is not None or ahead.unreached or (self._site.slots[0].is_gpu and _compiles_late(submission)):
            result = self._evaluate(submission, **_ONE_TRIAL)
            if not result.compiled:
                return result
        return ahead

    def _built(self, submission: Submission) -> Prebuilt:
        with self._lock:
            ahead = self._builds.get(submission.source)
        if ahead is None or not all(Path(library).exists() for library in ahead.libraries):
            ahead = self._pipeline.build(submission).result()
        if ahead.status is None or ahead.status is Status.COMPILE_ERROR:
            with self._lock:
                self._builds[submission.source] = ahead
                if len(self._builds) > _REMEMBERED:
                    self._builds.popitem(last=False)
        return ahead


def _compiles_late(submission: Submission) -> bool:
    return not inspect_source(submission).imports.isdisjoint(GPU_BACKENDS)
