"""Where the work is done: on this machine, or on a Ray cluster."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.settings import Settings
from kevalcli.device.inventory import describe, find_slots
from kevalcli.engine.flow import Flow
from kevalcli.engine.local import Pipeline


class Site(Protocol):
    machine: Machine

    def pipeline(self, hidden: Sequence[Path], note: Callable[[str], None]) -> Flow:
        """Start the judges. No submission can read the `hidden` paths."""


class ThisMachine:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.slots = find_slots(settings.device, settings.cpu_slots)
        self.machine = describe(self.slots)

    def pipeline(self, hidden: Sequence[Path], note: Callable[[str], None]) -> Pipeline:
        return Pipeline(self._settings, self.slots, hidden, note)


@contextlib.contextmanager
def open_site(settings: Settings) -> Iterator[Site]:
    if settings.ray is None:
        yield ThisMachine(settings)
        return
    if not settings.ray.strip():
        raise UsageError("--ray needs an address such as 10.0.0.1:6379, or auto, or local")
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--ray needs Ray. Install it with: pip install ray")
    from kevalcli.engine.cluster.driver import open_cluster

    with open_cluster(settings.ray, settings) as cluster:
        yield cluster


def sandbox_note(machine: Machine, settings: Settings) -> str:
    """What to say once about missing confinement. Raises where the settings demand all of it."""
    if not machine.sandbox_missing:
        return ""
    missing = f"this kernel or container does not offer {' or '.join(machine.sandbox_missing)}"
    if settings.require_sandbox:
        raise KevalError(f"--require-sandbox: {missing}. See `keval doctor`")
    return f"Confinement is incomplete: {missing}. See `keval doctor`."
