"""Nsight Compute's hardware counters for the submission's own kernels. They explain a time, and decide nothing."""

from dataclasses import replace

from kevalcli.build.toolchain import find_tool
from kevalcli.core.counters import KernelCounters
from kevalcli.core.notices import not_measured
from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import Ack, Open, StartProfiler
from kevalcli.judge.attempt import Attempt
from kevalcli.judge.checks import counter_reports
from kevalcli.judge.checks.own_kernels import kernel_pattern
from kevalcli.judge.draft import Draft
from kevalcli.judge.problem.inputs import Call
from kevalcli.judge.runners.model import RemoteModel

# By default ncu would lock the card's clocks, and read a config file from the scratch folder.
_FLAGS = ("--clock-control", "none", "--config-file", "off", "--profile-from-start", "off")
_SCOPE = ("--target-processes", "application-only", "--launch-count", "16")
_ENVIRONMENT = {"NV_COMPUTE_PROFILER_LOCAL_CONNECTION_OVERRIDE": "uds"}  # a runner has no TCP
_MOST_NAMES = 100


class _NoCounters(Exception):
    """The message says why there are none."""


def read_counters(attempt: Attempt) -> None:
    """For the slowest workload that matched, since the tool takes seconds to start."""
    matched = [draft for draft in attempt.drafts if draft.fault is None]
    if not (attempt.settings.counters and matched):
        return
    draft = max(matched, key=lambda draft: draft.time.time_ms or 0)
    try:
        with attempt.stage("counters"):
            draft.cost = replace(draft.cost, counters=_profile(attempt, draft))
    except (_NoCounters, Fault, RuntimeError, MemoryError, OSError) as error:
        draft.notices.append(not_measured("hardware counters", str(error)[:400]))


def _profile(attempt: Attempt, draft: Draft) -> tuple[KernelCounters, ...]:
    if not attempt.judge.slot.is_gpu:
        raise _NoCounters("no GPU")
    if (program := find_tool("ncu")) is None:
        raise _NoCounters(counter_reports.NOT_INSTALLED)
    own = attempt.own_kernels()
    launched = own.launched(draft.measured_cost)
    if not (names := (launched or sorted(own.declared | own.jitted))[:_MOST_NAMES]):
        raise _NoCounters("no kernel of its own")
    pattern = f"regex:{kernel_pattern(names)}"
    printed = _run(attempt, draft, (program, *_FLAGS, *_SCOPE, "--kernel-name", pattern, *counter_reports.FLAGS))
    kernels = counter_reports.parse(printed, attempt.judge.device.tuning.launch_ms)
    # One of torch's kernels may have the same name in another namespace.
    found = [k for k in kernels if own.launched_as(k.name.replace("<unnamed>::", ""))]
    if not found:
        raise _NoCounters(counter_reports.complaint(printed) or "none of its own kernels ran")
    return tuple(found)


def _run(attempt: Attempt, draft: Draft, wrapper: tuple[str, ...]) -> list[str]:
    """What the tool printed about a second call. The first one compiles and tunes, and is left out."""
    reference, facts = attempt.open(draft)
    judge, call, failure = attempt.judge, Call(attempt.settings.seed), ""
    runner = judge.runners.wrapped(attempt.settings, wrapper, _ENVIRONMENT)
    with runner, RemoteModel(lambda: runner, attempt.load, judge.device) as model:
        try:
            runner.ask(Open(gpu=True, cold=False), Ack)
            model.construct(reference, facts)
            model.inspect(call)
            runner.ask(StartProfiler(), Ack)
            model.inspect(call)
        except Fault as fault:
            failure = "ncu did not finish within sanitize_timeout" if fault.status is Status.TIMEOUT else fault.reason
        runner.finish()
    printed = runner.log().splitlines()
    if failure:
        attempt.tool_logs += "\n".join(["[ncu]", *printed[-50:], ""])
        raise _NoCounters(counter_reports.complaint(printed) or failure)
    return printed
