"""compute-sanitizer's memcheck and racecheck, on the submission's own kernels only."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kevalcli.build.toolchain import find_tool
from kevalcli.core.notices import Code, Notice, not_measured
from kevalcli.core.sections import ProbeSection
from kevalcli.core.status import FailureKind, Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import Ack, Load, Open
from kevalcli.judge.checks.sanitizer_reports import PREFIX, parse, why_not_clean
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import trial_calls
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.protocol import Task
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.state import JudgeState

# Without the caching allocator each tensor is an allocation of its own, so memcheck sees where it ends.
# The padding keeps the next one from lying right there.
_TOOLS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "memcheck": (("--padding", "256"), {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
    "racecheck": ((), {}),
}


@dataclass
class SanitizerResult:
    findings: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    log: str = ""
    complete: bool = True
    fault: Fault | None = None
    """For the first finding that is no mere warning."""

    def added_to(self, probes: ProbeSection) -> ProbeSection:
        count = len(self.findings) if self.findings or self.complete else None
        return replace(probes, sanitizer_findings=count, findings=(*probes.findings, *self.findings))


def sanitize(
    judge: JudgeState, task: Task, load: Load, reference: Reference, facts: ProblemFacts, names: Sequence[str] | None
) -> SanitizerResult:
    """Check the kernels of these names. With None, as where no profile shows its own, the tool checks every kernel."""
    program = find_tool("compute-sanitizer") if judge.slot.is_gpu else None
    if program is None or not (names or names is None):
        why = "no kernel of its own" if program else "compute-sanitizer is missing" if judge.slot.is_gpu else "no GPU"
        return SanitizerResult(notices=[not_measured("sanitizer findings", why)], complete=False)
    filters = [word for name in names or () for word in ("--kernel-name", f"kns={name}")]
    report = SanitizerResult()
    for tool, (flags, env) in _TOOLS.items():
        wrapper = (program, "--tool", tool, "--print-limit", "40", "--report-api-errors", "no", *flags, *filters)
        runner, failure = judge.runners.wrapped(task.settings, wrapper, env), None
        with runner, RemoteModel(lambda runner=runner: runner, load, judge.device) as model:  # type: ignore[misc]
            try:
                runner.ask(Open(gpu=True, cold=False), Ack)
                model.construct(reference, facts)
                model.inspect(trial_calls(task.settings.seed, 1)[0])
            except Fault as fault:
                failure = fault
            runner.finish()
        lines = runner.log().splitlines()
        printed = [line for line in lines if line.startswith(PREFIX)]
        report.log += "\n".join([f"[{tool}]", *(lines[-200:] if failure else printed[:200]), ""])
        found = parse(printed, task.submission, runner.builds)
        report.findings += [f"{tool}: {one.text}" for one in found]
        if proven := next((one.text for one in found if one.is_error), None):
            kind = FailureKind.RACE if tool == "racecheck" else FailureKind.ILLEGAL_ACCESS
            report.fault = report.fault or Fault(Status.FRAGILE, f"{tool}: {proven}", kind=kind)
        if not found and (why := _why_unchecked(failure, printed)):
            report.complete = False
            report.notices.append(not_measured(tool, why))
    if report.findings:
        more = f" (and {len(report.findings) - 1} more)" if len(report.findings) > 1 else ""
        report.notices.append(Notice(Code.SANITIZER, f"compute-sanitizer: {report.findings[0]}{more}"))
    return report


def _why_unchecked(failure: Fault | None, printed: Sequence[str]) -> str:
    if failure:
        return "it did not finish within sanitize_timeout" if failure.status is Status.TIMEOUT else failure.reason
    return why_not_clean(printed)
