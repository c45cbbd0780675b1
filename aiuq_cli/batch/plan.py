"""The jobs of a batch. A video's settings come from the named config, its folders, the sheet, then the options."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from aiuq_cli.batch.discovery import find_videos
from aiuq_cli.batch.sheet import SheetRow, read_sheet
from aiuq_cli.pipeline.cache import Cache
from aiuq_cli.pipeline.store import settings_label
from aiuq_cli.settings.config import Entries, Entry, read_config, settle, without_python
from aiuq_cli.settings.fields import listed
from aiuq_cli.settings.keys import ANALYSIS_KEYS, PER_VIDEO_KEYS
from aiuq_cli.settings.many import BatchSettings
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.settings.video import VideoSettings
from aiuq_cli.support.errors import InputError, UsageError

FOLDER_CONFIGS = ("aiuq.yaml", "aiuq.yml")


@dataclass(frozen=True)
class Job:
    video: Path
    name: str  # its path from the folder that all the videos share
    fits: tuple[FitSettings, ...]  # one for each model
    columns: dict[str, str] = field(default_factory=dict)  # from the sheet
    error: str | None = None  # in its settings


def _folder_config(folder: Path) -> Entries:
    """It came with the data, so it may describe the videos, and may not say what runs or where files go."""
    found = [path for name in FOLDER_CONFIGS if os.path.isfile(path := folder / name)]  # noqa: PTH113 - never raises
    entries = read_config(found[0]) if found else {}
    return without_python(
        {name: entry for name, entry in entries.items() if name in PER_VIDEO_KEYS or name not in ANALYSIS_KEYS}
    )


def settings_by_model(entries: Entries) -> tuple[FitSettings, ...]:
    if not {"radius", "viscosity"} & set(entries):  # a sheet may list temperatures for their own sake
        entries = {name: entry for name, entry in entries.items() if name != "temperature"}
    models = entries.get("model")
    choices = [{"model": Entry(name, models.place)} for name in listed(models.value)] if models else [{}]
    return tuple(settle(FitSettings, entries | choice, ANALYSIS_KEYS) for choice in choices)


def plan_jobs(
    paths: Sequence[Path], config: Entries, options: Entries, settings: BatchSettings, out: Path
) -> list[Job]:
    settle(VideoSettings, config | options, ANALYSIS_KEYS)  # a slip here is the user's, and no video's
    found = find_videos(paths, Cache.of(settings).folder)
    rows = read_sheet(settings.sheet, found).rows if settings.sheet else []
    in_sheet = {row.video for row in rows}
    rows += [SheetRow(video, {}, {}) for video in found if video not in in_sheet]
    if not rows:
        raise InputError(f"There is no video in {', '.join(map(str, paths)) or settings.sheet}.")
    roots = [found.get(row.video, row.video.parent) for row in rows]
    common = Path(
        os.path.commonpath(
            [row.video.parent if row.video == root else root for row, root in zip(rows, roots, strict=True)]
        )
    )
    folder_config, jobs = cache(_folder_config), []
    for row, root in zip(rows, roots, strict=True):
        name, entries = row.video.relative_to(common).as_posix(), dict(config)
        try:
            for folder in reversed([row.video, *row.video.parents]):
                if folder.is_relative_to(root) and folder.is_dir():
                    entries |= folder_config(folder)
            place = {"out": Entry(out / Path(name).parent, "--out")}
            jobs.append(Job(row.video, name, settings_by_model(entries | row.entries | options | place), row.columns))
        except UsageError as error:
            jobs.append(Job(row.video, name, (), row.columns, str(error)))
    if all(job.error for job in jobs):
        raise UsageError(jobs[0].error)
    labels = set()
    for job in jobs:
        for fit in job.fits:
            if (label := (job.video, settings_label(fit.record(*RECORDED)))) in labels:
                raise UsageError(f"{settings.sheet} lists {job.name} twice, for one model and one part of the file.")
            labels.add(label)
    masks = {fit.mask for job in jobs for fit in job.fits}
    return [job for job in jobs if job.video not in masks]
