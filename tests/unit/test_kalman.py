"""The Kalman filter and smoother against dense algebra."""

import numpy as np
import pytest

from aiuq_cli.numerics.kalman import Kalman
from aiuq_cli.numerics.kernels import DenseProcess, matern


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize(("count", "reach", "nugget"), [(1, 1, 0.1), (2, 1, 0.1), (257, 0.3, 0.1), (400, 30, 1e-4)])
def test_likelihood_and_prediction_match_dense_algebra(order, count, reach, nugget):
    rng = np.random.default_rng(count)
    times, at = rng.uniform(0, 50, count).round(1), rng.uniform(-5, 60, (9, 1))  # unsorted, with repeats
    noise, ranges = nugget * rng.uniform(1, 3, count), np.array([reach])
    covariance = matern(times[:, None], times[:, None], ranges, order) + np.diag(noise)
    values = np.linalg.cholesky(covariance) @ rng.normal(size=(count, 3))
    kept = np.r_[True, rng.random(count - 1) > 0.2]
    values[~kept] = np.nan
    fast = Kalman(times, reach, np.where(kept, noise, np.inf), order)
    dense = DenseProcess(times[kept, None], ranges, noise[kept], order)
    deviance = dense.logdet + (dense.whiten(values[kept]) ** 2).sum(axis=0)
    assert fast.logdet + (fast.whiten(values) ** 2).sum(axis=0) == pytest.approx(deviance, rel=1e-9)
    for found, expected in zip(fast.predict(values, at), dense.predict(values[kept], at), strict=True):
        assert found == pytest.approx(expected, abs=1e-8)


def test_the_kernels_have_their_textbook_values():
    found = [matern(np.zeros((1, 1)), np.ones((1, 1)), np.ones(1), order).item() for order in (1, 2, 3)]
    assert found == pytest.approx([0.367879, 0.483358, 0.523994], abs=1e-6)
