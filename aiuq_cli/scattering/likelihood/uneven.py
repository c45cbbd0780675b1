"""Frames at uneven times, whose covariance c(|tᵢ − tⱼ|) is not Toeplitz. Times are in shortest steps.

A block is a few frames, and its matrix is dense. As in segments.py, a long run is cut into short segments, and the
long lags come back through a coarser run, here of every fourth frame:

    p(fine) ≈ p(coarse) × Π over segments p(fine segment) / p(coarse frames of that segment).

Each block has the exact covariance of its own times, so the scores are unbiased whatever the schedule.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.cubic import cubic_weights
from aiuq_cli.numerics.dense import DenseGaussian
from aiuq_cli.scattering.likelihood.segments import MAX_GRAM
from aiuq_cli.scattering.modes.power import turns
from aiuq_cli.support.frozen import Frozen

THINNING = 4
SHORTENING = 4  # a dense block costs n³, so its segment is this many times shorter than a Toeplitz one
LAG_SPACING = 0.07  # in log t, of the lags at which c is evaluated; a cubic through them is good to about 1e-6
CHUNK_VALUES = 2**19  # of the matrices that are held at once, so that they stay in the processor's cache


def _blocks(frames: Array, segment: int, differenced: bool) -> Iterator[tuple[int, Array]]:
    """The sign and the frames of each block that stands for one run. Segments of differences share their ends."""
    starts = range(0, len(frames) - differenced, segment)
    for start in starts:
        yield 1, frames[start : start + segment + differenced]
    if len(starts) > 1:
        for start in starts:
            if len(coarse := frames[start : start + segment + differenced : THINNING]) > differenced:
                yield -1, coarse
        yield from _blocks(frames[::THINNING], segment, differenced)


def _apart(times: Array) -> Array:
    return np.abs(times[..., :, None] - times[..., None, :])


def _interpolation(lags: Array, wanted: Array) -> tuple[Array, Array]:
    """For each wanted lag, the places of four evaluated ones and their weights in a cubic of log t.

    Lag 0 comes first among `lags` and stands alone, since noise and the cusp of f lie there.
    """
    places, weights = cubic_weights(np.log(lags[1:]), np.log(wanted.clip(lags[1])))
    return np.where(wanted > 0, places + 1, np.arange(4)[:, None]), np.where(wanted > 0, weights, np.eye(4, 1))


class UnevenSegments(Frozen):
    """Blocks of one length and sign. A value is a frame, or its difference from the block's frame before it."""

    sign: int
    members: Array  # (block, frame)
    times: Array  # of the members
    grams: Array  # float32 (ring, block, n, n)
    turns: Array | None  # (ring, block, 1 + n, 1 + n): the mean of cos(q·v (sᵢ − sⱼ)) for the steps s = 0, s₁, …

    @property
    def differenced(self) -> bool:
        return self.grams.shape[-1] < self.members.shape[1]

    @property
    def frames(self) -> Array:
        """The last frame on which each value depends, shaped (block, n)."""
        return self.members[:, int(self.differenced) :]

    def __getitem__(self, rings: slice) -> UnevenSegments:
        return replace(self, grams=self.grams[rings], turns=None if self.turns is None else self.turns[rings])

    def add(self, ring: int, modes: Array, turn: Array, weight: float) -> None:
        """Fill in one ring, from its modes shaped (frame, mode) and the phase by which drift turns each in a step.

        Differencing comes before the turn of phase, so a static image cancels exactly whatever the drift.
        """
        values, first = modes[self.members], int(self.differenced)
        values = np.diff(values, axis=1) if self.differenced else values
        if turn.any():
            values = values * turns((self.times - self.times[:, :1])[:, first:, None] * turn)
        parts = values.view(values.real.dtype).astype(float)
        self.grams[ring] = weight * (parts @ parts.mT)
        if self.turns is not None:
            waves = np.exp(1j * np.diff(self.times, prepend=self.times[:, :1])[..., None] * turn).view(float)
            self.turns[ring] = waves @ waves.mT / len(turn)

    def _of_values(self, frames: Array, blocks: slice) -> Array:
        """From the covariance of the frames to that of the values, along the last two axes."""
        if not self.differenced:
            return frames
        if self.turns is None:
            return np.diff(np.diff(frames, axis=-1), axis=-2)
        turned = self.turns[:, blocks]
        one_earlier = turned[..., 1:, :1] * frames[..., :-1, 1:]
        return frames[..., 1:, 1:] - one_earlier - one_earlier.mT + turned[..., 1:, 1:] * frames[..., :-1, :-1]

    def gaussians(self, curves: Array, lags: Array, series: Array) -> Iterator[tuple[slice, DenseGaussian, Array]]:
        """A few blocks at a time: which, their Gaussian shaped (ring, block), and the directions of its covariance.

        `curves` holds c at these `lags` and then its derivatives, shaped (1 + direction, ring, lag).
        """
        size, rows = self.members.shape[1], curves.reshape(-1, curves.shape[-1])
        count = max(1, CHUNK_VALUES // (len(rows) * size**2))
        for blocks in (slice(start, start + count) for start in range(0, len(self.members), count)):
            places, weights = _interpolation(lags, _apart(self.times[blocks]).ravel())
            used, places = np.unique(places, return_inverse=True)
            basis = np.zeros((len(used), places.shape[1]))
            basis[places, np.arange(places.shape[1])] = weights
            matrices = self._of_values((rows[:, used] @ basis).reshape(*curves.shape[:2], -1, size, size), blocks)
            yield blocks, DenseGaussian(matrices[0], self.grams[:, blocks], series[:, None]), matrices[1:]


def empty_segments(
    runs: Sequence[range], times: Array, segment: int, differenced: bool, rings: int, drifts: bool
) -> tuple[UnevenSegments, ...]:
    """The blocks of these runs of frames, with Grams that are still zero."""
    length = max(2, min(segment // SHORTENING, MAX_GRAM) // THINNING) * THINNING
    plan: dict[tuple[int, int], list[Array]] = defaultdict(list)
    for run in runs:
        for sign, members in _blocks(np.array(run), length, differenced):
            plan[sign, len(members)].append(members)

    def zeros(blocks: int, size: int, dtype: type) -> Array:
        return np.zeros((rings, blocks, size, size), dtype)

    return tuple(
        UnevenSegments(
            sign,
            np.array(blocks),
            times[blocks],
            zeros(len(blocks), size - differenced, np.float32),
            zeros(len(blocks), size, float) if drifts and differenced else None,
        )
        for (sign, size), blocks in plan.items()
    )


def evaluated_lags(segments: Sequence[UnevenSegments]) -> Array:
    """Zero, and every lag that the blocks hold or a grid in log t, whichever is less. The last is a spare one."""
    held = np.unique(np.concatenate([_apart(part.times).round(6).ravel() for part in segments]))[1:]
    grid = np.geomspace(held[0], held[-1], 4 + int(np.log(held[-1] / held[0]) / LAG_SPACING))
    apart = len(held) >= 4 and (np.diff(np.log(held)) > 1e-3).all()  # or a cubic through them would lose digits
    lags = held if apart and len(held) <= len(grid) else grid
    return np.r_[0, lags, 2 * lags[-1]]
