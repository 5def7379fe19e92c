"""The tools, apart from the protocol that carries them. Each docstring is what the model reads."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from kevalcli.build.device_code import disassemble
from kevalcli.build.toolchain import Unavailable
from kevalcli.core.backends import GPU_BACKENDS
from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem, Submission, digest
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.local import LocalWorkers
from kevalcli.engine.prebuild import may_build, triage
from kevalcli.engine.workers import hidden_paths_and_packages
from kevalcli.formats.registry import format_of
from kevalcli.intake import entry_point_names, inspect_source
from kevalcli.judge.protocol import Prebuilt
from kevalcli.report import units
from kevalcli.report.feedback import figures, structured
from kevalcli.serve.mcp import replies
from kevalcli.serve.mcp.replies import ToolReply
from kevalcli.serve.mcp.specs import device_specs
from kevalcli.serve.mcp.warm_up import reference_itself, unbuilt_cuda
from kevalcli.serve.problems import Problems
from kevalcli.serve.rows import for_author, open_run

_REMEMBERED = 64
_WARM_UP_BUILD_S = 20
_PROFILE: dict[str, Any] = {"trials": 1, "shape_probes": False, "sanitize": False, "no_timing": False, "counters": True}
_ONE_TRIAL = _PROFILE | {"probes": False, "strict": False, "no_timing": True, "counters": False}
_AUDIT = _ONE_TRIAL | {"require_own_kernels": False, "min_own_share": 0.0}


class Tools:
    """Safe to call from several threads. It starts to get warm at once, and calls need not wait for that."""

    def __init__(self, problems: Problems, settings: Settings, entrant: str, note: Callable[[str], None]) -> None:
        if settings.ray:
            raise UsageError("`keval mcp` works on this machine's devices. Remove `ray` from the config")
        self._problems, self._settings, self._entrant = problems, settings, entrant
        slots = find_slots(settings.device, settings.cpu_slots)
        self._workers = LocalWorkers(slots, settings.jobs, hidden_paths_and_packages(settings), note)
        self._run = open_run(settings, self._workers.machine)
        self._engine = Engine(settings, note=note, workers=self._workers)
        self._lock = threading.Lock()
        self._builds: LRUCache[str, Prebuilt] = LRUCache(_REMEMBERED)
        self._self_checks: dict[str, Future[Result]] = {}
        self._engine.start()
        if len(problems.all) == 1:
            self._self_check(problems.all[0])
        self._warming = threading.Thread(target=self._warm_builds, daemon=True)
        self._warming.start()

    def list_problems(self) -> ToolReply:
        """The names of the problems. Every other tool but get_gpu_specs takes one."""
        names = [problem.name for problem in self._problems.all]
        return ToolReply("\n".join(names), True, {"problems": names})

    def compile_kernel(self, problem: str, kernel_code: str) -> ToolReply:
        """Compile the kernel and report the compiler's errors. Later calls with the same source reuse the build."""
        submission = self._load(problem, kernel_code)
        prebuilt = self._compile(submission)
        if isinstance(prebuilt, Result):
            return replies.rejected("compile_kernel", prebuilt)
        built = {"compiled": True, "build_s": prebuilt.seconds, "build_route": prebuilt.route}
        return replies.passed("compile_kernel", "kernel compiled without errors.", result=built)

    def run_correctness(self, problem: str, kernel_code: str) -> ToolReply:
        """Compare the kernel with the reference on seeded inputs, then probe it with others. Nothing is timed."""
        result = self._evaluate(self._load(problem, kernel_code), no_timing=True)
        return replies.checked("run_correctness", result)

    def submit_kernel(self, problem: str, kernel_code: str) -> ToolReply:
        """Check, probe and time the kernel, and save the result. Call it with your final version."""
        submission, out = self._load(problem, kernel_code), Path(self._settings.out)
        whole = self._evaluate_whole(submission)
        result = for_author(whole, self._settings)
        lines = figures(result, "time", "speedup", "floor")
        try:
            self._run.append(submission, whole)
        except (KevalError, OSError) as error:
            reason = f"the verdict is {result.status}, but it could not be saved: {error}"
            return replies.failed("submit_kernel", reason, lines, machine_fault=True, result=structured(result))
        return replies.checked("submit_kernel", result, [*lines, f"Saved as {submission.name} in {out}."], run=str(out))

    def profile_kernel(self, problem: str, kernel_code: str) -> ToolReply:
        """Time a correct kernel: each GPU kernel's share and counters, and how far it is from the device's limit."""
        return replies.profiled("profile_kernel", self._evaluate(self._load(problem, kernel_code), **_PROFILE))

    def disassemble_kernel(self, problem: str, kernel_code: str) -> ToolReply:
        """Show the SASS, registers, shared memory and spills of each CUDA kernel that load_inline builds."""
        prebuilt = self._compile(self._load(problem, kernel_code))
        if isinstance(prebuilt, Result):
            return replies.rejected("disassemble_kernel", prebuilt)
        try:
            kernels = [kernel for library in prebuilt.libraries for kernel in disassemble(library)]
        except Unavailable as error:
            return replies.failed("disassemble_kernel", str(error), machine_fault=True)
        if not kernels:
            reason = "no CUDA kernel was built through load_inline or load. Triton and torch kernels cannot be shown."
            return replies.failed("disassemble_kernel", reason)
        return replies.disassembled("disassemble_kernel", kernels)

    def static_check(self, problem: str, kernel_code: str) -> ToolReply:
        """Look for likely mistakes without compiling or running anything. Warnings never decide a verdict."""
        submission = self._load(problem, kernel_code)
        if decided := triage(submission):
            return replies.rejected("static_check", decided)
        inspection = inspect_source(submission)
        warnings = [*(notice.text for notice in submission.notices), *inspection.hints]
        warnings += (
            [f"it borrows from the problem's file: {', '.join(inspection.borrowed)}"] if inspection.borrowed else []
        )
        warnings += ["it is just the reference"] if inspection.is_reference else []
        summary = f"{units.plural(len(warnings), 'warning')}." if warnings else "no warnings."
        return replies.passed("static_check", summary, (f"Warning: {text}" for text in warnings), warnings=warnings)

    def get_problem(self, problem: str) -> ToolReply:
        """The reference's source, and what a faster version of it must define and match."""
        found = self._problems.named(problem)
        settings = self._settings.for_problem(found.name)
        checked = for_author(self._self_check(found).result(), self._settings)
        if checked.status is Status.PROBLEM_ERROR:
            return replies.rejected("get_problem", dataclasses.replace(checked, warnings=(), notices=()))
        weaknesses = [text for code, text in checked.each_notice() if code is Code.WEAK_PROBLEM]
        limits = "" if checked.atol is None else f" to atol={checked.atol:.2e} rtol={checked.rtol:.2e}"
        wanted = (
            "a class ModelNew, whose constructor and forward take Model's arguments. It must match Model"
            if entry_point_names(found)[0] == "ModelNew"
            else "a function kernel, which takes reference's arguments. It must match reference"
        )
        task = f"a Python file with {wanted}{limits}"
        if benchmark := format_of(found):
            task = f"{benchmark.interface.wanted}. It must pass the benchmark's own check"
        lines = [
            f"Problem {found.name}. Write {task} in {units.plural(settings.trials, 'trial')}.",
            *([f"These sizes replace those in the source: {settings.sizes}"] if settings.sizes else []),
            *(["It is judged at other sizes than those in the source."] if settings.workloads else []),
            *(["Its gradients are checked and timed too."] if settings.backward else []),
            *([f"Floating inputs and weights are cast to {settings.precision}."] if settings.precision else []),
            *(f"Warning: {text}" for text in weaknesses),
            f"```python\n{found.source.rstrip()}\n```",
        ]
        data: dict[str, Any] = {"name": found.name, "source": found.source, "warnings": weaknesses}
        data |= {"atol": checked.atol, "rtol": checked.rtol, "trials": settings.trials}
        data["warm"] = not self._warming.is_alive()
        return ToolReply("\n".join(lines), True, data)

    def get_gpu_specs(self) -> ToolReply:
        """The device that kernels run on: its architecture, memory and limits, and the library versions."""
        specs = device_specs(self._workers.slots[0]) | self._engine.machine.versions
        return ToolReply("\n".join(f"{name}: {value}" for name, value in specs.items()), True, {"specs": specs})

    def close(self) -> None:
        self._engine.close(wait_for_compilers=False)
        self._run.close()

    def _self_check(self, problem: Problem) -> "Future[Result]":
        """The reference, judged against itself. That pays for all that a problem's first submission would."""
        with self._lock:
            known = self._self_checks.get(problem.name)
            if known is None or (known.done() and known.result().status.machine_fault):
                submission = reference_itself(problem)
                self._self_checks[problem.name] = self._engine.submit(submission, self._changed(submission, _AUDIT))
            return self._self_checks[problem.name]

    def _warm_builds(self) -> None:
        with contextlib.suppress(Unavailable, KevalError, OSError):  # a call that needs it says what is wrong
            self._workers.prebuilder.builder(self._settings).warm()
            if self._workers.on_gpu and self._settings.route == "auto":
                submission = reference_itself(self._problems.all[0], unbuilt_cuda())
                self._engine.build(submission, self._changed(submission, {"build_timeout": _WARM_UP_BUILD_S})).result()

    def _load(self, problem: str, kernel_code: str) -> Submission:
        return self._problems.submission(problem, kernel_code, self._entrant)

    def _changed(self, submission: Submission, changes: dict[str, Any]) -> Settings:
        assert submission.problem is not None
        return dataclasses.replace(self._settings.for_problem(submission.problem.name), **changes)

    def _evaluate(self, submission: Submission, **changes: Any) -> Result:
        return for_author(self._evaluate_whole(submission, **changes), self._settings)

    def _evaluate_whole(self, submission: Submission, **changes: Any) -> Result:
        prebuilt = self._built(submission) if may_build(submission) and not triage(submission) else None
        return self._engine.submit(submission, self._changed(submission, changes), prebuilt).result()

    def _compile(self, submission: Submission) -> Prebuilt | Result:
        """Its builds, or the row that says why it does not compile."""
        if decided := triage(submission):
            return decided
        prebuilt = self._built(submission)
        if prebuilt.compiled is False:
            return Result.of(submission, prebuilt.status, prebuilt.reason, detail=prebuilt.detail, compiled=False)
        # A dry run has no device: an import may have failed only for that, and a Triton error shows at the first call.
        if not prebuilt.ran_through or (self._workers.on_gpu and _compiles_late(submission)):
            result = self._evaluate(submission, **_ONE_TRIAL)
            if not result.compiled:
                return result
        return prebuilt

    def _built(self, submission: Submission) -> Prebuilt:
        key = digest(submission)
        with self._lock:
            prebuilt = self._builds.get(key)
        if prebuilt is None or not all(Path(library).exists() for library in prebuilt.libraries):
            prebuilt = self._engine.build(submission).result()
        if prebuilt.status is Status.OK:  # The build cache knows which failures would recur.
            with self._lock:
                self._builds[key] = prebuilt
        return prebuilt


def _compiles_late(submission: Submission) -> bool:
    return not inspect_source(submission).imports.isdisjoint(GPU_BACKENDS)
