"""What a run records about where it ran."""

import msgspec

CPU_PREFIX = "cpu"
"""What the name of a CPU starts with, in a `Machine` and in a row."""


class Machine(msgspec.Struct, frozen=True, kw_only=True):
    device: str
    """The model's name, such as "NVIDIA H100 80GB HBM3" or "cpu: AMD EPYC 9B14". Timings compare only within one."""
    arch: str | None = None
    """The compute capability, such as "9.0"; None on the CPU."""
    memory_gb: float | None = None
    driver: str | None = None
    versions: dict[str, str] = {}
    """Of keval, Python, torch and the other libraries that can change a result."""
    compilers: dict[str, str] = {}
    """The version lines of "c++" and "nvcc", where they are installed."""
    sandbox: tuple[str, ...] = ()
    sandbox_missing: tuple[str, ...] = ()
