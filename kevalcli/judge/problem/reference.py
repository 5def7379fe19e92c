"""The problem's reference at one workload, inside the judge: it gives a call's arguments and expected outputs."""

import contextlib
import copy
import functools
import inspect
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from msgspec.structs import replace

from kevalcli.core.sections import FailingCall
from kevalcli.core.settings import InputOptions, Settings
from kevalcli.core.sources import Problem
from kevalcli.core.status import Status
from kevalcli.device.base import Device
from kevalcli.device.out_of_memory import is_out_of_memory
from kevalcli.ipc.convention import Buffer, Convention
from kevalcli.ipc.fault import Fault
from kevalcli.ipc.messages import Construct, WeightsRecipe
from kevalcli.ipc.tensors import Value, flatten, is_returned
from kevalcli.judge.problem.domains import Domain, read_domains
from kevalcli.judge.problem.drawing import Drawn, InputGenerator
from kevalcli.judge.problem.gradients import Upstream, backward_convention
from kevalcli.judge.problem.guard import ProblemGuard
from kevalcli.judge.problem.inputs import Call, changed, derive, versions
from kevalcli.judge.problem.own_check import find_complaint, form_of, is_meant_as_check, takes_outputs
from kevalcli.judge.problem.replay import Replay
from kevalcli.judge.problem.traits import Traits, first_buffers
from kevalcli.judge.problem.variations import (
    EXACT,
    NO_TF32,
    Variation,
    VariationMode,
    default_dtype,
    eval_mode,
    varied_inputs,
)
from kevalcli.judge.problem.workloads import Workload
from kevalcli.program import loading, models
from kevalcli.program.calling import Program
from kevalcli.program.writes import WrittenTensors, is_buffer

_DEFAULT = Variation()
_T = TypeVar("_T")


class Unset(NamedTuple):
    """The weights and buffers that a constructor allocates and does not write."""

    names: tuple[str, ...] = ()
    reached: frozenset[int] = frozenset()
    """The indices of the values in a result that depend on them."""


class Behaviour(NamedTuple):
    """What a study of a reference finds, and every later instance of it is constructed with."""

    traits: Traits = Traits()
    random: bool = False
    stateful: bool = False
    fp64: bool = True
    """Whether it can run in fp64."""


class Reference:
    def __init__(
        self,
        key: str,
        problem: Problem,
        workload: Workload,
        settings: Settings,
        device: Device,
        guard: ProblemGuard,
        behaviour: Behaviour,
        weights: WeightsRecipe | None = None,
    ) -> None:
        self.key, self.problem, self.workload, self.device, self._guard = key, problem, workload, device, guard
        self.options: InputOptions = settings
        """With the timeout, the only settings that `key` covers, so the only ones that may be read here."""
        self._settings = settings
        self.weights = weights or WeightsRecipe(settings.seed, settings.precision, settings.sizes | workload.sizes)
        self.behaviour = behaviour
        """Only its study changes it, and until that has ended nothing else has the reference."""
        self.unset: Unset | None = None
        """Found only to explain a failure."""
        self._precision = ""
        # No method: a cycle through the generator would keep the weights on the device after the last use.
        self._running = functools.partial(_running, problem, guard, settings.timeout)
        self._replay = Replay()
        self._model: Any = None
        self.construct_s = 0.0
        self._forms: dict[tuple[str, ...], Any] = {}
        """What calls returned, without the tensors, by the paths of those."""
        self.first_buffers: dict[str, Buffer] = {}
        with self._running("loading the problem"):
            self.module = loading.import_problem(problem, self.weights.sizes)
        if (factory := loading.reference_factory(self.module)) is None:
            raise Fault(Status.PROBLEM_ERROR, "the problem defines no Model, and no function named reference")
        self._factory = factory
        for name in ("get_inputs", "get_init_inputs") if hasattr(self.module, "Model") else ("get_inputs",):
            if not hasattr(self.module, name):
                raise Fault(Status.PROBLEM_ERROR, f"the problem defines no {name}")
        self.generator = InputGenerator(self.module, workload, settings, device, self._running)
        self.wants_backward = settings.backward or getattr(self.module, "BACKWARD", False) is True
        self.has_check = takes_outputs(check := getattr(self.module, "check", None))
        if not self.has_check and is_meant_as_check(check):
            raise Fault(Status.PROBLEM_ERROR, "the problem's check must take three arguments: got, expected, inputs")
        self.any_float = self.has_check and getattr(self.module, "ANY_FLOAT", False) is True
        """Whether its check alone decides if an output may have another floating dtype than the reference's."""

    def learn(self, **found: Any) -> None:
        """For its study, whose later runs depend on what the earlier ones found."""
        self.behaviour = self.behaviour._replace(**found)

    def reset(self, behaviour: Behaviour) -> None:
        """Its next call is the first of a new model."""
        self.behaviour, self._model, self._replay = behaviour, None, Replay()

    def constructed_with(self, weights: WeightsRecipe) -> "Reference":
        behaviour = self.behaviour._replace(fp64=self.behaviour.fp64 or weights.sizes != self.weights.sizes)
        return Reference(
            self.key, self.problem, self.workload, self._settings, self.device, self._guard, behaviour, weights
        )

    def at_precision(self, precision: str) -> "Reference":
        """To be timed with "tf32" allowed, or under autocast to "fp16" or "bf16"."""
        other = self.constructed_with(self.weights)
        other._precision = precision
        return other

    @property
    def traits(self) -> Traits:
        return self.behaviour.traits

    @property
    def backward(self) -> bool:
        """A workload with no gradient, as one of integers is, is checked forward only."""
        return self.wants_backward and self._calling[0].backward is not None

    @property
    def convention(self) -> Convention:
        convention = replace(self._calling[0], precision=self._precision)
        if not (self.traits.written_inputs or self.traits.written_buffers):
            return convention
        if self.traits.written_buffers:
            self.construct()
        return replace(convention, writes=self.traits.writes(self.first_buffers, self._argument_names))

    @functools.cached_property
    def _calling(self) -> tuple[Convention, list[Upstream]]:
        inputs, marked = self._drawn(Call(self.options.seed, timed=True))
        if not self.wants_backward:
            return Convention(marked), []
        model = self.new_model()  # this call must not count in the state of the real one
        with self._running("the reference's backward pass"):
            found = backward_convention(model, inputs, marked, self._argument_names)
        if found is None and not self.workload.name:
            raise Fault(Status.PROBLEM_ERROR, "the reference's output has no gradient, so --backward does not apply")
        return found or (Convention(marked), [])

    @functools.cached_property
    def domains(self) -> dict[int, Domain | None]:
        if not hasattr(self.module, "DOMAINS"):
            return {}
        inputs = self._drawn(Call(self.options.seed, timed=True)).inputs
        return read_domains(self.module.DOMAINS, inputs, self._argument_names)

    @property
    def model(self) -> Any:
        self.construct()
        return self._model

    def construct(self) -> None:
        if self._model is None:
            self._model = self.new_model()

    def new_model(self) -> Any:
        arguments, started = self._arguments(), time.monotonic()
        with self._running("the reference's constructor"):
            model = models.construct(self._factory, arguments, self.weights, self.device)
        self.construct_s = time.monotonic() - started
        self.first_buffers = self.first_buffers or first_buffers(model)
        return model

    def construction(self) -> Construct:
        """The command that makes a runner construct its model as this one is constructed."""
        arguments = self._arguments()
        try:
            data = pickle.dumps(arguments)
        except Exception:
            data = None
        if data is not None and loading.PROBLEM_MODULE.encode() not in data:
            return Construct(self.weights, data)
        with self._running("sending the workload's axes"):
            axes = loading.axes_for(self.module.get_init_inputs, self.workload.axes)
            return Construct(self.weights, None, pickle.dumps(axes))

    def draw(self, call: Call) -> list[Any]:
        """A call's arguments. For a backward pass, the upstream gradients follow the problem's inputs."""
        domains, upstream = self.domains, self._calling[1] if self.backward else None
        inputs = self._drawn(call).inputs
        with self._running("changing the inputs"):
            inputs = changed(inputs, call, domains)
        if upstream is None:
            return inputs
        self.device.seed(derive(call.seed, "upstream"))
        gradients = [torch.randn(one.shape, dtype=one.dtype, device=self.device.torch_device) for one in upstream]
        return [*inputs, changed(gradients, call, {}) if call.change == "strided" else gradients]

    def _drawn(self, call: Call) -> Drawn:
        return self.generator.draw(call, self.traits.seeds_itself)

    def failing_call(self, call: Call, earlier_calls: int = 0) -> FailingCall:
        """What a row records so that this call can be made again."""
        return FailingCall(
            workload=self.workload.name,
            axes={name: repr(value)[:1000] for name, value in self.workload.axes.items()},
            sizes={name: repr(getattr(self.module, name)) for name in self.weights.sizes},
            precision=self.weights.precision,
            seed=call.seed,
            inputs_on_device=self.generator.draws_on_device(call),
            seeds_itself=self.traits.seeds_itself,
            earlier_calls=earlier_calls,
            change=call.change,
            only=call.only,
            length=call.length,
            weights_seed=self.weights.seed,
            weights_on_device=self.weights.on_device,
            random_norms=self.weights.random_norms,
        )

    def find_complaint(self, got: list[Value], expected: list[Value], call: Call) -> str:
        """What the problem's own `check` has against these outputs, if anything."""
        inputs = self.draw(call)[: -1 if self.backward else None]
        seconds, form = self._settings.timeout, self._forms.get(_returned_paths(expected))
        with self._running("the problem's check()", limits=2):
            return find_complaint(self.module.check, form, got, expected, inputs, self.workload.axes, seconds)

    def restart(self) -> None:
        """A new instance of a submission begins, so the reference's state begins anew too."""
        self._replay = Replay()

    def follow(self, call: Call) -> None:
        """The submission was given this call."""
        if self.behaviour.stateful:
            self._replay.calls.append(call)

    def expected(self, call: Call) -> list[Value]:
        """The outputs as PyTorch gives them by default, on inputs drawn anew: the runner's may have been changed."""
        if not self.behaviour.stateful or call not in self._replay.calls:
            return self._run_in(_DEFAULT, self.model, call)
        model = self._before(call, None)
        outputs = self._run_in(_DEFAULT, model, call)
        self._replay.keep(model, None, call, has_seen_it=True)
        return outputs

    def exact(self, call: Call) -> Iterator[tuple[Variation, list[Value]]]:
        """The outputs of ever more exact runs, as far as those are feasible."""
        if not self.options.exact_reference:
            return
        for variation in (NO_TF32, EXACT) if self.device.has_tf32 else (EXACT,):
            if (outputs := self.varied(call, variation)) is not None:
                yield variation, outputs
            del outputs

    def varied(self, call: Call, variation: Variation) -> list[Value] | None:
        """The outputs of another kind of run, or None where the reference cannot run so. Its state stays as it is."""
        # Random numbers come out differently in another dtype.
        if variation.fp64 and (self.behaviour.random or not self.behaviour.fp64):
            return None
        try:
            with self.device.memory.falling_back_harmlessly() if variation.fp64 else contextlib.nullcontext():
                return self._run_in(variation, self._model_for(call, variation), call)
        except (Fault, RuntimeError, MemoryError) as error:
            if not self.device.healthy():
                raise
            if is_out_of_memory(error):  # another submission may leave more room
                self.device.memory.note_low_memory()
        self.device.trim()
        return None

    def run(self, model: Any, inputs: list[Any], random_seed: int, mode: VariationMode | None = None) -> list[Value]:
        program = self._program(model)
        if mode is None and self.traits.allocates:  # what it leaves unwritten must be the same each time
            mode = VariationMode(_DEFAULT)
        with self._running("the reference"):
            self.device.seed(random_seed)
            call = program.bind(inputs)
            with mode or contextlib.nullcontext():
                output = call()
            outputs = flatten(output)
            if self.has_check:
                self._forms[_returned_paths(outputs)] = form_of(output)
            self.device.synchronize()
        return _detached(self.traits.with_kinds(outputs))

    def written(self, model: Any, inputs: list[Any]) -> list[Value]:
        """Those of these inputs, and of the model's buffers, that a call writes to and does not return."""
        writes = self.convention.writes
        return _detached(flatten(WrittenTensors(model, writes).reader(inputs)())) if writes else []

    def repeat(self, times: int, around: Callable[[Callable[[], Any]], Any], call: Call) -> list[Any]:
        """Let `around` observe or time calls on one set of inputs, drawn again whenever a call has changed it."""
        program, seen = self._program(self.model), []
        inputs = self.draw(call)
        for number in range(1, times + 1):
            before = versions(inputs)
            with self._running("the reference"):
                seen.append(around(program.bind(inputs)))
            if number < times and versions(inputs) != before:
                del inputs
                inputs = self.draw(call)
        return seen

    def observe(self, call: Call, around: Callable[[list[Any], Callable[[], Any]], _T]) -> _T:
        """Let `around` make one call. It may change the values of the inputs first."""
        inputs = self.draw(call)
        with self._running("the reference"):
            return around(inputs, self._program(self.model).bind(inputs))

    def _model_for(self, call: Call, variation: Variation) -> Any:
        if not self.behaviour.stateful or call not in self._replay.calls:
            return self._in_fp64(self.model) if variation.fp64 else self.model
        arithmetic = Variation(variation.fp64, variation.tf32)
        model = self._before(call, arithmetic)
        self._replay.keep(model, arithmetic, call, has_seen_it=False)
        with self._running("the reference"):
            return copy.deepcopy(model)

    def _before(self, call: Call, arithmetic: Variation | None) -> Any:
        variation = arithmetic or _DEFAULT

        def new() -> Any:
            return self._in_fp64(self.new_model()) if variation.fp64 else self.new_model()

        return self._replay.model_before(call, arithmetic, new, functools.partial(self._run_in, variation))

    def _in_fp64(self, model: Any) -> Any:
        with self._running("the reference"):
            return models.cast(copy.deepcopy(model), torch.float64) if isinstance(model, torch.nn.Module) else model

    def _run_in(self, variation: Variation, model: Any, call: Call) -> list[Value]:
        inputs = self.draw(call)
        if variation == _DEFAULT:
            return self.run(model, inputs, call.random_seed)
        if variation.nudge:
            self.device.seed(derive(call.seed, abs(variation.nudge.stream)))
        inputs = varied_inputs(inputs, variation, self.domains)
        with contextlib.ExitStack() as stack:
            if not variation.tf32:
                stack.enter_context(self.device.tf32(False))
            if variation.fp64:
                stack.enter_context(default_dtype(torch.float64))
            if variation.eval_mode:
                stack.enter_context(eval_mode(model))
            return self.run(model, inputs, call.random_seed, VariationMode(variation))

    def _program(self, model: Any) -> Program:
        convention = self.convention
        wanted = convention.backward.parameters if convention.backward else ()
        return Program(model, convention, [model.get_parameter(one.name) for one in wanted])

    @functools.cached_property
    def _argument_names(self) -> list[str]:
        function = (
            getattr(self.module.Model, "forward", None) if hasattr(self.module, "Model") else self.module.reference
        )
        parameters = inspect.signature(function).parameters.values() if function else ()
        return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"]

    def _arguments(self) -> list[Any]:
        with self._running("get_init_inputs()"):
            return models.init_arguments(self.module, self.workload.axes, self.weights, self.device)


@contextlib.contextmanager
def _running(problem: Problem, guard: ProblemGuard, timeout: float, what: str, limits: int = 1) -> Iterator[None]:
    with loading.beside(problem), guard(what, limits * timeout):
        yield


def _returned_paths(values: list[Value]) -> tuple[str, ...]:
    return tuple(value.path for value in values if is_returned(value.path))


def _detached(outputs: list[Value]) -> list[Value]:
    """Plain tensors that the next call does not change."""
    plain = [v if v.tensor is None else v._replace(tensor=v.tensor.detach().to_dense()) for v in outputs]
    return [value.cloned() if is_buffer(value.path) else value for value in plain]
