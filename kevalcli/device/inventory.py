"""Which devices this machine has, found without torch or a CUDA context."""

import contextlib
import importlib.metadata
import os
import platform
import zlib
from pathlib import Path

import msgspec

from kevalcli.core.compilers import compiler_versions
from kevalcli.core.errors import KevalError, UsageError
from kevalcli.core.machine import CPU_PREFIX, Machine
from kevalcli.core.resources import usable_cores
from kevalcli.core.version import __version__
from kevalcli.device.cards import Card, NoGpu, UnusableGpu, visible_cards
from kevalcli.device.nvml import driver_version
from kevalcli.sandbox.command import available_layers, missing_layers

_LIBRARIES = ("torch", "triton", "numpy", "tilelang", "nvidia-cutlass-dsl")


class Slot(msgspec.Struct, frozen=True):
    """Where one judge and its runners work: a GPU, or a share of the cores."""

    label: str
    name: str
    uuid: str = ""
    arch: str | None = None
    memory_gb: float | None = None
    cores: tuple[int, ...] = ()

    @property
    def is_gpu(self) -> bool:
        return bool(self.uuid)


def find_slots(device: str, cpu_slots: int = 1) -> list[Slot]:
    """`auto` is the first visible GPU, and the CPU only where the machine has no card or the user has hidden it."""
    if device == "cpu":
        return _cpu_slots(cpu_slots)
    try:
        cards = visible_cards()
        wanted = _positions(device, len(cards))
        for index in wanted:
            if cards[index].why_unusable:
                raise UnusableGpu(f"cuda:{index} ({cards[index].name}) cannot be used: {cards[index].why_unusable}")
    except NoGpu as error:
        if device == "auto":
            return _cpu_slots(cpu_slots)
        raise UsageError(f"--device {device}: {error}. Use --device cpu, or see `keval doctor`") from None
    except UnusableGpu as error:
        raise KevalError(f"--device {device}: {error}. To judge on the CPU instead, pass --device cpu") from None
    return [_slot(index, cards[index]) for index in wanted]


def visible_gpus() -> tuple[list[Slot], str]:
    """The GPUs in CUDA_VISIBLE_DEVICES, usable or not, or the reason that there are none."""
    try:
        return [_slot(index, card) for index, card in enumerate(visible_cards())], ""
    except (NoGpu, UnusableGpu) as error:
        return [], str(error)


def _positions(device: str, count: int) -> list[int]:
    if device in ("auto", "cuda"):
        return [0] if device == "auto" else list(range(count))
    wanted = list(dict.fromkeys(int(index) for index in device.removeprefix("cuda:").split(",")))
    if max(wanted) >= count:
        raise UsageError(f"--device {device}: only {', '.join(f'cuda:{index}' for index in range(count))} can be seen")
    return wanted


def _slot(index: int, card: Card) -> Slot:
    return Slot(f"cuda:{index}", card.name, card.uuid, card.arch, card.memory_gb)


def describe(slots: list[Slot]) -> Machine:
    names = sorted({slot.name for slot in slots})
    libraries = {name: version for name in _LIBRARIES if (version := package_version(name))}
    return Machine(
        device=" + ".join(names),
        arch=slots[0].arch,
        memory_gb=slots[0].memory_gb,
        driver=driver_version() if slots[0].is_gpu else None,
        versions={"keval": __version__, "python": platform.python_version(), **libraries},
        compilers=compiler_versions(),
        sandbox=available_layers(),
        sandbox_missing=missing_layers(),
    )


def _cpu_slots(count: int) -> list[Slot]:
    allowed, usable = sorted(os.sched_getaffinity(0)), usable_cores()
    # Under a CPU quota, containers on one host would otherwise all crowd onto its first cores.
    first = zlib.crc32(platform.node().encode()) % (len(allowed) // usable) * usable
    cores = allowed[first : first + usable]
    each = max(1, len(cores) // count)
    shares = [tuple(cores[(index * each + k) % len(cores)] for k in range(each)) for index in range(count)]
    name = f"{CPU_PREFIX}: {_processor()}, {each} core{'s' * (each > 1)}"
    return [Slot(f"cpu:{index}", name, cores=share) for index, share in enumerate(shares)]


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.machine()


def package_version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""
