"""The load stage: find the frames and pixels that show the sample, and hand them on in blocks."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.scattering.modes.appearance import saturated_share
from aiuq_cli.scattering.modes.spectrum import Block
from aiuq_cli.scattering.space.cleaning import Cleaning, Footage, is_blank, plan_cleaning
from aiuq_cli.scattering.space.tears import row_signatures, sampled_rows, torn_frames
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.video.video import MIN_FRAMES, MIN_SIDE, Video

PREVIEW_FRAMES = 32
SATURATION_FRAMES = 8
BLOCK_PIXELS = 4_000_000
THUMBNAIL_SIDE = 320

type Listener = Callable[[int, list[Array]], None]  # takes a block's first row and its clean frames, from any thread


class Loaded(Frozen):
    """The pixels stay in the video, which is their best store."""

    start: int  # among the chosen frames, once blank ends are trimmed
    stop: int
    thumbnail: Array  # uint8 (y, x, 2): a whole frame, and whether each pixel is used
    cleaning: Cleaning

    @property
    def rows(self) -> range:
        return range(self.start, self.stop)


class Repairs(Frozen):
    """What only a pass through every frame can find. Frames count from the first that is loaded."""

    replaced: Array  # the number of pixels in each frame
    torn: Array  # frames


def _blank_run(frames: Iterator[Array], count: int) -> int:
    return next((number for number, frame in enumerate(frames) if not is_blank(frame)), count)


def thumbnail_step(video: Video) -> int:
    """The pixels of the file from one of the thumbnail's to the next."""
    return -(-max(video.stack.shape[:2]) // THUMBNAIL_SIDE)


def _thumbnail(video: Video, row: int, cleaning: Cleaning) -> Array:
    frame, size, (height, width) = video.whole_frame(row), video.settings.bin, video.shape
    used = np.zeros(frame.shape, bool)
    inside = np.ones((height, width), bool) if cleaning.used is None else cleaning.used
    used[video.roi.y :, video.roi.x :][: height * size, : width * size] = inside.repeat(size, 0).repeat(size, 1)
    step = thumbnail_step(video)
    small = np.nan_to_num(cleaning.converted(frame[::step, ::step]).astype(float), posinf=0, neginf=0)
    shown = used[::step, ::step]
    values = np.sort(small[shown] if shown.any() else small, axis=None)
    low, high = values[[values.size // 1000, -1 - values.size // 1000]]
    grey = 255 * (small.clip(low, high) - low) / (high - low or 1)
    return np.stack([grey, shown], axis=-1).astype(np.uint8)


def filled_rows(video: Video) -> range:
    """The chosen frames without the blank ones at either end."""
    count = len(video.frames)
    start = _blank_run(video.read(range(count)), count)
    backwards = (frame for row in reversed(range(start, count)) for frame in video.read([row]))
    stop = count if video.stack.sequential else count - _blank_run(backwards, 0)
    if stop - start < MIN_FRAMES:
        raise InputError(
            f"Only {stop - start} of the {count} frames of {video.path} are not blank. At least"
            f" {MIN_FRAMES} are needed."
        )
    return range(start, stop)


def preview(video: Video, rows: range, threads: int) -> dict[int, Array]:
    """Frames by row, from across the video, or from the start of a movie, whose end costs a whole decoding."""
    rows = rows[: 3 * PREVIEW_FRAMES] if video.stack.sequential else rows
    chosen = sorted({rows[round(place)] for place in np.linspace(0, len(rows) - 1, PREVIEW_FRAMES)})
    groups = [chosen] if video.stack.sequential else [chosen[start : start + 4] for start in range(0, len(chosen), 4)]
    decoded = threaded_map(lambda group: list(video.read(group)), groups, threads)
    return dict(zip(chosen, (frame for group in decoded for frame in group), strict=True))


def following(video: Video, rows: range, row: int) -> Array:
    """The next frame, or for the last the one before."""
    return next(video.read([row + 1 if row + 1 in rows else row - 1]))


def load(video: Video, rows: range, seen: dict[int, Array]) -> Loaded:
    """Decide what to leave out, from the preview `seen`."""
    footage = Footage(
        list(seen.values()), lambda number: following(video, rows, list(seen)[number]), lambda: video.read(rows)
    )
    cleaning = plan_cleaning(footage, video.mask(), video.settings.artefacts == "remove")
    return Loaded(rows.start, rows.stop, _thumbnail(video, rows.start, cleaning), cleaning)


def unbinned_saturation(video: Video, rows: range) -> float:
    """The share of the camera's own pixels that are at its limit, which binning would hide."""
    spread = rows[:: 1 if video.stack.sequential else len(rows) // SATURATION_FRAMES]
    return saturated_share(np.nan_to_num(frame) for frame in video.unbinned().read(spread[:SATURATION_FRAMES]))


def block_size(video: Video) -> int:
    return int(np.clip(BLOCK_PIXELS // np.prod(video.stack.shape[:2]), 1, 64))


def blocks(video: Video, rows: range, advance: Callable[[float], None]) -> Iterator[Block]:
    """The thread that takes a block decodes it, except in a movie, whose decoder has threads of its own."""
    size, stream = block_size(video), video.read(rows)
    for start in range(0, len(rows), size):
        advance(start / len(rows))
        if video.stack.sequential:
            yield start, list(islice(stream, size)).__iter__
        else:
            yield start, partial(video.read, rows[start : start + size])


class CleanPass:
    """One pass through the loaded frames, which cleans them and keeps count."""

    def __init__(self, video: Video, loaded: Loaded, listener: Listener | None = None) -> None:
        self._video, self._loaded, self._listener = video, loaded, listener
        self._replaced = np.zeros(len(loaded.rows), np.int32)
        self._signatures: dict[int, Array] = {}
        used = loaded.cleaning.used
        if used is not None and np.count_nonzero(used) < MIN_SIDE**2:
            raise InputError(
                f"Too few pixels of {video.path} show the sample in every frame; the rest are missing or blank in"
                " some. Choose a shorter run with --frames, or give the video from before it was registered."
            )

    def _cleaned(self, start: int, decode: Callable[[], Iterable[Array]]) -> Iterator[Array]:
        cleaning, samples, kept = self._loaded.cleaning, [], []
        for row, frame in enumerate(decode(), start):
            mended, self._replaced[row] = cleaning.mended(frame)
            samples.append(sampled_rows(mended))
            clean = cleaning.levelled(mended)
            if self._listener:
                kept.append(clean)
            yield clean
        if self._listener:
            self._listener(start, kept)
        self._signatures[start] = row_signatures(np.array(samples))

    def blocks(self, advance: Callable[[float], None]) -> Iterator[Block]:
        for start, decode in blocks(self._video, self._loaded.rows, advance):
            yield start, partial(self._cleaned, start, decode)

    def repairs(self) -> Repairs:
        """Once every block has been read."""
        signatures = np.concatenate([self._signatures[start] for start in sorted(self._signatures)])
        wanted = self._video.settings.artefacts == "remove"
        return Repairs(self._replaced, torn_frames(signatures) if wanted else np.zeros(0, int))
