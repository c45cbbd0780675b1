"""Patches of the frame, which are the tiles of a map or a user's regions."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import FIRST_RING, make_window
from aiuq_cli.scattering.modes.power import power_of
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.support.frozen import Frozen

MIN_SIDE = 24  # pixels, as for a whole frame
MIN_PIXELS = 300
SLOPE = 6.0  # over the middle q of the signal, which makes it seven standard deviations of a Gaussian spot
TILE_SPOTS = 10.0  # moving spots that a tile should hold, so that few tiles are left with none
TILES_ACROSS = 6  # the most that a chosen size fits side by side; overlap makes it 11


class Patch(Frozen):
    top: int
    left: int
    used: Array  # bool, over its box

    @classmethod
    def around(cls, used: Array, top: int = 0, left: int = 0) -> Patch:
        """The smallest that holds these pixels, of an image whose own corner is given."""
        rows, columns = (np.flatnonzero(used.any(axis=axis)) for axis in (1, 0))
        if not len(rows):
            return cls(top, left, used[:0, :0])
        return cls(
            top + int(rows[0]), left + int(columns[0]), used[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        )

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.used.shape[0]), slice(self.left, self.left + self.used.shape[1])

    @property
    def is_large_enough(self) -> bool:
        return min(self.used.shape) >= MIN_SIDE and int(np.count_nonzero(self.used)) >= MIN_PIXELS

    def within(self, used: Array | None) -> Patch:
        """Without the pixels that the frame leaves out."""
        return self if used is None else Patch.around(self.used & used[self.box], self.top, self.left)


class Tiling(Frozen):
    """Squares that overlap by about half, evenly spaced from one edge of the frame to the other."""

    side: int
    tops: Array
    lefts: Array

    @classmethod
    def of(cls, shape: tuple[int, int], side: int) -> Tiling:
        def starts(room: int) -> Array:
            count = round(2 * room / side) + 1
            return np.linspace(0, room, count).round().astype(int) if count > 1 else np.array([room // 2])

        return cls(side, starts(shape[0] - side), starts(shape[1] - side))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tops), len(self.lefts)

    def patches(self) -> list[Patch]:
        """Row by row."""
        square = np.ones((self.side, self.side), bool)
        return [Patch(top, left, square) for top in self.tops.tolist() for left in self.lefts.tolist()]

    def correlation(self, slope: float) -> Array:
        """Between the errors of every two tiles: the overlap of their squared windows."""
        profile = make_window((self.side, self.side), None, slope)[self.side // 2].astype(float) ** 2
        overlap = np.r_[np.correlate(profile, profile, "full")[self.side - 1 :] / (profile @ profile), 0]
        down, across = (overlap.take(abs(starts - starts[:, None]), mode="clip") for starts in (self.tops, self.lefts))
        return np.kron(down, across)


def signal_below(glance: Spectrum, share: float) -> float:
    """The q below which this share of the moving variance lies, in the spectrum of a few frames far apart."""
    grid, changes = glance.grid, glance.modes - glance.modes.mean(axis=0)
    variance = grid.ring_mean(power_of(changes).sum(axis=0)) / (len(changes) - 1)
    total = np.r_[0, np.cumsum((variance - glance.appearance.noise).clip(0) * np.diff(grid.edges**2))]
    return float(np.interp(share * total[-1], total, grid.edges))


def least_slope(glance: Spectrum) -> float:
    """In pixels. A window whose edge is sharp beside the particles' images leaks slow, low q into every ring."""
    return SLOPE / signal_below(glance, 0.5)


def choose_tile(glance: Spectrum, shape: tuple[int, int]) -> int:
    """The smallest side whose lowest ring lies below the middle of the signal, and that holds a few particles."""
    from aiuq_cli.numerics.fftw import pyfftw

    appearance, for_signal = glance.appearance, 2 * np.pi * FIRST_RING / signal_below(glance, 0.5)
    for_particles = np.sqrt(np.prod(shape) * TILE_SPOTS / appearance.spots) if appearance.spots else 0
    side = max(for_signal, for_particles, np.sqrt(np.prod(shape)) / TILES_ACROSS)
    most = min(min(shape), 2 * max(shape) // 3)  # which leaves two tiles or more
    step = 4 if side < 128 else 16  # larger transforms are quicker by half at multiples of 16
    return int(max(MIN_SIDE, min(step * pyfftw.next_fast_len(round(side / step)), most)))
