"""The judge's process: one for each device, serving one task at a time."""

import contextlib
import faulthandler
import socket

import torch
from msgspec.structs import replace

from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.base import is_out_of_memory
from kevalcli.judge.bench import Bench
from kevalcli.judge.evaluation import RAN_SHORT, Evaluation
from kevalcli.judge.guard import Guard
from kevalcli.judge.lease import lease
from kevalcli.judge.probes import NO_ROOM, ReferenceBroke
from kevalcli.judge.problems import Problems
from kevalcli.judge.protocol import Audited, AuditTask, Judged, Prepare, Prepared, Ready, Request, Setup, Task
from kevalcli.judge.runners import Runners
from kevalcli.runner.handle import Fault
from kevalcli.runner.spawn import Spawner
from kevalcli.runner.wire import Channel


def main(channel_fd: int, control_fd: int, flag_fd: int) -> None:
    faulthandler.enable()
    torch.set_grad_enabled(False)
    channel = Channel(socket.socket(fileno=channel_fd), Request, trusted=True)
    setup: Setup = channel.receive()
    runners = Runners(Spawner(socket.socket(fileno=control_fd)), setup)
    with lease(setup.slot.uuid, exclusive=True) if setup.alone else contextlib.nullcontext():
        runners.start_spare(Settings(), trusted=False)
        with runners.opening_spare(trusted=False):
            bench = Bench(setup, runners)
    problems = Problems(bench, Guard(flag_fd))
    channel.send(Ready())
    bench.measure_idle()
    while True:
        try:
            task: Task | AuditTask | Prepare = channel.receive()
        except EOFError:
            return
        answer = _answer(task, bench, problems)
        if bench.device.was_starved():
            answer = replace(answer, starved=True)
        channel.send(answer)
        if answer.is_last:
            return


def _answer(task: Task | AuditTask | Prepare, bench: Bench, problems: Problems) -> Judged | Audited | Prepared:
    match task:
        case Task():
            return _judge(task, bench, problems)
        case AuditTask():
            return _audit(task, bench, problems)
        case Prepare():
            return _prepare(task, bench, problems)


def _judge(task: Task, bench: Bench, problems: Problems) -> Judged:
    """Runs that only check share a GPU, so what may have lacked memory gets one more try with the GPU to itself."""
    shared = task.settings.no_timing and bench.slot.is_gpu and not task.alone
    with bench.lease(exclusive=not shared):
        judged = _evaluate(task, bench, problems)
    if shared and judged.healthy and _may_have_lacked_memory(judged.result):
        problems.forget()
        return replace(judged, again_alone=True)
    return judged


def _may_have_lacked_memory(result: Result) -> bool:
    short = (Status.OUT_OF_MEMORY, Status.PROBLEM_ERROR, Status.INTERNAL_ERROR)
    return result.status in short or any(NO_ROOM in warning or warning == RAN_SHORT for warning in result.warnings)


def _evaluate(task: Task, bench: Bench, problems: Problems) -> Judged:
    try:
        result = Evaluation(task, bench, problems).result()
    except ReferenceBroke as broke:
        result = Result.of(task.submission, Status.PROBLEM_ERROR, f"the {broke} probe broke the reference")
        return Judged(result, healthy=False, fatal_probe=str(broke))
    return Judged(result, healthy=_tidied(bench))


def _prepare(task: Prepare, bench: Bench, problems: Problems) -> Prepared:
    with bench.lease(exclusive=True):
        with contextlib.suppress(Exception):  # the first submission meets the same error, and its row reports it
            problems.prepare(task.problem, task.settings)
        return Prepared(healthy=_tidied(bench))


def _tidied(bench: Bench) -> bool:
    """Give cached memory back. Returns whether the device still works."""
    if healthy := bench.device.healthy():
        bench.device.trim(bench.device.total_memory // 16)
    return healthy


def _audit(task: AuditTask, bench: Bench, problems: Problems) -> Audited:
    with bench.lease(exclusive=False):
        try:
            problems.open(task.problem, task.settings)
            return Audited(problems.study().findings)
        except Fault as fault:
            return Audited(error=fault.reason, healthy=bench.device.healthy())
        except (RuntimeError, MemoryError) as error:
            what = "the reference does not fit the device" if is_out_of_memory(error) else type(error).__name__
            return Audited(error=f"{what}: {str(error)[:300]}", healthy=bench.device.healthy())
