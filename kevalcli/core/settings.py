"""Every setting, under the one name that flags, YAML configs and the Python API share."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from kevalcli.core.errors import UsageError
from kevalcli.core.sources import digest

_Count = Annotated[int, Meta(ge=1)]
_Seconds = Annotated[float, Meta(gt=0, le=1e6)]
_Tolerance = Annotated[float, Meta(ge=0, le=1e9)]


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """What a problem's inputs, weights and tolerances are. All that is known of a problem depends on them."""

    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 42
    """Seeds the weights, and every trial but the last."""
    atol: _Tolerance | None = None
    """Absolute tolerance, obeyed exactly. Unset, it follows the output's dtype and scale."""
    rtol: _Tolerance | None = None
    """Relative tolerance. Unset, it follows the dtype."""
    precision: Literal["fp32", "fp16", "bf16"] | None = None
    """Cast floating inputs and weights to `fp32`, `fp16` or `bf16`."""
    scaled_atol: bool = True
    """Tighten an unset `atol` for small outputs."""
    exact_reference: bool = True
    """Also accept a match with the exact reference."""
    inputs_on: Literal["device", "cpu"] = "device"
    """`cpu` draws inputs on the CPU, as KernelBench does."""
    sizes: dict[str, int | list[int]] = field(default_factory=dict)
    """New values for a problem's module-level sizes. The flag is `--size rows=8`."""
    workloads: Annotated[list[dict[str, Any]], Meta(min_length=1)] | None = None
    """A secret list that replaces the problem's `WORKLOADS`."""
    backward: bool = False
    """Also check and time the gradients."""


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """What a submission has to pass."""

    trials: Annotated[int, Meta(ge=1, le=10_000)] = 5
    """Comparisons with the reference, each on new inputs."""
    probes: bool = True
    """After the trials, try other inputs and weights."""
    shape_probes: bool = False
    """Also try odd sizes and strides."""
    strict: bool = False
    """A file that fails a probe is `incorrect`, and is not measured."""
    allow_fragile: bool = False
    """A file that fails a probe is `ok`."""
    require_full_precision: bool = False
    """Fail a pass that has the notice `reduced_precision`."""
    races: bool = True
    """Search for races and out-of-bounds accesses."""
    sanitize: bool = False
    """Run compute-sanitizer at full size."""
    counters: bool = False
    """Read hardware counters with Nsight Compute."""
    sanitize_timeout: _Seconds = 60.0
    """Seconds for either of those tools."""
    require_own_kernels: bool = False
    """Fail a file whose own kernels do not run."""
    min_own_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """Fail a file whose `own_kernel_share` is lower."""
    optional_backends: list[str] = field(default_factory=list)
    """Modules, such as `triton` or `flashinfer`, whose absence makes a file `skipped`, not failed."""
    no_timing: bool = False
    """Check only."""


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """How both sides are measured."""

    l2: Literal["cold", "warm"] = "cold"
    """`warm` does not flush the L2 cache before a timed call."""
    time_budget: _Seconds = 0.5
    """Seconds of timed calls for each side."""
    energy: bool = True
    """Measure energy."""
    energy_window: Annotated[float, Meta(ge=0.2, le=60)] = 0.2
    """Seconds for an energy reading."""
    compile_baseline: bool = False
    """Also time the reference under `torch.compile`."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a submission may take."""

    timeout: _Seconds = 180.0
    """Seconds that a file may run, apart from its builds. Triton may compile for about as long."""
    build_timeout: _Seconds = 600.0
    """Seconds that its builds may take."""
    max_slowdown: Annotated[float, Meta(ge=1)] | None = None
    """End a file as a `timeout` once a call takes this many times as long as the reference's."""
    memory_limit_gb: Annotated[float, Meta(gt=0)] | None = None
    """Its host memory in GiB. Unset, half of the machine's."""
    route: Literal["auto", "stock"] = "auto"
    """`stock` builds exactly as PyTorch does."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The run as a whole. These cannot differ by problem."""

    problems: str = "reference_problems"
    """A folder, table or benchmark of problems."""
    problem: str | None = None
    """One problem file for every submission."""
    packages: list[str] = field(default_factory=list)
    """Python packages that submissions may import. The flag is `--package`."""
    out: str = "results"
    """The run folder."""
    device: Annotated[str, Meta(pattern=r"^(auto|cpu|cuda|cuda:\d+(,\d+)*)$")] = "auto"
    """`cpu`, `cuda` for all GPUs, or a list such as `cuda:0,1`."""
    cpu_slots: _Count = 1
    """Judges that share the CPU. More than one disturbs timings."""
    jobs: _Count | None = None
    """Builds at a time. Unset, it follows the cores."""
    require_sandbox: bool = False
    """Refuse to run without all three layers of the sandbox."""
    allow_unconfined: bool = False
    """Run even where a submission could reach your files or the network."""
    gate: bool = False
    """Exit with 1 unless every row is `ok`."""
    allow_skipped: bool = False
    """Let `skipped` rows through that gate."""
    fresh: bool = False
    """Evaluate everything again."""
    shard: Annotated[str, Meta(pattern=r"^[1-9]\d*/[1-9]\d*$")] | None = None
    """`I/N`: only the I-th of N parts."""
    ray: str | None = None
    """A Ray cluster's address, `auto` or `local`."""
    levels: list[int] = field(default_factory=list)
    """Only these levels."""
    only: list[str] = field(default_factory=list)
    """Only these problems."""
    entrants: list[str] = field(default_factory=list)
    """Only these entrants."""
    per_problem: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Settings for single problems, by name."""


@dataclass(frozen=True, kw_only=True)
class Settings(RunOptions, Limits, MeasureOptions, CheckOptions, InputOptions):
    config_file: str | None = field(default=None, compare=False)
    """The user's file that they were read from. It is no setting itself."""

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str = "settings") -> "Settings":
        """Validate plain values. Numbers may be strings, as a command line gives them."""
        settings = cls()._updated(values, NAMES, where)
        for name, overrides in settings.per_problem.items():
            settings._updated(overrides, PROBLEM_NAMES, f"{where}, problem {name!r}")
        return settings

    def for_problem(self, name: str) -> "Settings":
        merged = self._updated(self.per_problem.get(name, {}), PROBLEM_NAMES, f"problem {name!r}")
        return replace(merged, per_problem={})

    def hidden_paths(self) -> list[Path]:
        """What no submission may read, or get with a package. The config and the results hold secret workloads."""
        return [Path(path) for path in (self.problem or self.problems, self.out, self.config_file) if path]

    def values_of(self, *groups: type) -> dict[str, Any]:
        """The values of whole groups of options, for the key of whatever depends on them."""
        return {name: getattr(self, name) for name in _names(*groups)}

    def verdict_values(self) -> dict[str, Any]:
        """The settings that can change a row. Runs that differ here are not comparable."""
        return {name: getattr(self, name) for name in PROBLEM_NAMES}

    def verdict_digest(self) -> str:
        return digest(self.verdict_values())

    def _updated(self, values: Mapping[str, Any], allowed: tuple[str, ...], where: str) -> "Settings":
        changes = {}
        for name, value in values.items():
            if name not in allowed:
                raise UsageError(f"{where}: {_unknown(str(name), allowed)}")
            plain = str(value) if isinstance(value, PathLike) else value
            try:
                changes[name] = getattr(msgspec.convert({name: plain}, Settings, strict=False), name)
            except msgspec.ValidationError as error:
                raise UsageError(f"{where}: {name} cannot be {value!r}: {_expected(name, error)}") from None
        return replace(self, **changes)


def _names(*groups: type) -> tuple[str, ...]:
    return tuple(option.name for group in groups for option in fields(group))


NAMES = _names(InputOptions, CheckOptions, MeasureOptions, Limits, RunOptions)
PROBLEM_NAMES = _names(InputOptions, CheckOptions, MeasureOptions, Limits)

_FORMS = {
    "workloads": "a list of one or more workloads, each a mapping such as {rows: 7, dtype: bfloat16}",
    "device": "auto, cpu, cuda or a list such as cuda:0,1",
    "shard": "I/N, with I from 1, such as 2/8",
}


def _unknown(name: str, allowed: tuple[str, ...]) -> str:
    if name in NAMES:
        return f"{name} applies to the whole run and cannot be set for one problem"
    nearest = difflib.get_close_matches(name, allowed, n=1, cutoff=0)
    return f"unknown setting {name!r}. Did you mean {nearest[0]!r}?"


def _expected(name: str, error: msgspec.ValidationError) -> str:
    if name in _FORMS:
        return f"expected {_FORMS[name]}"
    kind = msgspec.inspect.type_info(next(option.type for option in fields(Settings) if option.name == name))
    for option in getattr(kind, "types", (kind,)):
        if isinstance(option, msgspec.inspect.LiteralType):
            return "expected one of " + ", ".join(map(str, option.values))
    text = str(error).split(" - at ")[0].replace("`", "")
    return text[0].lower() + text[1:]
