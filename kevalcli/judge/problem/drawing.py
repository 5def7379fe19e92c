"""Draw a workload's inputs from the problem's `get_inputs`, the same for the same seed."""

import contextlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import torch

from kevalcli.core.settings import InputOptions
from kevalcli.device.base import Device
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.ipc.tensors import dense_bytes, flatten
from kevalcli.judge.problem.allocations import OnesForEmpty
from kevalcli.judge.problem.inputs import Call, separated
from kevalcli.judge.problem.seeds import without_own_seeds
from kevalcli.judge.problem.workloads import Workload
from kevalcli.program import loading, models


class Drawn(NamedTuple):
    inputs: list[Any]
    marked: tuple[str, ...]
    """The paths of those that the problem marks with `requires_grad`."""


class InputGenerator:
    def __init__(
        self,
        module: ModuleType,
        workload: Workload,
        options: InputOptions,
        device: Device,
        running: Callable[[str], contextlib.AbstractContextManager[None]],
    ) -> None:
        self._module, self._workload, self._options = module, workload, options
        self._device, self._running = device, running
        self._works_on_device = True

    def draw(self, call: Call, seeds_itself: bool) -> Drawn:
        with self._running("get_inputs()"):
            try:
                inputs = self._from_seed(call, seeds_itself)
            except (RuntimeError, TypeError) as error:  # it uses NumPy, say, or a CPU generator
                if not self.draws_on_device(call) or is_out_of_memory(error):
                    raise
                self._works_on_device = False
                inputs = self._from_seed(call, seeds_itself)
            tensors = {v.path: v.tensor for v in flatten(inputs) if v.tensor is not None}
            if any(tensor.is_leaf and tensor.grad is not None for tensor in tensors.values()):
                raise ValueError("an input's .grad does not reach the models. Pass the gradient as an input of its own")
            marked = tuple(path for path, tensor in tensors.items() if tensor.requires_grad)
            return Drawn(separated(models.place(inputs, self._device, self._options.precision)), marked)

    def draws_on_device(self, call: Call) -> bool:
        return self._works_on_device and (call.timed or self._options.inputs_on == "device")

    def size_bytes(self) -> int:
        """Of one call's inputs, without drawing them."""
        with self._running("get_inputs()"), torch.device("meta"):
            return dense_bytes(flatten(self._get_inputs()))

    def _from_seed(self, call: Call, seeds_itself: bool) -> list[Any]:
        self._device.seed(call.seed)
        with (
            without_own_seeds() if seeds_itself else contextlib.nullcontext(),
            self._device.torch_device if self.draws_on_device(call) else contextlib.nullcontext(),
        ):
            return self._get_inputs()

    def _get_inputs(self) -> list[Any]:
        with OnesForEmpty():
            return loading.arguments_from(self._module.get_inputs, self._workload.axes)
