"""What stays with the camera while the sample shakes: dirt on the optics, and the pattern of the pixels.

Modes are shaped (frame, mode). Seen from the sample, such an image C is turned by exp(i q·path) in each frame.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.cosines import cosine_transform
from aiuq_cli.scattering.modes.power import mean_over, power_of, reciprocal, turns

GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
REWEIGHTINGS = 8
SETTLED = 0.02  # a relative change of the spectrum that needs no further round
SPECTRUM_MODES = 128  # of a ring, from which its spectrum in time is found
TOGETHER = 128  # modes in one transform; more leave the processor's cache


class StaticImage(NamedTuple):
    values: Array  # C and then L along x and y, shaped (mode, 3)
    covariance: Array  # of each mode's values

    def drawn(self) -> Array:
        """Values that err as their covariance says, in phases that are evenly spread with no random generator."""
        phases = turns(np.arange(self.values.size).reshape(3, -1, 1) ** 2 * GOLDEN_ANGLE % (2 * np.pi))
        values, rest = self.values, self.covariance
        for place, phase in enumerate(phases):  # Cholesky's steps, where rounding may leave a variance below zero
            column = rest[..., place] * np.sqrt(reciprocal(rest[:, place, place, None].real))
            values, rest = values + column * phase, rest - column[:, :, None] * column[:, None].conj()
        return values


@lru_cache(maxsize=4)
def _bands(frequencies: int) -> Array:
    """Membership, shaped (band, frequency), in bands that widen with the frequency."""
    starts = np.unique(np.geomspace(1, frequencies, 3 * frequencies.bit_length()).astype(int)) - 1
    return np.repeat(np.eye(len(starts), dtype=np.float32), np.diff(starts, append=frequencies), axis=1)


def _cosines(values: Array, steps: Array) -> Array:
    """Of the series that these steps make if they are joined."""
    if steps[-1] - steps[0] < len(steps):
        return cosine_transform(values[steps[0] : steps[-1] + 2])
    return cosine_transform(np.pad(values[steps + 1] - values[steps], ((1, 0), (0, 0))).cumsum(axis=0))


def _grams(seen: Array, turn: Array, leaks: Array, weights: Array) -> Array:
    """The products (sum, mode, 4, 4) of seen, turn and the two leaks, for `weights` shaped (sum, frequency)."""

    def summed(weights: Array, values: Array) -> Array:
        sums = weights.reshape(-1, len(values)) @ values.view(values.real.dtype)
        return sums.view(values.dtype).reshape(*weights.shape[:-1], -1)

    grams, by_leak = np.empty((len(weights), seen.shape[1], 4, 4), complex), weights * leaks.T[:, None]
    for place, values in enumerate((seen, turn)):
        squares = weights @ np.square(values.view(values.real.dtype))
        grams[..., place, place] = squares[:, ::2] + squares[:, 1::2]
        grams[..., 2:, place] = summed(by_leak, values).transpose(1, 2, 0)
    products = turn.conj()
    products *= seen
    grams[..., 1, 0] = summed(weights, products)
    grams[..., 0, 1], grams[..., :2, 2:] = grams[..., 1, 0].conj(), grams[..., 2:, :2].conj().mT
    grams[..., 2:, 2:] = (by_leak @ leaks).transpose(1, 0, 2)[:, None]
    return grams


def static_image(seen: Array, turn: Array, leaks: Array, mean: Array, steps: Array) -> StaticImage:
    """C and L in seen = C turn + L · leaks + the sample, by least squares weighted with one ring's spectrum in time.

    Where the path is too short to tell, C is taken to be half of the `mean` image, give or take all of it. A moved
    sample also changes under the window's slopes, by `leaks` (frame, x and y) times about its own size.
    """
    bands, half, few = _bands(len(steps)), mean / 2, slice(None, None, 1 + (len(mean) - 1) // SPECTRUM_MODES)
    sample_seen, sample_turn = np.ascontiguousarray(seen[:, few]), np.ascontiguousarray(turn[:, few])
    level, turned, counts = mean_over(sample_seen, steps), mean_over(sample_turn, steps), bands.sum(axis=1)
    leaks = _cosines(leaks + 0j, steps).real

    def grams_of(seen: Array, turn: Array, half: Array, weights: Array) -> Array:
        rest = turn * -half
        rest += seen
        return _grams(_cosines(rest, steps), _cosines(turn, steps), leaks, weights)

    def solved(total: Array) -> tuple[Array, Array]:
        covariance = np.linalg.inv(total[:, 1:, 1:] + np.diag([1 / whole, 1 / sample, 1 / sample]))
        return np.matvec(covariance, total[:, 1:, 0]), covariance

    grams = grams_of(sample_seen, sample_turn, half[few], bands)
    spectrum, whole = grams[..., 0, 0].real.mean(axis=1) / counts + 1e-30, float(power_of(mean).mean()) + 1e-30
    flat, misfit = grams.reshape(len(grams), -1).view(float), np.zeros((len(level), 4), complex)
    misfit[:, 0], outer = 1, np.zeros((2, *grams.shape[1:]), complex)
    for _ in range(REWEIGHTINGS):
        sample = float(power_of(level - (half[few] - misfit[:, 1]) * turned).mean()) + 1e-30
        fitted, covariance = solved((1 / spectrum @ flat).view(complex).reshape(-1, 4, 4))
        misfit[:, 1:] = -fitted
        outer[0], outer[1, :, 1:, 1:] = misfit[:, :, None] * misfit.conj()[:, None], covariance
        left, spent = outer.reshape(2, -1).view(float) @ flat.T
        before, spectrum = spectrum, left.clip(1e-30) / (counts * len(level) - spent / spectrum).clip(1e-3 * len(level))
        if np.abs(spectrum / before - 1).max() < SETTLED:
            break
    if len(level) < len(mean):
        weights = (spectrum.min() / spectrum @ bands).astype(np.float32)[None]
        pieces = (slice(start, start + TOGETHER) for start in range(0, len(mean), TOGETHER))
        totals = np.hstack([grams_of(seen[:, some], turn[:, some], half[some], weights) for some in pieces])
        fitted, covariance = solved(totals[0] / spectrum.min())
    return StaticImage(fitted + np.outer(half, (1, 0, 0)), covariance)
