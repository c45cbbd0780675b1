"""The average of f over the exposure, by quadrature."""

from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array

EVERY_LAG = 48  # up to here, f is never interpolated
LAG_SPACING = 0.04  # of the later ones at which it is evaluated, as a share of the lag


@dataclass(frozen=True)
class Shutter:
    """Quadrature over the time between two exposures, which is the lag plus a triangular offset.

    The first lags need many nodes because the MSD has a cusp at zero. Two are enough for the rest, and
    where f is smooth, most long lags are interpolated.
    """

    lag: Array  # of each node; never quite 0, where t ** alpha has no derivative
    offset: Array  # in exposures
    near_weights: Array  # (node, lag) for the first lags
    neighbours: Array  # (4, lag): for each later lag, the places of the nearest that are evaluated
    far_weights: Array  # and their weights, by Lagrange's formula

    @classmethod
    def make(cls, lags: int, smooth: bool = False, near: int = 3, order: int = 6) -> Shutter:
        roots, weights = np.polynomial.legendre.leggauss(order)
        u = (roots + 1) / 2
        share = weights * u * (1 - u**2)  # the offset is u², which smooths the cusp
        mirrored = np.r_[u**2, -(u**2)], np.r_[share, share]
        away = np.r_[1 - u**2, u**2 - 1], np.tile(weights * u**3, 2)  # a full exposure puts the cusp at −1
        rules = [mirrored] + [away] * (near - 1)
        wanted, far = np.arange(near, max(lags, near)), np.arange(near, max(lags, near + 4))
        if smooth and lags > EVERY_LAG:
            spaced = np.geomspace(EVERY_LAG, lags, 2 + int(np.log(lags / EVERY_LAG) / LAG_SPACING))
            far = np.union1d(far[far < EVERY_LAG], spaced.round().astype(int))
        lag = np.r_[np.repeat(np.arange(near), 2 * order), far, far]
        offset = np.r_[*(rule[0] for rule in rules), np.repeat([6**-0.5, -(6**-0.5)], len(far))]
        near_weights = np.repeat(np.eye(near), 2 * order, axis=0) * np.r_[*(rule[1] for rule in rules)][:, None]
        neighbours = np.clip(np.searchsorted(far, wanted) - 2, 0, len(far) - 4) + np.arange(4)[:, None]
        nodes, others = far[neighbours], [np.roll(far[neighbours], shift, axis=0) for shift in (1, 2, 3)]
        far_weights = np.prod([(wanted - other) / (nodes - other) for other in others], axis=0)
        offset = np.where(lag == 0, np.abs(offset), offset)
        return cls(lag + 1e-120, offset, near_weights, neighbours, far_weights)

    def average(self, values: Array) -> Array:
        """From values at the nodes to their mean at each whole lag, along the last axis."""
        near = len(self.near_weights)
        early, late = np.split(values[..., near:], 2, axis=-1)
        far = np.einsum("...nt,nt->...t", ((early + late) / 2).take(self.neighbours, axis=-1), self.far_weights)
        return np.concatenate([values[..., :near] @ self.near_weights, far], axis=-1)
