"""Which devices this machine has, found without torch or a CUDA context."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pynvml

from kevalcli.core.errors import UsageError
from kevalcli.core.machine import Machine
from kevalcli.core.version import __version__
from kevalcli.sandbox.command import LAYERS, available_layers

_LIBRARIES = ("torch", "triton", "numpy", "tilelang", "nvidia-cutlass-dsl")
_MIG = "CUDA_VISIBLE_DEVICES names a MIG instance, and keval needs a whole GPU"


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
    """`auto` is the first visible GPU, or else the CPU."""
    gpus, why_none = ([], "") if device == "cpu" else visible_gpus()
    if device == "cpu" or (device == "auto" and not gpus and why_none != _MIG):
        return _cpu_slots(cpu_slots)
    if not gpus:
        raise UsageError(f"--device {device}: {why_none}. Use --device cpu, or see `keval doctor`")
    if device in ("auto", "cuda"):
        return gpus[:1] if device == "auto" else gpus
    wanted = list(dict.fromkeys(int(index) for index in device.removeprefix("cuda:").split(",")))
    if max(wanted) >= len(gpus):
        raise UsageError(f"--device {device}: only {', '.join(gpu.label for gpu in gpus)} can be seen")
    return [gpus[index] for index in wanted]


def visible_gpus() -> tuple[list[Slot], str]:
    """The GPUs in CUDA_VISIBLE_DEVICES, or the reason that there are none."""
    variable = os.environ.get("CUDA_VISIBLE_DEVICES")
    if "MIG-" in (variable or ""):
        return [], _MIG
    try:
        pynvml.nvmlInit()
        cards = list(_cards())
        uuids = [pynvml.nvmlDeviceGetUUID(card) for card in cards]
        gpus = [_slot(f"cuda:{position}", cards[index]) for position, index in enumerate(_visible(uuids, variable))]
    except pynvml.NVMLError as error:
        return [], f"no NVIDIA driver answers ({error})"
    if gpus and package_version("torch").endswith("+cpu"):
        return [], "the installed torch is a CPU build"
    return gpus, "" if gpus else "no GPU is visible (check CUDA_VISIBLE_DEVICES)"


def _cards() -> Iterator[object]:
    """NVML counts cards that this process may not open, as under Slurm. CUDA leaves them out of its numbering."""
    for index in range(pynvml.nvmlDeviceGetCount()):
        with contextlib.suppress(pynvml.NVMLError):
            yield pynvml.nvmlDeviceGetHandleByIndex(index)


def _slot(label: str, card: object) -> Slot:
    return Slot(
        label=label,
        name=pynvml.nvmlDeviceGetName(card),
        uuid=pynvml.nvmlDeviceGetUUID(card),
        arch="{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(card)),
        memory_gb=_memory_gb(card),
    )


def describe(slots: list[Slot]) -> Machine:
    names = sorted({slot.name for slot in slots})
    libraries = {name: version for name in _LIBRARIES if (version := package_version(name))}
    layers = available_layers()
    return Machine(
        device=" + ".join(names),
        arch=slots[0].arch,
        memory_gb=slots[0].memory_gb,
        driver=pynvml.nvmlSystemGetDriverVersion() if slots[0].is_gpu else None,
        versions={"keval": __version__, "python": platform.python_version(), **libraries},
        sandbox=layers,
        sandbox_missing=tuple(name for name in LAYERS if name not in layers),
    )


def _visible(uuids: list[str], variable: str | None) -> list[int]:
    if variable is None:
        return list(range(len(uuids)))
    chosen: list[int] = []
    for entry in (part.strip() for part in variable.split(",")):
        matches = [i for i, uuid in enumerate(uuids) if entry == str(i) or (entry[:4] == "GPU-" and entry in uuid)]
        if len(matches) != 1:  # CUDA, too, stops at the first entry that it cannot use
            break
        chosen += matches
    return list(dict.fromkeys(chosen))


def _cpu_slots(count: int) -> list[Slot]:
    cores = sorted(os.sched_getaffinity(0))
    each = max(1, len(cores) // count)
    shares = [tuple(cores[(index * each + k) % len(cores)] for k in range(each)) for index in range(count)]
    name = f"cpu: {_processor()}, {each} core{'s' * (each > 1)}"
    return [Slot(f"cpu:{index}", name, cores=share) for index, share in enumerate(shares)]


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.machine()


def _memory_gb(card: object) -> float | None:
    try:
        return round(int(pynvml.nvmlDeviceGetMemoryInfo(card).total) / 2**30, 1)
    except pynvml.NVMLError:  # cards that share the host's memory
        return None


def package_version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""
