"""All that a judge keeps for its device: runners, meters, and what it knows of problems."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from kevalcli.device.nvml import Meter, driver_version
from kevalcli.device.opening import open_device
from kevalcli.device.tuning import TOO_SLOW_TO_RETAKE_MS
from kevalcli.judge.low_memory import LowMemoryPolicy
from kevalcli.judge.measure.energy import average_power
from kevalcli.judge.measure.floor import Ceilings
from kevalcli.judge.measure.reference_figures import FigureCache
from kevalcli.judge.measure.saved import SavedFigures
from kevalcli.judge.problem.cache import ProblemCache
from kevalcli.judge.problem.guard import ProblemGuard
from kevalcli.judge.protocol import Setup
from kevalcli.judge.runners.lease import lease
from kevalcli.judge.runners.model import RemoteModel
from kevalcli.judge.runners.pool import Runners

_T = TypeVar("_T")


class JudgeState:
    def __init__(self, setup: Setup, runners: Runners, guard: ProblemGuard) -> None:
        self.slot, self.runners = setup.slot, runners
        self.device = open_device(self.slot.is_gpu)
        self.problems, self.figure_cache = ProblemCache(self.device, guard), FigureCache()
        self.low_memory = LowMemoryPolicy(self.device.memory, self.problems)
        self.meter = Meter(self.slot.uuid) if self.slot.is_gpu else None
        self.ceilings = Ceilings(self.device, self.slot.name, Path(setup.cache_dir))
        self.saved = SavedFigures(Path(setup.cache_dir), (self.slot.uuid, self.meter and driver_version()))
        self.idle_watts: float | None = None
        self._tried_idle = False

    def lease(self, exclusive: bool) -> contextlib.AbstractContextManager[None]:
        return lease(self.slot.uuid, exclusive) if self.slot.is_gpu else contextlib.nullcontext()

    def measure_idle(self) -> None:
        """Once. It needs the GPU alone, which a run that only checks must not wait for."""
        if self.meter is not None and not self._tried_idle:
            self._tried_idle = True
            with self.lease(exclusive=True), contextlib.suppress(OSError):
                sensors = self.device.tuning.sensors
                self.idle_watts = average_power(self.meter.energy_mj, sensors.step_s, sensors).watts

    def undisturbed(self, measure: Callable[[], _T], model: RemoteModel) -> tuple[_T, str]:
        """Measure, and once more if the GPU was throttled or shared. Also returns what still disturbed it."""
        self.runners.settle()
        measured, disturbance = measure(), self._disturbance()
        if disturbance and model.last_ms < TOO_SLOW_TO_RETAKE_MS:
            time.sleep(self.device.tuning.sensors.cool_down_s)
            measured, disturbance = measure(), self._disturbance()
        return measured, disturbance

    def is_kept_busy(self) -> bool:
        """Whether the GPU is fully busy, and no other process can be the cause."""
        meter, least = self.meter, self.device.tuning.sensors.busy_percent
        return meter is not None and meter.is_busy(least) and self._other_processes(meter) == 0

    def _other_processes(self, meter: Meter) -> int:
        return meter.processes() - self.runners.count() - 1

    def _disturbance(self) -> str:
        if self.meter is None:
            return ""
        if cause := self.meter.throttled_by():
            return f"the GPU was slowed by {cause}"
        others = self._other_processes(self.meter)
        return f"{others} other process{'es' * (others > 1)} held the GPU" if others > 0 else ""
