"""Matérn correlations, and Gaussian processes on them by dense algebra.

A kernel's `order` is the size of its state in a Kalman filter: 1, 2 or 3 for the smoothness 1/2, 3/2 or 5/2.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpotri

from aiuq_cli.numerics.arrays import Array

ORDERS = {"exponential": 1, "matern32": 2, "matern52": 3}


def _distances(first: Array, second: Array, ranges: Array, order: int) -> Iterator[Array]:
    """d = √(2ν) |x − x′| / range along each input, shaped (first point, second point)."""
    scales = np.sqrt(2 * order - 1) / np.asarray(ranges)
    for here, there in zip((first * scales).T, (second * scales).T, strict=True):
        distance = here[:, None] - there
        yield np.abs(distance, out=distance)


def matern(first: Array, second: Array, ranges: Array, order: int = 3) -> Array:
    """The correlation Π p(d) exp(−d) over the inputs, between two sets of points shaped (point, input).

    p(d) is 1, 1 + d or 1 + d + d²/3, for the orders 1, 2 and 3.
    """
    product, exponent = np.ones((len(first), len(second))), np.zeros((len(first), len(second)))
    for distance in _distances(first, second, ranges, order):
        exponent -= distance
        if order > 1:
            product *= 1 + distance * (1 + distance / 3) if order == 3 else 1 + distance
    product *= np.exp(exponent, out=exponent)
    return product


def range_gradient(weighted: Array, points: Array, ranges: Array) -> Array:
    """∂ Σᵢⱼ GᵢⱼRᵢⱼ / ∂ log(range) for each input, given the elementwise product of G and R = matern(points, points)."""
    slopes = (d * d * (1 + d) / (3 + d * (3 + d)) for d in _distances(points, points, ranges, 3))
    return np.array([np.vdot(weighted, slope) for slope in slopes])


class Process(Protocol):
    """A process of unit variance, seen with noise, so that Σ = R + N. Values are shaped (point, series)."""

    logdet: float  # log |Σ|

    def whiten(self, values: Array) -> Array:
        """W values, where WᵀW = Σ⁻¹."""

    def predict(self, values: Array, at: Array) -> tuple[Array, Array]:
        """The process's mean shaped (new point, series), and its variance, without the noise."""


class DenseProcess:
    """A `Process` by Cholesky factorisation. `noise` holds the variances, or is the whole matrix N.

    `correlation` is R, for a caller that has computed it already.
    """

    def __init__(
        self, points: Array, ranges: Array, noise: Array, order: int = 3, correlation: Array | None = None
    ) -> None:
        self._points, self._ranges, self._order = points, ranges, order
        correlation = matern(points, points, ranges, order) if correlation is None else correlation
        total = correlation + (noise if noise.ndim == 2 else np.diag(noise))
        self._factor = cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)  # LAPACK's order, uncopied
        self.logdet = 2 * float(np.log(self._factor.diagonal()).sum())

    def inverse(self) -> Array:
        """Σ⁻¹."""
        triangle = dpotri(self._factor, lower=True)[0]
        whole = triangle + triangle.T
        np.fill_diagonal(whole, triangle.diagonal())
        return whole

    def whiten(self, values: Array) -> Array:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)

    def predict(self, values: Array, at: Array) -> tuple[Array, Array]:
        reach = self.whiten(matern(self._points, at, self._ranges, self._order))
        return reach.T @ self.whiten(values), np.maximum(1 - np.einsum("pn,pn->n", reach, reach), 0)
