"""What `aiuq decompose` reads: a video's pixels or a table's columns, with one row for each time."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from copy import replace
from pathlib import Path

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.pipeline import load
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.scattering.modes.spectrum import Block
from aiuq_cli.settings.latent import DecomposeSettings
from aiuq_cli.settings.units import TIMES_S, unit_factor
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.machine import available_memory
from aiuq_cli.tables.reading import Row, is_number, read_table, split_unit, usual_width
from aiuq_cli.video.formats import reading

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
TIME_COLUMNS = ("time", "t", "time_s", "t_s", "frame")
MIN_ROWS = 4
HELD_BYTES = 1e9  # of pixels; more go to a temporary file


class Observed(Frozen):
    values: Array  # (time, series); NaN is a missing value
    times: Array
    unit: str
    names: Sequence[str] = ()  # of a table's series
    used: Array | None = None  # which of a video's pixels are series

    @property
    def step(self) -> float:
        return float(np.median(np.diff(self.times)))

    def name(self, series: int) -> str:
        if self.used is None:
            return self.names[series]
        return "pixel x {1}, y {0}".format(*np.unravel_index(np.flatnonzero(self.used)[series], self.used.shape))

    def shaped(self, values: Array) -> Array:
        """The last axis, which runs over series, as a frame if they are pixels."""
        if self.used is None or self.used.all():
            return values if self.used is None else values.reshape(*values.shape[:-1], *self.used.shape)
        frames = np.full((*values.shape[:-1], *self.used.shape), np.nan, values.dtype)
        frames[..., self.used] = values
        return frames

    def rows(self, kept: Array) -> Observed:
        return self if kept.all() else replace(self, values=self.values[kept], times=self.times[kept])


def _read_rows(pipeline: Pipeline, mask: Array | None, keep: Callable[[int, Array], None]) -> None:
    video, rows = pipeline.video, pipeline.load.value.rows

    def work(block: Block) -> None:
        for row, frame in enumerate(block[1](), block[0]):
            pixels = frame.ravel() if mask is None else frame[mask]
            if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
                raise InputError(f"Frame {video.frames[rows[row]]} holds values that are not finite. Use --frames.")
            keep(row, pixels)

    blocks = load.blocks(video, rows, lambda share: pipeline.progress("read", share))
    for _ in threaded_map(work, blocks, pipeline.threads):
        pass


def observe_video(pipeline: Pipeline) -> Observed:
    video, rows, mask = pipeline.video, pipeline.load.value.rows, pipeline.video.mask()
    used = np.ones(video.shape, bool) if mask is None else mask
    shape, dtype = (len(rows), int(used.sum())), next(video.read(rows[:1])).dtype
    if np.prod(shape) * dtype.itemsize <= min(HELD_BYTES, (pipeline.settings.memory or available_memory()) / 3):
        values = np.empty(shape, dtype)
        _read_rows(pipeline, mask, values.__setitem__)
    else:
        with tempfile.TemporaryFile() as file:
            lock = threading.Lock()

            def spill(row: int, pixels: Array) -> None:  # on a full disk this fails cleanly, where a map would crash
                with lock:
                    file.seek(row * shape[1] * dtype.itemsize)
                    file.write(pixels.astype(dtype, copy=False).data)

            _read_rows(pipeline, mask, spill)
            file.flush()
            values = np.memmap(file, dtype, "r", shape=shape)
    pipeline.require_unchanged()
    elapsed = np.arange(len(video.frames)) if video.calibration.elapsed is None else video.calibration.elapsed
    return Observed(values, elapsed[rows.start : rows.stop] * pipeline.scale.time, pipeline.scale.time_unit, used=used)


def _is_header(cells: list[str], below: list[Row]) -> bool:
    numeric = [row for row in below if any(map(is_number, row.cells))]
    return bool(numeric) and len(cells) >= usual_width(numeric) and below[0] is numeric[0]


def _from_table(path: Path, settings: DecomposeSettings) -> Observed:
    table = read_table(path, _is_header, "columns of numbers")
    named = (place for name in TIME_COLUMNS if (place := table.find(name)) is not None)
    time = table.place(settings.time) if settings.time else next(named, None)
    others = [place for place, heading in enumerate(table.header) if heading and place != time]
    others = [place for place in others if any(is_number(row.cells[place]) for row in table.rows)]  # not remarks
    if not others:
        raise InputError(f"{path} has no series of numbers beside its times.")
    places = [table.place(name) for name in settings.columns] if settings.columns else others
    values = np.array([table.numbers(place) for place in places]).reshape(len(places), len(table.rows)).T
    found = replace(_from_array(values, settings), names=[table.header[place] for place in places])
    if time is None:
        return found
    times, (name, unit) = np.array(table.numbers(time)), split_unit(table.header[time])
    if np.isnan(times).any():
        raise InputError(f"{path}, line {table.rows[int(np.isnan(times).argmax())].line}: the row has no time.")
    factor = unit_factor(unit or name.rpartition("_")[2], TIMES_S)
    if not factor and isinstance(settings.frame_interval, float):
        factor = settings.frame_interval / np.median(np.abs(np.diff(times)))
    return replace(found, times=times * (factor or 1), unit="s" if factor else unit or name.lower())


def _from_array(values: Array, settings: DecomposeSettings) -> Observed:
    if values.dtype.kind not in "buif":
        raise InputError(f"The data are {values.dtype} values, and real numbers are needed.")
    values, interval = values[:, None] if values.ndim == 1 else values, settings.frame_interval
    step, unit = (interval, "s") if isinstance(interval, float) else (1.0, "row")
    return Observed(values, step * np.arange(len(values)), unit, [f"column {n + 1}" for n in range(values.shape[1])])


def observe_table(source: Path | Array, settings: DecomposeSettings) -> Observed | None:
    """None if the source is a video."""
    if isinstance(source, Path) and source.suffix.lower() in TABLE_SUFFIXES:
        found = _from_table(source, settings)
    else:
        if isinstance(source, Path):
            if source.suffix.lower() != ".npy":
                return None
            with reading(source):
                source = np.asarray(np.load(source, mmap_mode="r"))
        if source.ndim not in (1, 2):
            return None
        found = _from_array(source, settings)
    if np.isinf(found.values).any():
        raise InputError("The data hold an infinite value.")
    chosen = found.times.argsort(kind="stable")[slice(*settings.frames or (None,))]
    if len(chosen) < len(found.times) or (np.diff(chosen) < 0).any():
        found = replace(found, values=found.values[chosen], times=found.times[chosen])
    found = found.rows(np.sum(~np.isnan(found.values), axis=1) > 0)
    if len(found.times) < MIN_ROWS:
        raise InputError(f"The data have {len(found.times)} rows of numbers. At least {MIN_ROWS} are needed.")
    if len(repeats := found.times[1:][np.diff(found.times) == 0]):
        raise InputError(f"Two rows have the time {repeats[0]:g}. Keep one, or name the times with --time.")
    if len(empty := np.flatnonzero(np.isnan(found.values).all(axis=0))):
        raise InputError(f"The series {found.names[int(empty[0])]} holds no numbers. Choose the others with --columns.")
    return found
