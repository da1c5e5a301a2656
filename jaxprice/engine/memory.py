"""How much memory is free, and refusing what cannot fit."""

import contextlib
import os
from pathlib import Path

import jax

from jaxprice.core.errors import InputError


def float_bytes() -> int:
    return jax.dtypes.canonicalize_dtype(float).itemsize


def free_host_bytes() -> int:
    """Memory that this process could still take, within its cgroup's limit if it has one."""
    free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**33
    with contextlib.suppress(OSError, IndexError):
        free = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024
    with contextlib.suppress(OSError, IndexError):
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())
        for limit in (folder / "memory.max" for folder in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):
                free = min(free, int(limit.read_text()))
    return free


def free_bytes(device: jax.Device) -> int:
    """Free memory where `device` keeps its arrays."""
    stats = device.memory_stats() if device.platform != "cpu" else None
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats else free_host_bytes()


def require(what: str, needed: float, free: int | None = None) -> None:
    free = free_host_bytes() if free is None else free
    if needed > free:
        raise InputError(f"{what} needs {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB are free")
