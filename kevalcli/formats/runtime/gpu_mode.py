"""A GPU MODE task in the judge: its inputs and its checker."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kevalcli.formats.runtime.hardware import naming_the_gpu
from kevalcli.formats.runtime.modules import modules_of

_SEEDS = 1 << 20
"""Some tasks use the seed as a value too, such as the mean of the numbers to sort, so it stays within a float."""

_UNINITIALISED = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)


class _Poisoning(TorchFunctionMode):
    """Fills the output buffers among the inputs. In the judge, unset memory may hold the expected output."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _UNINITIALISED and not result.is_meta:
            is_float = result.is_floating_point() and result.element_size() > 1
            result.untyped_storage().fill_(0xFF if is_float else 1)
        return result


class LoadedTask:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._files, self._module = files, modules_of(files, "reference")

    def inputs(self, case: Mapping[str, Any]) -> Any:
        """A task seeds its own generators, so the case's seed moves with keval's."""
        if isinstance(case.get("seed"), int):
            case = {**case, "seed": case["seed"] + int(torch.randint(_SEEDS, (), device="cpu"))}
        # A task names the device wherever it does not mean the CPU.
        with torch.device("meta" if torch.get_default_device().type == "meta" else "cpu"), _Poisoning():
            return self._module.generate_input(**case)

    def run(self, data: Any) -> Any:
        with naming_the_gpu(self._files):
            return self._module.ref_kernel(data)

    def check(self, data: Any, output: Any) -> None:
        """A checker returns whether it passed and a message, or else only a message, which is empty for a pass."""
        answer = self._module.check_implementation(data, output)
        if isinstance(answer, tuple):
            passed, message = answer
        elif isinstance(answer, bool):
            passed, message = answer, ""
        else:
            passed, message = not answer, answer
        if not passed:
            raise AssertionError(message or "check_implementation refused it")
