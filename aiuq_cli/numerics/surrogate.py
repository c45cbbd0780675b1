"""A polynomial that stands in for a costly log density, where the density is near enough to a Gaussian."""

import math
from itertools import combinations_with_replacement

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dram import Density

DEGREES = (4, 6)
POINTS_PER_TERM = 3
MAX_POINTS = 400
REACH = 6.0  # standard deviations, past which the density is taken to be zero
TOLERANCE = 0.05  # of the log density, where the mass is
MIN_FALL = 7.0  # of the log density, from its peak to the edge of that reach


def monomials(white: Array, degree: int) -> Array:
    """Every product of at most `degree` coordinates, shaped (point, term), for points in standard deviations."""
    factors = list(combinations_with_replacement(range(white.shape[1] + 1), degree))
    return np.c_[np.ones(len(white)), white / REACH][:, factors].prod(axis=2)


def _regress(design: Array, values: Array) -> tuple[Array, float]:
    """Weighted least squares: the coefficients, and the rms leave-one-out error. Low densities have little weight."""
    weights = 1 / (1 + ((values.max() - values) / 3) ** 2)
    inverse = np.linalg.pinv(design * weights[:, None])
    coefficients, leverage = inverse @ (weights * values), weights * np.einsum("pt,tp->p", design, inverse)
    return coefficients, float(np.sqrt(np.mean((weights * (design @ coefficients - values) / (1 - leverage)) ** 2)))


def polynomial_surrogate(
    density: Density, centre: Array, covariance: Array, bounds: Array, rng: np.random.Generator
) -> Density | None:
    """Fit the log density within REACH standard deviations of the centre, and within `bounds` (lower, upper).

    Return None if no polynomial fits to TOLERANCE, or if the density is not negligible at the edge of that region.
    """
    root, count = np.linalg.cholesky(covariance), len(centre)

    def inside(x: Array) -> Array:
        return ((bounds[0] <= x) & (x <= bounds[1])).all(axis=1)

    def surrogate(x: Array) -> Array:
        white = np.linalg.solve(root, (x - centre).T).T
        within = inside(x) & (np.linalg.norm(white, axis=1) < REACH)
        return np.where(within, monomials(white, degree) @ coefficients, -np.inf)[:, None]

    places = rng.normal(size=(20 * MAX_POINTS, count))
    places *= REACH * rng.random((len(places), 1)) / np.linalg.norm(places, axis=1, keepdims=True)
    places, values = places[inside(centre + places @ root.T)][:MAX_POINTS], np.zeros(0)
    for degree in DEGREES:
        if (wanted := POINTS_PER_TERM * math.comb(count + degree, degree) + 10) > len(places):
            break
        values = np.r_[values, density(centre + places[len(values) : wanted] @ root.T)[:, 0]]
        outer = np.linalg.norm(places[:wanted], axis=1) > 0.85 * REACH
        if not np.isfinite(values).all() or (values[outer] > values.max() - MIN_FALL).any():
            break
        coefficients, error = _regress(monomials(places[:wanted], degree), values)
        if error < TOLERANCE:
            return surrogate
    return None
