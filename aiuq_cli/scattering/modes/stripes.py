"""Stripes that change with time: row noise, and the bands that a pulsed lamp draws with a rolling shutter.

Noise adds to a line of pixels. Bands multiply it, and so also bring the static image to life.
"""

from collections.abc import Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import FIRST_RING
from aiuq_cli.scattering.modes.power import power_of, reciprocal
from aiuq_cli.support.frozen import Frozen

STRIPED = 1.5  # the usual power on an axis of q over that beside it, past which rows or columns have their own noise
BANDED = 4.0  # the same for one mode, which chance takes to about 2.5
BAND_SCORE = 4.0  # times the scatter of log power beside the axis, which is wide if a stiff sample moves as a whole
MIN_GAIN = 0.25  # less is noise that adds, with what chance gives
GAIN_FRAMES = 16
MEDIAN_PIXELS = 160  # of a line
LINES = 5  # the window mixes the second with the first, so the last three are those beside it


def lines_near_axes(spectrum: Array) -> tuple[Array, Array]:
    """The first few lines of modes from qy = 0, and from qx = 0, of a spectrum shaped (column, row)."""
    return spectrum[:, :LINES].T.copy(), spectrum[:LINES, : spectrum.shape[1] // 2].copy()


def striped_axes(frames: Sequence[tuple[Array, Array]]) -> tuple[int, ...]:
    """From `lines_near_axes` of frames in order. Stripes along rows fill the line qx = 0, and others qy = 0.

    The changes between frames are compared, since those are independent even in a slow sample.
    """

    def stands_out(lines: Sequence[Array]) -> bool:
        power = power_of(np.diff(lines, axis=0)).mean(axis=0)
        beside = np.convolve(power[2:].mean(axis=0), np.ones(3) / 3, "same") + 1e-30
        ratios = (power[0] / beside)[FIRST_RING - 1 : -1]
        bright = beside >= np.quantile(beside, 0.75)
        scatter = np.log(power[2:, bright] / beside[bright] + 1e-30).std()
        return bool(
            np.median(ratios) > STRIPED or np.log(ratios.max() + 1e-30) > max(np.log(BANDED), BAND_SCORE * scatter)
        )

    return tuple(axis for axis, lines in enumerate(zip(*frames, strict=True)) if stands_out(lines))


def _rise(frame: Array, image: Array, axis: int) -> Array:
    """The median change of each line of pixels, which the particles on it hardly move."""
    some = (slice(None),) * axis + (slice(None, None, 1 + frame.shape[axis] // MEDIAN_PIXELS),)
    change: Array = frame[some] - image[some]
    return np.median(change, axis, keepdims=True)


class Stripes(Frozen):
    """Along one axis of a frame. A line whose level rises by Δ has its contrast multiplied by 1 + gain × Δ / level."""

    axis: int
    image: Array  # the mean of a few frames
    level: Array  # the median of each of its lines
    gain: float  # 0 for noise, 1 for bands, and more if the camera adds an offset
    weights: Array  # the window, with a sum of one along each line

    @classmethod
    def of(cls, axis: int, frames: Sequence[Array], window: Array) -> Stripes:
        image = np.mean(frames, axis=0, dtype=np.float32)
        level = np.median(image, axis, keepdims=True)
        contrast, products = (image - level) * reciprocal(level) * window, np.zeros(2)
        for frame in frames[:: 1 + len(frames) // GAIN_FRAMES]:
            change, rise = frame - image, _rise(frame, image, axis)
            products += np.vdot(rise * contrast, (change - rise) * window), np.vdot(rise * contrast, rise * contrast)
        gain = products[0] / (products[1] + 1e-30)
        return cls(
            axis, image, level, float(gain) * (gain > MIN_GAIN), window * reciprocal(window.sum(axis, keepdims=True))
        )

    def remove(self, frame: Array) -> None:
        """In place. Each line is left with no mean under the window."""
        rise = _rise(frame, self.image, self.axis) if self.gain else 0
        frame -= np.vecdot(frame, self.weights, axis=self.axis, keepdims=True)
        frame /= (1 + self.gain * rise * reciprocal(self.level)).clip(0.1)
