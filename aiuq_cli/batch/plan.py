"""What a batch is asked to do: its videos, and the settings of each."""

import os
from collections.abc import Container, Sequence
from copy import replace
from functools import cache, cached_property
from pathlib import Path

from msgspec import field

from aiuq_cli.batch.discovery import find_videos, is_excluded, search_root
from aiuq_cli.batch.ledger import Request
from aiuq_cli.batch.sheet import SampleSheet, SheetRow, read_sheet
from aiuq_cli.models.formula import PYTHON_FUNCTION
from aiuq_cli.pipeline.cache import Cache
from aiuq_cli.pipeline.identity import named_files
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.store import settings_label
from aiuq_cli.settings.config import Entries, Entry, configs_in, settle
from aiuq_cli.settings.fields import listed
from aiuq_cli.settings.folders import folder_entries, without_idle_material
from aiuq_cli.settings.keys import PER_VIDEO_KEYS, analysis_keys
from aiuq_cli.settings.many import BatchSettings
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.settings.video import VideoSettings
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.files import absolute
from aiuq_cli.support.frozen import Frozen


class Fit(Frozen):
    """The settings of one model, which many videos may share."""

    settings: FitSettings
    record: Record
    label: str
    files: dict[str, Path]  # that the settings name

    @classmethod
    def of(cls, entries: Entries) -> Fit:
        settings = settle(FitSettings, entries, analysis_keys)
        code = {name: getattr(settings, name) for name in ("msd", "isf")}
        settings = settings.model_copy(update=_with_absolute_paths(code))  # a worker may have another working folder
        record = settings.record(*RECORDED)
        return cls(settings, record, settings_label(record), named_files(record))


class Job(Frozen):
    video: Path
    name: str  # its path from the folder that all the videos share
    fits: tuple[Fit, ...]  # one for each model
    own: Entries  # from the sheet, as are the columns
    columns: dict[str, str]
    in_sheet: bool
    error: str | None = None  # in its settings


class Planner:
    """Gives each video its settings by the rule of `settings.folders`, and does nothing twice."""

    def __init__(self) -> None:
        self.configs: set[Path] = set()  # that gave a value
        self._folder_entries = cache(lambda folder, named: folder_entries(FitSettings, Path(folder), named))
        self._fits: dict[str, tuple[Fit, ...]] = {}

    def fits(self, video: Path, config: Entries, own: Entries, options: Entries) -> tuple[Fit, ...]:
        folder = str(video) if os.path.isdir(video) else os.path.dirname(video)  # noqa: PTH112, PTH120 - for speed
        entries = config | self._folder_entries(folder, tuple(configs_in(config))) | own | options
        self.configs.update(configs_in(entries))
        if (key := repr([(name, entry.value) for name, entry in entries.items()])) not in self._fits:
            asked = (config | options).keys() - {"temperature"}  # one temperature may serve the rows with a radius
            models = entries.get("model")
            choices = [{"model": Entry(name, models.place)} for name in listed(models.value)] if models else [{}]
            self._fits[key] = tuple(
                Fit.of(without_idle_material(FitSettings, entries | choice, asked)) for choice in choices
            )
        return self._fits[key]


def _with_absolute_paths(values: Record) -> Record:
    found = dict(values)
    for name, path in named_files(values).items():
        code = PYTHON_FUNCTION.fullmatch(values[name])
        found[name] = str(path.expanduser().absolute()) + (f":{code[2]}" if code else "")
    return found


def values_of(entries: Entries) -> Record:
    """Those of a config's or a sheet's settings that decide a fit, for the ledger."""
    return _with_absolute_paths({name: entry.value for name, entry in entries.items() if name in PER_VIDEO_KEYS})


class Plan(Frozen):
    config: Entries
    options: Entries
    exclude: Sequence[str]
    roots: list[Path]  # where the searches began
    sheet: SampleSheet | None
    jobs: list[Job] = field(default_factory=list)
    configs: list[Path] = field(default_factory=list)  # that gave a value

    @cached_property
    def request(self) -> Request:
        """What all its jobs have in common."""
        config_path = next(map(str, configs_in(self.config)), None)
        sheet_path = str(absolute(self.sheet.path)) if self.sheet else None
        return Request(values_of(self.config), {}, {}, config_path, sheet_path)

    def request_of(self, job: Job, fit: Fit | None) -> Request:
        options = {name: fit.record[name] for name in (*self.options, "model") if name in fit.record} if fit else {}
        return replace(self.request, own=values_of(job.own), options=options)

    def excludes(self, video: Path) -> bool:
        roots = (root for root in self.roots if self.exclude and video.is_relative_to(root))
        return any(is_excluded(video, root, self.exclude) for root in roots)


def _require_no_repeats(jobs: Sequence[Job], sheet: Path | None) -> None:
    labels = set()
    for job in jobs:
        for fit in job.fits:
            if (job.video, fit.label) in labels:
                where = sheet if job.in_sheet and len(job.fits) == 1 else "The batch"
                raise UsageError(f"{where} lists {job.name} twice, for one model and one part of the file.")
            labels.add((job.video, fit.label))


def plan_batch(
    paths: Sequence[Path], config: Entries, options: Entries, settings: BatchSettings, known: Container[str]
) -> Plan:
    if not paths and not settings.sheet:
        raise UsageError("Name the videos or their folders, or give --sheet.")
    settle(VideoSettings, config | options, analysis_keys)  # a slip here is the user's, and no video's
    found = find_videos(paths, Cache.of(settings).folder, settings.exclude, known)
    sheet = read_sheet(settings.sheet, found) if settings.sheet else None
    roots = [search_root(absolute(path)) for path in paths or filter(None, [settings.sheet])]
    plan = Plan(config, options, settings.exclude, roots, sheet)
    rows = [row for row in sheet or () if not plan.excludes(row.video)]
    in_sheet = {row.video for row in rows}
    rows += [SheetRow(video, {}, {}) for video in found if video not in in_sheet]
    tops = {root if (root := found.get(row.video, row.video)) != row.video else root.parent for row in rows}
    depth, planner, jobs = len(Path(os.path.commonpath(tops or ["."])).parts), Planner(), []
    for row in rows:
        fits, error = tuple[Fit, ...](), None
        try:
            fits = planner.fits(row.video, config, row.entries, options)
        except UsageError as failure:
            error = str(failure)
        name = "/".join(row.video.parts[depth:])
        jobs.append(Job(row.video, name, fits, row.entries, row.columns, row.video in in_sheet, error))
    if jobs and all(job.error for job in jobs):
        raise UsageError(jobs[0].error)
    _require_no_repeats(jobs, settings.sheet)
    masks = {absolute(path) for job in jobs for fit in job.fits for path in fit.files.values()}
    return replace(plan, jobs=[job for job in jobs if job.video not in masks], configs=sorted(planner.configs))
