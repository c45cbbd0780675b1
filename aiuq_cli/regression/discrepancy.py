"""The covariance of what an imperfect model leaves: its discrepancy, each source's bias, and noise.

In units of the discrepancy's variance, Σ = R_z + N. For GaSP, R_z is a Matérn 5/2 correlation R. For the
discretised S-GaSP it is (R⁻¹ + c I)⁻¹ with c = λ_z / n, as if the discrepancy had also been measured as zero with
the variance 1 / c. So with M = I + c N,

    Σ⁻¹ = c M⁻¹ + M⁻¹ (R + M⁻¹ N)⁻¹ M⁻¹,    |Σ| = |M| |R + M⁻¹ N| / |I + c R|,

and one ordinary Gaussian process serves both.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.kalman import Kalman
from aiuq_cli.numerics.kernels import DenseProcess, Process, matern, range_gradient
from aiuq_cli.support.frozen import Frozen

KALMAN_FROM = 250  # rows, with one input


class Layout(Frozen):
    """The rows' inputs, relative errors and sources, and the kind of process."""

    points: Array  # (row, input)
    errors: Array
    source: Array  # each row's, from 0; all zero if there is one
    scaled: bool  # S-GaSP
    lambda_z: float | None = None

    @cached_property
    def lengths(self) -> Array:
        """The span of each input."""
        return np.ptp(self.points, axis=0)

    @property
    def sources(self) -> int:
        """The number of sources that get a bias. It is 0 for one source, whose bias is the discrepancy itself."""
        return int(self.source.max()) + 1 if self.source.any() else 0

    @property
    def dense(self) -> bool:
        """Whether Σ is held as a matrix. Otherwise a Kalman filter does the algebra, in linear time."""
        return self.points.shape[1] > 1 or self.sources > 0 or len(self.points) < KALMAN_FROM

    @cached_property
    def membership(self) -> Array:
        """Shaped (row, source): 1 where the row is from that source, and else 0."""
        return 1.0 * (self.source[:, None] == np.arange(self.sources))


class _Bias(NamedTuple):
    """One source's block of N, which is the covariance of its bias plus its noise."""

    rows: Array
    ranges: Array
    covariance: Array  # of the bias alone
    vectors: Array  # the block's eigenvectors


class Discrepancy:
    """Σ for one value of the hyperparameters `x`.

    They are the logarithms of: each input's range; the nugget η, which is the noise's variance over the discrepancy's;
    and for each source, its bias's variance over the discrepancy's, and its range in lengths of the inputs.
    """

    def __init__(self, layout: Layout, x: Array) -> None:
        points, (count, inputs) = layout.points, layout.points.shape
        self.layout, self.x, self.ranges, self.nugget = layout, x, np.exp(x[:inputs]), float(np.exp(x[inputs]))
        self.biases = np.exp(x[inputs + 1 :]).reshape(-1, 2)
        default = np.sqrt(count * np.linalg.norm(layout.lengths / self.ranges) / self.nugget)
        self.lambda_z = layout.scaled * (layout.lambda_z or float(default))
        self._c, noise = self.lambda_z / count, self.nugget * layout.errors**2
        self._blocks: list[_Bias] = []
        for source, (variance, share) in enumerate(self.biases):  # `noise` becomes the eigenvalues of N
            rows, ranges = np.flatnonzero(layout.source == source), share * layout.lengths
            covariance = variance * matern(points[rows], points[rows], ranges)
            noise[rows], vectors = np.linalg.eigh(covariance + np.diag(noise[rows]))
            self._blocks.append(_Bias(rows, ranges, covariance, vectors))
        self._shrink = 1 / (1 + self._c * noise)  # the eigenvalues of M⁻¹
        self._correlation = matern(points, points, self.ranges) if layout.dense else None
        self._process = self._with_noise(self._matrix(noise * self._shrink) if self._blocks else noise * self._shrink)
        self.logdet = self._process.logdet - np.log(self._shrink).sum()
        if self._c:
            self._zeros = self._with_noise(np.full(count, 1 / self._c))  # R + I / c
            self.logdet -= self._zeros.logdet + count * np.log(self._c)

    def _with_noise(self, noise: Array) -> Process:
        if self.layout.dense:
            return DenseProcess(self.layout.points, self.ranges, noise, correlation=self._correlation)
        return Kalman(self.layout.points[:, 0], self.ranges[0], noise)

    def _matrix(self, eigenvalues: Array) -> Array:
        """The matrix that has N's eigenvectors and these eigenvalues."""
        matrix = np.diag(eigenvalues)
        for rows, _, _, vectors in self._blocks:
            matrix[np.ix_(rows, rows)] = vectors * eigenvalues[rows] @ vectors.T
        return matrix

    def _times(self, eigenvalues: Array, values: Array) -> Array:
        """`_matrix(eigenvalues) @ values`, block by block."""
        product = eigenvalues[:, None] * values
        for rows, _, _, vectors in self._blocks:
            product[rows] = vectors * eigenvalues[rows] @ vectors.T @ values[rows]
        return product

    def whiten(self, values: Array) -> Array:
        """W values, where WᵀW = Σ⁻¹, for values shaped (row, series). For S-GaSP, W has twice as many rows."""
        white = self._process.whiten(self._times(self._shrink, values))
        return np.vstack([white, self._times(np.sqrt(self._c * self._shrink), values)]) if self._c else white

    def predict(self, residuals: Array, at: Array) -> tuple[Array, Array]:
        """The discrepancy's mean at the points `at` for each column of residuals, and its variance there."""
        return self._process.predict(self._times(self._shrink, residuals), at)

    def inverse(self) -> Array:
        """Σ⁻¹, for a dense layout."""
        assert isinstance(self._process, DenseProcess)
        inner = self._process.inverse()
        if not self._c:
            return inner
        return self._times(self._shrink, self._times(self._shrink, inner).T) + self._matrix(self._c * self._shrink)

    def gradient(self, weights: Array) -> Array:
        """tr(G ∂Σ/∂x) for each hyperparameter, given a symmetric G shaped (row, row), for a dense layout.

        For S-GaSP, with A = (I + c R)⁻¹, dR_z = A dR A − (I − A)² dc / c².
        """
        layout, through, by_c = self.layout, weights, 0.0
        if self._c:
            assert isinstance(self._zeros, DenseProcess)
            a = self._zeros.inverse() / self._c
            through = a @ weights @ a
            if not layout.lambda_z:  # the default goes as √(‖lengths / ranges‖ / η)
                by_c = -(weights.trace() - 2 * np.vdot(weights, a) + through.trace()) / self._c
        shares = (layout.lengths / self.ranges) ** 2
        found = [
            *range_gradient(through * self._correlation, layout.points, self.ranges) - by_c / 2 * shares / shares.sum(),
            self.nugget * weights.diagonal() @ layout.errors**2 - by_c / 2,
        ]
        for rows, ranges, covariance, _ in self._blocks:
            weighted = weights[np.ix_(rows, rows)] * covariance
            found += [weighted.sum(), range_gradient(weighted, layout.points[rows], ranges).sum()]
        return np.array(found)
