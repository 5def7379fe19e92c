"""The JSON files of flashinfer-bench, and of SOL-ExecBench, which extends them."""

from typing import Any, Literal

from msgspec import Struct, field


class Axis(Struct, omit_defaults=True):
    type: Literal["const", "var", "expr"]
    value: int | None = None
    expression: str | None = None


class Tensor(Struct, omit_defaults=True):
    dtype: str
    shape: list[str | int] | None = None
    """Axes and numbers. None stands for a Python scalar."""
    description: str | None = None


class Definition(Struct, omit_defaults=True):
    name: str
    axes: dict[str, Axis]
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    reference: str = ""
    op_type: str | None = None
    description: str | None = None
    constraints: list[str] | None = None
    custom_inputs_entrypoint: str | None = None


class Input(Struct, omit_defaults=True):
    type: Literal["random", "scalar", "safetensors", "custom"]
    value: Any = None
    path: str = ""
    tensor_key: str = ""


class ToleranceSchema(Struct, omit_defaults=True):
    max_atol: float = 0.01
    max_rtol: float = 0.01
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None
    allow_negative_inf: bool = False


class WorkloadSchema(Struct, omit_defaults=True):
    axes: dict[str, int]
    inputs: dict[str, Input] = {}
    tolerance: ToleranceSchema = field(default_factory=ToleranceSchema)


class CompileOptions(Struct):
    cflags: list[str] = []
    cuda_cflags: list[str] = field(default_factory=lambda: ["-O3", "--use_fast_math"])
    ld_flags: list[str] = field(default_factory=lambda: ["-lcuda"])


class Spec(Struct):
    entry_point: str
    target_hardware: list[str] = []
    binding: Literal["torch", "tvm-ffi"] | None = None
    destination_passing_style: bool = True
    compile_options: CompileOptions | None = None


class SourceFile(Struct):
    path: str
    content: str | None = None


class Solution(Struct):
    name: str
    definition: str
    spec: Spec
    sources: list[SourceFile]
    author: str = ""
