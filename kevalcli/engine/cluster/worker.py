"""What runs in Ray's workers. Submissions never do: these start the same confined processes as a local run."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ray

from kevalcli.core.errors import KevalError
from kevalcli.core.machine import Machine
from kevalcli.core.paths import cache_dir
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.device.inventory import Slot, describe, find_slots
from kevalcli.engine.forks import Forks
from kevalcli.engine.judges import DeviceLost, Died, JudgeProcess
from kevalcli.engine.prebuild import Prebuilder
from kevalcli.ipc import handle
from kevalcli.judge import protocol
from kevalcli.judge.protocol import Judged, Prebuilt, Task
from kevalcli.sandbox.holes import check_sandbox


class Privacy(NamedTuple):
    hidden: tuple[Path, ...]
    """The submissions and the run folder, in case a node can see them."""
    driver_folders: tuple[str, ...]
    """Ray puts these on a worker's import path, which submissions may read."""

    def apply(self) -> list[Path]:
        """Returns all that is to be hidden on this node."""
        sys.path[:] = [p for p in sys.path if p not in self.driver_folders or Path(p, "torch").is_dir()]
        return [*self.hidden, cache_dir()]


class JudgeActor:
    """Ray makes it anew when it restarts it, so each call brings all that it needs."""

    def __init__(self, gpu: bool, slot: int, cpu_slots: int) -> None:
        self._gpu, self._index, self._cpu_slots = gpu, slot, cpu_slots
        self._judge: JudgeProcess | None = None
        # Ray sets it, and of the two sides only the reference would inherit it.
        os.environ.pop("OMP_NUM_THREADS", None)
        if gpu:  # Ray does this too, unless RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES is set
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, ray.get_gpu_ids()))

    def machine(self) -> Machine:
        return describe([self._slot()])

    def start(self, privacy: Privacy, exclusive: bool) -> Machine | Died:
        return self._process(privacy).start(exclusive) or self.machine()

    def evaluate(self, privacy: Privacy, task: Task, packed_builds: Sequence[bytes]) -> Judged | Died:
        return self._process(privacy).evaluate(task, packed_builds)

    def _slot(self) -> Slot:
        try:
            return find_slots("cuda" if self._gpu else "cpu", self._cpu_slots)[self._index]
        except KevalError as error:
            raise DeviceLost(f"Ray offers a GPU on {os.uname().nodename} that keval cannot use: {error}") from None

    def _process(self, privacy: Privacy) -> JudgeProcess:
        if self._judge is None:
            hidden, slot = privacy.apply(), self._slot()
            self._judge = JudgeProcess(Forks([handle.MAIN_MODULE, protocol.MAIN_MODULE]), slot, cache_dir(), hidden)
        return self._judge


def build(
    privacy: Privacy, submission: Submission, settings: Settings, arch: str | None
) -> tuple[Prebuilt, tuple[bytes, ...]]:
    check_sandbox(settings)  # a node that only builds has no judge to report its layers
    hidden = privacy.apply()
    prebuilder = Prebuilder(_forks(), cache_dir(), arch, hidden)
    prebuilt = prebuilder.build(submission, settings)
    return prebuilt, prebuilder.export(prebuilt, settings)


@functools.cache
def _forks() -> Forks:
    """Ray reuses a worker for later tasks, so each imports torch once. The server ends with the worker."""
    return Forks([handle.MAIN_MODULE])
