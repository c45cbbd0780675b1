"""The ordered stages of one video: load, transform, rings, and whatever is computed from them.

A stage's key is made from its version, its own settings and its parent's key. Keys need no computation, so a
stage that is found in the cache spares all the stages before it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from copy import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from aiuq_cli import __version__
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.pipeline import load
from aiuq_cli.pipeline.cache import Cache
from aiuq_cli.pipeline.identity import digest_of, digest_of_bytes, digest_of_files, stamp_of
from aiuq_cli.pipeline.left_out import LeftOut
from aiuq_cli.pipeline.memory import value_budget
from aiuq_cli.pipeline.record import Progress
from aiuq_cli.pipeline.surveys import Surveys, View
from aiuq_cli.scattering.estimate.diagnostics import frame_notices, recording_notices
from aiuq_cli.scattering.likelihood.reduction import reduce_rings
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.scattering.likelihood.segments import SEGMENT
from aiuq_cli.scattering.modes.spectrum import Block, Framing, Spectrum, transform_video
from aiuq_cli.scattering.recording.signal import QRange
from aiuq_cli.scattering.recording.survey import Survey
from aiuq_cli.scattering.space.surround import Surround, find_surround
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.errors import FitError, InputError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.machine import available_cores
from aiuq_cli.support.notices import Notice
from aiuq_cli.video.formats import reading
from aiuq_cli.video.interleaving import require_one_channel
from aiuq_cli.video.video import Video, open_video

# Raise a stage's version when its output changes.
VERSIONS = {
    "load": 3,
    "repairs": 1,
    "places": 1,
    "transform": 12,
    "rings": 19,
    "fit": 18,
    "intervals": 14,
    "components": 1,
}
ELONGATED = 0.15  # longer images crowd the signal to one side of a sector, so their sectors are halved
EVERY_MODE = 2 * math.pi  # such a transform is larger than its video, and takes longer to store than to repeat
LARGE_BYTES = 300e6  # of transforms; less is not worth reading back from the cache
REACH_STEP = math.pi / 8  # a given range of q is rounded up to this, so that like ranges share a transform


class Stage[Value](Frozen):
    pipeline: Pipeline
    name: str
    key: str | None  # None if it must not be cached
    kind: type[Value]
    compute: Callable[[], Value]
    stored: bool = True

    @cached_property
    def value(self) -> Value:
        pipeline, entry = self.pipeline, f"{self.name}-{self.key}"
        if self.key and (value := pipeline.fetch(entry, self.kind)) is not None:
            return value
        value = self.compute()
        pipeline.computed.add(self.name)
        if self.name in ("load", "transform"):
            pipeline.require_unchanged()
        if self.key and self.stored:
            pipeline.store(entry, value)
        return value

    def then(self, name: str, kind: type[Any], settings: object, compute: Callable[[], Any]) -> Stage[Any]:
        """The stage that follows. `settings` of None keep it, and all after it, out of the cache."""
        key = None if settings is None else self.key and digest_of(name, VERSIONS[name], settings, self.key)
        stage = Stage(self.pipeline, name, key, kind, compute)
        return self.pipeline.fits.setdefault(key, stage) if key and name == "fit" else stage


class Reduction(Frozen):
    rings: Rings
    survey: Survey

    @property
    def nbytes(self) -> int:
        return self.rings.nbytes


class Recipe(Frozen):
    """How the rings are made."""

    corrected: bool = True  # False takes the frames as the published and classical methods do
    differenced: bool = True
    segment: int = SEGMENT
    sectors: int = 1
    view: View = View()
    part: tuple[float, float] = (0.0, 1.0)  # of the video's length


def reduced(spectrum: Spectrum, found: Survey, recipe: Recipe, threads: int) -> Rings:
    spectrum = found.places.usable_modes(spectrum, found.stage.velocity)
    finer = recipe.sectors > 1 and recipe.corrected and found.signal.elongation > ELONGATED
    sectors = max(recipe.sectors * (1 + finer), found.places.sectors)
    return reduce_rings(spectrum, found, recipe.differenced, recipe.segment, sectors, threads, not recipe.corrected)


class Pipeline:
    def __init__(self, video: Video, settings: AnalysisSettings, progress: Progress | None = None) -> None:
        if video.obstacle:
            raise video.obstacle
        self.video, self.settings, self.cache = video, settings, Cache.of(settings)
        self.threads = settings.threads or available_cores()
        self.progress: Progress = progress or (lambda *_: None)
        self.scale = video.calibration.scale
        self.computed: set[str] = set()
        self._writer = ThreadPoolExecutor(1) if self.threads > 1 else None
        self._writes: dict[str, Future[None]] = {}
        self._transforms: dict[Framing, Stage[Spectrum]] = {}
        self._reductions: dict[tuple[Framing, Recipe], Stage[Reduction]] = {}
        self._preview: dict[int, Array] = {}  # from the load stage, until the first transform has used it
        self._last_pass: load.CleanPass | None = None
        self._listener: load.Listener | None = None  # of the next pass
        self.fits: dict[str, Stage[Any]] = {}  # by key, so that regions and the whole frame share one
        self._files = video.stack.files
        self._watched = [*self._files, *filter(None, (settings.mask, getattr(settings, "regions", None)))]
        self.progress("load", 0)
        self._stamps = self._stamp_files()
        with reading(video.path):
            self.digest = digest_of_files(self._files, self.threads) if self._files else self._digest_of_frames()
        with reading(settings.mask or video.path):
            mask = settings.mask and digest_of_files([settings.mask])
        key = digest_of(__version__, VERSIONS["load"], self.digest, settings.record(Selection) | {"mask": mask})
        self.load = Stage(self, "load", key, load.Loaded, self._load)
        self.repairs: Stage[load.Repairs] = self.load.then("repairs", load.Repairs, (), self._find_repairs)

    def store(self, entry: str, value: Any) -> None:
        """Into the cache, on a thread that the next stage leaves idle. A dict is written now, before it can change."""
        write = partial(self.cache.write, entry, value)
        if self._writer and not isinstance(value, dict):
            self._writes[entry] = self._writer.submit(write)
        else:
            write()

    def fetch(self, entry: str, kind: type) -> Any:
        """From the cache, once any write of it has ended. None if it is not there."""
        if entry in self._writes:
            self._writes.pop(entry).result()
        return self.cache.read(entry, kind)

    def flush(self) -> None:
        while self._writes:
            self._writes.popitem()[1].result()

    def _load(self) -> load.Loaded:
        if self._writer and self.cache.folder:  # importing h5py later would hold up the survey
            self._writer.submit(import_module, "aiuq_cli.pipeline.packing")
        rows = load.filled_rows(self.video)
        require_one_channel(self.video, rows)
        self._preview = load.preview(self.video, rows, self.threads)
        return load.load(self.video, rows, self._preview)

    def clean_preview(self, keep: bool = False) -> dict[int, Array]:
        """A few clean frames, by their number in the file. `keep` saves the next caller from reading them again."""
        loaded = self.load.value
        seen = self._preview or load.preview(self.video, loaded.rows, self.threads)
        self._preview = dict(seen) if keep else {}
        return {self.video.frames[row]: loaded.cleaning(seen.pop(row)) for row in list(seen)}

    def _clean_blocks(self, stage: str) -> Iterator[Block]:
        """Every loaded frame, without what is not the sample. The caller must read them all."""
        self._last_pass, self._listener = load.CleanPass(self.video, self.load.value, self._listener), None
        return self._last_pass.blocks(lambda share: self.progress(stage, share))

    def _read_through(self) -> None:
        for _ in threaded_map(lambda block: deque(block[1](), 0), self._clean_blocks("transform"), self.threads):
            pass

    def _find_repairs(self) -> load.Repairs:
        """As a rule the transform has just made the pass."""
        if not self._last_pass:
            self._read_through()
        assert self._last_pass
        return self._last_pass.repairs()

    def _digest_of_frames(self) -> str:
        frames = map(np.ascontiguousarray, self.video.read(range(len(self.video.frames))))
        return digest_of([(digest_of_bytes(frame.data), frame.shape, frame.dtype) for frame in frames])

    def _stamp_files(self) -> Sequence[object]:
        with reading(self.video.path):
            return stamp_of(self._watched)

    def require_unchanged(self) -> None:
        for path, before, now in zip(self._watched, self._stamps, self._stamp_files(), strict=True):
            if now != before:
                raise InputError(f"{path} changed while it was being read. Run again when it is complete.")

    @property
    def q_range(self) -> QRange:
        """In radians per pixel width."""
        given = self.settings.q_range
        if isinstance(given, str):
            return given
        if given.per == "um" and not self.scale.pixel_um:
            raise UsageError("--q-range in /um needs the pixel size. Give --pixel-size, or use /px.")
        factor = self.scale.length if given.per == "um" else self.scale.binning
        return given.low * factor, given.high * factor

    def framing(self, windowed: bool, everything: bool = False) -> Framing:
        q_range, reach = self.q_range, None
        if everything or not windowed or q_range in ("all", "reduced"):
            reach = EVERY_MODE
        elif not isinstance(q_range, str):
            reach = REACH_STEP * math.ceil(q_range[1] / REACH_STEP)
        if not windowed and self.settings.mask:
            raise UsageError("This method transforms whole frames, so it takes no --mask. Use --roi.")
        return Framing(
            windowed, self.video.calibration.aspect, reach, value_budget(self.video, self.settings, self.threads)
        )

    def _surround(self, preview: dict[int, Array]) -> Surround | None:
        loaded, rows = self.load.value, [self.video.frames.index(number) for number in preview]
        return find_surround(
            list(preview.values()),
            loaded.cleaning.used,
            lambda number: loaded.cleaning(load.following(self.video, loaded.rows, rows[number])),
        )

    def transform(self, framing: Framing) -> Stage[Spectrum]:
        def compute() -> Spectrum:
            loaded, blocks = self.load.value, self._clean_blocks("transform")
            numbers, preview = self.video.frames[loaded.start : loaded.stop], self.clean_preview()
            used = loaded.cleaning.used
            if framing.windowed and (surround := self._surround(preview)):
                blocks, used = surround.of_blocks(blocks), surround.of_mask(used)
                preview = {number: surround(frame) for number, frame in preview.items()}
            spectrum = transform_video(blocks, numbers, preview, framing, used, self.threads)
            if self.settings.bin == 1:
                return spectrum
            saturated = load.unbinned_saturation(self.video, loaded.rows)
            return replace(spectrum, appearance=replace(spectrum.appearance, saturated=saturated))

        stage = self.load.then("transform", Spectrum, framing, compute)
        return self._transforms.setdefault(framing, replace(stage, stored=framing.reach != EVERY_MODE))

    def transform_with(self, framing: Framing, listener: load.Listener) -> Spectrum:
        """The transform. The listener is shown every clean frame, in the same pass unless the transform is cached."""
        earlier, self._listener = self._last_pass, listener
        spectrum = self.transform(framing).value
        if self._last_pass is earlier:
            self._read_through()
        return spectrum

    def release_transforms(self) -> None:
        """Their memory is freed as soon as the cache has them."""
        for stage in self._transforms.values():
            stage.__dict__.pop("value", None)

    def release_large_transforms(self) -> None:
        """Before a fit, which needs memory of its own, if the cache can give them back."""
        held = [stage.value.nbytes for stage in self._transforms.values() if "value" in stage.__dict__]
        if sum(held) > LARGE_BYTES and all(map(self.cache.would_keep, held)):
            self.release_transforms()

    def _gaps(self, start: int, stop: int) -> Array:
        gaps = self.video.calibration.gaps - start
        return gaps[(gaps >= 0) & (gaps < stop - start - 1)]

    def breaks(self) -> Array:
        """The steps that the series cannot cross: gaps in time, and those into and out of a torn frame."""
        loaded, torn = self.load.value, self.repairs.value.torn
        steps = np.r_[self._gaps(loaded.start, loaded.stop), torn - 1, torn].astype(int)
        return steps[(steps >= 0) & (steps < len(loaded.rows) - 1)]

    @cached_property
    def surveys(self) -> Surveys:
        return Surveys(self.breaks(), self.video.times(self.load.value.rows), self.threads)

    def rings(self, framing: Framing, recipe: Recipe) -> Stage[Reduction]:
        transform = self.transform(framing)

        def compute() -> Reduction:
            spectrum = transform.value
            self.progress("rings", 0)
            spectrum, found = self.surveys.of(spectrum, framing, recipe.view)
            used = found if recipe.corrected else found.uncorrected()
            place = np.arange(len(used.frames.usable)) / len(used.frames.usable)
            used = used.keeping(used.frames.usable & (recipe.part[0] <= place) & (place < recipe.part[1]))
            return Reduction(reduced(spectrum, used, recipe, self.threads), found)

        stage = transform.then("rings", Reduction, (recipe, self.video.calibration.spacing_key), compute)
        return self._reductions.setdefault(
            (framing, recipe), replace(stage, stored=transform.stored or framing.windowed)
        )

    def notices(self, found: Survey, corrected: bool, drifts: bool = True, widened: bool = False) -> list[Notice]:
        """What is wrong with the recording. `drifts` is False where a net velocity is no fault.

        `widened` says that the intervals allow for frames that may have been lost.
        """
        start, stop, frames = self.load.value.start, self.load.value.stop, self.video.frames
        notices = []
        if trimmed := len(frames) - (stop - start):
            notices.append(
                Notice(
                    "blank_frames",
                    f"{trimmed} blank frames at the ends were left out; check that the recording finished.",
                )
            )
        notices += frame_notices(found, frames[start:stop], self._gaps(start, stop), widened)
        return [*notices, *self._left_out().notices(), *recording_notices(found, self.scale, corrected, drifts)]

    def _left_out(self) -> LeftOut:
        return LeftOut(self.video, self.load.value, self.repairs.value)

    def decisions(self) -> list[Decision]:
        """What was taken not to be the sample, and why."""
        return list(self._left_out().decisions())

    def finish(self, stages: Sequence[str]) -> dict[str, str]:
        """Keep the cache within its size, and say which stages were reused."""
        self.require_unchanged()
        self.flush()
        if self.computed:
            self.cache.keep_within_limit()
        return {name: "computed" if name in self.computed else "reused" for name in stages}


@contextmanager
def opened(source: Path | Array, settings: AnalysisSettings, progress: Progress | None = None) -> Iterator[Pipeline]:
    with open_video(source, settings) as video:
        pipeline = Pipeline(video, settings, progress)
        try:
            yield pipeline
        except np.linalg.LinAlgError as error:
            raise FitError(
                "No model of steady motion gives this video a valid covariance. Choose a steady part with --frames,"
                " or try a simpler model."
            ) from error
        finally:
            pipeline.flush()
