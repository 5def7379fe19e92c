import pytest

from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.engine.engine import Engine
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import DeviceLost, JudgeProcess
from kevalcli.engine.local import LocalWorkers
from kevalcli.engine.retries import RetryPolicy, Why
from kevalcli.ipc import handle
from kevalcli.judge import protocol
from tests.engine.kernels import QUICK, RIGHT, submission


class Killing(Forks):
    kills = 0

    def spawn_from(self, *arguments, **options):
        server, child = super().spawn_from(*arguments, **options)
        if self.kills:
            self.kills -= 1
            child.end()
        return server, child


def test_a_judge_that_is_killed_as_it_starts_is_started_again(tmp_path):
    with Killing([handle.MAIN_MODULE, protocol.MAIN_MODULE]) as forks:
        judge = JudgeProcess(forks, find_slots("cpu")[0], tmp_path, ())
        forks.kills = 100
        assert "it died of SIGKILL" in judge.start().reason and forks.kills == 99
        with pytest.raises(DeviceLost, match="it died of SIGKILL"):
            RetryPolicy.start(judge)
        forks.kills = 3
        RetryPolicy.start(judge)
        assert forks.kills == 0
        judge.join()


def test_a_judge_that_is_killed_as_it_starts_for_a_task_costs_one_retry(tmp_path):
    workers = LocalWorkers(find_slots("cpu"))
    with Killing([handle.MAIN_MODULE, protocol.MAIN_MODULE]) as forks:
        judge = JudgeProcess(forks, find_slots("cpu")[0], tmp_path, ())
        workers.judges = lambda: [judge]
        with Engine(Settings(**QUICK), workers=workers) as engine:
            assert engine.submit(submission(RIGHT)).result().status is Status.OK
            judge.join()
            forks.kills = 3
            assert engine.submit(submission(RIGHT)).result().status is Status.OK
            assert (forks.kills, +engine.retries) == (0, {Why.JUDGE_DIED: 1})
