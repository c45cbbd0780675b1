"""A polynomial in the parameters, in place of a costly model within the small region that a posterior covers.

One run of an ODE solver takes hundreds of parameter sets at little more than the cost of one, but a Markov chain needs
its sets one after another. So the model is run once on many sets, and the chain runs on a polynomial through them.
Whoever uses the polynomial checks its error, and goes back to the model if that is not negligible.
"""

import math

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.surrogate import monomials
from aiuq_cli.regression.study import Response, in_batches, spread_over
from aiuq_cli.support.frozen import Frozen

RUNS = 512  # of the model, for one polynomial
MAX_DEGREE = 6
BAND_TOLERANCE = 0.01  # in posterior standard deviations: a third of the Monte Carlo error of 1,000 effective samples


def _whitening(points: Array) -> Array:
    """The matrix that gives the centred points a unit covariance."""
    sizes = points.std(axis=0) + 1e-300
    _, spreads, axes = np.linalg.svd((points - points.mean(axis=0)) / sizes, full_matrices=False)
    return axes.T / spreads.clip(1e-12) / sizes[:, None] * np.sqrt(len(points))


class Polynomial(Frozen):
    """Maps points shaped (set, parameter) to values shaped (set, value)."""

    centre: Array
    whitening: Array
    degree: int
    coefficients: Array  # (term, value)
    errors: Array  # (set, value): at each fitted point, when that point is left out of the fit

    @classmethod
    def through(cls, points: Array, values: Array) -> Polynomial:
        """By least squares, with the highest degree that leaves two points for each term."""
        (count, parameters), centre, whitening = points.shape, points.mean(axis=0), _whitening(points)
        degree = max((d for d in range(MAX_DEGREE + 1) if 2 * math.comb(parameters + d, d) <= count), default=0)
        design = monomials((points - centre) @ whitening, degree)
        inverse = np.linalg.pinv(design)
        coefficients, leverage = inverse @ values, np.einsum("pt,tp->p", design, inverse)
        errors = (design @ coefficients - values) / (1 - leverage[:, None]).clip(1e-12)
        return cls(centre, whitening, degree, coefficients, errors)

    def __call__(self, points: Array) -> Array:
        return monomials((points - self.centre) @ self.whitening, self.degree) @ self.coefficients


def check_points(draws: Array, count: int) -> Array:
    """Distinct draws on which to check a polynomial: half are the outermost, and half are spread over the others."""
    distinct = np.unique(draws, axis=0)
    distances = np.linalg.norm((distinct - distinct.mean(axis=0)) @ _whitening(distinct), axis=1)
    outer, inner = np.split(distinct[np.argsort(-distances)], [count // 2])
    return np.r_[outer, inner[spread_over(len(inner), count // 2)]]


def at_draws(response: Response, draws: Array) -> Array:
    """The response at every draw: from a polynomial through some of them where that is as good, and else directly."""
    if len(draws) > 2 * RUNS:
        points = check_points(draws, RUNS)
        if np.isfinite(values := response(points)).all():
            polynomial = Polynomial.through(points, values)
            fitted, rounding = polynomial(draws), 1e-9 * np.abs(values).max(axis=0)
            if (np.sqrt((polynomial.errors**2).mean(axis=0)) <= BAND_TOLERANCE * fitted.std(axis=0) + rounding).all():
                return fitted
    return in_batches(response, draws)
