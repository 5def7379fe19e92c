"""The parts of a row. Each stage of an evaluation returns one, and `None` always means not measured."""

from dataclasses import dataclass

import msgspec

from kevalcli.core.counters import KernelCounters


class KernelStat(msgspec.Struct, frozen=True):
    """One kernel's part in one call."""

    name: str
    launches: int
    time_ms: float
    own: bool = False


class FailingCall(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Enough to construct the model and to draw the inputs of the call that failed."""

    workload: str = ""
    axes: dict[str, str] = {}
    """Those that the problem's functions take, each as Python source."""
    sizes: dict[str, str] = {}
    """Module-level sizes that were replaced, each as Python source."""
    precision: str | None = None
    seed: int
    inputs_on_device: bool = True
    change: str = ""
    """The probe's change to the inputs."""
    only: int | None = None
    """The position of the one input that was changed."""
    weights_seed: int
    weights_on_device: bool = False
    random_norms: bool = False


@dataclass(frozen=True, kw_only=True)
class BuildSection:
    compiled: bool | None = None
    build_s: float | None = None
    build_route: str = ""
    log: str = ""
    """What the submission and the compiler printed."""


@dataclass(frozen=True, kw_only=True)
class TrialSection:
    trials: int | None = None
    trials_passed: int | None = None
    secret_seed: str = ""
    """Of the trial whose inputs nobody could know in advance."""
    max_abs_err: float | None = None
    mean_abs_err: float | None = None
    max_rel_err: float | None = None
    atol: float | None = None
    rtol: float | None = None
    precision: str = ""
    tf32: str = ""
    matched: str = ""


@dataclass(frozen=True, kw_only=True)
class ProbeSection:
    robust: bool | None = None
    failed_probes: tuple[str, ...] = ()
    general: bool | None = None
    failed_shape_probes: tuple[str, ...] = ()
    sanitizer_findings: int | None = None
    findings: tuple[str, ...] = ()
    """What the probes and the sanitizer found, a line each."""


@dataclass(frozen=True, kw_only=True)
class TimeSection:
    time_ms: float | None = None
    time_low_ms: float | None = None
    time_high_ms: float | None = None
    host_ms: float | None = None
    ref_time_ms: float | None = None
    speedup: float | None = None
    speedup_low: float | None = None
    speedup_high: float | None = None
    reduced_speedup: float | None = None
    """For a pass with the notice `reduced_precision`: the speedup against the reference at that precision."""
    compile_time_ms: float | None = None
    compile_speedup: float | None = None
    floor_ms: float | None = None
    clock_resolution_ms: float | None = None
    clock: str = ""
    """Which of the judge's clocks timed it: "device" or "host"."""
    timing_seed: str = ""
    samples_ms: tuple[float, ...] = ()
    ref_samples_ms: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CostSection:
    launches: int | None = None
    ref_launches: int | None = None
    copies: int | None = None
    memsets: int | None = None
    kernel_ms: float | None = None
    own_kernel_share: float | None = None
    peak_memory_mb: float | None = None
    ref_peak_memory_mb: float | None = None
    energy_mj: float | None = None
    ref_energy_mj: float | None = None
    power_w: float | None = None
    ref_power_w: float | None = None
    idle_power_w: float | None = None
    energy_window_s: float | None = None
    kernels: tuple[KernelStat, ...] = ()
    ref_kernels: tuple[KernelStat, ...] = ()
    counters: tuple[KernelCounters, ...] = ()
