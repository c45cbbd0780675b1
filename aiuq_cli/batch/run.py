"""`aiuq batch`: do what is new or changed, and write the summary."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from aiuq_cli.batch.plan import Job
from aiuq_cli.batch.summary import summary_csv
from aiuq_cli.batch.work import (
    FAILED,
    LEDGER,
    OK,
    WAITING,
    Row,
    earlier_rows,
    files_of,
    fingerprint,
    finished_row,
    rows_with,
    run_job,
)
from aiuq_cli.batch.workers import run_all
from aiuq_cli.pipeline.record import Record, stamped
from aiuq_cli.settings.many import BatchSettings
from aiuq_cli.support.files import json_bytes, write_file
from aiuq_cli.support.machine import available_cores, available_memory

LONGEST_WAIT_S = 2.0  # for a file to settle
BYTES_PER_JOB = 1e9  # enough for a video of any usual size


def split_finished(jobs: Sequence[Job], out: Path) -> tuple[list[Row], list[Job]]:
    """The rows that need no work, and the jobs cut down to the models that do."""
    rows, left = [], []
    for job in jobs:
        earlier = [finished_row(out, job, fit) for fit in job.fits]
        rows += rows_with(job, FAILED, job.error) if job.error else [row for row in earlier if row]
        if fits := tuple(fit for fit, row in zip(job.fits, earlier, strict=True) if not row):
            left.append(replace(job, fits=fits))
    return rows, left


def _age(job: Job) -> float:
    with contextlib.suppress(OSError, ValueError):
        return time.time() - max(file.stat().st_mtime for file in files_of(job.video))
    return float("inf")


def _unsettled(jobs: Sequence[Job], settle: float) -> set[Path]:
    """Videos written to within `settle` seconds. A short wait spares those that were only just finished."""
    young = [(job, age, fingerprint(files_of(job.video))) for job in jobs if (age := _age(job)) < settle]
    needed = [settle - max(age, 0) for _, age, _ in young]  # a file server's clock may run ahead
    time.sleep(max((wait for wait in needed if wait <= LONGEST_WAIT_S), default=0))
    return {
        job.video
        for (job, _, before), wait in zip(young, needed, strict=True)
        if wait > LONGEST_WAIT_S or fingerprint(files_of(job.video)) != before
    }


def _shared_out(jobs: Sequence[Job], settings: BatchSettings) -> tuple[list[Job], int]:
    """The jobs with their share of threads and memory, and the number of workers."""
    cores, memory = settings.threads or available_cores(), settings.memory or 0.8 * available_memory()
    workers = max(1, int(min(settings.jobs or cores, cores, len(jobs), memory // BYTES_PER_JOB)))
    share = {"threads": max(1, cores // workers), "memory": memory / workers}
    if settings.scheduler or settings.cluster:  # each thread of a Dask worker takes one job
        share = {"threads": settings.threads or 1}
    return [replace(job, fits=tuple(fit.model_copy(update=share) for fit in job.fits)) for job in jobs], workers


def run_batch(jobs: Sequence[Job], settings: BatchSettings, out: Path, tell: Callable[[Row, float], None]) -> Record:
    """`tell` hears of each new row, and of the share of the work that is done."""
    (out / LEDGER).mkdir(parents=True, exist_ok=True)
    rows, left = split_finished(jobs, out)
    unchanged, unsettled = sum(row["status"] == OK for row in rows), _unsettled(left, settings.settle)
    rows += [
        row for job in left if job.video in unsettled for row in rows_with(job, WAITING, "It is still being written.")
    ]
    for row in rows:
        if row["status"] != OK:
            tell(row, 0)
    ready, workers = _shared_out([job for job in left if job.video not in unsettled], settings)
    with contextlib.closing(run_all(partial(run_job, out=out), ready, workers, settings)) as done:  # type: ignore[type-var]
        for count, (job, found) in enumerate(done, 1):
            for row in found or rows_with(job, FAILED, "Its worker died, perhaps for lack of memory."):
                rows.append(row)
                tell(row, count / len(ready))
    counts = {status: sum(row["status"] == status for row in rows) for status in (OK, FAILED, WAITING)}
    current = {(row["path"], row["model"]) for row in rows}
    rows += [row for row in earlier_rows(out) if (row["path"], row["model"]) not in current]
    rows = [{name: value for name, value in row.items() if name not in ("inputs", "parts")} for row in rows]
    rows.sort(key=lambda row: (row["path"], row["model"]))
    result = stamped("batch", {"counts": counts | {"unchanged": unchanged}, "rows": rows, "warnings": []}, [], {}) | {
        "folder": str(out)
    }
    write_file(out / "summary.csv", summary_csv(rows))
    write_file(out / "summary.json", json_bytes(result))
    return result
