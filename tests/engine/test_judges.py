import pytest

from kevalcli.device.inventory import find_slots
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import DeviceLost, JudgeProcess
from kevalcli.ipc import handle
from kevalcli.judge import protocol


class Killing(Forks):
    kills = 0

    def spawn_from(self, *arguments, **options):
        server, child = super().spawn_from(*arguments, **options)
        if self.kills:
            self.kills -= 1
            child.end()
        return server, child


def test_a_judge_that_is_killed_as_it_starts_is_started_again(tmp_path):
    with Killing([handle.ENTRY, protocol.ENTRY]) as forks:
        judge = JudgeProcess(forks, find_slots("cpu")[0], tmp_path, ())
        forks.kills = 100
        with pytest.raises(DeviceLost, match="it died of SIGKILL"):
            judge.start()
        forks.kills = 3
        judge.start()
        assert forks.kills == 0
        judge.join()
