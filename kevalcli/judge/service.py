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
from kevalcli.ipc.handle import Fault
from kevalcli.ipc.spawn import Spawner
from kevalcli.ipc.wire import Channel
from kevalcli.judge.checks.probes import ReferenceBroke
from kevalcli.judge.evaluation import evaluate
from kevalcli.judge.measure.preparing import prepare
from kevalcli.judge.problem.audit import audit
from kevalcli.judge.problem.guard import ProblemGuard
from kevalcli.judge.protocol import Audited, AuditTask, Judged, Prepare, Prepared, Ready, Request, Setup, Task
from kevalcli.judge.runners.lease import lease
from kevalcli.judge.runners.memory import may_have_lacked_memory
from kevalcli.judge.runners.pool import Runners
from kevalcli.judge.station import Station


def main(channel_fd: int, control_fd: int, flag_fd: int) -> None:
    faulthandler.enable()
    torch.set_grad_enabled(False)
    channel = Channel(socket.socket(fileno=channel_fd), Request, trusted=True)
    setup: Setup = channel.receive()
    runners = Runners(Spawner(socket.socket(fileno=control_fd)), setup)
    with lease(setup.slot.uuid, exclusive=True) if setup.exclusive else contextlib.nullcontext():
        runners.start_spare(Settings(), trusted=False)
        with runners.opening_spare(trusted=False):
            station = Station(setup, runners, ProblemGuard(flag_fd))
    channel.send(Ready())
    station.measure_idle()
    while True:
        try:
            task: Task | AuditTask | Prepare = channel.receive()
        except EOFError:
            return
        answer = _answer(task, station)
        if station.device.had_low_memory():
            answer = replace(answer, judge_low_memory=True)
        channel.send(answer)
        if answer.is_last:
            return


def _answer(task: Task | AuditTask | Prepare, station: Station) -> Judged | Audited | Prepared:
    match task:
        case Task():
            return _judge(task, station)
        case AuditTask():
            return _audit(task, station)
        case Prepare():
            return _prepare(task, station)


def _judge(task: Task, station: Station) -> Judged:
    """Runs that only check share a GPU. What was learnt of a problem while memory was short is not kept."""
    shared = task.settings.no_timing and station.slot.is_gpu and not task.exclusive
    with station.lease(exclusive=not shared):
        judged = _evaluate(task, station)
    if shared and judged.healthy and may_have_lacked_memory(judged.result):
        assert task.submission.problem is not None
        station.problems.forget(task.submission.problem, task.settings)
        return replace(judged, low_memory=True)
    return judged


def _evaluate(task: Task, station: Station) -> Judged:
    try:
        result = evaluate(task, station)
    except ReferenceBroke as broke:
        result = Result.of(task.submission, Status.PROBLEM_ERROR, f"the {broke} probe broke the reference")
        return Judged(result, healthy=False, fatal_probe=str(broke))
    return Judged(result, healthy=_tidied(station))


def _prepare(task: Prepare, station: Station) -> Prepared:
    with station.lease(exclusive=True):
        with contextlib.suppress(Exception):  # the first submission meets the same error, and its row reports it
            prepare(station, task.problem, task.settings)
        return Prepared(healthy=_tidied(station))


def _tidied(station: Station) -> bool:
    """Give cached memory back. Returns whether the device still works."""
    if healthy := station.device.healthy():
        station.memory.give_back()
    return healthy


def _audit(task: AuditTask, station: Station) -> Audited:
    with station.lease(exclusive=False):
        try:
            return Audited(audit(station.problems, task.problem, task.settings))
        except Fault as fault:
            return Audited(error=fault.reason, healthy=station.device.healthy())
        except (RuntimeError, MemoryError) as error:
            what = "the reference does not fit the device" if is_out_of_memory(error) else type(error).__name__
            return Audited(error=f"{what}: {str(error)[:300]}", healthy=station.device.healthy())
