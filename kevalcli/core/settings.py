"""Every setting, under the one name that flags, YAML configs and the Python API share."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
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
    atol: _Tolerance | None = None
    rtol: _Tolerance | None = None
    precision: Literal["fp32", "fp16", "bf16"] | None = None
    scaled_atol: bool = True
    exact_reference: bool = True
    inputs_on: Literal["device", "cpu"] = "device"
    sizes: dict[str, int | list[int]] = field(default_factory=dict)
    workloads: Annotated[list[dict[str, Any]], Meta(min_length=1)] | None = None
    backward: bool = False


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """What a submission has to pass."""

    trials: Annotated[int, Meta(ge=1, le=10_000)] = 5
    probes: bool = True
    shape_probes: bool = False
    strict: bool = False
    allow_fragile: bool = False
    require_full_precision: bool = False
    races: bool = True
    sanitize: bool = False
    counters: bool = False
    sanitize_timeout: _Seconds = 60.0
    require_own_kernels: bool = False
    min_own_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    optional_backends: list[Literal["triton", "tilelang", "cutlass"]] = field(default_factory=list)
    no_timing: bool = False


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """How both sides are measured."""

    l2: Literal["cold", "warm"] = "cold"
    time_budget: _Seconds = 0.5
    energy: bool = True
    energy_window: Annotated[float, Meta(ge=0.2, le=60)] = 0.2
    compile_baseline: bool = False


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a submission may take."""

    timeout: _Seconds = 180.0
    build_timeout: _Seconds = 600.0
    memory_limit_gb: Annotated[float, Meta(gt=0)] | None = None
    route: Literal["auto", "stock"] = "auto"


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The run as a whole. These cannot differ by problem."""

    problems: str = "reference_problems"
    problem: str | None = None
    packages: list[str] = field(default_factory=list)
    out: str = "results"
    device: Annotated[str, Meta(pattern=r"^(auto|cpu|cuda|cuda:\d+(,\d+)*)$")] = "auto"
    cpu_slots: _Count = 1
    jobs: _Count | None = None
    require_sandbox: bool = False
    allow_unconfined: bool = False
    gate: bool = False
    allow_skipped: bool = False
    fresh: bool = False
    shard: Annotated[str, Meta(pattern=r"^[1-9]\d*/[1-9]\d*$")] | None = None
    ray: str | None = None
    levels: list[int] = field(default_factory=list)
    only: list[str] = field(default_factory=list)
    entrants: list[str] = field(default_factory=list)
    per_problem: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Settings(RunOptions, Limits, MeasureOptions, CheckOptions, InputOptions):
    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str = "settings") -> "Settings":
        """Validate plain values. Numbers may be strings, as PyYAML leaves `1e-4`."""
        settings = cls()._updated(values, NAMES, where)
        for name, overrides in settings.per_problem.items():
            settings._updated(overrides, PROBLEM_NAMES, f"{where}, problem {name!r}")
        return settings

    def for_problem(self, name: str) -> "Settings":
        merged = self._updated(self.per_problem.get(name, {}), PROBLEM_NAMES, f"problem {name!r}")
        return replace(merged, per_problem={})

    def values_of(self, *groups: type) -> dict[str, Any]:
        """The values of whole groups of options, for the key of whatever depends on them."""
        return {name: getattr(self, name) for name in _names(*groups)}

    def verdict_values(self) -> dict[str, Any]:
        """The settings that can change a row. Runs that differ here are not comparable."""
        return {name: getattr(self, name) for name in PROBLEM_NAMES}

    def fingerprint(self) -> str:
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


NAMES = _names(Settings)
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
