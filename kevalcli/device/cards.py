"""The NVIDIA cards that this process can see, in CUDA's order, and what keeps one from being used."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pynvml

from kevalcli.device.torch_build import installed_torch

DEV = Path("/dev")
DRIVER_PARAMETERS = Path("/proc/driver/nvidia/params")
PCI = Path("/sys/bus/pci/devices")

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_MIG = "a MIG instance shares its card's power and clocks with others, and keval needs a whole GPU"


class NoGpu(Exception):
    """The machine has no card, or the user has hidden them all."""


class UnusableGpu(Exception):
    """The machine has a card, and something keeps keval from it."""


class Card(NamedTuple):
    name: str
    uuid: str
    arch: str
    memory_gb: float | None
    why_unusable: str
    """Why keval cannot use it. Empty if it can."""


def visible_cards() -> list[Card]:
    """At least one. Raises `NoGpu` or `UnusableGpu` with the reason that there is none."""
    variable = os.environ.get("CUDA_VISIBLE_DEVICES")
    if variable is not None and not re.match(r"\s*(\d|GPU-|MIG-)", variable):
        raise NoGpu(f"CUDA_VISIBLE_DEVICES={variable!r} hides every GPU")
    if "MIG-" in (variable or ""):
        raise UnusableGpu(f"CUDA_VISIBLE_DEVICES names no whole GPU: {_MIG}")
    try:
        pynvml.nvmlInit()
        cards = [_card(handle) for handle in _handles()]
    except pynvml.NVMLError as error:
        if error.value in _NO_DRIVER and not _card_is_present():
            raise NoGpu(f"no NVIDIA driver answers ({error})") from None
        raise UnusableGpu(f"the machine has an NVIDIA card, but its driver fails ({error}). {_remedy(error)}") from None
    if not cards:
        if _card_is_present():
            raise UnusableGpu("the machine has an NVIDIA card, but its driver offers none. See what nvidia-smi says")
        raise NoGpu("the NVIDIA driver finds no GPU")
    if not (visible := _selected(_in_cuda_order(cards), variable)):
        raise UnusableGpu(f"CUDA_VISIBLE_DEVICES={variable} names none of the machine's {len(cards)} GPUs")
    return visible


def counters_are_restricted() -> bool:
    """Whether the driver lets only privileged processes read hardware counters."""
    with contextlib.suppress(OSError):
        return "RmProfilingAdminOnly: 1" in DRIVER_PARAMETERS.read_text().splitlines()
    return False


def _handles() -> list[object]:
    """In PCI order. NVML counts cards that this process may not open, as under Slurm, and CUDA leaves those out."""
    handles, failure = [], None
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            handles.append(pynvml.nvmlDeviceGetHandleByIndex(index))
        except pynvml.NVMLError as error:
            failure = error
    if failure and not handles:
        raise failure
    with contextlib.suppress(pynvml.NVMLError):
        return sorted(handles, key=lambda handle: pynvml.nvmlDeviceGetPciInfo(handle).busId)
    return handles


def _card(handle: object) -> Card:
    arch = "{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle))
    memory_gb = None
    with contextlib.suppress(pynvml.NVMLError):  # cards that share the host's memory
        memory_gb = round(int(pynvml.nvmlDeviceGetMemoryInfo(handle).total) / 2**30, 1)
    name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
    return Card(name, uuid, arch, memory_gb, _fault(handle, arch))


def _fault(handle: object, arch: str) -> str:
    # In a container that was given one instance, NVML shows the whole card, and only this mode gives that away.
    with contextlib.suppress(pynvml.NVMLError):
        if pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            return f"it is in MIG mode: {_MIG}"
    if (torch := installed_torch()) is None:
        return "torch is not installed"
    driver_cuda = pynvml.nvmlSystemGetCudaDriverVersion_v2() // 1000
    return torch.why_unusable(arch, pynvml.nvmlSystemGetDriverVersion(), driver_cuda)


def _in_cuda_order(cards: list[Card]) -> list[Card]:
    """CUDA puts the fastest card first, by its own guess. It is slow to start, so it is asked only if they differ."""
    if len({card.name for card in cards}) == 1 or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return cards
    env = {name: text for name, text in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    argv = [sys.executable, "-I", "-S", str(Path(__file__).with_name("cuda_order.py"))]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UnusableGpu(f"the CUDA driver does not start ({cause}). See what nvidia-smi says")
    order = done.stdout.split()
    return sorted(cards, key=lambda card: order.index(card.uuid) if card.uuid in order else len(order))


def _selected(cards: list[Card], variable: str | None) -> list[Card]:
    if variable is None:
        return cards
    chosen: list[Card] = []
    for entry in (part.strip() for part in variable.split(",")):
        matches = [c for i, c in enumerate(cards) if entry == str(i) or (entry[:4] == "GPU-" and entry in c.uuid)]
        if len(matches) != 1:  # CUDA, too, stops at the first entry that it cannot use
            break
        chosen += matches
    return list(dict.fromkeys(chosen))


def _card_is_present() -> bool:
    """Found without the driver. A card that is passed through to a virtual machine is not this machine's."""
    for device in PCI.glob("*"):
        with contextlib.suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            passed_through = (device / "driver").resolve().name == "vfio-pci"
            if vendor == _NVIDIA and kind.startswith(_DISPLAY_CLASS) and not passed_through:
                return True
    return any(DEV.glob("nvidia[0-9]*"))


def _remedy(error: pynvml.NVMLError) -> str:
    return {
        pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "Install the NVIDIA driver, or start the container with --gpus all",
        pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "Install the NVIDIA driver, or load its kernel module",
        pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "The driver was updated while it was loaded: restart the machine",
        pynvml.NVML_ERROR_NO_PERMISSION: "Ask for a GPU in your job or container, or for access to /dev/nvidia*",
    }.get(error.value, "See what nvidia-smi says")
