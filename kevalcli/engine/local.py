"""The pipeline of one machine: builds on all its cores, and one judge for each device."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from kevalcli.core.paths import cache_dir
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.device.inventory import Slot
from kevalcli.engine.flow import Flow
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import JudgeProcess
from kevalcli.engine.prebuild import Prebuilder
from kevalcli.ipc import handle
from kevalcli.judge import protocol
from kevalcli.judge.protocol import Prebuilt

CORES_FOR_A_GPU = 3
"""What a GPU's judge and runners need to keep it fed."""


class Pipeline(Flow):
    def __init__(
        self,
        settings: Settings,
        slots: Sequence[Slot],
        hidden: Sequence[Path] = (),
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        hidden = [*hidden, cache_dir()]
        self._forks = Forks([handle.ENTRY, protocol.ENTRY])
        self.prebuilder = Prebuilder(self._forks, cache_dir(), slots[0].arch, hidden, note)
        judges = [JudgeProcess(self._forks, slot, cache_dir(), hidden) for slot in slots]
        jobs, on_cpu = settings.jobs or default_jobs(slots), not slots[0].is_gpu
        super().__init__(settings, judges, jobs, on_cpu, note, None if on_cpu else {j: j.prepare for j in judges})

    def _build(self, submission: Submission, settings: Settings) -> tuple[Prebuilt, tuple[bytes, ...]]:
        return self.prebuilder.build(submission, settings), ()

    def _stop_building(self) -> None:
        self._forks.close()


def default_jobs(slots: Sequence[Slot]) -> int:
    return max(1, len(os.sched_getaffinity(0)) - CORES_FOR_A_GPU * sum(slot.is_gpu for slot in slots))
