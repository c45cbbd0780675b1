"""Where jobs run: in local processes, or on a Dask cluster. Either way, a worker that dies costs one job."""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from aiuq_cli.settings.many import BatchSettings
from aiuq_cli.support.errors import AiuqError, UsageError
from aiuq_cli.support.spelling import nearest
from aiuq_cli.support.workers import Done, in_workers

QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster"}
FLAGS = {"true": True, "yes": True, "false": False, "no": False}
CONNECT_TIMEOUT_S = 20
DASK_MEMORY_SHARE = 0.7  # Dask pauses a worker at 0.8 of its limit, and kills it at 0.95


def memory_of_dask_thread() -> float | None:
    """In bytes: a thread's share of what its Dask worker may use. None outside Dask, or where it has no limit."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            worker = distributed.get_worker()
            if limit := worker.memory_manager.memory_limit:
                return DASK_MEMORY_SHARE * limit / worker.state.nthreads
    return None


def _typed(value: Any) -> Any:
    """A config's values are text, and to dask-jobqueue the text "false" would be true."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, str):
        return int(value) if value.isdecimal() else FLAGS.get(value.casefold(), value)
    return value


def make_cluster(section: dict[str, Any]) -> Any:
    """A dask-jobqueue cluster from a config's `cluster` section, whose other keys are its arguments."""
    import dask_jobqueue

    arguments = _typed(section)
    # A fit holds the interpreter's lock for much of its time. Without a nanny, Dask starts only one process.
    arguments.setdefault("processes", arguments.get("cores") if arguments.get("nanny", True) else 1)
    queue, jobs = str(arguments.pop("type", "")).lower(), arguments.pop("jobs", 1)
    if queue not in QUEUES:
        raise UsageError(f"cluster: type {queue!r} is not known. {nearest(queue, QUEUES)}")
    try:
        cluster = getattr(dask_jobqueue, QUEUES[queue])(
            **{"scheduler_options": {"dashboard_address": None}} | arguments
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"cluster: {str(error).splitlines()[0]}") from error
    cluster.adapt(maximum_jobs=jobs)
    return cluster


def _on_dask[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], settings: BatchSettings
) -> Done[Item, Result]:
    """Dask moves a lost worker's job to another, and gives up on a job that kills several."""
    with ExitStack() as resources:
        try:
            import distributed

            where = settings.scheduler or resources.enter_context(make_cluster(settings.cluster))
            client = resources.enter_context(distributed.Client(where, timeout=CONNECT_TIMEOUT_S))
        except ModuleNotFoundError as error:
            command = shlex.join([sys.executable, "-m", "pip", "install", "distributed", "dask-jobqueue"])
            raise UsageError(f"A cluster needs Dask. Install it with: {command}") from error
        except (OSError, ValueError) as error:
            raise AiuqError(f"Cannot reach the scheduler: {error}") from error
        futures = {client.submit(work, item, pure=False): item for item in items}
        for future in distributed.as_completed(futures):
            yield futures.pop(future), future.result() if future.status == "finished" else None


def run_all[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], processes: int, settings: BatchSettings, in_process: bool
) -> Done[Item, Result]:
    if items and (settings.scheduler or settings.cluster):
        return _on_dask(work, items, settings)
    if in_process and processes == 1:
        return ((item, work(item)) for item in items)
    return in_workers(work, items, processes)
