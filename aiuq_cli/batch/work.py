"""The fits of one video, as a worker runs them."""

import contextlib
import os
from copy import replace
from pathlib import Path

from aiuq_cli.batch.answers import answer_of, content_of, files_of, parts_of, settled_stamp
from aiuq_cli.batch.ledger import Row, Sighting, Status
from aiuq_cli.pipeline.identity import Stamp, named_files, stamp_of
from aiuq_cli.pipeline.record import Record, now
from aiuq_cli.settings.schema import RECORDED, Figures, FitSettings, Output
from aiuq_cli.support.errors import AiuqError
from aiuq_cli.support.frozen import Frozen

STILL_GROWING = "It is still being written."


class Task(Frozen):
    video: Path
    fits: list[tuple[Row, FitSettings]]
    surely_a_video: bool  # it is in the sheet or was fitted before, so too few frames are a failure

    def all_rows(self, status: Status, message: str) -> list[Row]:
        return [_ended(row, status, message) for row, _ in self.fits]


def _ended(row: Row, status: Status, message: str) -> Row:
    """A row keeps the date on which it first ended so."""
    same = (row.status, row.message) == (status, message)
    return replace(row.without_result(status, message), date=row.date if same else now())


def drawing_of(settings: Output) -> Record | None:
    """The settings of a result's page, if it is to have one."""
    return settings.record(Figures) if settings.report or settings.figures else None


def stamp_now(files: list[Path]) -> Stamp | None:
    """None if one of the files is gone."""
    with contextlib.suppress(OSError):
        return stamp_of(files)
    return None


def _fit(task: Task, row: Row, settings: FitSettings, out: Path) -> Row:
    from aiuq_cli.analyses.fit import fit_video
    from aiuq_cli.pipeline.stages import Pipeline
    from aiuq_cli.report.publishing import save
    from aiuq_cli.video.video import MIN_FRAMES, open_video

    named = list(named_files(settings.record(*RECORDED)).values())
    before = stamp_now(named)
    with open_video(task.video, settings) as video:
        count, files = len(video.frames), video.stack.files
        if count < MIN_FRAMES and not (video.cut_off or settings.frames or task.surely_a_video):
            return _ended(row, Status.SKIPPED, f"It is no video: it has {count} frame{'s' * (count > 1)} in time.")
        parts = parts_of(task.video, files)
        stamp = settled_stamp(task.video, parts)
        pipeline = Pipeline(video, settings)
        result = fit_video(pipeline, settings)
        pipeline.require_unchanged()
    if stamp_now(named) != before:
        return _ended(row, Status.WAITING, "Its mask or its model changed during the fit.")
    stored = save(result, task.video, settings.model_copy(update={"out": out / row.place})).record
    seen = Sighting(parts, stamp, content_of(task.video, files, pipeline.digest))
    answer = replace(answer_of(stored, out, Path(stored["folder"]), seen.content), drawing=drawing_of(settings))
    return replace(row, status=Status.OK, message="", answer=answer, seen=seen, date=answer.created)


def run_task(task: Task, out: Path) -> list[Row]:
    """A failure costs its own row. One that came while the file grew is no failure: the next run takes it."""
    from threadpoolctl import threadpool_limits

    from aiuq_cli.batch.workers import memory_of_dask_thread
    from aiuq_cli.video.stack import NoVideoError

    rows, before = [], stamp_now(files_of(task.video))
    for row, asked in task.fits:
        settings = asked if asked.memory else asked.model_copy(update={"memory": memory_of_dask_thread()})
        try:
            with threadpool_limits(1) if os.environ.get("OPENBLAS_NUM_THREADS") != "1" else contextlib.nullcontext():
                rows.append(_fit(task, row, settings, out))
        except Exception as error:
            if stamp_now(files_of(task.video)) != before:
                rows.append(_ended(row, Status.WAITING, STILL_GROWING))
            elif isinstance(error, NoVideoError) and not task.surely_a_video:
                rows.append(_ended(row, Status.SKIPPED, str(error)))
            else:
                message = str(error) if isinstance(error, AiuqError) else f"{type(error).__name__}: {error}"
                rows.append(_ended(row, Status.FAILED, message))
    return rows
