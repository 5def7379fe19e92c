"""A runner that fails to start, as on a GPU that is full for a moment, costs no row."""

import itertools

import pytest
from msgspec.structs import replace

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.handle import ENTRY
from kevalcli.ipc.messages import Ack, Ping
from kevalcli.ipc.spawn import ForkServer, Spawner
from kevalcli.judge.protocol import Setup
from kevalcli.judge.runners.pool import Runners


class Failing(Spawner):
    def __init__(self, server, numbers):
        super().__init__(server.control)
        self._numbers, self._count = numbers, itertools.count()

    def spawn(self, order, fds):
        return super().spawn(replace(order, entry="missing") if next(self._count) in self._numbers else order, fds)


@pytest.fixture(scope="module")
def runners_failing(cache_dir):
    with ForkServer([ENTRY]) as server:
        yield lambda numbers: Runners(Failing(server, numbers), Setup(find_slots("cpu")[0], str(cache_dir), ()))


@pytest.mark.parametrize("failing", [0, 1], ids=["its_own", "the_spare"])
def test_one_failed_start_is_made_up_for(failing, runners_failing):
    runners = runners_failing({failing})
    for _ in range(2):
        with runners.confined(Settings()) as runner:
            runners.settle()
            assert runner.ask(Ping(), Ack) == Ack()


class Remembering(Spawner):
    def spawn(self, order, fds):
        self.last = super().spawn(order, fds)
        return self.last


def test_a_spare_that_died_while_it_waited_is_replaced(cache_dir):
    with ForkServer([ENTRY]) as server:
        spawner = Remembering(server.control)
        runners = Runners(spawner, Setup(find_slots("cpu")[0], str(cache_dir), ()))
        runners.start_spare(Settings(), trusted=False)
        runners.settle()
        spawner.last.end()
        with runners.confined(Settings()) as runner:
            assert runner.ask(Ping(), Ack) == Ack()


def test_a_lasting_failure_is_the_machines(runners_failing):
    with pytest.raises(Fault, match="could not start") as raised:
        runners_failing(range(99)).confined(Settings())
    assert raised.value.status is Status.INTERNAL_ERROR
