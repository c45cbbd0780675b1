"""What a few whole frames show of the camera and of the particles. `power` is shaped (column, row) of the transform."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned
from aiuq_cli.support.frozen import Frozen

SPOT_AREA = 7.0  # in squared widths, of the strong change that one moved particle makes
RIM = 0.3  # of the window's height
MIN_ZEROS = 0.4  # of the time, for a usual pixel; noise that is cut off at its middle gives a half
MORE_ZEROS = 0.12  # several times what chance gives over a fiftieth of the pixels
BRIGHT = 0.2  # of a pixel's largest value
SAMPLED_ROWS = 256  # of a large frame, which are plenty to count the pixels at the camera's limit
MIN_SATURATED = 0.001  # of the pixels; with fewer, overlaps change the MSD by under 1 %
INTERLACED = 2.0  # see Appearance


class Appearance(Frozen):
    noise: float  # the power of a mode near the Nyquist frequency
    saturated: float  # the share of pixels at the camera's limit
    interlacing: float  # the power that alternates between rows, over what noise and a colour mosaic explain
    stripes: tuple[int, ...]  # the axes of a frame along which stripes run that change with time
    smear: float  # see smear_limit
    rim: float  # see rim_share
    spots: float  # about how many particles show that they move

    @property
    def interlaced(self) -> bool:
        return self.interlacing > INTERLACED


def less_mean_image(frames: Iterable[Array]) -> Array:
    """Shaped (frame, y, x). Each frame also loses its own mean, which a flickering lamp changes."""
    values = np.array(list(frames), np.float32)
    values -= values.mean(axis=(1, 2), keepdims=True)
    return np.subtract(values, values.mean(axis=0), out=values)


def summed_squares(frames: Array) -> Array:
    return np.einsum("tyx,tyx->yx", frames, frames)


def rim_share(window: Array, variance: Array, noise: float, total: float) -> float:
    """Of the moving variance that passes the window, the share that comes from the foot of its slopes."""
    passed = np.where(variance > 4 * noise, variance, 0) * window**2
    return float(passed[window < RIM * window.max()].sum() / passed.size / max(passed.mean(), total, 1e-30))


def moving_spots(frames: Iterable[Array], window: Array, width: float, noise: float) -> float:
    """From the area that changes strongly between two of these frames. It errs low."""
    size = int(np.clip(round(width), 1, min(window.shape) // 8 + 1))
    changes = np.abs(np.diff([binned(frame, size) for frame in islice(frames, 6)], axis=0)) * binned(window, size)
    least = np.maximum(0.3 * changes.max(axis=(1, 2), keepdims=True), 5 * size**3 * window.max() * np.sqrt(2 * noise))
    return float(np.median((changes > least).sum(axis=(1, 2))) * (size / width) ** 2 / SPOT_AREA)


def saturated_share(frames: Iterable[Array]) -> float:
    """Clipping piles pixels up at the largest value, far above the count of the values just below it."""
    sample = np.concatenate([frame[:: max(2, len(frame) // SAMPLED_ROWS), ::2].ravel() for frame in frames])
    top, bottom = float(sample.max()), float(sample.min())
    at_top = int(np.count_nonzero(sample == top))
    near_top = int(np.count_nonzero(sample >= top - 0.03 * (top - bottom))) - at_top
    return at_top / sample.size if at_top > max(near_top, 20) and top - bottom > 30 else 0.0


def interlacing(power: Array) -> float:
    """Two fields shot at different times copy the low-q motion to the vertical Nyquist frequency.

    A colour mosaic copies it to the horizontal one as well.
    """

    def copied(power: Array, nyquist: int) -> float:
        span = max(2, nyquist // 8)
        lines = power[3 : 3 + span]  # the first lines hold a camera's row noise
        at, beside = (lines[:, end - span : end].mean() for end in (nyquist, 3 * nyquist // 4))
        return float(at / beside) if beside > 0 else 1.0

    return copied(power, power.shape[1] // 2) / max(copied(power.T, len(power) - 1), 1.0)


def was_subtracted_and_clipped(sample: Array) -> bool:
    """Whether pixels shaped (frame, y, x) lost a mean or median image, and then all that fell below zero.

    Where a slow particle has been, a pixel is then either bright or exactly zero. On a background that is simply
    dark, such a pixel is no more often zero, when it is not bright, than any other pixel.
    """
    pixels = sample.reshape(len(sample), -1)
    if pixels.min() != 0 or np.median(zeros := np.count_nonzero(pixels == 0, axis=0)) < MIN_ZEROS * len(pixels):
        return False
    busiest = pixels[:, np.argsort(pixels.var(axis=0))[-pixels.shape[1] // 50 :]]
    bright = BRIGHT * busiest.max(axis=0)
    usual = np.median(zeros / np.count_nonzero(pixels <= np.median(bright), axis=0).clip(1))
    return bool(np.mean(busiest[busiest <= bright] == 0) > usual + MORE_ZEROS)
