"""A runner that fails to start, as on a GPU that is full for a moment, costs no row."""

import itertools

import pytest
from msgspec.structs import replace

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import MAIN_MODULE
from kevalcli.ipc.messages import Ack, Ping
from kevalcli.ipc.spawn import ForkServer, Spawner
from kevalcli.judge.protocol import Setup
from kevalcli.judge.runners.pool import Runners
from tests.ipc.sources import TIMED, problem, submission


class Failing(Spawner):
    def __init__(self, server, numbers):
        super().__init__(server.control)
        self._numbers, self._count = numbers, itertools.count()

    def spawn(self, request, fds):
        return super().spawn(replace(request, module="missing") if next(self._count) in self._numbers else request, fds)


@pytest.fixture(scope="module")
def runners_failing(cache_dir):
    with ForkServer([MAIN_MODULE]) as server:
        yield lambda numbers: Runners(Failing(server, numbers), Setup(find_slots("cpu")[0], str(cache_dir), ()))


def test_a_spare_that_failed_to_start_counts_as_absent(runners_failing):
    runners = runners_failing({0})
    runners.start_spare(Settings(), trusted=False)
    with runners.confined(Settings()) as runner:
        assert runner.ask(Ping(), Ack) == Ack() and not runners.failed_to_start


class Remembering(Spawner):
    def spawn(self, request, fds):
        self.last = super().spawn(request, fds)
        return self.last


def test_a_spare_that_died_while_it_waited_is_replaced(cache_dir):
    with ForkServer([MAIN_MODULE]) as server:
        spawner = Remembering(server.control)
        runners = Runners(spawner, Setup(find_slots("cpu")[0], str(cache_dir), ()))
        runners.start_spare(Settings(), trusted=False)
        runners.settle()
        spawner.last.end()
        with runners.confined(Settings()) as runner:
            assert runner.ask(Ping(), Ack) == Ack()


def test_a_needed_runner_is_started_once_and_its_failure_is_the_machines(runners_failing):
    runners = runners_failing({0})
    with pytest.raises(Fault, match="could not start") as raised:
        runners.confined(Settings())
    assert raised.value.status is Status.INTERNAL_ERROR and runners.failed_to_start


BREAKS_THE_FIRST_JUDGES_STARTS = """
if os.environ.get("USER") != "keval" and not os.path.exists({marker!r}):
    os.mkdir({marker!r})
    from msgspec.structs import replace
    from kevalcli.judge.runners import pool
    pool.runner_request = lambda *arguments, real=pool.runner_request: replace(real(*arguments), module="missing")
"""


def test_a_reference_whose_runner_failed_to_start_is_tried_again(evaluate, tmp_path):
    top = BREAKS_THE_FIRST_JUDGES_STARTS.format(marker=str(tmp_path / "broke"))
    result = evaluate(submission(), problem(top=top), **TIMED)
    assert (tmp_path / "broke").exists()
    assert result.status is Status.OK and result.speedup, result.reason
    assert "low_memory" not in result.notices
