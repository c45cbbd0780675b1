"""The load stage: find the frames worth transforming, and hand them on in blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.scattering.modes.spectrum import Block
from aiuq_cli.support.errors import InputError
from aiuq_cli.video.video import MIN_FRAMES, Video

PREVIEW_FRAMES = 32
BLOCK_PIXELS = 4_000_000
THUMBNAIL_SIDE = 320


@dataclass(frozen=True)
class Loaded:
    """The pixels stay in the video, which is their best store."""

    start: int  # among the chosen frames, once blank ends are trimmed
    stop: int
    thumbnail: Array  # uint8 (y, x, 2): a whole frame, and whether each pixel is used

    @property
    def rows(self) -> range:
        return range(self.start, self.stop)


def _blank_run(frames: Iterator[Array], count: int) -> int:
    return next((number for number, frame in enumerate(frames) if frame.min() != frame.max()), count)


def _thumbnail(video: Video, row: int) -> Array:
    frame, size = video.whole_frame(row), video.settings.bin
    used = np.zeros(frame.shape, np.uint8)
    mask, (height, width) = video.mask(), video.shape
    inside = np.ones((height, width), bool) if mask is None else mask
    used[video.roi.y :, video.roi.x :][: height * size, : width * size] = inside.repeat(size, 0).repeat(size, 1)
    step = -(-max(frame.shape) // THUMBNAIL_SIDE)
    small = np.nan_to_num(frame[::step, ::step].astype(float), posinf=0, neginf=0)
    low, high = np.sort(small, axis=None)[[small.size // 1000, -1 - small.size // 1000]]
    grey = (255 * (small - low) / (high - low or 1)).clip(0, 255)
    return np.stack([grey, used[::step, ::step]], axis=-1).astype(np.uint8)


def load(video: Video) -> Loaded:
    count = len(video.frames)
    start = _blank_run(video.read(range(count)), count)
    backwards = (frame for row in reversed(range(start, count)) for frame in video.read([row]))
    stop = count if video.stack.sequential else count - _blank_run(backwards, 0)
    if stop - start < MIN_FRAMES:
        raise InputError(
            f"Only {stop - start} of the {count} frames of {video.path} are not blank. At least"
            f" {MIN_FRAMES} are needed."
        )
    return Loaded(start, stop, _thumbnail(video, start))


def preview(video: Video, rows: range, threads: int) -> dict[int, Array]:
    """Frames from across the video, or from the start of a movie, whose end costs a whole decoding."""
    rows = rows[: 3 * PREVIEW_FRAMES] if video.stack.sequential else rows
    chosen = sorted({rows[round(place)] for place in np.linspace(0, len(rows) - 1, PREVIEW_FRAMES)})
    groups = [chosen] if video.stack.sequential else [chosen[start : start + 4] for start in range(0, len(chosen), 4)]
    decoded = threaded_map(lambda group: list(video.read(group)), groups, threads)
    frames = (frame for group in decoded for frame in group)
    return {video.frames[row]: frame for row, frame in zip(chosen, frames, strict=True)}


def blocks(video: Video, rows: range, advance: Callable[[float], None]) -> Iterator[Block]:
    """The thread that takes a block decodes it, except in a movie, whose decoder has threads of its own."""
    size = int(np.clip(BLOCK_PIXELS // np.prod(video.stack.shape[:2]), 1, 64))
    stream = video.read(rows)
    for start in range(0, len(rows), size):
        advance(start / len(rows))
        if video.stack.sequential:
            yield start, list(islice(stream, size)).__iter__
        else:
            yield start, partial(video.read, rows[start : start + size])
