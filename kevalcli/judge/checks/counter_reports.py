"""Read the CSV that Nsight Compute prints, and say what holds each kernel back."""

import contextlib
import csv
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kevalcli.core.counters import Bottleneck, KernelCounters

_STALLS = {
    "long_scoreboard": "for global memory. Load several values per thread before using any, as with float4",
    "short_scoreboard": "for shared memory or special functions. Keep reused values in registers",
    "lg_throttle": "for room in the queue of global accesses. Use fewer and wider loads and stores",
    "mio_throttle": "for room in the queue of shared memory accesses. Use fewer and wider ones",
    "tex_throttle": "for the queue that textures and double precision use. Look for a stray double",
    "math_pipe_throttle": "for one arithmetic unit. Use cheaper instructions or tensor cores",
    "barrier": "at __syncthreads. Synchronize less often, or use warp shuffles",
    "membar": "at memory fences. Use fewer of them",
    "wait": "for their own last result. Unroll, with several independent accumulators",
    "branch_resolving": "for branches. Unroll short loops",
    "no_instruction": "for instructions to be fetched. Unroll less, or do more work in each block",
    "drain": "for their last stores. Do more work in each thread",
    "not_selected": "for their turn to issue. Execute fewer instructions for each element",
}
"""What warps wait for, and what helps."""
_METRICS = {
    "ns": "gpu__time_duration.sum",
    "memory": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "dram": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "compute": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "waves": "launch__waves_per_multiprocessor",
    "registers": "launch__registers_per_thread",
    "blocks_by_warps": "launch__occupancy_limit_warps",
    "blocks_by_block_size": "launch__occupancy_limit_blocks",
    "blocks_by_registers": "launch__occupancy_limit_registers",
    "blocks_by_shared_memory": "launch__occupancy_limit_shared_mem",
    "sectors": "memory_l2_theoretical_sectors_global",
    "ideal_sectors": "memory_l2_theoretical_sectors_global_ideal",
    "wavefronts": "memory_l1_wavefronts_shared",
    "ideal_wavefronts": "memory_l1_wavefronts_shared_ideal",
    "local_loads": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "local_stores": "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    **{stall: f"smsp__average_warps_issue_stalled_{stall}_per_issue_active.ratio" for stall in _STALLS},
}
FLAGS = ("--csv", "--page", "raw", "--print-units", "base", "--metrics", ",".join(_METRICS.values()))
"""What makes ncu print the table that `parse` reads."""

NOT_INSTALLED = "ncu is not installed. It comes with the CUDA toolkit, or alone as NVIDIA Nsight Compute"
NOT_PERMITTED = (
    "the driver lets only administrators read counters, and submissions run without privileges. Put `options nvidia "
    "NVreg_RestrictProfilingToAdminUsers=0` in a file in the host's /etc/modprobe.d, and restart it"
)

_HEADER = '"ID","Process ID"'
_SECTORS_A_WAVEFRONT = 4
_NEAR_PEAK_PCT = 70
_LOW_OCCUPANCY_PCT = 40
_FEW_WAVES = 0.5
_NOTABLE_WASTE = 0.3
_MORE_WARPS = {
    "grid_size": "the grid has too few blocks to fill the GPU: split the work among more blocks",
    "block_size": "its blocks are too small: use at least 128 threads in each",
    "registers": "each thread takes {registers} registers: hold fewer values, or set __launch_bounds__",
    "shared_memory": "of the shared memory that each block takes: use less, or put more threads in a block",
}


def parse(printed: Sequence[str], launch_ms: float) -> list[KernelCounters]:
    """The longest launch of each kernel, longest first. The table is the last thing that the tool prints."""
    start = max((index for index, line in enumerate(printed) if line.startswith(_HEADER)), default=len(printed))
    kernels: dict[str, KernelCounters] = {}
    for launch in sorted(_launches(printed[start:], launch_ms), key=lambda launch: -launch.time_ms):
        kernels.setdefault(launch.name, launch)
    return list(kernels.values())


def complaint(printed: Sequence[str]) -> str:
    """The tool's first error, if it printed one."""
    errors = [line.removeprefix("==ERROR==").strip() for line in printed if line.startswith("==ERROR==")]
    if any("ERR_NVGPUCTRPERM" in error for error in errors):
        return NOT_PERMITTED
    return f"ncu: {errors[0]}" if errors else ""


def _launches(table: Sequence[str], launch_ms: float) -> Iterator[KernelCounters]:
    """The line of units, and a launch whose counters could not be read, have no numbers and are left out."""
    with contextlib.suppress(csv.Error):
        for row in csv.DictReader(table, restval=""):
            with contextlib.suppress(KeyError, ValueError):
                values = {name: float(row[metric].replace(",", "")) for name, metric in _METRICS.items()}
                if all(math.isfinite(value) and value >= 0 for value in values.values()):
                    yield _counters(row["Kernel Name"][:400], values, launch_ms)


def _counters(name: str, m: Mapping[str, float], launch_ms: float) -> KernelCounters:
    # Each kind of waste is weighed against all the kernel's traffic, so that a rare access is not blamed.
    local = m["local_loads"] + m["local_stores"]
    traffic = max(1.0, m["sectors"] + local + _SECTORS_A_WAVEFRONT * m["wavefronts"])
    waste: dict[Bottleneck, float] = {
        "uncoalesced": (m["sectors"] - m["ideal_sectors"]) / traffic,
        "bank_conflicts": _SECTORS_A_WAVEFRONT * (m["wavefronts"] - m["ideal_wavefronts"]) / traffic,
        "spills": local / traffic,
    }
    figures: dict[str, Any] = {
        "time_ms": m["ns"] / 1e6,
        **{f"{kind}_pct": m[kind] for kind in ("memory", "dram", "compute", "occupancy")},
        "occupancy_limiter": _occupancy_limiter(m),
        "registers": int(m["registers"]),
        "coalescing_pct": min(100.0, round(100 * m["ideal_sectors"] / m["sectors"], 1)) if m["sectors"] else None,
        "bank_conflict_ways": round(m["wavefronts"] / m["ideal_wavefronts"], 2) if m["ideal_wavefronts"] else None,
        "spill_pct": round(100 * waste["spills"], 1),
        "top_stall": max(_STALLS, key=m.__getitem__),
    }
    is_short = figures["time_ms"] < launch_ms
    limits: list[Bottleneck] = ["launch_overhead"] if is_short else _limits(m, waste, figures["occupancy_limiter"])
    advice = " ".join(_sentence(limit, figures) for limit in limits[:2])
    return KernelCounters(name=name, limit=limits[0], advice=advice, **figures)


def _occupancy_limiter(m: Mapping[str, float]) -> str:
    """What keeps a multiprocessor from holding as many warps as it can, if anything does."""
    scarcest = min(("block_size", "registers", "shared_memory"), key=lambda name: m[f"blocks_by_{name}"])
    if m["waves"] < _FEW_WAVES:
        return "grid_size"
    return scarcest if m[f"blocks_by_{scarcest}"] < m["blocks_by_warps"] else ""


def _limits(m: Mapping[str, float], waste: Mapping[Bottleneck, float], limiter: str) -> list[Bottleneck]:
    """At least one, with the one that costs most first."""
    if m["compute"] >= _NEAR_PEAK_PCT and m["compute"] > m["memory"]:
        return ["compute"]
    limits = [kind for kind in sorted(waste, key=waste.__getitem__, reverse=True) if waste[kind] >= _NOTABLE_WASTE]
    if m["memory"] >= _NEAR_PEAK_PCT:
        return limits or ["memory"]
    if limiter and m["occupancy"] < _LOW_OCCUPANCY_PCT:
        limits.insert(0 if limiter == "grid_size" else len(limits), "occupancy")
    return limits or ["latency"]


def _sentence(limit: Bottleneck, f: Mapping[str, Any]) -> str:
    match limit:
        case "launch_overhead":
            return "It runs for less time than a launch takes, so only fusing it with its neighbours can gain much."
        case "uncoalesced":
            return (
                f"Its global accesses are uncoalesced, and use {f['coalescing_pct']:.0f}% of the sectors that they "
                "touch: make neighbouring threads access neighbouring addresses."
            )
        case "bank_conflicts":
            return (
                f"Its shared memory accesses have {f['bank_conflict_ways'] or 1:.0f}-way bank conflicts: "
                "pad each row of the tile by one element, or swizzle it."
            )
        case "spills":
            return (
                f"Spills to local memory make up {f['spill_pct']:.0f}% of its traffic: hold fewer values in a thread, "
                "index arrays only by constants, or loosen __launch_bounds__."
            )
        case "occupancy":
            why = _MORE_WARPS[f["occupancy_limiter"]].format(**f)
            return f"Its occupancy is {f['occupancy_pct']:.0f}%, too low to hide latency, because {why}."
        case "memory" if f["dram_pct"] >= _NEAR_PEAK_PCT:
            return f"It uses {f['dram_pct']:.0f}% of DRAM's bandwidth, so to gain much it has to move fewer bytes."
        case "memory":
            return (
                f"It uses {f['memory_pct']:.0f}% of the bandwidth of the caches or shared memory: "
                "compute several outputs in each thread, and reuse their inputs from registers."
            )
        case "compute":
            return (
                f"It uses {f['compute_pct']:.0f}% of the compute throughput, so it needs fewer or cheaper "
                "instructions: vector loads, less index arithmetic, or tensor cores."
            )
        case "latency":
            return f"Neither memory nor compute is near its peak, as its warps mostly wait {_STALLS[f['top_stall']]}."
