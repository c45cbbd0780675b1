"""A Gaussian-process stand-in for a slow model. Its outputs share one correlation, and each has its own trend."""

import numpy as np
from numpy.linalg import LinAlgError
from scipy.optimize import minimize

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.kernels import DenseProcess, matern
from aiuq_cli.support.frozen import Frozen

JITTER = 1e-10
RANGES = (0.05, 50.0)  # in widths of the box
FITTED_OUTPUTS = 60


def _trend(points: Array) -> Array:
    return np.c_[np.ones(len(points)), points - 0.5]


class Emulator(Frozen):
    points: Array  # (run, parameter), in the unit cube
    ranges: Array
    coefficients: Array  # (term of the trend, output)
    weights: Array  # (run, output)
    misses: Array  # (run, output): the error in predicting each run from the others

    @classmethod
    def trained(cls, points: Array, values: Array) -> Emulator:
        trend, some = _trend(points), values[:, :: -(-values.shape[1] // FITTED_OUTPUTS)]
        some = some[:, some.std(axis=0) > 1e-12 * np.abs(some).max()]

        def process(x: Array) -> DenseProcess:
            return DenseProcess(points, np.exp(x), np.full(len(points), JITTER))

        def deviance(x: Array) -> float:
            try:
                tried = process(x)
            except LinAlgError:
                return 1e12
            basis, white = np.linalg.qr(tried.whiten(trend))[0], tried.whiten(some)
            squares = ((white - basis @ (basis.T @ white)) ** 2).sum(axis=0)
            return tried.logdet / len(points) + np.log(squares + 1e-300).sum() / max(len(squares), 1)

        x = minimize(
            deviance, np.zeros(points.shape[1]), bounds=[np.log(RANGES)] * points.shape[1], options={"eps": 1e-4}
        ).x
        whitener = process(x).whiten(np.eye(len(points)))
        solver = np.linalg.pinv(whitener @ trend) @ whitener
        residual = whitener - whitener @ trend @ solver
        precision = residual.T @ residual
        weights = precision @ values
        return cls(points, np.exp(x), solver @ values, weights, weights / precision.diagonal()[:, None])

    def __call__(self, points: Array) -> Array:
        return _trend(points) @ self.coefficients + matern(points, self.points, self.ranges) @ self.weights
