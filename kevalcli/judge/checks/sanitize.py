"""compute-sanitizer's memcheck and racecheck, on the submission's own kernels only."""

from collections.abc import Sequence

from kevalcli.build.toolchain import find_tool
from kevalcli.core.status import Status
from kevalcli.ipc.handle import Fault
from kevalcli.ipc.messages import Done, Load, Open
from kevalcli.judge.checks.ownership import OwnKernels
from kevalcli.judge.checks.sanitizer_reports import PREFIX, parse
from kevalcli.judge.problem.facts import ProblemFacts
from kevalcli.judge.problem.inputs import trial_calls
from kevalcli.judge.problem.reference import Reference
from kevalcli.judge.row import Row
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.station import Station

# Without the caching allocator each tensor is an allocation of its own, so memcheck sees where it ends.
# The padding keeps the next one from lying right there.
_TOOLS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "memcheck": (("--padding", "256"), {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
    "racecheck": ((), {}),
}


def sanitize(
    station: Station, reference: Reference, study: ProblemFacts, load: Load, own: OwnKernels, row: Row
) -> None:
    program = find_tool("compute-sanitizer") if station.slot.is_gpu else None
    names = sorted(own.compiled | own.jitted)
    if program is None or not names:
        why = (
            "no GPU"
            if not station.slot.is_gpu
            else "no kernel of its own"
            if program
            else "compute-sanitizer is missing"
        )
        row.absent("sanitizer findings", why)
        return
    filters = [word for name in names[:100] for word in ("--kernel-name", f"kns={name}")]
    found: list[str] = []
    complete = True
    for tool, (flags, env) in _TOOLS.items():
        wrapper = (program, "--tool", tool, "--print-limit", "40", "--report-api-errors", "no", *flags, *filters)
        runner = station.runners.wrapped(reference.settings, wrapper, env)
        failure = None
        with RemoteModel(runner, reference, study) as model:
            try:
                runner.ask(Open(gpu=True, cold=False), Done)
                runner.ask(load, Done)
                model.construct(reference)
                model.inspect(trial_calls(reference.settings.seed, 1)[0])
            except Fault as fault:
                failure = fault
            runner.finish()
        lines = runner.log().splitlines()
        printed = [line for line in lines if line.startswith(PREFIX)]
        row.log += "\n".join([f"[{tool}]", *(lines[-200:] if failure else printed[:200]), ""])
        reports = parse(printed, row.submission, runner.builds)
        found += [f"{tool}: {report}" for report in reports]
        if not reports and (why := _why_not_clean(failure, printed)):
            complete = False
            row.absent(tool, why)
    row.set(sanitizer_findings=len(found) if found or complete else None)
    row.findings += found
    if found:
        row.warn(f"compute-sanitizer: {found[0]}" + (f" (and {len(found) - 1} more)" if len(found) > 1 else ""))


def _why_not_clean(failure: Fault | None, printed: Sequence[str]) -> str:
    """Finding nothing counts only if the tool says that it found nothing: it may never have attached."""
    if failure:
        return "it did not finish within sanitize_timeout" if failure.status is Status.TIMEOUT else failure.reason
    lines = [line.removeprefix(PREFIX).strip() for line in printed]
    complaint = next((line for line in lines if line.startswith(("Error", "Warning", "Internal"))), "")
    return complaint or ("" if any("SUMMARY: 0 " in line for line in lines) else "the tool gave no clean summary")
