"""The cores and memory that this process may use, which a container or a batch system may set below the machine's."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

PROC = Path("/proc/self")


def usable_cores() -> int:
    """How many cores it may run on, or its CPU quota in whole cores if that is less."""
    quotas = [_numbers(folder / "cpu.max") for folder in _cgroups("")]
    quotas += [_numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us") for folder in _cgroups("cpu")]
    # Rounded down, since threads that outrun a quota are stopped for the rest of its period.
    limits = [max(1, math.floor(quota[0] / quota[1])) for quota in quotas if quota]
    return min([len(os.sched_getaffinity(0)), *limits])


def usable_memory() -> int:
    """The machine's memory in bytes, or the lowest limit of the cgroups around this process."""
    files = [folder / "memory.max" for folder in _cgroups("")]
    files += [folder / "memory.limit_in_bytes" for folder in _cgroups("memory")]
    limits = [limit for file in files for limit in _numbers(file)]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, for a controller of v1, or with "" for v2."""
    memberships = (line.split(":", 2) for line in _lines(PROC / "cgroup"))
    own = next((Path(path) for _, controllers, path in memberships if controller in controllers.split(",")), None)
    for line in _lines(PROC / "mountinfo"):
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        if own and (kind == "cgroup" and controller in options.split(",") if controller else kind == "cgroup2"):
            # A container mounts only its own part of the tree, which may be named from the host's root.
            inner = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (Path(mount_point, folder) for folder in (inner, *inner.parents))


def _numbers(*files: Path) -> list[int]:
    """Nothing where a file is absent or sets no limit, which v2 writes as "max" and v1 as -1."""
    words = [word for file in files for line in _lines(file) for word in line.split()]
    return [int(word) for word in words] if len(words) >= len(files) and all(map(str.isdigit, words)) else []


def _lines(file: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return file.read_text(errors="replace").splitlines()
    return []
