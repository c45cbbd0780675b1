"""A stage that shakes while the shutter is open smears the whole frame, and each frame in another way.

Every mode is multiplied by the mean of exp(−i q·r) over the path r within the exposure. Its logarithm is a series in q:
the path's mean shifts the frame, its covariance S gives −qᵀSq / 2, and its skew gives a phase that is cubic in q. Only
their change from frame to frame passes for motion. A quick shaking hides them from the path, so the modes must tell.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import change_power, mean_over, power_of, reciprocal, turns
from aiuq_cli.support.frozen import Frozen

MAX_EXPONENT = 1.0  # a mode that would need more is mostly noise in the frames that smear most
MEMORY = 8  # frames; a slower shaking is too even within one exposure to have a skew


def _powers(q: Array, *degrees: int) -> Array:
    """The products of qx and qy that have these degrees, shaped (product, mode)."""
    return np.array([q[0] ** (degree - k) * q[1] ** k for degree in degrees for k in range(degree + 1)], np.float32)


class Smear(Frozen):
    """What undoes it in each frame, as coefficients shaped (frame, product)."""

    loss: Array  # of degree two
    phase: Array  # of degrees one and three, since the path has taken up a part of the skew

    def __add__(self, other: Smear) -> Smear:
        return Smear(self.loss + other.loss, self.phase + other.phase)

    def gain(self, q: Array) -> Array:
        """Shaped (frame, mode). It keeps the mean power of the noise."""
        gain = np.exp((self.loss @ _powers(q, 2)).clip(-MAX_EXPONENT, MAX_EXPONENT))
        return gain / np.sqrt(np.square(gain).mean(axis=0))

    def undoing(self, q: Array) -> Array:
        return self.gain(q) * turns(self.phase @ _powers(q, 1, 3))


def _fitted(changes: Array, slopes: Array, weights: Array) -> tuple[Array, Array]:
    """By least squares, the coefficients of `slopes` in each row of `changes`, and their covariance."""
    weighted = slopes * weights
    covariance = np.linalg.pinv(weighted @ slopes.T)
    return changes @ (covariance @ weighted).T.astype(np.float32), covariance


def _over_chance(steps: Array, covariance: Array) -> float:
    return float(np.vecdot(steps @ np.linalg.pinv(covariance), steps).mean() / len(covariance))


def _quick_part(changes: Array, steps: Array, frames: int) -> Array:
    """Of the series that has these `changes` in the usable `steps`. What chance adds to it would wander."""
    series = np.zeros((frames, changes.shape[1]), np.float32)
    series[steps + 1] = changes
    padded = np.pad(series := series.cumsum(axis=0), ((MEMORY, MEMORY), (0, 0)), "reflect")
    kernel = np.hanning(2 * MEMORY + 1).astype(np.float32) / MEMORY
    return series - np.lib.stride_tricks.sliding_window_view(padded, len(kernel), 0) @ kernel


def smear_left(seen: Array, grid: Grid, steps: Array, noise: Array | float) -> tuple[Smear, float]:
    """In modes that follow the sample and whose noise has this power, and the variance of its steps over chance.

    A change of every mode alike, as when a particle enters the frame, is no smear. Nor is a shift.
    """
    shown, q, signal = np.union1d(steps, steps + 1), np.array([grid.qx, grid.qy]), power_of(seen)
    step_power = grid.per_mode(grid.ring_mean(mean_over(change_power(seen), steps)))
    weights = reciprocal(2.0 * mean_over(signal, shown) * step_power)  # over the variance of a step of the power
    signal -= noise
    level = mean_over(signal, shown)
    loss = np.zeros((len(seen), 4), np.float32)
    loss[shown], of_loss = _fitted(signal[shown] - level, _powers(q, 2, 0) * -2 * level.clip(0), weights)

    products = seen[steps + 1] * seen[steps].conj()
    turned, of_phase = _fitted(products.imag, _powers(q, 1, 3) * -products.real.mean(axis=0).clip(0), 4 * weights)
    skew, of_skew = turned[:, 2:], of_phase[2:, 2:]
    phase = _quick_part(skew @ np.linalg.pinv(of_skew) @ of_phase[2:], steps, len(seen))
    evidence = max(_over_chance(np.diff(loss, axis=0)[steps, :3], of_loss[:3, :3]), _over_chance(skew, of_skew))
    return Smear(loss[:, :3], phase), evidence
