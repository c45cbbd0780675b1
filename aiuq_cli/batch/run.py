"""`aiuq batch`: do what is new or changed, and write the summary."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from copy import replace
from functools import partial
from pathlib import Path

from aiuq_cli.batch.answers import files_of
from aiuq_cli.batch.checking import Checker
from aiuq_cli.batch.enrolling import Enrolled, enrol
from aiuq_cli.batch.ledger import ROWS, Ledger, Row, Status, append, locked
from aiuq_cli.batch.migration import open_ledger
from aiuq_cli.batch.plan import Plan, plan_batch
from aiuq_cli.batch.publishing import refresh
from aiuq_cli.batch.summary import in_order, require_free, write_summary
from aiuq_cli.batch.work import STILL_GROWING, Task, run_task, stamp_now
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.store import LEDGER
from aiuq_cli.settings.config import Entries, settle
from aiuq_cli.settings.keys import analysis_keys
from aiuq_cli.settings.many import BatchSettings
from aiuq_cli.support.errors import AiuqError, InputError
from aiuq_cli.support.files import absolute
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.machine import shared_out

DEFAULT_OUT = "batch.aiuq"
LONGEST_WAIT_S = 2.0  # for a file to settle

type Tell = Callable[[Row, float], None]  # hears of each row as it ends, and of the share of the work that is done


class Finished(Frozen):
    result: Record  # as summary.json holds it
    rows: list[Row]  # that this run asked for
    news: list[Row]  # of any run, that differ from when a batch last ended
    set_aside: list[Path]  # copies of summary.csv that the user had edited


def _age(task: Task) -> float:
    with contextlib.suppress(OSError, ValueError):
        return time.time() - max(file.stat().st_mtime for file in files_of(task.video))
    return float("inf")


def _unsettled(tasks: Sequence[Task], settle: float) -> set[Path]:
    """Videos written to within `settle` seconds. A short wait spares those that were only just finished."""
    young = [(task, age, stamp_now(files_of(task.video))) for task in tasks if (age := _age(task)) < settle]
    needed = [settle - max(age, 0) for _, age, _ in young]  # a file server's clock may run ahead
    time.sleep(max((wait for wait in needed if wait <= LONGEST_WAIT_S), default=0))
    return {
        task.video
        for (task, _, before), wait in zip(young, needed, strict=True)
        if wait > LONGEST_WAIT_S or stamp_now(files_of(task.video)) != before
    }


def _shared_out(tasks: Sequence[Task], settings: BatchSettings) -> tuple[list[Task], int]:
    """The tasks with their share of threads and memory, and the number of workers."""
    workers, share = shared_out(min(settings.jobs or len(tasks), len(tasks)), settings.threads, settings.memory)
    if settings.scheduler or settings.cluster:  # each thread of a Dask worker takes one task
        share = {"threads": settings.threads or 1}
    shared = [replace(task, fits=[(row, fit.model_copy(update=share)) for row, fit in task.fits]) for task in tasks]
    return shared, workers


class Batch:
    """One run: its settings, its videos, and the folder that it shares with the runs before it."""

    def __init__(self, paths: Sequence[Path], config: Entries, options: Entries, in_process: bool = False) -> None:
        self.began, self.in_process = time.time(), in_process
        self.settings = settle(BatchSettings, config | options, analysis_keys)
        self.out = absolute(self.settings.out or Path(DEFAULT_OUT))
        require_free(self.out, page=bool(self.settings.report or self.settings.figures))
        self._stamp = stamp_now([self.out / LEDGER / ROWS])
        self._ledger = open_ledger(self.out)
        known = {row.video for row in self._ledger.rows.values() if row.answer}
        try:
            self.plan: Plan = plan_batch(paths, config, options, self.settings, known)
        except AiuqError:
            if not self.settings.dry_run:
                refresh(self.out)  # what stopped this run may also have made earlier rows untrue
            raise
        if not self.plan.jobs and not (self.out / LEDGER).is_dir():
            raise InputError(f"There is no video in {', '.join(map(str, paths)) or self.settings.sheet}.")

    def preview(self) -> list[tuple[Row, bool]]:
        """Each row that the run asks for, and whether it needs a fit. Nothing is written."""
        enrolled = enrol(self._ledger, self.plan, self.began)
        to_do = {row.slot for task in enrolled.tasks for row, _ in task.fits if row.status != Status.SKIPPED}
        return [(row, row.slot in to_do) for row in in_order(self._ledger) if row.slot in enrolled.asked]

    def _work(self, tasks: Sequence[Task], tell: Tell) -> None:
        from aiuq_cli.batch.workers import run_all

        def ended(rows: list[Row], share: float) -> None:
            append(self.out, rows)
            for row in rows:
                tell(row, share)

        unsettled = _unsettled(tasks, self.settings.settle)
        for task in (task for task in tasks if task.video in unsettled):
            ended(task.all_rows(Status.WAITING, STILL_GROWING), 0)
        ready, workers = _shared_out([task for task in tasks if task.video not in unsettled], self.settings)
        work = partial(run_task, out=self.out)
        with contextlib.closing(run_all(work, ready, workers, self.settings, self.in_process)) as done:
            for count, (task, rows) in enumerate(done, 1):
                rows = rows or task.all_rows(Status.FAILED, "Its worker died, perhaps for lack of memory.")
                ended(rows, count / len(ready))

    def _finish(self, ledger: Ledger, enrolled: Enrolled, set_aside: list[Path]) -> Finished:
        listed = in_order(ledger)
        rows = [row for row in listed if row.slot in enrolled.asked]
        counts = Counter(row.status for row in rows)
        ledger.counts = {status.value: counts[status] for status in (Status.OK, Status.FAILED, Status.WAITING)}
        ledger.counts["unchanged"] = enrolled.unchanged
        untold = {
            slot: row for slot, row in ledger.rows.items() if row.status != Status.WAITING and row.told != row.news
        }
        ledger.rows |= {slot: replace(row, told=row.news) for slot, row in untold.items()}
        result, copies = write_summary(ledger, self.settings)
        return Finished(result, rows, [row for row in listed if row.slot in untold], set_aside + copies)

    def run(self, tell: Tell = lambda *_: None) -> Finished:
        """The summary is also written before the work, so that a kill leaves no number that has stopped being true."""
        with locked(self.out):
            untouched = stamp_now([self.out / LEDGER / ROWS]) == self._stamp
            ledger = self._ledger if untouched else open_ledger(self.out)
            enrolled = enrol(ledger, self.plan, self.began)
            for slot in sorted(slot for slot in enrolled.asked if not slot[1]):
                tell(ledger.rows[slot], 0)
            if not enrolled.tasks:
                return self._finish(ledger, enrolled, [])
            _, set_aside = write_summary(ledger, draw=False)
        try:
            self._work(enrolled.tasks, tell)
        except BaseException:
            with contextlib.suppress(AiuqError, OSError):
                refresh(self.out, draw=False)
            raise
        with locked(self.out):
            ledger = open_ledger(self.out)
            Checker(ledger).check_all(enrolled.asked)
            return self._finish(ledger, enrolled, set_aside)


def run_batch(paths: Sequence[Path], config: Entries, options: Entries, in_process: bool = False) -> Record:
    """The content of summary.json. A video that fails costs its row, and raises nothing.

    With `in_process`, a single worker's fits run in the caller's process, since a new one imports its script again.
    """
    return Batch(paths, config, options, in_process).run().result
