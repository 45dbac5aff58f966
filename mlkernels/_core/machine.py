"""The limits that the machine, or the container, puts on this process."""

import functools
import math
import os
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def _cgroup_numbers(root: Path, *names: str) -> list[int]:
    """The positive numbers in those of the named files that exist; "max" and -1 mean no limit."""
    words = [word for name in names if os.access(root / name, os.R_OK) for word in (root / name).read_text().split()]
    return [int(word) for word in words if word.isdigit()]


def cpu_quota(root: Path = CGROUP) -> int | None:
    """The container's CPU quota in whole cores, under either version of cgroups."""
    match _cgroup_numbers(root, "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period]:
            return math.ceil(quota / period)
    return None


@functools.cache
def memory_limit(root: Path = CGROUP) -> float:
    """The most bytes that this process could ever hold. Windows refuses larger requests by itself."""
    limits: list[float] = [math.inf, *_cgroup_numbers(root, "memory.max", "memory/memory.limit_in_bytes")]
    if os.name == "posix":
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits)


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuses at once what an overcommitting system would grant, and then kill the process for."""
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{purpose} would take {n_bytes / 2**30:,.1f} GiB, but there are {memory_limit() / 2**30:,.1f} GiB"
        )
