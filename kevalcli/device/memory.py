"""The budget of a device's memory: what fits, when caches go back, and whether memory has run low."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kevalcli.device.base import Device
from kevalcli.device.out_of_memory import is_out_of_memory

# Each is a share of the device's memory, written as its denominator.
_TIGHT = 8
_KEPT_OUTPUTS = _CACHE_BETWEEN_TASKS = _RESERVED = 16
_CACHE_BETWEEN_CALLS = 4
_ROUND = _FLUSH = 32
_GUARDED = 4
"""Of what is free."""
_COPIES = 4
"""keval's own copies, and a submission's output and scratch, take up to this many times a workload's size."""


class Footprint(NamedTuple):
    """A workload's size in bytes."""

    inputs: int
    outputs: int
    weights: int


class MemoryBudget:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._noted = self._harmless = 0

    @property
    def round_bytes(self) -> int:
        """How many bytes of inputs and outputs one timed round may hold."""
        return min(self.device.tuning.round_bytes, self.device.total_memory // _ROUND)

    @property
    def flush_bytes(self) -> int:
        """How many are written to empty the device's caches."""
        return min(2 * self.device.tuning.cache_bytes, self.device.total_memory // _FLUSH)

    @property
    def reserved_bytes(self) -> int:
        """The most that is held ready for a timed call."""
        return self.device.total_memory // _RESERVED

    def guarded_bytes(self) -> int:
        """How many may now be copied to lie beside guard pages."""
        return self.device.free_memory() // _GUARDED

    def is_tight(self, size: Footprint) -> bool:
        """Whether its tensors are so large for the device that no copy or cache can be spared."""
        return size.inputs + size.outputs > self.device.total_memory // _TIGHT

    def can_keep(self, size: int) -> bool:
        """Whether this many bytes of outputs may wait for their check."""
        return size < self.device.total_memory // _KEPT_OUTPUTS

    def fits_fp64(self, size: Footprint) -> bool:
        return _fp64_bytes(size) <= self.device.free_memory()

    def would_fit_fp64_alone(self, size: Footprint) -> bool:
        """With nothing else on the device than one output, the weights on both sides and the contexts."""
        held = size.outputs + 2 * size.weights + self.device.tuning.context_bytes
        return _fp64_bytes(size) < self.device.total_memory - held

    def runner_held_too_much(self, size: Footprint, free_beside_runner: int) -> bool:
        """Whether a runner that is gone now held more than a workload of this size explains."""
        return self.device.free_memory() - free_beside_runner > _COPIES * sum(size)

    def trim_before_call(self, tight: bool) -> None:
        """Before a runner's call."""
        self.device.trim(0 if tight else self.device.total_memory // _CACHE_BETWEEN_CALLS)

    def give_back(self) -> None:
        """Between tasks, so that other runs on the device have room."""
        self.device.trim(self.device.total_memory // _CACHE_BETWEEN_TASKS)

    def watch(self) -> Callable[[], bool]:
        """Returns a test of whether memory has run low since now: an allocation failed here, or that was noted."""
        before = self._times_low()
        return lambda: self._times_low() > before

    def note_low_memory(self) -> None:
        """For what this process's allocator does not count, such as a runner's failed allocation."""
        self._noted += 1

    @contextmanager
    def if_it_fits(self) -> Iterator[None]:
        """For work that can be left out. Running out of memory ends the block, and is noted."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self.note_low_memory()

    def may_have_fallen_back(self) -> bool:
        """Where a workspace does not fit, torch silently takes and keeps a cuDNN algorithm that rounds differently."""
        return self.device.failed_allocations() > self._harmless

    @contextmanager
    def falling_back_harmlessly(self) -> Iterator[None]:
        """For work whose algorithms do not matter."""
        before = self.device.failed_allocations()
        try:
            yield
        finally:
            self._harmless += self.device.failed_allocations() - before

    def _times_low(self) -> int:
        return self.device.failed_allocations() + self._noted


def _fp64_bytes(size: Footprint) -> int:
    return 3 * (size.inputs + 2 * size.outputs + size.weights)
