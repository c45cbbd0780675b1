"""A polynomial that stands in for a costly log density, where the density is near enough to a Gaussian."""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dram import Density

DEGREE = 4
MAX_DIMENSIONS = 5
POINTS_PER_TERM = 4
REACH = 6.0  # standard deviations, past which the density is taken to be zero
TOLERANCE = 0.05  # of the log density, where the mass is
FAINT = 7.0  # the least fall of the log density at the edge of that reach


def polynomial_surrogate(
    density: Density, centre: Array, covariance: Array, bounds: Array, rng: np.random.Generator
) -> Density | None:
    """None if the polynomial misses the density at points that it was not fitted to, or cuts off a tail."""
    if (count := len(centre)) > MAX_DIMENSIONS:
        return None
    root, powers = np.linalg.cholesky(covariance), list(combinations_with_replacement(range(count + 1), DEGREE))

    def terms(x: Array) -> tuple[Array, Array]:
        """The monomials, and each point's distance from the centre, which is infinite outside the bounds."""
        white = np.linalg.solve(root, (x - centre).T).T
        inside = ((bounds[0] <= x) & (x <= bounds[1])).all(axis=1)
        monomials = np.c_[np.ones(len(x)), white][:, powers].prod(axis=2)
        return monomials, np.where(inside, np.linalg.norm(white, axis=1), np.inf)

    wanted = POINTS_PER_TERM * len(powers) + 10
    directions = rng.normal(size=(20 * wanted, count))
    directions *= REACH * rng.random((len(directions), 1)) / np.linalg.norm(directions, axis=1, keepdims=True)
    points = centre + directions @ root.T
    points = points[np.isfinite(terms(points)[1])][:wanted]
    values, (design, distance) = density(points)[:, 0], terms(points)
    if len(points) < wanted or not np.isfinite(values).all():
        return None
    fall = values.max() - values
    weights = 1 / (1 + (fall / 3) ** 2)
    inverse = np.linalg.pinv(design * weights[:, None])
    coefficients, leverage = inverse @ (weights * values), weights * np.einsum("pt,tp->p", design, inverse)
    missed = weights * (design @ coefficients - values) / (1 - leverage)  # as if each point were left out in turn
    if np.sqrt(np.mean(missed**2)) > TOLERANCE or (fall[distance > 0.85 * REACH] < FAINT).any():
        return None

    def surrogate(x: Array) -> Array:
        design, distance = terms(x)
        return np.where(distance < REACH, design @ coefficients, -np.inf)[:, None]

    return surrogate
