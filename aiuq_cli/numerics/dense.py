"""The Gaussian likelihood of short series with any covariance, for many blocks at once.

A block is m real series of length n that share a covariance Σ. Its data enter only through G = Σ y yᵀ, and

    −2 log L = m log|Σ| + tr(Σ⁻¹ G) + constant.

Everything follows from the whitener W = L⁻¹, where Σ = L Lᵀ. Matrices are shaped (..., n, n), and a stack of
directions Σ̇ is shaped (direction, ..., n, n).
"""

from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array


def _inverse_of_lower(lower: Array) -> Array:
    """By forward substitution on all blocks together, which for small ones is faster than inverting each."""
    inverse = np.zeros_like(lower)
    for row in range(lower.shape[-1]):
        inverse[..., row, :row] = np.vecmat(-lower[..., row, :row], inverse[..., :row, :row])
        inverse[..., row, row] = 1
        inverse[..., row, : row + 1] /= lower[..., row, row, None]
    return inverse


class DenseGaussian:
    """Zero-mean Gaussian blocks. `series` holds each block's m, and broadcasts against the leading axes."""

    def __init__(self, covariance: Array, grams: Array, series: Array) -> None:
        if not np.isfinite(covariance).all():
            raise np.linalg.LinAlgError("The covariance is not finite.")
        self._series, self._whitener = series, _inverse_of_lower(np.linalg.cholesky(covariance))
        self._white_grams = self.whitened(grams)

    def whitened(self, matrices: Array) -> Array:
        """W M Wᵀ."""
        return self._whitener @ matrices @ np.ascontiguousarray(self._whitener.mT)

    @property
    def _precisions(self) -> Array:
        """One over the standard deviation of each value, given those before it."""
        return np.linalg.diagonal(self._whitener)

    @cached_property
    def _excess(self) -> Array:
        """W G Wᵀ − m I, which is zero on average."""
        return self._white_grams - self._series[..., None, None] * np.eye(self._whitener.shape[-1])

    def deviance(self) -> Array:
        """−2 log L of each block, less its constant."""
        return np.linalg.trace(self._white_grams) - 2 * self._series * np.log(self._precisions).sum(axis=-1)

    def gradient(self, directions: Array) -> Array:
        """Of log L: tr(Σ̇ Σ⁻¹ (G − m Σ) Σ⁻¹) / 2, shaped (direction, ...)."""
        by_entry = self._whitener.mT @ self._excess @ self._whitener
        return np.einsum("a...ij,...ij->a...", directions, by_entry) / 2

    def information(self, directions: Array) -> Array:
        """The Fisher information (m/2) tr(Σ⁻¹ Σ̇_a Σ⁻¹ Σ̇_b), shaped (..., a, b)."""
        white = np.moveaxis(self.whitened(directions), 0, -3)
        flat = white.reshape(*white.shape[:-2], -1)
        return self._series[..., None, None] / 2 * (flat @ flat.mT)

    def _by_time(self, directions: Array, white: Array) -> Array:
        length = self._whitener.shape[-1]
        return np.vecdot(self.whitened(directions), (np.tri(length) - np.eye(length) / 2) * white)

    def innovation_scores(self, directions: Array) -> Array:
        """The score of each time's one-step predictive density, shaped (direction, ..., time)."""
        return self._by_time(directions, self._excess)

    def innovation_information(self, directions: Array, other: Array) -> Array:
        """Each time's share of the information between the directions and one other, in the same shape."""
        return self._by_time(directions, self._series[..., None, None] * self.whitened(other))

    def squared_innovations(self) -> Array:
        """The summed squared error of predicting each value from those before it."""
        return (np.linalg.diagonal(self._white_grams) / self._precisions**2).sum(axis=-1)
