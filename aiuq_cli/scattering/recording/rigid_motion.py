"""One image that shifts as a whole in front of a still one: mode(t) = dirt + pattern × exp(−i q·path(t)).

The changes give the product of the pattern and the path, and the mean image gives the pattern's size. Errors are read
from distortions of the pattern that lie where it does and are as large, but that no shift or size can make.
"""

from copy import replace
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import power_of, reciprocal, summed_power, turns, weighted_power
from aiuq_cli.support.frozen import Frozen

ROUNDS = 12
FAINT = 0.02  # of the strongest ring's power; fainter rings show the cut edge of the frame, and noise
CHANCE = 3.0  # standard errors
SETTLED = 1e-5  # of the path's variance: a change that needs no further round


class RigidMotion(Frozen):
    modes: Array  # (frame, mode)
    grid: Grid
    path: Array  # (frame, x and y)

    @cached_property
    def _q(self) -> Array:
        return np.array([self.grid.qx, self.grid.qy], np.float32)

    @cached_property
    def _turn(self) -> Array:
        return turns(-self.path @ self._q)

    @cached_property
    def _mean(self) -> Array:
        return self.modes.mean(axis=0, dtype=complex)

    @cached_property
    def pattern(self) -> Array:
        """The one that best explains the changes along this path."""
        turn = self._turn - self._turn.mean(axis=0)
        products = np.einsum("tm,tm->m", turn.conj(), self.modes - self._mean.astype(np.complex64))
        return products * reciprocal(summed_power(turn))

    @cached_property
    def _left(self) -> Array:
        """The changes that this leaves, as seen from the particle."""
        left = self.modes - self.pattern.astype(np.complex64) * self._turn
        left -= left.mean(axis=0)
        return np.multiply(left, self._turn.conj(), out=left)

    def _sizes(self, shapes: Array, values: Array, ring_weights: Array) -> Array:
        """By least squares, of these shapes times the pattern in each row of the values."""
        shapes = shapes * self.pattern
        weighted = shapes.conj() * self.grid.per_mode(ring_weights)
        return (values @ (np.linalg.pinv((weighted @ shapes.T).real) @ weighted).T.astype(values.dtype)).real

    def _in_changes(self, shapes: Array) -> Array:
        return self._sizes(shapes, self._left, reciprocal(self.grid.ring_mean(summed_power(self._left))))

    def _in_mean(self, shapes: Array) -> Array:
        """Beyond the pattern itself. Every mode counts alike, so uneven light, which lies at low q, counts little."""
        seen = self._turn.mean(axis=0)
        power = self.grid.ring_mean(power_of(self.pattern))
        weights = power / (power + FAINT * power.max()) ** 2
        return self._sizes(shapes * seen, self._mean - self.pattern * seen, weights)

    def _harmonics(self, order: int) -> Array:
        angle = order * self.grid.direction
        return 1j**order * np.array([np.cos(angle), np.sin(angle)])

    def refined(self) -> RigidMotion:
        """By Gauss–Newton steps, since first order shortens a shift that is near the particle's width."""
        found = self
        for _ in range(ROUNDS):
            path = found.path + found._in_changes(-1j * self._q)
            path = (path - path.mean(axis=0)) / (1 + found._in_mean(np.ones((1, len(self._mean)))))
            change, found = np.var(path - found.path), replace(self, path=path)
            if change < SETTLED * path.var():
                break
        return found

    @property
    def path_error(self) -> float:
        """The variance of each position along each axis. It comes from steps, in which a slow distortion cancels."""
        return float(np.diff(self._in_changes(self._harmonics(2) * np.sqrt(self.grid.q2)), axis=0).var() / 2)

    def _understated(self) -> float:
        """The log of the factor by which the path is surely longer than the mean image makes it.

        A still bead right behind the moving one looks like a part of it. But changes of second order in the shift also
        give its size. A codec or the frame's edge takes from those, so they count only if they give more.
        """
        weights = self.grid.per_mode(reciprocal(self.grid.ring_mean(summed_power(self._left))))
        trials = replace(self, path=0.9 * self.path), self, replace(self, path=1.1 * self.path)
        less, same, more = (weighted_power(one._left, weights).astype(float) for one in trials)
        pulls, curvature = (less - more) / 0.2, (less + more - 2 * same).sum() / 0.1**2
        sure = pulls.sum() - CHANCE * pulls.std() * np.sqrt(len(pulls))
        return float(np.log1p(sure / curvature)) if min(sure, curvature) > 0 else 0.0

    @property
    def size_error(self) -> float:
        """The relative error of the path's size."""
        sizes = [self._in_mean(np.sqrt(2) * self._harmonics(order)) for order in (1, 2)]
        return float(np.sqrt(np.mean(np.square(sizes)) + self._understated() ** 2))
