"""What the judge and the runner need from a device."""

import platform
import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch

from kevalcli.device.tuning import Tuning, gpu_tuning

if TYPE_CHECKING:
    from kevalcli.device.memory import MemoryBudget


class Shared(ABC):
    """Memory that two processes map, outside torch's allocator so that its handle exposes nothing else."""

    fd: int
    size: int
    address: int

    @abstractmethod
    def view(self, offset: int, size: int) -> torch.Tensor:
        """These bytes as a uint8 tensor, valid until `close`."""

    @abstractmethod
    def close(self) -> None: ...


class Reading(NamedTuple):
    time_ms: float
    host_ms: float
    kept: Any


class Stopwatch(Protocol):
    def __call__(self, call: Callable[[], Any], keep: Callable[[Any], Any]) -> Reading:
        """Time `call`, hand its result to `keep` right after the window, and wait for both."""


class Activity(NamedTuple):
    """One thing that the device did for a call."""

    kind: str
    """"kernel", "copy" or "memset"."""
    name: str
    time_ms: float


class Device(ABC):
    torch_device: torch.device
    total_memory: int
    memory: "MemoryBudget"
    head_start_ms: float
    """How long the host can prepare work before the window opens."""
    tuning: Tuning
    has_tf32: bool

    def __init__(self, *generators: torch.Generator) -> None:
        self._generators = (torch.default_generator, *generators)

    @property
    def chunk(self) -> int:
        return self.tuning.chunk

    def seed(self, seed: int) -> None:
        """Seed every generator that a model may draw from. `torch.manual_seed` takes ten times as long."""
        for generator in self._generators:
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)

    def random_state(self) -> tuple[object, ...]:
        return (*(g.get_state().numpy().tobytes() for g in self._generators), random.getstate(), np.random.rand())

    @abstractmethod
    def share(self, size: int) -> Shared: ...

    @abstractmethod
    def attach(self, fd: int, size: int) -> Shared: ...

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None:
        """Copy between addresses without torch's dispatcher, which a submission can hook."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def stopwatch(self, cold: bool) -> Stopwatch:
        """Its timers are bound now, so that patching `time` or torch later does not reach them."""

    @abstractmethod
    def poisoned(self, sizes: list[int]) -> AbstractContextManager[None]:
        """Within it, fresh allocations hold no plausible number. `sizes` are those that will surely be asked for."""

    @abstractmethod
    def trim(self, keep: int = 0) -> None:
        """Give cached memory back to the device, if there is more than `keep` bytes of it."""

    @abstractmethod
    def free_memory(self) -> int: ...

    def reserve(self, output_bytes: int) -> None:  # noqa: B027
        """Before a timed call: have ready the memory that it is likely to ask for. A GPU's allocator does so itself."""

    def failed_allocations(self) -> int:
        """Since this process began, caught ones too."""
        return 0

    @abstractmethod
    def peak_memory(self, call: Callable[[], Any]) -> int:
        """The most bytes that torch's allocator held during `call`, above what it held before."""

    def profile(self, prepare: Callable[[], list[Callable[[], Any]]], cold: bool) -> list[list[Activity]] | None:
        """What the device did in each prepared call. None where it launches no kernels or events were lost."""
        return None

    def tf32(self, allowed: bool) -> AbstractContextManager[None]:
        """Within it, TF32 is on or off for cuDNN and matmul alike."""
        return nullcontext()

    def launch_error(self) -> str:
        """The error of a launch that failed and that nobody checked. Reading it clears it."""
        return ""

    def healthy(self) -> bool:
        try:
            self.synchronize()
        except RuntimeError:
            return False
        return True


def open_gpu_tuning() -> Tuning:
    """Of the card that this process has opened."""
    return gpu_tuning(".".join(map(str, torch.cuda.get_device_capability(0))), platform.machine())
