"""The one owner of a device's memory: what fits, when caches go back, and whose doing it is when memory runs out."""

from collections.abc import Callable
from typing import NamedTuple

from kevalcli.core.notices import Code
from kevalcli.core.result import Result
from kevalcli.core.status import Status
from kevalcli.device.base import Device
from kevalcli.ipc.fault import Fault

# Each is a share of the device's memory, written as its denominator.
_TIGHT = 8
_KEPT_OUTPUTS = _CACHE_BETWEEN_TASKS = 16
_CACHE_BETWEEN_CALLS = 4
_CONTEXTS = 32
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

    def is_tight(self, size: Footprint) -> bool:
        """Whether its tensors are so large for the device that no copy or cache can be spared."""
        return size.inputs + size.outputs > self.device.total_memory // _TIGHT

    def can_keep(self, size: int) -> bool:
        """Whether this many bytes of outputs may wait for their check."""
        return size < self.device.total_memory // _KEPT_OUTPUTS

    def fits_fp64(self, size: Footprint) -> bool:
        return _fp64_bytes(size) <= self.device.free_memory()

    def watch(self) -> Callable[[], bool]:
        """Returns a test of whether an allocation has failed in the judge since now, even one that was caught."""
        before = self.device.failed_allocations()
        return lambda: self.device.failed_allocations() > before

    def would_fit_fp64_alone(self, size: Footprint) -> bool:
        """With nothing else on the device than one output, the weights on both sides and the contexts."""
        total = self.device.total_memory
        return _fp64_bytes(size) < total - size.outputs - 2 * size.weights - total // _CONTEXTS

    def make_room(self, tight: bool) -> None:
        """Before a runner's call."""
        self.device.trim(0 if tight else self.device.total_memory // _CACHE_BETWEEN_CALLS)

    def give_back(self) -> None:
        """Between tasks, so that other runs on the device have room."""
        self.device.trim(self.device.total_memory // _CACHE_BETWEEN_TASKS)

    def blame(self, size: Footprint, free_beside_runner: int, reference_had_run: bool) -> Fault:
        """The judge ran out of memory beside a submission, and the reference fits now that the submission is gone."""
        held = self.device.free_memory() - free_beside_runner
        if reference_had_run and held <= _COPIES * sum(size):
            return Fault(Status.PROBLEM_ERROR, "the problem does not fit the device twice over; shrink it with `sizes`")
        return Fault(Status.OUT_OF_MEMORY, "it holds so much memory that the reference cannot run beside it")


def ran_out_of_memory(fault: Fault) -> bool:
    """By the judge's verdict or by the runner's claim."""
    return fault.status is Status.OUT_OF_MEMORY or (fault.claim is not None and fault.claim.kind == "memory")


def may_have_lacked_memory(result: Result) -> bool:
    """Whether another run's share of the device could explain the row."""
    short = (Status.OUT_OF_MEMORY, Status.PROBLEM_ERROR, Status.INTERNAL_ERROR)
    return result.status in short or Code.LOW_MEMORY in result.notices


def _fp64_bytes(size: Footprint) -> int:
    return 3 * (size.inputs + 2 * size.outputs + size.weights)
