"""The cores and memory that this process may use, within a container's or a cluster job's limits."""

import contextlib
import math
import os
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
JOB_CORES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "PBS_NUM_PPN")


def _cgroup_numbers(name: str) -> list[list[int]]:
    """The numbers in this file of our control group and of each above it, where they set a limit."""
    folders, found = [CGROUPS], []
    with contextlib.suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2])
        folders += [CGROUPS / part for part in (own, *own.parents)]
    for folder in folders:
        with contextlib.suppress(OSError, ValueError):
            found.append([int(word) for word in (folder / name).read_text().split()])
    return found


def available_cores() -> int:
    limits = [os.process_cpu_count() or 1]
    limits += [math.ceil(quota / period) for quota, period in _cgroup_numbers("cpu.max")]
    old_style = zip(_cgroup_numbers("cpu/cpu.cfs_quota_us"), _cgroup_numbers("cpu/cpu.cfs_period_us"), strict=False)
    limits += [math.ceil(quota / period) for (quota,), (period,) in old_style if quota > 0]
    limits += [int(value) for name in JOB_CORES if (value := os.environ.get(name, "")).isdecimal()]
    return max(1, min(limits))


def available_memory() -> float:
    """In bytes."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    limits += [
        numbers[0] for name in ("memory.max", "memory/memory.limit_in_bytes") for numbers in _cgroup_numbers(name)
    ]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdecimal() and int(megabytes):
        limits.append(int(megabytes) * 2**20)
    return min(limits)
