"""The parts of a row. Each stage of an evaluation returns one, and `None` always means not measured."""

from dataclasses import dataclass

import msgspec

from kevalcli.core.counters import KernelCounters
from kevalcli.core.enums import StrEnum


class Clock(StrEnum):
    """How the judge timed a call."""

    DEVICE = "device"
    DEVICE_AND_HOST = "device+host"
    HOST = "host"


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
    seeds_itself: bool = False
    """Whether `get_inputs` sets a seed of its own, which is ignored."""
    earlier_calls: int = 0
    """For a call after the trials: how many the model had before it."""
    earlier_workloads: tuple["FailingCall", ...] = ()
    """A call of the first and of the latest workload that its process ran before this one."""
    change: str = ""
    """The probe's change to the inputs."""
    only: int | None = None
    """The position of the one input that was changed."""
    length: int = 0
    """How many elements the reference reduces, where the change depends on that."""
    weights_seed: int
    weights_on_device: bool = False
    random_norms: bool = False


@dataclass(frozen=True, kw_only=True)
class BuildSection:
    compiled: bool | None = None
    """The file loaded, and its builds succeeded."""
    build_s: float | None = None
    """Seconds spent compiling."""
    build_route: str = ""
    """`thin` or `stock`."""
    log: str = ""
    """What the submission and the compiler printed."""


@dataclass(frozen=True, kw_only=True)
class TrialSection:
    trials: int | None = None
    """Trials asked for."""
    trials_passed: int | None = None
    """Those that matched."""
    secret_seed: str = ""
    """The last trial's seed."""
    max_abs_err: float | None = None
    """The largest difference from the reference."""
    mean_abs_err: float | None = None
    """The mean difference."""
    max_rel_err: float | None = None
    """The largest relative difference."""
    atol: float | None = None
    """The absolute tolerance used. Empty where the problem's `check` decides."""
    rtol: float | None = None
    """The relative one."""
    precision: str = ""
    """The dtype of the floating inputs."""
    tf32: str = ""
    """The submission's TF32 flags, such as `cudnn+matmul` or `off`."""
    matched: str = ""
    """What it matched: the `default` reference, the `exact` one, or the problem's `check`."""


@dataclass(frozen=True, kw_only=True)
class ProbeSection:
    robust: bool | None = None
    """It passed the probes. Empty if none applied."""
    failed_probes: tuple[str, ...] = ()
    """The probes that it failed."""
    general: bool | None = None
    """It passed the shape probes, which change no status."""
    failed_shape_probes: tuple[str, ...] = ()
    """The shape probes that it failed."""
    sanitizer_findings: int | None = None
    """Errors that compute-sanitizer found."""
    findings: tuple[str, ...] = ()
    """What the probes and the sanitizer found, a line each."""


@dataclass(frozen=True, kw_only=True)
class TimeSection:
    time_ms: float | None = None
    """The median time of a call."""
    time_low_ms: float | None = None
    time_high_ms: float | None = None
    host_ms: float | None = None
    """The host's time in a call."""
    ref_time_ms: float | None = None
    speedup: float | None = None
    """`ref_time_ms / time_ms`; over workloads, the geometric mean."""
    speedup_low: float | None = None
    speedup_high: float | None = None
    reduced_speedup: float | None = None
    """The speedup over the reference at the same reduced precision."""
    compile_time_ms: float | None = None
    """The reference's time under `torch.compile`."""
    compile_speedup: float | None = None
    """The speedup over that."""
    floor_ms: float | None = None
    """The least time that the device's bandwidth and arithmetic allow."""
    clock_resolution_ms: float | None = None
    """The time of the judge's own steps, which is taken off each call."""
    clock: str = ""
    """The judge's clock that timed it: `device`, `device+host` or `host`."""
    ref_host_bound: bool | None = None
    """Whether the GPU waits for the host in the reference's time."""
    timing_seed: str = ""
    """The seed of the timed inputs."""
    samples_ms: tuple[float, ...] = ()
    ref_samples_ms: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CostSection:
    launches: int | None = None
    """Kernels in a call."""
    ref_launches: int | None = None
    copies: int | None = None
    """Memory copies in a call."""
    memsets: int | None = None
    """Memsets in a call."""
    kernel_ms: float | None = None
    """Time inside kernels."""
    own_kernel_share: float | None = None
    """The share of that in its own kernels, from 0 to 1."""
    peak_memory_mb: float | None = None
    """Peak memory above the inputs and weights."""
    ref_peak_memory_mb: float | None = None
    energy_mj: float | None = None
    """The GPU's energy for a call."""
    ref_energy_mj: float | None = None
    power_w: float | None = None
    """Its mean power."""
    ref_power_w: float | None = None
    idle_power_w: float | None = None
    """Its power with no work."""
    energy_window_s: float | None = None
    """How long energy was measured for."""
    kernels: tuple[KernelStat, ...] = ()
    ref_kernels: tuple[KernelStat, ...] = ()
    counters: tuple[KernelCounters, ...] = ()
