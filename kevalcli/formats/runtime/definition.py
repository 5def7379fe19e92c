"""A definition of flashinfer-bench or SOL-ExecBench in the judge: its inputs, its reference and its rule."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import torch

from kevalcli.formats.runtime import Unsupported, drawing
from kevalcli.formats.runtime.hardware import naming_the_gpu
from kevalcli.formats.runtime.modules import modules_of
from kevalcli.formats.runtime.rule import find_complaint
from kevalcli.formats.runtime.solution import OutputSpecs
from kevalcli.formats.schema import Definition, Input, Tensor, WorkloadSchema

_RANDOM = Input("random")
_WITH_OPTIONAL_LSE = tuple(f"dsa_sparse_attention_h16_ckv512_kpe64_topk2048_ps{size}" for size in (1, 64))
"""flashinfer-bench's rule names these two."""


class LoadedDefinition:
    """`by_name` says that it is SOL-ExecBench's, which draws an input by its name and adds the two tolerances."""

    def __init__(self, definition: Mapping[str, Any], files: Mapping[str, str], file: str, *, by_name: bool) -> None:
        self._definition = msgspec.convert(definition, Definition)
        self._module = modules_of(files, "reference")
        self._files, self._file, self._by_name = files, Path(file), by_name
        self._lse_is_optional = not by_name and self._definition.name in _WITH_OPTIONAL_LSE
        if not callable(getattr(self._module, "run", None)):
            raise Unsupported("the definition's reference has no function named run")

    def domains(self, given: Collection[str]) -> dict[int, str]:
        """Probes change only inputs that are plain random numbers. A solution may rely on the form of any other."""
        return {
            position: "fixed"
            for position, (name, tensor) in enumerate(self._definition.inputs.items())
            if name in given or (self._by_name and self._is_special(name, tensor))
        }

    def inputs(self, listed: Mapping[str, Any]) -> list[Any]:
        """The definition's inputs in order, and then what an adapter has to know about the outputs."""
        workload, definition = msgspec.convert(listed, WorkloadSchema), self._definition
        axes = self._axes(workload)
        custom = self._custom(workload, axes)
        values = []
        for name, tensor in definition.inputs.items():
            given = workload.inputs.get(name, _RANDOM)
            values.append(custom[name] if given.type == "custom" else self._input(name, tensor, given, axes))
        outputs = {name: (_shape(one, axes), drawing.dtype_of(one.dtype)) for name, one in definition.outputs.items()}
        return [*values, OutputSpecs(outputs, last_is_optional=self._lse_is_optional)]

    def run(self, inputs: Sequence[Any]) -> Any:
        with naming_the_gpu(self._files):
            return inputs[-1].collect(self._module.run(*inputs[:-1]))

    def check(self, got: Any, expected: Any, listed: Mapping[str, Any]) -> None:
        tolerance = msgspec.convert(listed, WorkloadSchema).tolerance
        for name in self._definition.outputs:
            pair = (got[name], expected[name]) if isinstance(expected, dict) else (got, expected)
            if name == "lse" and self._lse_is_optional and bool(pair[0].isnan().all()):
                continue
            if complaint := find_complaint(*pair, tolerance, is_sol=self._by_name):
                raise AssertionError(f"{name} {complaint}")

    def _is_special(self, name: str, tensor: Tensor) -> bool:
        return drawing.special(name, tensor.description or "", torch.float32, square=True) is not None

    def _axes(self, workload: WorkloadSchema) -> dict[str, int]:
        axes = {name: axis.value for name, axis in self._definition.axes.items() if axis.value is not None}
        axes |= workload.axes
        for name, axis in self._definition.axes.items():
            if axis.expression:
                axes[name] = int(eval(axis.expression, {}, axes))  # A definition is trusted code, as its reference is.
            elif name not in axes:
                raise Unsupported(f"the workload gives no value for the axis {name}")
        for constraint in self._definition.constraints or ():
            with suppress(NameError, SyntaxError):  # It is about the values of inputs, or it is prose.
                if not eval(constraint, {}, dict(axes)):
                    raise Unsupported(f"the workload breaks the definition's constraint {constraint}")
        return axes

    def _custom(self, workload: WorkloadSchema, axes: Mapping[str, int]) -> Mapping[str, Any]:
        if not any(given.type == "custom" for given in workload.inputs.values()):
            return {}
        function = getattr(self._module, self._definition.custom_inputs_entrypoint or "", None)
        if function is None:
            raise Unsupported("the workload has custom inputs, and the reference has no custom_inputs_entrypoint")
        scalars = {name: given.value for name, given in workload.inputs.items() if given.type == "scalar"}
        device = torch.get_default_device()
        with torch.device("meta" if device.type == "meta" else "cpu"), drawing.seeds_moved():
            made: Mapping[str, Any] = function({**axes, **scalars}, device)
        return made

    def _input(self, name: str, tensor: Tensor, given: Input, axes: Mapping[str, int]) -> Any:
        shape, dtype, device = _shape(tensor, axes), drawing.dtype_of(tensor.dtype), torch.get_default_device()
        if given.type == "scalar":
            return given.value
        if given.type == "safetensors":
            return torch.empty(shape, dtype=dtype) if device.type == "meta" else self._recorded(given, shape, dtype)
        if tensor.shape is None:
            with torch.device("cpu"):
                return drawing.plain([], dtype).item()
        if self._by_name:
            return drawing.named(name, tensor.description or "", shape, dtype)
        return drawing.plain(shape, dtype)

    def _recorded(self, given: Input, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
        from kevalcli.formats.runtime.recorded import load_recorded

        tensor = load_recorded(given, self._file)
        if (list(tensor.shape), tensor.dtype) != (shape, dtype):
            found = f"{tensor.dtype} {list(tensor.shape)}"
            raise Unsupported(f"{given.tensor_key} in {given.path} is {found}, and the definition says {dtype} {shape}")
        return drawing.varied(tensor.to(torch.get_default_device(), copy=True))


def _shape(tensor: Tensor, axes: Mapping[str, int]) -> list[int]:
    return [axes[size] if isinstance(size, str) and not size.isdigit() else int(size) for size in tensor.shape or ()]
