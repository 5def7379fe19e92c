"""How one build ended."""

from typing import Literal

import msgspec

BuildStatus = Literal["built", "failed", "timeout", "unavailable", "machine_error"]


class BuildOutcome(msgspec.Struct, frozen=True):
    key: str
    """Names the cache entry. Empty where the build ended before one could be worked out."""
    status: BuildStatus
    """`unavailable`: no compilers that fit torch and the GPU. `machine_error`: a full disk or the like."""
    route: str = ""
    """`thin` or `stock`: the route whose verdict this is. Empty where no compiler ran."""
    seconds: float = 0.0
    """Wall time in the compiler, with a route that was given up. On a cache hit, that of the original build."""
    cached: bool = False
    library: str | None = None
    log: str = ""
    reason: str = ""
    """Why the build left the thin route, or what the machine lacks."""
    cuda: bool = False
    cpu_seconds: float = 0.0
    includes: str = ""
    """What it takes from the machine's headers, for `hash_includes`."""
