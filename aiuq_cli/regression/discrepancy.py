"""The covariance of what an imperfect model leaves: its discrepancy, each source's bias, and noise.

In units of the discrepancy's variance, Σ = R_z + N. For GaSP, R_z is a Matérn 5/2 correlation R. For the
discretised S-GaSP it is (R⁻¹ + c I)⁻¹ with c = λ_z / n, as if the discrepancy had also been measured as zero with
the variance 1 / c. So with M = I + c N,

    Σ⁻¹ = c M⁻¹ + M⁻¹ (R + M⁻¹ N)⁻¹ M⁻¹,    |Σ| = |M| |R + M⁻¹ N| / |I + c R|,

and one ordinary Gaussian process serves both.
"""

from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.kalman import Kalman
from aiuq_cli.numerics.kernels import DenseProcess, Process, matern

KALMAN_FROM = 250  # rows, with one input


def _process(points: Array, ranges: Array, noise: Array) -> Process:
    if points.shape[1] == noise.ndim == 1 and len(points) >= KALMAN_FROM:
        return Kalman(points[:, 0], ranges[0], noise)
    return DenseProcess(points, ranges, noise)


@dataclass(frozen=True)
class Layout:
    """Where and how the rows were measured, and what the user has fixed."""

    points: Array  # (row, input)
    errors: Array
    source: Array  # each row's, from 0; all zero if there is one
    scaled: bool  # S-GaSP
    lambda_z: float | None = None

    @property
    def lengths(self) -> Array:
        return np.ptp(self.points, axis=0)

    @property
    def sources(self) -> int:
        """Those that have a bias, which one source alone has not."""
        return int(self.source.max()) + 1 if self.source.any() else 0

    @property
    def membership(self) -> Array:
        return 1.0 * (self.source[:, None] == np.arange(self.sources))


class Discrepancy:
    """`x` holds the logarithms of: each input's range, the nugget η, and each source's variance and relative range."""

    def __init__(self, layout: Layout, x: Array) -> None:
        count, inputs = layout.points.shape
        self.layout, self.x, self.ranges, self.nugget = layout, x, np.exp(x[:inputs]), float(np.exp(x[inputs]))
        self.biases = np.exp(x[inputs + 1 :]).reshape(-1, 2)
        default = np.sqrt(count * np.linalg.norm(layout.lengths / self.ranges) / self.nugget)
        self.lambda_z = layout.scaled * (layout.lambda_z or float(default))
        self._c, noise = self.lambda_z / count, self.nugget * layout.errors**2
        self._turns = []  # N is diagonal once each source's rows are turned to its eigenvectors
        for rows, (variance, reach) in zip(layout.membership.T > 0, self.biases, strict=True):
            block = variance * matern(layout.points[rows], layout.points[rows], reach * layout.lengths)
            noise[rows], vectors = np.linalg.eigh(block + np.diag(noise[rows]))
            self._turns.append((np.flatnonzero(rows), vectors))
        self._shrink = 1 / (1 + self._c * noise)
        shrunk = self._times(noise * self._shrink, np.eye(count)) if self._turns else noise * self._shrink
        self._process = _process(layout.points, self.ranges, shrunk)
        self.logdet = self._process.logdet - np.log(self._shrink).sum()
        if self._c:
            self.logdet -= _process(layout.points, self.ranges, np.full(count, 1 / self._c)).logdet + count * np.log(
                self._c
            )

    def _times(self, eigenvalues: Array, values: Array) -> Array:
        """The product with a function of N."""
        product = eigenvalues[:, None] * values
        for rows, vectors in self._turns:
            product[rows] = vectors * eigenvalues[rows] @ (vectors.T @ values[rows])
        return product

    def whiten(self, values: Array) -> Array:
        white = self._process.whiten(self._times(self._shrink, values))
        return np.vstack([white, self._times(np.sqrt(self._c * self._shrink), values)]) if self._c else white

    def predict(self, residuals: Array, at: Array) -> tuple[Array, Array]:
        """The discrepancy's mean for each column of residuals, and its variance."""
        return self._process.predict(self._times(self._shrink, residuals), at)
