"""What Nsight Compute's hardware counters say about one kernel."""

from typing import Literal

import msgspec

Bottleneck = Literal[
    "uncoalesced", "bank_conflicts", "spills", "occupancy", "memory", "compute", "latency", "launch_overhead"
]


class KernelCounters(msgspec.Struct, frozen=True, kw_only=True):
    """Of the kernel's longest launch in one call. Percentages run from 0 to 100."""

    name: str
    time_ms: float
    """Under the profiler, with cold caches."""
    memory_pct: float
    """The throughput of the busiest of DRAM, L2, L1 and shared memory, against its peak."""
    dram_pct: float
    compute_pct: float
    occupancy_pct: float
    occupancy_limiter: Literal["", "grid_size", "block_size", "registers", "shared_memory"]
    registers: int
    coalescing_pct: float | None
    """The sectors that its global accesses would need if coalesced, against those that they touch."""
    bank_conflict_ways: float | None
    """The passes that a shared memory access takes, against the fewest possible. 1 is free of conflicts."""
    spill_pct: float
    """The share of its memory traffic that is local memory: spilled registers and arrays indexed at run time."""
    top_stall: str
    """Why its warps most often wait, by Nsight Compute's name."""
    limit: Bottleneck
    advice: str

    def figures(self) -> str:
        limiter = f" (limited by {self.occupancy_limiter.replace('_', ' ')})" if self.occupancy_limiter else ""
        parts = [
            f"memory {self.memory_pct:.0f}% of peak (DRAM {self.dram_pct:.0f}%)",
            f"compute {self.compute_pct:.0f}%",
            f"occupancy {self.occupancy_pct:.0f}%{limiter}",
            f"coalescing {self.coalescing_pct:.0f}%" if self.coalescing_pct is not None else "",
            f"shared memory {self.bank_conflict_ways:.1f}-way" if self.bank_conflict_ways is not None else "",
            f"spills {self.spill_pct:.0f}%",
            f"top stall {self.top_stall}",
        ]
        return ", ".join(filter(None, parts))
