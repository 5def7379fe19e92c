from kevalcli.build.builder import Builder
from kevalcli.core.settings import Settings
from kevalcli.core.status import Status
from kevalcli.device.inventory import find_slots
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import JudgeProcess
from kevalcli.engine.prebuild import Prebuilder
from kevalcli.ipc import handle
from kevalcli.judge import protocol
from tests.engine.kernels import QUICK, cpp, submission


def test_a_judge_with_another_cache_uses_the_build_that_it_is_sent(cache_dir, tmp_path):
    settings, built = Settings(**QUICK), submission(cpp())
    with Forks([handle.MAIN_MODULE, protocol.MAIN_MODULE]) as forks:
        prebuilder = Prebuilder(forks, cache_dir, None, ())
        prebuilt = prebuilder.build(built, settings)
        (key,), (entry,) = [build.key for build in prebuilt.builds], prebuilder.export(prebuilt, settings)
        judge = JudgeProcess(forks, find_slots("cpu")[0], tmp_path, ())
        try:
            result = judge.evaluate(protocol.Task(built, settings, prebuilt), [b"damaged", entry]).result
        finally:
            judge.join()
    assert result.status is Status.OK
    assert [path.name for path in (tmp_path / "builds").iterdir()] == [key]
    assert Builder(tmp_path, arch=None).export_build(key) == entry
