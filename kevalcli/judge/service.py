"""The judge's process: one for each device, serving one task at a time."""

import contextlib
import faulthandler
import functools
import socket

import torch
from msgspec.structs import replace

from kevalcli.core.result import Result
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.spawn import Spawner
from kevalcli.ipc.wire import Channel
from kevalcli.judge.checks.probes import ReferenceBroke
from kevalcli.judge.evaluation import evaluate
from kevalcli.judge.measure.ahead import measure_ahead
from kevalcli.judge.problem.audit import audit
from kevalcli.judge.problem.guard import ProblemGuard, describe_error
from kevalcli.judge.protocol import Audited, AuditTask, Judged, MeasureAhead, MeasuredAhead, Ready, Request, Setup, Task
from kevalcli.judge.runners.lease import lease
from kevalcli.judge.runners.pool import Runners
from kevalcli.judge.state import JudgeState


def main(channel_fd: int, control_fd: int, flag_fd: int) -> None:
    faulthandler.enable()
    torch.set_grad_enabled(False)
    channel = Channel(socket.socket(fileno=channel_fd), Request, trusted=True)
    setup: Setup = channel.receive()
    runners = Runners(Spawner(socket.socket(fileno=control_fd)), setup)
    with lease(setup.slot.uuid, exclusive=True) if setup.exclusive else contextlib.nullcontext():
        runners.start_spare(Settings(), trusted=False)
        with runners.opening_spare(trusted=False):
            judge = JudgeState(setup, runners, ProblemGuard(flag_fd))
    channel.send(Ready())
    while True:
        try:
            task: Task | AuditTask | MeasureAhead = channel.receive()
        except EOFError:
            return
        if not (isinstance(task, AuditTask) or task.settings.no_timing):
            judge.measure_idle()
        answer = replace(
            _answer(task, judge),
            fell_back=judge.device.memory.may_have_fallen_back(),
            runner_failed=runners.failed_to_start,
            runner_killed=runners.end_task(),
        )
        channel.send(answer)
        if answer.is_last:
            return


def _answer(task: Task | AuditTask | MeasureAhead, judge: JudgeState) -> Judged | Audited | MeasuredAhead:
    match task:
        case Task():
            return _evaluate_leased(task, judge)
        case AuditTask():
            return _audit(task, judge)
        case MeasureAhead():
            return _measure_ahead(task, judge)


def _evaluate_leased(task: Task, judge: JudgeState) -> Judged:
    """Runs that only check share a GPU."""
    problem, shared = task.submission.problem, task.settings.no_timing and judge.slot.is_gpu and not task.exclusive
    assert problem is not None
    # Both before and after, since one judge may make the first try and another the second.
    forget = functools.partial(judge.low_memory.forget_studies, problem, task.settings)
    with judge.lease(exclusive=not shared):
        forget(in_doubt=task.after_low_memory)
        judged = replace(_evaluate(task, judge), shared=shared)
        if judged.healthy:
            forget(in_doubt=judged.may_be_from_low_memory)
    return judged


def _evaluate(task: Task, judge: JudgeState) -> Judged:
    try:
        result = evaluate(task, judge)
    except ReferenceBroke as broke:
        result = Result.of(task.submission, Status.PROBLEM_ERROR, str(broke))
        return Judged(result, healthy=False, fatal_probe=broke.probe)
    return Judged(result, healthy=_tidied(judge))


def _measure_ahead(task: MeasureAhead, judge: JudgeState) -> MeasuredAhead:
    with judge.lease(exclusive=True):
        with contextlib.suppress(Exception):  # the first submission meets the same error, and its row reports it
            measure_ahead(judge, task.problem, task.settings)
        return MeasuredAhead(healthy=_tidied(judge))


def _tidied(judge: JudgeState) -> bool:
    """Give cached memory back. Returns whether the device still works."""
    if healthy := judge.device.healthy():
        judge.device.memory.give_back()
    return healthy


def _audit(task: AuditTask, judge: JudgeState) -> Audited:
    with judge.lease(exclusive=False):
        try:
            return Audited(audit(judge.problems, task.problem, task.settings))
        except Fault as fault:
            return Audited(error=fault.reason, healthy=judge.device.healthy())
        except (RuntimeError, MemoryError) as error:
            return Audited(error=describe_error(error), healthy=judge.device.healthy())
