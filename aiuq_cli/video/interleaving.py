"""Channels that take turns page by page, in a file that does not say so."""

from collections.abc import Iterable

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import middle_of
from aiuq_cli.support.errors import UsageError
from aiuq_cli.video.video import Video

FRAMES = 12
MAX_CHANNELS = 4
PATCH_SIDE = 256
MIN_LIKENESS = 0.2  # a correlation; that of unrelated frames is about 1 / sqrt(particles × pairs of frames)
MAX_NEIGHBOUR_SHARE = 1 / 3  # of that likeness; flicker and vibration leave neighbours more alike


def _textures(frames: Iterable[Array]) -> Array:
    """The middle of each frame as a unit vector, summed over 2 × 2 pixels and differenced to drop uneven light."""
    patches = np.array([frame[middle_of(frame.shape, PATCH_SIDE)].astype(float) for frame in frames])
    patches[~np.isfinite(patches)] = 0
    rows = patches[:, :-1:2] + patches[:, 1::2]
    summed = rows[..., :-1:2] + rows[..., 1::2]
    slopes = (summed[:, 3:] - summed[:, :-3]).reshape(len(summed), -1)
    slopes /= np.abs(slopes).max(axis=1, keepdims=True) + 1e-300  # or the norm could overflow
    return slopes / (np.sqrt(np.vecdot(slopes, slopes, keepdims=True)) + 1e-300)


def require_one_channel(video: Video, rows: range) -> None:
    """Motion only lowers the likeness of frames as their lag grows, so likeness that returns shows channels."""
    if video.settings.axes or dict(video.stack.axes).get("C", 1) > 1:
        return
    products = (textures := _textures(video.read(rows[:FRAMES]))) @ textures.T
    likeness = [products.diagonal(lag).mean() for lag in range(MAX_CHANNELS + 1)]
    for period in range(2, MAX_CHANNELS + 1):
        nearer = max(0.0, *likeness[1:period])
        if likeness[period] - nearer > MIN_LIKENESS and nearer < MAX_NEIGHBOUR_SHARE * likeness[period]:
            start, step = video.frames.start, period * video.frames.step
            choices = " or ".join(f"--frames {start + turn * video.frames.step}::{step}" for turn in range(period))
            raise UsageError(
                f"{video.path} seems to hold {period} channels that take turns: each frame resembles the one {period}"
                f" later, and not the next. Choose one with {choices}, where --frame-interval is the time from one"
                " page to the next. Give --axes TYX if it is one channel."
            )
