"""The average of f over the exposure, by quadrature."""

from functools import lru_cache

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.cubic import cubic_weights
from aiuq_cli.support.frozen import Frozen

NEAR, ORDER = 3, 6  # below this lag, each side of the offset has this many nodes
EVERY_LAG = 48  # up to here, f is never interpolated
LAG_SPACING = 0.04  # of the later ones at which it is evaluated, as a share of the lag


def _interpolation(nodes: Array, wanted: Array) -> tuple[slice, Array]:
    """The run of nodes on which the wanted lags depend, and the weights (node, lag) of Lagrange's formula."""
    places, weights = cubic_weights(nodes, wanted)
    matrix = np.zeros((np.ptp(places) + 1, len(wanted)))
    matrix[places - places.min(), np.arange(len(wanted))] = weights
    return slice(places.min(), places.max() + 1), matrix


class Shutter(Frozen):
    """Quadrature over the time between two exposures, which is the lag plus a triangular offset.

    The first lags need many nodes because the MSD has a cusp at zero. Two are enough for the rest, and
    where f is smooth, most long lags are interpolated.
    """

    lag: Array  # of each node; never quite 0, where t ** alpha has no derivative
    offset: Array  # in exposures
    near_weights: Array  # (node, lag) for the first lags
    exact: int  # how many of the later lags are nodes, one after the other
    interpolations: tuple[tuple[slice, Array], ...]  # for each octave after those: its nodes, and weights (node, lag)

    @classmethod
    def _of(cls, near: Array, far: Array, exact: int, *interpolations: tuple[slice, Array]) -> Shutter:
        """`near` and `far` are the lags that are evaluated. The first is 0, and the others are at least 1."""
        roots, weights = np.polynomial.legendre.leggauss(ORDER)
        u = (roots + 1) / 2
        share = weights * u * (1 - u**2)  # the offset is u², which smooths the cusp
        mirrored = np.r_[u**2, u**2], np.r_[share, share]
        away = np.r_[1 - u**2, u**2 - 1], np.tile(weights * u**3, 2)  # a full exposure puts the cusp at −1
        offsets, shares = np.concatenate([mirrored] + [away] * (len(near) - 1), axis=1)
        lag = np.r_[np.repeat(near, 2 * ORDER), far, far]
        offset = np.r_[offsets, np.repeat([6**-0.5, -(6**-0.5)], len(far))]
        near_weights = np.repeat(np.eye(len(near)), 2 * ORDER, axis=0) * shares[:, None]
        return cls(lag + 1e-120, offset, near_weights, exact, interpolations)

    @classmethod
    @lru_cache(maxsize=8)
    def make(cls, lags: int, smooth: bool = False) -> Shutter:
        """For the lags 0, 1, 2, …, of which there are `lags`."""
        if not smooth or lags <= EVERY_LAG:
            return cls._of(np.arange(NEAR), far := np.arange(NEAR, lags), len(far))
        spaced = np.geomspace(EVERY_LAG, lags, 2 + int(np.log(lags / EVERY_LAG) / LAG_SPACING))
        far = np.array(sorted({*range(NEAR, EVERY_LAG), *map(round, spaced.tolist())}))
        octaves = (np.arange(EVERY_LAG << k, min(2 * EVERY_LAG << k, lags)) for k in range(lags.bit_length()))
        interpolations = (_interpolation(far, wanted) for wanted in octaves if len(wanted))
        return cls._of(np.arange(NEAR), far, EVERY_LAG - NEAR, *interpolations)

    @classmethod
    def at(cls, lags: Array) -> Shutter:
        """For any rising lags from 0, each of which is evaluated."""
        far = lags[lags >= NEAR]
        return cls._of(lags[lags < NEAR], far, len(far))

    def average(self, values: Array) -> Array:
        """From values at the nodes to their mean at each lag, along the last axis."""
        near, middle = len(self.near_weights), (len(self.near_weights) + len(self.lag)) // 2
        far = (values[..., near:middle] + values[..., middle:]) / 2
        octaves = (far[..., nodes] @ weights for nodes, weights in self.interpolations)
        return np.concatenate([values[..., :near] @ self.near_weights, far[..., : self.exact], *octaves], axis=-1)
