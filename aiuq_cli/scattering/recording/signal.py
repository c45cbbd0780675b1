"""Where in q the signal is, and its rough structure function D(q, t)."""

from collections.abc import Iterator

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import power_of, reciprocal, summed_power, turns
from aiuq_cli.scattering.modes.spectrum import CORE_SHARE
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen

MIN_CORE_RINGS = 6  # fewer cannot show whether the rate goes as q²
REDUCED_SHARE = 0.999  # of ΣA, in the published rule for a reduced range of q
MIN_PAIRS = 4  # for an octave of uneven lags to count
CENTRED = 0.5  # see lost_its_mean; a stationary process gives 1 or more, and a subtracted median about 0.2
PAIRS = 128  # of frames, at each lag of the structure function

type Span = tuple[int, int]  # the first ring in use, and the one after the last
type QRange = str | tuple[float, float]  # auto, all, reduced, or two values in radians per pixel width


class Signal(Frozen):
    """An entry for each ring."""

    q: Array
    power: Array  # of a mode, with the static image
    moving: Array  # the variance that outlasts one frame, summed over the ring's modes
    lags: Array
    structure: Array  # D(q, t) shaped (ring, lag), as seen from the sample
    motion_score: float  # standard errors by which frames resemble their neighbours
    centred: bool  # see lost_its_mean
    elongation: float  # see elongation

    @property
    def core(self) -> int:
        """The number of rings that hold most of the moving variance, where artefacts cannot outvote it."""
        share = self.moving.cumsum()
        return min(len(share), max(MIN_CORE_RINGS, 1 + int(np.searchsorted(share, CORE_SHARE * share[-1]))))

    def middle(self, rings: Array) -> int:
        """The place among these rings by which half of their moving variance is reached."""
        share = self.moving[rings].cumsum()
        return int(np.searchsorted(share, share[-1] / 2))

    def named_span(self, q_range: QRange) -> Span:
        """The rings for any choice but auto."""
        if q_range == "reduced":
            share = np.abs(self.power - self.power[-1]).cumsum()
            return 0, max(2, 1 + int(np.searchsorted(share, REDUCED_SHARE * share[-1])))
        if isinstance(q_range, str):
            return 0, len(self.q)
        first, stop = np.searchsorted(self.q, q_range)
        if stop - first < 2:
            raise UsageError(f"--q-range holds fewer than two rings. This video's start at {self.q[0]:.3g} /px.")
        return int(first), int(stop)


def lost_its_mean(modes: Array, grid: Grid) -> bool:
    """Whether the video's own mean or median image was subtracted, so that the image's power no longer bounds A.

    In any recording as it was made, a mode has at least as much power in its mean as in its slowest change.
    """
    slowest = np.sqrt(2) * np.cos(np.pi * (np.arange(len(modes)) + 0.5) / len(modes)) / len(modes)
    mean, change = (grid.ring_mean(power_of(part)) for part in (modes.mean(axis=0), slowest.astype(np.float32) @ modes))
    return bool(np.median(mean * reciprocal(change)) < CENTRED)


def elongation(variance: Array, grid: Grid, moving: Array) -> float:
    """|⟨exp(2iθ)⟩| over the moving variance of the modes: 0 for round images, and 1 for lines that all lie one way."""
    lean = grid.ring_mean(variance * np.exp(2j * grid.direction)) * reciprocal(grid.ring_mean(variance))
    return float(np.abs(lean @ moving) / (moving.sum() + 1e-300))


def _pairs_by_lag(usable: Array, times: Array | None) -> Iterator[tuple[Array, Array]]:
    """The earlier and the later frames of pairs within one run, for lags that grow by √2."""
    stretch, pairs = np.r_[0, np.cumsum(~usable)], []
    for count in np.unique(np.rint(2 ** np.arange(0, np.log2(len(stretch)), 0.5)).astype(int)):
        starts = np.flatnonzero(stretch[count:] == stretch[:-count])
        if count > 2 and len(starts) < count:
            break
        pairs.append((starts, starts + count))
    if times is None:
        yield from pairs
        return
    earlier, later = np.concatenate(pairs, axis=1)
    octaves = np.log2((times[later] - times[earlier]) * np.sqrt(2)).astype(int)
    for octave in np.flatnonzero(np.bincount(octaves) >= min(MIN_PAIRS, int(np.bincount(octaves).max()))):
        yield earlier[octaves == octave], later[octaves == octave]


def rough_structure(
    modes: Array, grid: Grid, usable: Array, velocity: Array, times: Array | None = None, pairs: int = PAIRS
) -> tuple[Array, Array]:
    """D(q, t) at lags that grow by √2, from about so many `pairs` of frames each. Uneven ones give their mean lag."""
    lags, columns = [], []
    for pair in _pairs_by_lag(usable, times):
        earlier, later = (frames[:: 1 + len(frames) // pairs] for frames in pair)
        apart = (later - earlier)[:1] if times is None else times[later] - times[earlier]
        lags.append(apart[0] if times is None else apart.mean())
        change = modes[later]
        if velocity.any():
            change *= turns(np.outer(apart, velocity[0] * grid.qx + velocity[1] * grid.qy))
        change -= modes[earlier]
        columns.append(grid.ring_mean(summed_power(change)) / len(change))
    return np.array(lags), np.stack(columns, axis=1)
