"""A run's plan meets the ledger: what is done already, what is to do, and which earlier rows it supersedes."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from copy import replace
from functools import cache
from pathlib import Path, PurePosixPath

from aiuq_cli import __version__
from aiuq_cli.batch.checking import Checker, is_gone
from aiuq_cli.batch.ledger import Ledger, Row, Slot, Status
from aiuq_cli.batch.plan import Fit, Job, Plan
from aiuq_cli.batch.work import Task, drawing_of
from aiuq_cli.models.formula import is_python
from aiuq_cli.pipeline.record import now
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen

CALIBRATION = ("pixel_size", "pixel_height", "frame_interval")
RECORDING = ("image", "position", "channel", "z")  # other ones of these in one file may have another calibration


class Enrolled(Frozen):
    asked: set[Slot]
    tasks: list[Task]
    unchanged: int


def _follow_links(ledger: Ledger, plan: Plan) -> None:
    """A video that is now reached by another path, through a link, keeps its rows."""
    videos, known = {str(job.video) for job in plan.jobs}, {row.video for row in ledger.rows.values()}
    if videos <= known or known <= videos:
        return
    new = {os.path.realpath(video): video for video in videos - known}
    real = cache(os.path.realpath)
    for row in list(ledger.rows.values()):
        if row.video not in videos and (video := new.get(real(row.video))):
            del ledger.rows[row.slot]
            ledger.add(replace(row, video=video))


def _is_done(row: Row, fit: Fit, out: Path) -> bool:
    """A Python model is always run again, because it may import or read files that cannot be watched."""
    if not row.answer or row.status == Status.STALE:
        return False
    if row.status == Status.MISSING:
        return is_gone(row.video)
    drawing = drawing_of(fit.settings)
    drawn = not drawing or (drawing == row.answer.drawing and (out / row.answer.folder / "report.html").exists())
    same_release = row.answer.version == __version__ and row.answer.settings.keys() == fit.record.keys()
    return drawn and same_release and not _runs_python(fit)


def _runs_python(fit: Fit) -> bool:
    source = fit.settings.msd or fit.settings.isf
    return bool(source) and is_python(source)


def _corrected(row: Row, jobs: list[Job], plan: Plan) -> Row:
    """An earlier row of a video in this run, with what this run says anew of that video."""
    request, settings = row.request, row.answer.settings if row.answer else {}
    if request.config_path and request.config_path == plan.request.config_path:
        request = replace(request, config=plan.request.config)
    if request.sheet_path == plan.request.sheet_path and not any(job.in_sheet for job in jobs):
        request, row = replace(request, own={}), replace(row, columns={})
    for fit in (fit for job in jobs for fit in job.fits):
        if all(fit.record[name] == settings.get(name) for name in RECORDING):
            given = {name: fit.record[name] for name in CALIBRATION if fit.record[name]}
            pinned = {
                name: value for name, value in given.items() if name in request.options or value != settings[name]
            }
            request = replace(request, options=request.options | pinned)
    return replace(row, request=request)


def _supersede(checker: Checker, plan: Plan, asked: set[Slot], began: float) -> None:
    """A row for another model stays, unless the sheet or config that asked for it now asks for something else."""
    rows, jobs = checker.ledger.rows, dict[str, list[Job]]()
    for job in plan.jobs:
        jobs.setdefault(str(job.video), []).append(job)
    for row in [row for slot, row in rows.items() if slot not in asked and row.asked < began]:
        video = Path(row.video)
        now_a_frame = row.status == Status.SKIPPED and str(video.parent) in jobs
        if plan.excludes(video) or now_a_frame or (row.video in jobs and not row.answer):
            del rows[row.slot]
        elif row.video in jobs and not is_gone(row.video):
            rows[row.slot] = _corrected(row, jobs[row.video], plan)
            with suppress(UsageError):  # its check will say so
                if not checker.plan_again(rows[row.slot])[1]:
                    del rows[row.slot]


def _rows(job: Job, plan: Plan, known: Row | None, ledger: Ledger, began: float) -> Iterator[tuple[Row, Fit | None]]:
    """A `known` video keeps the place of its results, and the fuller of its names."""
    name = known.name if known and known.name.endswith(f"/{job.name}") else job.name
    place = known.place if known else str(PurePosixPath(name).parent)
    for fit in job.fits or [None]:
        video, label, request = str(job.video), fit.label if fit else "", plan.request_of(job, fit)
        if earlier := ledger.rows.get((video, label)):
            same = (earlier.name, earlier.request, earlier.columns) == (name, request, job.columns)
            yield (
                earlier if same else replace(earlier, name=name, request=request, columns=job.columns, asked=began),
                fit,
            )
        else:
            seen = known.seen if known else None
            yield Row(video, label, name, place, request, job.columns, began, now(), seen=seen), fit


def enrol(ledger: Ledger, plan: Plan, began: float) -> Enrolled:
    """Change `ledger` to what is true before the work starts. No row that is to be fitted keeps its numbers."""
    _follow_links(ledger, plan)
    checker, by_video = Checker(ledger), {row.video: row for row in ledger.rows.values()}
    asked, checked, tasks, unchanged = set[Slot](), set[Slot](), [], 0
    for job in plan.jobs:
        to_do = []
        for row, fit in _rows(job, plan, by_video.get(str(job.video)), ledger, began):
            asked.add(row.slot)
            if row.slot in ledger.rows and began < ledger.rows[row.slot].asked <= time.time():
                continue  # a later run has taken it
            checked.add(row.slot)
            if not fit:
                row = replace(row.without_result(Status.FAILED, job.error or ""), asked=began)
            elif _is_done(row := checker.against(row, fit), fit, ledger.out):
                unchanged += row.status == Status.OK
            else:
                row = replace(row, asked=began)
                if row.status not in (Status.FAILED, Status.SKIPPED):  # these are tried again, and stand till then
                    row = row.without_result(Status.WAITING, "It is not fitted yet.")
                to_do.append((row, fit.settings))
            ledger.rows[row.slot] = row
        if to_do:
            tasks.append(Task(job.video, to_do, surely_a_video=job.in_sheet or any(row.seen for row, _ in to_do)))
    _supersede(checker, plan, asked, began)
    checker.check_all(asked, checked)
    return Enrolled(asked, tasks, unchanged)
