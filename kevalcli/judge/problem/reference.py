"""The problem's own Model, inside the judge: it draws the inputs and gives the expected outputs."""

import contextlib
import copy
import functools
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
from torch.utils._pytree import tree_map_only

from kevalcli.core.settings import Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.device.base import Device, is_out_of_memory
from kevalcli.ipc.handle import Fault
from kevalcli.ipc.messages import Construct, Weights
from kevalcli.ipc.tensors import Value, dense_bytes, flatten
from kevalcli.judge.problem.guard import Guard
from kevalcli.judge.problem.inputs import Call, changed, versions
from kevalcli.program import models

Mode = Literal["default", "no_tf32", "fp64"]


class Reference:
    def __init__(self, problem: Problem, settings: Settings, weights: Weights, device: Device, guard: Guard) -> None:
        self.problem, self.settings, self.weights, self.device, self._guard = problem, settings, weights, device, guard
        self.random = self.stateful = False
        self._draws_on_device = True
        self._fp64_feasible = True
        self._history: list[Call] = []
        self._replays: dict[Mode, tuple[Any, int]] = {}
        self._model: Any = None
        with self._running("loading the problem"):
            self.module = models.load_problem(problem, weights.sizes)
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not hasattr(self.module, name):
                raise Fault(Status.PROBLEM_ERROR, f"the problem defines no {name}")

    def variant(self, weights: Weights) -> "Reference":
        other = Reference(self.problem, self.settings, weights, self.device, self._guard)
        other.random, other.stateful = self.random, self.stateful
        return other

    @property
    def model(self) -> Any:
        if self._model is None:
            self._model = self.new_model()
        return self._model

    def new_model(self) -> Any:
        arguments, started = self._arguments(), time.monotonic()
        with self._running("the reference's constructor"):
            model = models.construct(self.module.Model, arguments, self.weights, self.device)
        self.construct_s = time.monotonic() - started
        return model

    def construction(self) -> Construct:
        """The order that makes a runner construct its model as this one is constructed."""
        arguments = self._arguments()
        try:
            data = pickle.dumps(arguments)
        except Exception:
            return Construct(self.weights, None)
        return Construct(self.weights, None if models.PROBLEM_MODULE.encode() in data else data)

    def draw(self, call: Call) -> list[Any]:
        on_device = self._draws_on_device and (call.timed or self.settings.inputs_on == "device")
        with self._running("get_inputs()"):
            self.device.seed(call.seed)
            try:
                with self.device.torch_device if on_device else contextlib.nullcontext():
                    inputs = list(self.module.get_inputs())
            except (RuntimeError, TypeError) as error:  # it uses NumPy, say, or a CPU generator
                if not on_device or is_out_of_memory(error):
                    raise
                self._draws_on_device = False
                self.device.seed(call.seed)
                inputs = list(self.module.get_inputs())
            return changed(models.place(inputs, self.device, self.settings.precision), call)

    def input_bytes(self) -> int:
        """Without drawing them."""
        with self._running("get_inputs()"), torch.device("meta"):
            return dense_bytes(flatten(self.module.get_inputs()))

    def restart(self) -> None:
        """A new instance of a submission begins, so the reference's state begins anew too."""
        self._history.clear()
        self._replays.clear()

    def follow(self, call: Call) -> None:
        """The submission was given this call. A reference with state has to see the same calls in the same order."""
        if self.stateful:
            self._history.append(call)

    def expected(self, call: Call) -> list[Value]:
        """The outputs as PyTorch gives them by default, on inputs drawn anew: lent ones may have been changed."""
        return self._outputs(call, "default")

    def exact(self, call: Call) -> Iterator[tuple[Mode, list[Value]]]:
        """The outputs of ever more exact runs, as far as those are feasible."""
        if not self.settings.exact_reference:
            return
        if self.device.has_tf32:
            yield "no_tf32", self._outputs(call, "no_tf32")
        if (outputs := self.fp64(call)) is not None:
            yield "fp64", outputs

    def fp64(self, call: Call) -> list[Value] | None:
        # Random numbers come out differently in another dtype.
        if self.random or not self._fp64_feasible:
            return None
        try:
            with self.device.failing_harmlessly():
                return self._outputs(call, "fp64")
        except (Fault, RuntimeError, MemoryError) as error:
            self._fp64_feasible = is_out_of_memory(error)  # another submission may leave more room
        self.device.trim()
        return None

    def forgo_fp64(self) -> None:
        self._fp64_feasible = False

    def run(self, model: Any, inputs: list[Any], random_seed: int) -> list[Value]:
        with self._running("the reference"):
            self.device.seed(random_seed)
            outputs = flatten(model(*inputs))
            self.device.synchronize()
        return [v if v.tensor is None else v._replace(tensor=v.tensor.detach().to_dense()) for v in outputs]

    def repeat(self, times: int, around: Callable[[Callable[[], Any]], Any], call: Call) -> list[Any]:
        """Let `around` observe or time calls on one set of inputs, drawn again whenever a call has changed it."""
        model, seen = self.model, []
        inputs = self.draw(call)
        for number in range(1, times + 1):
            before = versions(inputs)
            with self._running("the reference"):
                seen.append(around(functools.partial(model, *inputs)))
            if number < times and versions(inputs) != before:
                del inputs
                inputs = self.draw(call)
        return seen

    def _outputs(self, call: Call, mode: Mode) -> list[Value]:
        if not self.stateful or call not in self._history:
            return self._run_in(mode, self._in_mode(self.model, mode), call)
        target = self._history.index(call)
        model, done = self._replays.pop(mode, (None, 0))
        if model is None or done > target:
            model, done = self._in_mode(self.new_model(), mode), 0
        for earlier in self._history[done:target]:
            self._run_in(mode, model, earlier)
        outputs = self._run_in(mode, model, call)
        self._replays[mode] = model, target + 1
        return outputs

    def _in_mode(self, model: Any, mode: Mode) -> Any:
        with self._running("the reference"):
            return copy.deepcopy(model).double() if mode == "fp64" else model

    def _run_in(self, mode: Mode, model: Any, call: Call) -> list[Value]:
        inputs = self.draw(call)
        if mode != "fp64":
            with self.device.tf32(False) if mode == "no_tf32" else contextlib.nullcontext():
                return self.run(model, inputs, call.random_seed)
        inputs = tree_map_only(torch.Tensor, lambda t: t.double() if t.is_floating_point() else t, inputs)
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            return self.run(model, inputs, call.random_seed)
        finally:
            torch.set_default_dtype(default)

    def _arguments(self) -> list[Any]:
        with self._running("get_init_inputs()"):
            return models.init_arguments(self.module, self.weights, self.device)

    def _running(self, what: str) -> contextlib.AbstractContextManager[None]:
        return self._guard(what, self.settings.timeout)
