"""What the judge and the runner need from a device."""

import ctypes
import errno
import platform
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from kevalcli.device.tuning import Tuning, gpu_tuning

_CUDA_ERROR_MEMORY_ALLOCATION = 2
_errno = ctypes.CDLL(None)["__errno_location"]
_errno.restype = ctypes.POINTER(ctypes.c_int)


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
    chunk: int
    """How many elements to compare at a time."""
    round_bytes: int
    """How many bytes of inputs and outputs one timed round may hold."""
    head_start_ms: float
    """How long the host can prepare work before the window opens."""
    tuning: Tuning
    has_tf32: bool

    def __init__(self, *generators: torch.Generator) -> None:
        self._generators = (torch.default_generator, *generators)
        self._harmless_failures = 0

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

    def had_low_memory(self) -> bool:
        """Where a workspace does not fit, torch silently takes and keeps a cuDNN algorithm that rounds differently."""
        return self.failed_allocations() > self._harmless_failures

    @contextmanager
    def failing_harmlessly(self) -> Iterator[None]:
        """For work whose algorithms do not matter, so that its failed allocations do not count as low memory."""
        before = self.failed_allocations()
        try:
            yield
        finally:
            self._harmless_failures += self.failed_allocations() - before

    @abstractmethod
    def peak_memory(self, call: Callable[[], Any]) -> int:
        """The most bytes that torch's allocator held during `call`, above what it held before."""

    def trace(self, prepare: Callable[[], list[Callable[[], Any]]], cold: bool) -> list[list[Activity]] | None:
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


def is_out_of_memory(error: BaseException) -> bool:
    """By its type or code. torch's CPU allocator, cuBLAS and Triton give neither, so there the machine is asked.

    The machine's state passes, so ask as soon as the error is caught. The first answer stays with the error.
    """
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == _CUDA_ERROR_MEMORY_ALLOCATION
    if type(error) is not RuntimeError:
        return isinstance(error, MemoryError | torch.OutOfMemoryError)
    if "out_of_memory" not in vars(error):
        vars(error)["out_of_memory"] = _take_errno() == errno.ENOMEM or _gpu_is_full()
    return bool(vars(error)["out_of_memory"])


@contextmanager
def noting_out_of_memory() -> Iterator[None]:
    """Settles `is_out_of_memory` for what the block raises, apart from whatever failed before it or fails later."""
    _take_errno()
    try:
        yield
    except Exception as error:
        is_out_of_memory(error.__cause__ or error.__context__ or error)  # a wrapped error came first
        is_out_of_memory(error)
        raise


def _take_errno() -> int:
    """This thread's errno, which is then cleared."""
    place = _errno()
    code, place[0] = place[0], 0
    return int(code)


def _gpu_is_full() -> bool:
    with suppress(RuntimeError):  # its context is lost
        return torch.cuda.is_initialized() and torch.cuda.mem_get_info()[0] < open_gpu_tuning().least_free_bytes
    return False


def open_gpu_tuning() -> Tuning:
    """Of the card that this process has opened."""
    return gpu_tuning(".".join(map(str, torch.cuda.get_device_capability(0))), platform.machine())
