"""A solution of flashinfer-bench or SOL-ExecBench in the runner: finding its function, and calling it."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from kevalcli.formats.runtime import NoFunction

Function = Callable[..., Any]

# torch's builder switches these off, and TVM-FFI's does not.
_HALF_MACROS = ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")


class OutputSpecs:
    """The shape and dtype of each output, by name. It follows a call's inputs, which do not always determine it."""

    def __init__(self, specs: Mapping[str, tuple[list[int], torch.dtype]], *, last_is_optional: bool) -> None:
        self.specs, self.last_is_optional = specs, last_is_optional

    def collect(self, result: Any) -> Any:
        """One form for a value, a sequence and a dict: the only tensor, or else the tensors by name."""
        if isinstance(result, dict):
            result = [result[name] for name in self.specs if name in result]
        values = result if isinstance(result, tuple | list) else [result]
        if self.last_is_optional and len(values) == len(self.specs) - 1 and isinstance(values[0], torch.Tensor):
            shape, dtype = list(self.specs.values())[-1]
            values = [*values, _left_out(tuple(shape), dtype, values[0].device)]
        if len(values) != len(self.specs):
            return result  # The judge says what is wrong with its form.
        tensors = {
            name: torch.tensor(value, dtype=dtype) if isinstance(value, int | float) else value
            for (name, (_, dtype)), value in zip(self.specs.items(), values, strict=True)
        }
        return tensors if len(tensors) > 1 else next(iter(tensors.values()))


@functools.cache
def _left_out(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """NaN stands for an output that a solution may omit. It is made once, so that it costs no timed call a launch."""
    return torch.full(shape, torch.nan, dtype=dtype, device=device)


def caller(function: Function, outputs: Literal["returned", "empty", "zeros"]) -> Function:
    """`outputs` says whether the function returns them, or what it is given to write them into."""
    allocate = torch.zeros if outputs == "zeros" else torch.empty

    def returning(*inputs: Any) -> Any:
        return inputs[-1].collect(function(*inputs[:-1]))

    def writing(*inputs: Any) -> Any:
        device = next((value.device for value in inputs if isinstance(value, torch.Tensor)), None)
        device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
        buffers = [allocate(shape, dtype=dtype, device=device) for shape, dtype in inputs[-1].specs.values()]
        function(*inputs[:-1], *buffers)
        return inputs[-1].collect(buffers)

    return returning if outputs == "returned" else writing


def python_function(package: str, folder: str, file: str, name: str) -> Any:
    """Its files may import one another by bare names, as in SOL-ExecBench, or relatively, as in flashinfer-bench."""
    sys.path.insert(0, str(Path(folder).resolve()))
    module = importlib.import_module(".".join((package, folder, *Path(file).with_suffix("").parts)))
    if not hasattr(module, name):
        raise NoFunction(f"{file[:200]!r} defines no function named {name[:200]!r}")
    return getattr(module, name)


def include_folders(cutlass: bool) -> list[str]:
    """CUTLASS's headers if they are needed: those of the package nvidia-cutlass, or of /usr/local/cutlass."""
    if not cutlass:
        return []
    spec = importlib.util.find_spec("cutlass_library")
    root = Path(spec.origin).parent / "source" if spec and spec.origin else Path("/usr/local/cutlass")
    if not (root / "include").is_dir():
        message = "No module named 'cutlass_library', which has CUTLASS's headers. Install nvidia-cutlass"
        raise ModuleNotFoundError(message, name="cutlass_library")
    return [str(root / "include"), str(root / "tools/util/include")]


def tvm_ffi_options(folders: Sequence[str], libraries: Sequence[str]) -> dict[str, list[str]]:
    """What makes torch's `load`, and so keval's builder, build a library as TVM-FFI's own builder does."""
    try:
        info = importlib.import_module("tvm_ffi.libinfo")
    except ModuleNotFoundError:
        message = "No module named 'tvm_ffi', which its binding needs. Install apache-tvm-ffi"
        raise ModuleNotFoundError(message, name="tvm_ffi") from None
    return {
        "extra_include_paths": [*folders, info.find_include_path(), info.find_dlpack_include_path()],
        "extra_cflags": ["-O2"],
        "extra_cuda_cflags": ["-O2", *(f"-U__CUDA_NO_{name}__" for name in _HALF_MACROS)],
        "extra_ldflags": [
            f"-L{Path(info.find_libtvm_ffi()).parent}",
            *(f"-l{name}" for name in ("tvm_ffi", *libraries)),
        ],
    }


def tvm_ffi_function(library: str, name: str) -> Any:
    module = importlib.import_module("tvm_ffi").load_module(library)
    if not hasattr(module, name):
        advice = 'For a pybind module, set "binding" to "torch"'
        raise NoFunction(f"it exports no function named {name[:200]!r} through TVM-FFI, the default. {advice}")
    return getattr(module, name)
