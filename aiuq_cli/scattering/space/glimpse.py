"""A few frames from across a video, and the cheap statistics that every search for artefacts starts from."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import SPREAD_OF_MAD
from aiuq_cli.support.frozen import Frozen

SAMPLE_SIDE = 96  # about how many pixels along each axis stand for a frame
TILES = 6  # along each axis: one object spans few of them, and a sample spans most
SPOT_HEIGHT = 5.0  # noise deviations; the least of 2 × 2 pixels of pure noise stays under half of that
CODEC_LEVELS = 3.0  # grey levels by which a codec's blocks change where nothing moves


class Glimpse(Frozen):
    frames: list[Array]  # finite, and constant where `used` is false
    used: Array  # bool (y, x)
    quantum: float  # the step between grey levels, or 0 if the values are continuous

    @property
    def shape(self) -> tuple[int, int]:
        return self.used.shape

    @cached_property
    def darkest(self) -> Array:
        """Each pixel's lowest value."""
        return reduce(np.minimum, self.frames)

    @cached_property
    def brightest(self) -> Array:
        return reduce(np.maximum, self.frames)

    @cached_property
    def swing(self) -> Array:
        """Each pixel's range over time."""
        return np.subtract(self.brightest, self.darkest, dtype=np.float32)

    @cached_property
    def noise(self) -> float:
        """The standard deviation of a pixel's noise, from how the change between two frames differs between pixels."""
        step = max(2, min(self.shape) // SAMPLE_SIDE)
        change: Array = np.subtract(self.frames[0][::step], self.frames[-1][::step], dtype=np.float32)
        used: Array = self.used[::step]
        here, beside = slice(0, -1, step), slice(1, None, step)
        difference: Array = change[:, here] - change[:, beside]
        detail = np.abs(difference)[used[:, here] & used[:, beside]]
        return max(SPREAD_OF_MAD * middle_value(detail) / 2, self.quantum / 2)

    def few(self, count: int) -> list[Array]:
        """About this many of the frames, evenly spread."""
        return self.frames[:: max(1, len(self.frames) // count)]

    def moving_tiles(self, within: Array) -> Array:
        """For each tile that lies mostly `within`, whether spots well above the noise come and go there.

        Changes of whole rows or columns are taken off first, because flicker and rolling bands make those.
        """
        least = SPOT_HEIGHT * self.noise + CODEC_LEVELS * self.quantum
        found = []
        for tile in tiles_of(self.shape):
            if (inside := within[tile]).mean() > 0.5:
                parts: list[Array] = [frame[tile] for frame in self.few(8)]
                change: Array = np.diff(np.array(parts, np.float32), axis=0) * inside
                for axis in (1, 2):
                    change -= np.median(change, axis=axis, keepdims=True)
                found.append(np.median(of_squares(np.minimum, np.abs(change) * inside).max(axis=(1, 2))) > least)
        return np.array(found, bool)


def middle_value(values: Array) -> float:
    """The upper median, or 0 of no values. `np.median` costs an import of `numpy.ma` at its first call."""
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2]) if values.size else 0.0


def of_squares(choose: np.ufunc, image: Array) -> Array:
    """The least or the greatest of each 2 × 2 pixels, over the last two axes."""
    rows = choose(image[..., 1:, :], image[..., :-1, :])
    return choose(rows[..., 1:], rows[..., :-1])


def tiles_of(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    rows, columns = (np.linspace(0, size, TILES + 1).astype(int) for size in shape)
    return ((slice(*rows[y : y + 2]), slice(*columns[x : x + 2])) for y in range(TILES) for x in range(TILES))


def grown(region: Array, pixels: float) -> Array:
    """The region, and all within this distance of it."""
    from scipy.ndimage import distance_transform_edt

    return distance_transform_edt(~region) <= pixels if region.any() else region
