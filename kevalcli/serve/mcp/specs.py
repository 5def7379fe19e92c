"""What a kernel's author needs to know of a device. The driver answers without a CUDA context."""

import contextlib
import ctypes
from typing import Any

from kevalcli.core.resources import usable_cores
from kevalcli.device.inventory import Slot

_ATTRIBUTES = {  # CUdevice_attribute, in cuda.h
    "multiprocessors": 16,
    "warp_size": 10,
    "max_threads_per_block": 1,
    "max_threads_per_multiprocessor": 39,
    "max_blocks_per_multiprocessor": 106,
    "registers_per_multiprocessor": 82,
    "shared_bytes_per_block": 8,
    "shared_bytes_per_block_opt_in": 97,
    "shared_bytes_per_multiprocessor": 81,
    "l2_cache_bytes": 38,
    "clock_khz": 13,
    "memory_clock_khz": 36,
    "memory_bus_bits": 37,
}


def device_specs(slot: Slot) -> dict[str, Any]:
    if not slot.is_gpu:
        cores = len(slot.cores) or usable_cores()
        return {"device": slot.name, "gpu": "none: CUDA code is compiled here, but cannot run", "cores": cores}
    specs: dict[str, Any] = {"device": slot.name, "compute_capability": slot.arch, "memory_gib": slot.memory_gb}
    with contextlib.suppress(OSError):
        specs |= _attributes(slot.uuid)
    if specs.get("memory_clock_khz") and specs.get("memory_bus_bits"):
        specs["peak_bandwidth_gb_s"] = round(2 * specs["memory_clock_khz"] * specs["memory_bus_bits"] / 8e6)
    return specs


def _attributes(uuid: str) -> dict[str, int]:
    """Empty where the driver does not know the card. Its numbering may differ from NVML's, so the UUID decides."""
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return {}
    for index in range(count.value):
        device, value, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
        if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(raw, device):
            continue
        if raw.raw.hex() == uuid.removeprefix("GPU-").replace("-", ""):
            return {
                name: value.value
                for name, number in _ATTRIBUTES.items()
                if not cuda.cuDeviceGetAttribute(ctypes.byref(value), number, device)
            }
    return {}
