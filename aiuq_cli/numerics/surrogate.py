"""A polynomial or a spline that stands in for a costly log density, where the density is near enough to a Gaussian."""

import math
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dram import Density

# Each degree, and its largest error where the mass is. Sampling with no polynomial errs by as much as the last.
TOLERANCES = {4: 0.05, 6: 0.1}
POINTS_PER_TERM = 3
MAX_POINTS = 400
REACH = 6.0  # standard deviations, past which the density is taken to be zero
WIDER = 1.5  # times that reach, for a density that has not fallen enough there
MIN_FALL = 7.0  # of the log density, from its peak to the edge of that reach


def monomials(white: Array, degree: int) -> Array:
    """Every product of at most `degree` coordinates, shaped (point, term), for points in standard deviations."""
    factors = list(combinations_with_replacement(range(white.shape[1] + 1), degree))
    return np.c_[np.ones(len(white)), white / REACH][:, factors].prod(axis=2)


def _with_splines(white: Array, degree: int, knots: Array) -> Array:
    """The monomials, and the cube of the distance from each knot. Those follow the kink that a bound makes."""
    return np.c_[monomials(white, degree), (np.linalg.norm(white[:, None] - knots, axis=2) / REACH) ** 3]


def _regress(design: Array, values: Array) -> tuple[Array, float]:
    """Weighted least squares: the coefficients, and the rms leave-one-out error. Low densities have little weight."""
    weights = 1 / (1 + ((values.max() - values) / 3) ** 2)
    inverse = np.linalg.pinv(design * weights[:, None])
    coefficients, leverage = inverse @ (weights * values), weights * np.einsum("pt,tp->p", design, inverse)
    return coefficients, float(np.sqrt(np.mean((weights * (design @ coefficients - values) / (1 - leverage)) ** 2)))


def polynomial_surrogate(
    density: Density, centre: Array, covariance: Array, bounds: Array, rng: np.random.Generator
) -> Density | None:
    """Fit the log density within a few standard deviations of the centre, and within `bounds` (lower, upper).

    Return None if no polynomial fits well enough, or if the density is not negligible at the edge of that region.
    """
    root, count = np.linalg.cholesky(covariance), len(centre)

    def inside(x: Array) -> Array:
        return ((bounds[0] <= x) & (x <= bounds[1])).all(axis=1)

    def surrogate(x: Array) -> Array:
        white = np.linalg.solve(root, (x - centre).T).T
        within = inside(x) & (np.linalg.norm(white, axis=1) < reach)
        return np.where(within, basis(white) @ coefficients, -np.inf)[:, None]

    def drawn(wanted: int) -> Array:
        points = rng.normal(size=(20 * MAX_POINTS, count))
        points *= reach * rng.random((len(points), 1)) / np.linalg.norm(points, axis=1, keepdims=True)
        return points[inside(centre + points @ root.T)][:wanted]

    reach, places, values = REACH, np.zeros((0, count)), np.zeros(0)
    for degree, tolerance in TOLERANCES.items():
        wanted = POINTS_PER_TERM * math.comb(count + degree, degree) + 10
        if wanted > MAX_POINTS or len(places := np.vstack([places, drawn(wanted - len(places))])) < wanted:
            break
        values = np.r_[values, density(centre + places[len(values) :] @ root.T)[:, 0]]
        if not np.isfinite(values).all():
            break
        if (values[np.linalg.norm(places, axis=1) > 0.85 * reach] > values.max() - MIN_FALL).any():
            reach *= WIDER
            continue
        spare = math.comb(count + degree, degree) - math.comb(count + (least := min(TOLERANCES)), least)
        bases = partial(monomials, degree=degree), partial(_with_splines, degree=least, knots=places[:spare])
        fits = ((*_regress(basis(places), values), basis) for basis in bases[: 1 + bool(spare)])
        coefficients, error, basis = min(fits, key=lambda fit: fit[1])
        if error < tolerance:
            return surrogate
    return None
