"""Count the cores that this process may keep busy."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Return the cores that it may run on, or its container's CPU quota in whole cores if that is less."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min(cores, cpu_quota() or cores, performance_cores() or cores)


def performance_cores() -> int | None:
    """Return the number of a Mac's fast cores. A thread on an efficiency core would hold up the others."""
    count = ctypes.c_int(0)
    if sys.platform == "darwin":
        size = ctypes.c_size_t(ctypes.sizeof(count))
        name = b"hw.perflevel0.physicalcpu"  # the key that llama.cpp's own programs read
        ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(count), ctypes.byref(size), None, ctypes.c_size_t(0))
    return count.value or None


def cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the least quota of this process's control groups and their parents, in whole cores and at least 1."""
    quotas = [quota for folder in _control_groups(root) if (quota := _quota_of(folder))]
    if not quotas:
        return None
    return max(int(min(quotas)), 1)


def _control_groups(root: Path) -> Iterator[Path]:
    """Yield the folders that may hold a quota. A container may see its own group at the top, under any name."""
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):  # version 2 names no controllers
            top = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (top / folder for folder in (group, *group.parents))


def _quota_of(folder: Path) -> float | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((folder / name).read_text(encoding="ascii") for name in names).split()
            return int(quota) / int(period) if quota.isdigit() else None  # none is "max" or -1
    return None
