"""The workers of one machine: builds on all its cores, and one judge for each device."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kevalcli.core.paths import cache_dir
from kevalcli.core.resources import usable_cores
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.device.inventory import Slot, describe
from kevalcli.device.tuning import CORES_FOR_A_GPU
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import JudgeProcess
from kevalcli.engine.prebuild import Prebuilder
from kevalcli.ipc import handle
from kevalcli.judge import protocol
from kevalcli.judge.protocol import Prebuilt


class LocalWorkers:
    """No process starts before there is work. `arch` is what to build for, if not for the first slot."""

    def __init__(
        self,
        slots: Sequence[Slot],
        jobs: int | None = None,
        hidden: Sequence[Path] = (),
        note: Callable[[str], None] | None = None,
        arch: str | None = None,
    ) -> None:
        self.slots, self.machine, self.on_gpu = slots, describe(list(slots)), slots[0].is_gpu
        self.builders = jobs or default_jobs(slots)
        self._hidden = [*hidden, cache_dir()]
        self._forks = Forks([handle.MAIN_MODULE, protocol.MAIN_MODULE])
        self.prebuilder = Prebuilder(self._forks, cache_dir(), arch or slots[0].arch, self._hidden, note)

    def judges(self) -> list[JudgeProcess]:
        return [JudgeProcess(self._forks, slot, cache_dir(), self._hidden) for slot in self.slots]

    def build(self, submission: Submission, settings: Settings) -> tuple[Prebuilt, tuple[bytes, ...]]:
        return self.prebuilder.build(submission, settings), ()

    def close(self) -> None:
        self._forks.close()


def default_jobs(slots: Sequence[Slot]) -> int:
    return max(1, usable_cores() - CORES_FOR_A_GPU * sum(slot.is_gpu for slot in slots))
