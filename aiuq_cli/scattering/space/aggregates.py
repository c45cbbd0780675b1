"""Aggregates: one or two objects so bright that their motion would stand for that of the whole sample.

A particle weighs in the fit as the square of its brightness. So an aggregate is left out, but only if the rest of
the frame is seen to hold a sample. A lone bead, or a few, are the sample.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned
from aiuq_cli.scattering.space.glimpse import Glimpse, grown, middle_value, tiles_of
from aiuq_cli.support.frozen import Frozen

COARSE_SIDE = 64  # the least that frames are binned to
MAX_BIN = 8
OUTSHINES = 3.0  # times the brightest change in an ordinary tile; beads that overlap reach OVERLAP
OVERLAP = 2.0
ORDINARY = 0.7  # the quantile of the tiles that stands for the sample
MIN_WEIGHT = 0.2  # of the moving variance; a lighter object moves the estimate by less than its interval shows
MAX_OBJECTS = 2  # in one frame, and one more for each PIXELS_PER_OBJECT; more are a population of their own
PIXELS_PER_OBJECT = 512**2
MAX_SIZE = 0.04  # of the frame, at one time; a cell or a droplet is larger
MAX_PATH = 0.5  # of the frame, over the whole video


class BrightObjects(Frozen):
    glimpse: Glimpse

    @cached_property
    def _size(self) -> int:
        return int(np.clip(min(self.glimpse.shape) // COARSE_SIDE, 1, MAX_BIN))

    @cached_property
    def _coarse(self) -> Array:
        return np.array([binned(frame, self._size) for frame in self.glimpse.few(16)])

    @cached_property
    def _background(self) -> Array:
        return np.sort(self._coarse, axis=0)[len(self._coarse) // 2]

    @cached_property
    def _inside(self) -> Array:
        return binned(self.glimpse.used, self._size) == self._size**2

    def _change(self, coarse: Array) -> Array:
        """How far a binned frame is from the background, beyond a change of the light."""
        change: Array = coarse - self._background
        some: Array = change[::3, ::3]
        inside: Array = self._inside[::3, ::3]
        light = middle_value(some[inside])
        return np.abs(change - light) * self._inside

    @cached_property
    def _changes(self) -> Array:
        return np.array([self._change(coarse) for coarse in self._coarse])

    @cached_property
    def _tile_peaks(self) -> list[float]:
        peak = self._changes.max(axis=0)
        return sorted(float(peak[tile].max()) for tile in tiles_of(peak.shape) if self._inside[tile].mean() > 0.5)

    def _peak_at(self, quantile: float) -> float:
        return self._tile_peaks[int(quantile * len(self._tile_peaks))] if self._tile_peaks else 0.0

    @property
    def _ordinary(self) -> float:
        return self._peak_at(ORDINARY)

    @cached_property
    def brightness(self) -> float:
        """The strongest change anywhere that is seen in several frames, over that of an ordinary tile."""
        return float(np.sort(self._changes.max(axis=(1, 2)))[-3] / self._ordinary) if self._ordinary else 0.0

    def _objects(self, change: Array) -> Array:
        """Each place that outshines the sample, out to where it has faded to half of an ordinary change."""
        from scipy.ndimage import label

        parts, _ = label(change > self._ordinary / 2)
        return np.isin(parts, parts[change > OUTSHINES * self._ordinary])

    def _in_pixels(self, coarse: Array) -> Array:
        fine = coarse.repeat(self._size, 0).repeat(self._size, 1)
        return np.pad(fine, [(0, extra) for extra in np.subtract(self.glimpse.shape, fine.shape)], "edge")

    def are_aggregates(self) -> bool:
        if self.brightness <= OUTSHINES or not self._holds_a_sample(self.glimpse.used):
            return False
        from scipy.ndimage import label

        objects = np.array([self._objects(change) for change in self._changes])
        shown, power = objects[objects.any(axis=(1, 2))], self._changes.astype(float) ** 2
        rival = max(OVERLAP * self._peak_at(1 - ORDINARY), self.brightness * self._ordinary / 4)
        count = np.median([label(grown(found, 2))[1] for found in self._changes > rival if found.any()])
        few = count <= MAX_OBJECTS + self.glimpse.used.size // PIXELS_PER_OBJECT
        if not few or shown.mean() > MAX_SIZE or power[objects].sum() < MIN_WEIGHT * power.sum():
            return False
        return self._holds_a_sample(self.glimpse.used & ~self._in_pixels(grown(objects.any(axis=0), 2)))

    def _holds_a_sample(self, part: Array) -> bool:
        moving = self.glimpse.moving_tiles(part)
        return bool(len(moving) and moving.mean() > 0.5)

    def path(self, frames: Iterable[Array]) -> Array | None:
        """All that the objects cover in these frames, or None if that leaves too little of the frame."""
        covered = np.zeros(self._background.shape, bool)
        for frame in frames:
            change = self._change(binned(frame, self._size))
            if change.max() > OUTSHINES * self._ordinary:
                objects = self._objects(change)
                covered |= objects & (objects.mean() < 4 * MAX_SIZE)  # else the whole frame flashed
        return self._in_pixels(grown(covered, 1)) if covered.mean() < MAX_PATH else None
