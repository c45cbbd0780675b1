"""Matérn correlations, and Gaussian processes on them by dense algebra.

A kernel's `order` is the size of its state in a Kalman filter: 1, 2 or 3 for the smoothness 1/2, 3/2 or 5/2.
"""

from typing import Protocol

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from aiuq_cli.numerics.arrays import Array

ORDERS = {"exponential": 1, "matern32": 2, "matern52": 3}
_POLYNOMIALS = {1: [1.0], 2: [1.0, 1], 3: [1 / 3, 1, 1]}


def matern(first: Array, second: Array, ranges: Array, order: int = 3) -> Array:
    """The product over inputs of one-dimensional correlations, between points shaped (point, input)."""
    product = np.ones((len(first), len(second)))
    for here, there, reach in zip(first.T, second.T, ranges, strict=True):
        distance = np.abs(here[:, None] - there) * (np.sqrt(2 * order - 1) / reach)
        product *= np.polyval(_POLYNOMIALS[order], distance) * np.exp(-distance)
    return product


class Process(Protocol):
    """A process of unit variance, seen with noise, so that Σ = R + N. Values are shaped (point, series)."""

    logdet: float

    def whiten(self, values: Array) -> Array:
        """W values, where WᵀW = Σ⁻¹."""

    def predict(self, values: Array, at: Array) -> tuple[Array, Array]:
        """The process's mean shaped (new point, series), and its variance, without the noise."""


class DenseProcess:
    """`noise` holds the variances, or is the whole matrix N."""

    def __init__(self, points: Array, ranges: Array, noise: Array, order: int = 3) -> None:
        self._points, self._ranges, self._order = points, ranges, order
        total = matern(points, points, ranges, order) + (noise if noise.ndim == 2 else np.diag(noise))
        self._factor = cholesky(total, lower=True, check_finite=False)
        self.logdet = 2 * float(np.log(self._factor.diagonal()).sum())

    def whiten(self, values: Array) -> Array:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)

    def predict(self, values: Array, at: Array) -> tuple[Array, Array]:
        reach = self.whiten(matern(self._points, at, self._ranges, self._order))
        return reach.T @ self.whiten(values), np.maximum(1 - np.einsum("pn,pn->n", reach, reach), 0)
