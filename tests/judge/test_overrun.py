"""A call that keeps the GPU busy for more than its share of the time limit is ended early, and no other is."""

import itertools
from types import SimpleNamespace

import pytest

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.device.tuning import GPU
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import MAIN_MODULE, WATCH_S
from kevalcli.ipc.messages import Ack, Load
from kevalcli.ipc.spawn import ForkServer
from kevalcli.judge.protocol import Setup
from kevalcli.judge.runners.overrun import Overrun
from kevalcli.judge.runners.pool import Runners
from tests.ipc.sources import AFFINE, RIGHT, submission


def ended_after(busy, calls_after=5, timeout=180):
    runner = SimpleNamespace(remaining=timeout, doing="running trial 1")
    overrun = Overrun(runner, calls_after, timeout, itertools.cycle(busy).__next__, GPU)
    while runner.remaining > 0:
        runner.remaining -= WATCH_S
        if overrun():
            break
    return timeout - runner.remaining


def test_unbroken_work_is_ended_once_the_later_calls_cannot_fit():
    assert ended_after([True]) == 30 + WATCH_S


def test_a_short_limit_still_allows_for_work_that_is_done_once():
    assert ended_after([True], timeout=20) == 10


@pytest.mark.parametrize("busy", [[False], [True] * 19 + [False]], ids=["compiling", "pausing"])
def test_a_call_that_pauses_has_the_whole_limit(busy):
    assert ended_after(busy) == 180


def test_the_last_call_has_the_whole_limit():
    assert ended_after([True], calls_after=0) == 180


def test_a_reason_from_the_watch_ends_the_runner(cache_dir):
    sleeping = Load(Problem(name="sleeping", source="import time\ntime.sleep(100)"), {})
    with ForkServer([MAIN_MODULE]) as server:
        runner = Runners(server, Setup(find_slots("cpu")[0], str(cache_dir), ())).trusted(Settings())
        with runner.watched(iter(["", "too slow"]).__next__), pytest.raises(Fault, match="too slow") as raised:
            runner.ask(sleeping, Ack)
    assert raised.value.status is Status.TIMEOUT
    assert runner.closed


@pytest.mark.gpu
def test_a_very_slow_kernel_does_not_use_up_the_limit(evaluate_gpu):
    result = evaluate_gpu(
        submission(f"calls.append(0)\ntorch.cuda._sleep(60_000_000_000 * (len(calls) > 1))\n{RIGHT}", "calls = []"),
        AFFINE,
        timeout=60,
    )
    assert result.status is Status.TIMEOUT
    assert "5 such calls cannot fit" in result.reason


def test_a_hopeless_file_ends_after_two_calls(evaluate):
    result = evaluate(submission(f"print('call')\ntime.sleep(1)\n{RIGHT}"), AFFINE, max_slowdown=2)
    assert (result.status, result.log.count("call")) == (Status.TIMEOUT, 2) and "--max-slowdown" in result.reason


def test_a_slow_first_call_is_not_hopeless(evaluate):
    source = submission(f"time.sleep(self.wait)\nself.wait = 0\n{RIGHT}", init="self.wait = 1")
    assert evaluate(source, AFFINE, max_slowdown=1000, no_timing=True).status is Status.OK
