"""The fast likelihood against dense algebra."""

import numpy as np
import pytest
from scipy import fft, stats
from scipy.linalg import toeplitz

from aiuq_cli.numerics.cosines import cosine_transform
from aiuq_cli.numerics.prediction import first_column, generalised_schur, levinson
from aiuq_cli.numerics.scoring import Point, maximise
from aiuq_cli.numerics.tails import chi_square_score, normal_quantiles, share_of_margin, t_critical
from aiuq_cli.numerics.toeplitz import (
    FoldedSeries,
    fold,
    fold_series,
    innovation_scores,
    run_scores,
    toeplitz_likelihood,
)

SERIES = 7


def autocovariances(n, nugget):
    lag = np.arange(n)
    shapes = np.exp(-lag / 3), np.exp(-((lag / 9) ** 2)), np.exp(-lag / 500) * np.cos(lag / 2)
    return np.array(shapes) + nugget * (lag == 0)


def case(n, nugget):
    rng, c = np.random.default_rng(n), autocovariances(n, nugget)
    data = np.array([np.linalg.cholesky(toeplitz(row)) @ rng.normal(size=(n, SERIES)) for row in c])
    return c, data @ data.transpose(0, 2, 1), rng.normal(size=(2, *c.shape))


@pytest.mark.parametrize("n", [1, 2, 17, 64, 301])
@pytest.mark.parametrize(("nugget", "tolerance"), [(0.3, 1e-10), (1e-6, 1e-4)], ids=["regular", "near-singular"])
def test_value_gradient_and_information_match_dense_algebra(n, nugget, tolerance):
    c, grams, directions = case(n, nugget)
    problem = np.r_[c[None], directions], fold(grams), np.full(3, SERIES)
    value, gradient, information = toeplitz_likelihood(*problem)
    assert toeplitz_likelihood(*problem, informed=False).gradient == pytest.approx(gradient)
    for block in range(3):
        inverse = np.linalg.inv(toeplitz(c[block]))
        moves = [inverse @ toeplitz(direction) for direction in directions[:, block]]
        dense = SERIES * np.linalg.slogdet(toeplitz(c[block]))[1] + np.trace(inverse @ grams[block])
        slopes = [SERIES * np.trace(move) - np.trace(move @ inverse @ grams[block]) for move in moves]
        curvature = [[SERIES / 2 * np.trace(a @ b) for a in moves] for b in moves]
        assert -2 * value[block] == pytest.approx(dense, rel=tolerance)
        assert -2 * gradient[block] == pytest.approx(slopes, abs=tolerance * np.abs(slopes).max())
        assert information[block] == pytest.approx(np.array(curvature), abs=tolerance * np.abs(curvature).max())


def test_innovation_scores_are_the_slopes_of_the_predictive_densities():
    c, grams, directions = case(12, 0.3)
    scores = innovation_scores(np.r_[c[None], directions], grams[:, None], np.full((3, 1), SERIES))[0, 0, :, 0]

    def up_to(time, step):
        matrix, gram = toeplitz((c + step * directions[0])[0, :time]), grams[0, :time, :time]
        return -(SERIES * np.linalg.slogdet(matrix)[1] + np.trace(np.linalg.solve(matrix, gram))) / 2

    slopes = [(up_to(time, 1e-6) - up_to(time, -1e-6)) / 2e-6 for time in range(1, 13)]
    assert scores.cumsum() == pytest.approx(slopes, rel=1e-5)


@pytest.mark.parametrize("size", [1e-12, 1.0, 1e16])
@pytest.mark.parametrize("nugget", [0.3, 1e-3])
def test_scores_in_single_precision_err_by_far_less_than_they_scatter(size, nugget):
    c, grams, directions = case(64, nugget)
    curves, series = size * np.r_[c[None], c[None], nugget * directions], np.full((3, 1), SERIES)
    double, single = (innovation_scores(curves, (size * grams[:, None]).astype(kind), series) for kind in "df")
    assert ((single - double).std(axis=2) < 1e-3 * double.std(axis=2)).all()


@pytest.mark.parametrize("n", [1, 2, 33, 34, 97, 1000, 2049])
@pytest.mark.parametrize(("nugget", "tolerance"), [(0.3, 1e-11), (1e-6, 1e-5)], ids=["regular", "near-singular"])
def test_the_generalised_schur_algorithm_agrees_with_levinsons(n, nugget, tolerance):
    c = autocovariances(n, nugget)
    for fast, plain in zip(generalised_schur(c), levinson(c), strict=True):
        assert fast == pytest.approx(plain, abs=tolerance * np.abs(plain).max())


@pytest.mark.parametrize("n", [1, 2, 3, 40, 41])
def test_series_fold_as_their_gram_matrix_does(n):
    series = np.random.default_rng(n).normal(size=(n, 9))
    assert fold_series(series) == pytest.approx(fold(series @ series.T))


def test_blocks_of_unlike_lengths_give_what_each_gives_alone():
    (c, grams, directions), lengths = case(17, 0.3), np.array([17, 10, 1])
    curves, folded, alone = np.r_[c[None], directions] * (np.arange(17) < lengths[:, None]), np.zeros((3, 9, 9)), []
    for block, n in enumerate(lengths):
        folded[block, : n // 2 + 1, : n // 2 + 1] = own = fold(grams[block, :n, :n])
        alone.append(toeplitz_likelihood(curves[:, [block], :n], own[None], np.array([SERIES])))
    together = toeplitz_likelihood(curves, folded, np.full(3, SERIES), lengths)
    for found, *parts in zip(together, *alone, strict=True):
        assert found == pytest.approx(np.concatenate(parts))


def test_a_recursion_stops_early_only_where_the_rest_adds_nothing():
    lags = np.arange(400)
    echo = (lags == 0) + 0.3 * (lags == 399)
    c = np.vstack([autocovariances(400, 0.3), np.exp(-(lags**0.6)), echo])
    for quick, plain in zip(first_column(c, np.full(5, 400)), levinson(c), strict=True):
        assert quick == pytest.approx(plain, abs=1e-9)


def test_a_curved_ridge_is_followed_in_few_steps():
    def evaluate(x):
        residuals, slopes = np.array([300 * (x[1] - x[0] ** 2), 10 * (x[0] - 1)]), [[-600 * x[0], 300], [10, 0]]
        return Point(x, -residuals @ residuals / 2, -residuals @ slopes, np.transpose(slopes) @ slopes)

    optimum = maximise(evaluate, np.array([-1.0, 1.0]), np.full(2, -9.0), np.full(2, 9.0), max_evaluations=20)
    assert optimum.converged
    assert optimum.ahead == pytest.approx([1, 1], abs=0.01)


def test_series_stand_for_their_gram_matrix():
    (c, _, directions), data = case(40, 0.3), np.random.default_rng(0).normal(size=(3, 19, 40))
    grams, series = data.mT @ data, np.full(3, 19)
    curves = np.r_[c[None], directions]
    by_series, by_grams = (toeplitz_likelihood(curves, one, series) for one in (FoldedSeries(data), fold(grams)))
    assert by_series.value == pytest.approx(by_grams.value)
    by_time = innovation_scores(curves, grams[:, None], series[:, None])[:, 0]
    scores = run_scores(curves, lambda end: FoldedSeries(data[..., :end]), series, np.array([1, 25, 40]))
    assert scores == pytest.approx(np.add.reduceat(by_time, [0, 1, 25], axis=1))


@pytest.mark.parametrize("solve", [levinson, generalised_schur])
def test_a_covariance_that_is_not_positive_definite_is_refused(solve):
    with pytest.raises(np.linalg.LinAlgError):
        solve(np.array([[1.0, 0.9, 0.1]]))


def test_scoring_stops_at_the_wall_of_its_box():
    curvature, peak = np.array([[20.0, 18.0], [18.0, 20.0]]), np.array([3.0, -1.0])

    def evaluate(x):
        return Point(x, -(x - peak) @ curvature @ (x - peak) / 2, curvature @ (peak - x), curvature)

    optimum = maximise(evaluate, np.zeros(2), np.array([-9.0, 0.0]), np.full(2, 9.0), 1e-10)
    assert optimum.converged
    assert optimum.point.x == pytest.approx([2.1, 0], abs=1e-4)


def test_tail_approximations_match_scipy():
    for level, dof in ((0.95, 2), (0.95, 3), (0.95, 31), (0.68, 10), (0.999, 3), (0.95, 1)):
        assert t_critical(level, dof) == pytest.approx(stats.t.ppf((1 + level) / 2, dof), rel=1e-4)
    assert chi_square_score(16.27, 3) == pytest.approx(stats.norm.isf(0.001), abs=0.06)


@pytest.mark.parametrize("level", [0.68, 0.95, 0.999])
def test_the_margin_around_a_range_covers_its_ends_at_the_level(level):
    ranges = np.array([0, 0.3, 1, 2, 50])
    margins = stats.norm.ppf((1 + level) / 2) * share_of_margin(level, ranges)
    assert stats.norm.cdf(margins + ranges) - stats.norm.cdf(-margins) == pytest.approx(level, abs=0.02 * (1 - level))


@pytest.mark.parametrize("n", [2, 7, 64, 499])
def test_the_cosine_transform_is_scipys(n):
    values = np.random.default_rng(n).normal(size=(n, 6)).view(complex)
    assert cosine_transform(values) == pytest.approx(fft.dct(values, axis=0)[1:])


def test_normal_quantiles_are_scipys():
    shares = np.r_[np.geomspace(1e-9, 0.5, 200), 1 - np.geomspace(1e-9, 0.5, 200)]
    assert normal_quantiles(shares) == pytest.approx(stats.norm.ppf(shares), abs=1e-5)
