"""The cores and memory that this process may use, within a container's or a cluster job's limits."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
OWN_GROUPS = Path("/proc/self/cgroup")
JOB_CORES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "PBS_NUM_PPN")
USABLE_MEMORY = 0.8  # of what is available
BYTES_PER_WORKER = 1e9  # enough for a video of any usual size


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Our control group and each above it. Version 1 has a tree for each controller, and version 2 one for all."""
    yield from (CGROUPS, CGROUPS / controller)  # a container sees its own group as the root
    with contextlib.suppress(OSError, ValueError):
        for line in OWN_GROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (CGROUPS / (controller if controllers else "") / part for part in (own, *own.parents))


def _cgroup_numbers(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that has them and sets a limit."""
    for folder in _cgroup_folders(controller):
        with contextlib.suppress(OSError, ValueError):
            yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _job_number(name: str) -> int:
    """Zero if the scheduler did not set it."""
    return int(value) if (value := os.environ.get(name, "")).isdecimal() else 0


def available_cores() -> int:
    quotas = [*_cgroup_numbers("cpu", "cpu.max"), *_cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits = [os.process_cpu_count() or 1, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)]
    return min([*limits, *filter(None, map(_job_number, JOB_CORES))])


def shared_out(
    most: int, threads: int | None, memory: float | None, each: float = BYTES_PER_WORKER
) -> tuple[int, dict[str, float]]:
    """How many workers of `each` bytes fit in these limits or the machine's, and their `threads` and `memory`."""
    threads, memory = threads or available_cores(), memory or USABLE_MEMORY * available_memory()
    workers = max(1, int(min(most, threads, memory // each)))
    return workers, {"threads": threads // workers, "memory": memory / workers}


def available_memory() -> float:
    """In bytes."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += [numbers[0] for numbers in _cgroup_numbers("memory", name)]
    job_cpus = _job_number("SLURM_CPUS_PER_TASK") or _job_number("SLURM_CPUS_ON_NODE") or 1
    megabytes = (_job_number("SLURM_MEM_PER_NODE"), _job_number("SLURM_MEM_PER_CPU") * job_cpus)
    return min([*limits, *(size * 2**20 for size in megabytes if size)])
