"""What the engine needs of the processes that do its work, on this machine or on a Ray cluster."""

import contextlib
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.settings import Settings
from kevalcli.core.sources import Submission
from kevalcli.device.inventory import find_slots
from kevalcli.engine.judges import Died
from kevalcli.engine.local import LocalWorkers
from kevalcli.judge.protocol import Judged, MeasureAhead, MeasuredAhead, Prebuilt, Task


class Judge(Protocol):
    """The judge of one device. Each call is tried once, and raises `DeviceLost` where no other try can help."""

    @property
    def label(self) -> str: ...

    def start(self, exclusive: bool = False) -> Died | None:
        """Returns None once it can take a task. With `exclusive`, it first waits for other runs to leave the device."""

    def evaluate(self, task: Task, packed_builds: Sequence[bytes] = ()) -> Judged | Died: ...

    def measure_ahead(self, request: MeasureAhead) -> MeasuredAhead | Died: ...

    def interrupt(self) -> None:
        """From any thread: make the call under way return `Died`."""

    def close(self) -> None:
        """From any thread: make all calls return soon."""

    def join(self) -> None:
        """Wait until its processes are gone."""


class Workers(Protocol):
    machine: Machine
    on_gpu: bool
    builders: int
    """How many builds may run at a time."""

    def judges(self) -> Sequence[Judge]:
        """One for each device. It is called once."""

    def build(self, submission: Submission, settings: Settings) -> tuple[Prebuilt, tuple[bytes, ...]]:
        """What the build found, and the packed builds that a judge on another machine needs."""

    def close(self) -> None:
        """Make the calls of `build` return soon."""


def open_workers(
    settings: Settings, hidden: Sequence[Path], note: Callable[[str], None]
) -> contextlib.AbstractContextManager[Workers]:
    if settings.ray is None:
        slots = find_slots(settings.device, settings.cpu_slots)
        return contextlib.closing(LocalWorkers(slots, settings.jobs, hidden, note))
    if not settings.ray.strip():
        raise UsageError("--ray needs an address such as 10.0.0.1:6379, or auto, or local")
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--ray needs Ray. Install it with: pip install ray")
    from kevalcli.engine.cluster.driver import open_cluster

    return open_cluster(settings.ray, settings, hidden, note)


def hidden_paths_and_packages(settings: Settings) -> list[Path]:
    """What no submission may read in place. It gets a copy of its problem and of its packages."""
    return [*settings.hidden_paths(), *map(Path, settings.packages)]
