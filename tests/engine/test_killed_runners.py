"""A runner that dies of a signal which keval did not send."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.local import LocalWorkers
from kevalcli.engine.retries import Why
from tests.engine.kernels import CRASHES, QUICK, family, model, running, submission, wait_until

# It takes the name "waiting", and answers after a SIGUSR1.
WAITS = model(
    "return (x - 0.5).relu()",
    """\
import ctypes, signal
go = []
signal.signal(signal.SIGUSR1, lambda *_: go.append(1))
ctypes.CDLL(None).prctl(15, b"waiting")
while not go:
    time.sleep(0.01)
""",
)


@pytest.fixture(scope="module")
def shared_engine():
    with Engine(Settings(**QUICK), workers=LocalWorkers(find_slots("cpu"))) as engine:
        yield engine


@pytest.fixture
def engine(shared_engine):
    shared_engine.retries.clear()
    return shared_engine


def waiting():
    for pid in running(family(os.getpid())):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "waiting\n":
                yield pid


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_runner_that_is_killed_from_outside_costs_one_retry(engine, number):
    future = engine.submit(submission(WAITS))
    wait_until(lambda: any(waiting()))
    (first,) = waiting()
    os.kill(first, number)
    wait_until(lambda: future.done() or set(waiting()) - {first})
    for second in set(waiting()) - {first}:
        os.kill(second, signal.SIGUSR1)
    assert (future.result().status, +engine.retries) == (Status.OK, {Why.RUNNER_KILLED: 1})


def test_a_submission_that_kills_itself_has_crashed(engine):
    result = engine.submit(submission(model("os.kill(os.getpid(), 9)"))).result()
    assert (result.status, +engine.retries) == (Status.CRASHED, {Why.RUNNER_KILLED: 1})


@pytest.mark.parametrize(
    ("source", "limits", "status"),
    [
        (CRASHES, {}, Status.CRASHED),
        (WAITS, {"timeout": 1}, Status.TIMEOUT),
        (model("held = b'x' * 2**30; time.sleep(3600)"), {"memory_limit_gb": 0.75}, Status.OUT_OF_MEMORY),
    ],
    ids=["abort", "timeout", "memory"],
)
def test_another_signal_or_a_limit_of_kevals_is_final(engine, source, limits, status):
    result = engine.submit(submission(source), Settings(**QUICK, **limits)).result()
    assert (result.status, +engine.retries) == (status, {})
