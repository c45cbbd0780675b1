"""DRAM against posteriors that are known exactly."""

import h5py
import numpy as np
import pytest
from scipy import signal, stats

import aiuq_cli as aiuq
from aiuq_cli.numerics.convergence import effective_size, r_hat
from aiuq_cli.numerics.dram import run_dram
from aiuq_cli.numerics.surrogate import polynomial_surrogate

from conftest import ROOT, holds

TABLES = ROOT / "sample_data" / "tables"


def test_the_diagnostics_know_an_autoregressive_chain():
    draws = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 20_000)))
    assert effective_size(draws) == pytest.approx(draws.size / 9, rel=0.1)
    assert r_hat(draws) < 1.005
    assert r_hat(draws + np.array([[0], [0], [0], [1]])) > 1.02
    assert r_hat(draws * np.array([[1], [1], [1], [3]])) > 1.05


@pytest.mark.parametrize("chains", [8, 64])
def test_a_skewed_density_with_a_wall_is_sampled_exactly(chains):
    def density(x):
        return np.where(x[:, 0] > 0, np.log(x[:, 0]) - x[:, 0] - (x[:, 1] - x[:, 0]) ** 2 / 2, -np.inf)[:, None]

    found = run_dram(density, np.ones(2), 0.01 * np.eye(2), "ab", chains, 15_000, 50_000, np.random.default_rng(0))
    first, second = found.draws.reshape(-1, 2).T
    assert stats.kstest(first, stats.gamma(2).cdf).statistic < 0.012
    assert stats.kstest(second - first, stats.norm.cdf).statistic < 0.012


def test_the_posterior_of_a_linear_model_is_the_exact_one():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 20)
    table, options = {"x": x, "y": 1 + 2 * x + rng.normal(0, 0.3, 20)}, {"start": {"a": 0, "b": 0}}
    exact = aiuq.calibrate(table, "a + b*x", **options)
    sampled = aiuq.calibrate(table, "a + b*x", method="dram", samples=20_000, **options)
    for name, entry in exact["parameters"].items():
        assert sampled.parameters[name][:3] == pytest.approx(
            exact.parameters[name][:3], abs=0.07 * entry["standard_error"]
        )
    for end in ("lower", "upper"):
        assert sampled["noise"]["y"][end] == pytest.approx(exact["noise"]["y"][end], rel=0.02)
        for kind, band in exact["prediction"]["outputs"]["y"].items():
            assert sampled["prediction"]["outputs"]["y"][kind][end] == pytest.approx(band[end], abs=0.07)


def test_the_posterior_of_monods_law_matches_quadrature():
    x, y = np.loadtxt(TABLES / "monod.csv", delimiter=",", skiprows=1).T
    a, b = np.linspace(0.05, 0.4, 500)[:, None, None], np.linspace(0.2, 399.8, 1000)
    weights = (((a * x / (b[:, None] + x) - y) ** 2).sum(axis=2) ** -3.5).sum(axis=0) * stats.lognorm(1, 0, 50).pdf(b)
    exact = np.interp([0.5, 0.025, 0.975], weights.cumsum() / weights.sum(), b + 0.2)
    options = {"bounds": {"a": "0.05:0.4", "b": "0:400"}, "prior": {"b": "lognormal(50, 1)"}, "samples": 15_000}
    found = aiuq.calibrate(TABLES / "monod.csv", "a*x/(b+x)", method="dram", **options)
    assert found.parameters["b"][:3] == pytest.approx(exact, rel=0.04)


def test_chains_that_have_not_converged_give_no_answer(cli, tmp_path):
    options = "--model a*x/(b+x) --start a=0.1 --start b=50 --method dram --max-steps 100 --out ."
    assert "R-hat" in cli("calibrate", TABLES / "monod.csv", *options.split(), status=4).stderr
    assert not list(tmp_path.rglob("result.json"))


def test_the_posterior_of_a_video_agrees_with_its_fit(cli, video_file):
    options = "--pixel-size 0.5um --frame-interval 0.1s --temperature 20C --radius 0.5um --exposure 0 --report --json"
    sampled, fitted = (
        aiuq.load_result(cli(name, video_file, *options.split())["folder"]) for name in ("sample", "fit")
    )
    assert holds(sampled.parameters["sigma2"], 5)
    for name, (_, lower, upper, _) in fitted.parameters.items():
        assert sampled.parameters[name][1:3] == pytest.approx((lower, upper), abs=0.12 * (upper - lower))
    assert sampled["moduli"]["loss"]["upper"] == pytest.approx(fitted["moduli"]["loss"]["upper"], rel=0.03)
    with h5py.File(f"{sampled['folder']}/chains.nc") as file:
        draws = file["posterior/sigma2"]
        assert [dimension[0].name for dimension in draws.dims] == ["/posterior/chain", "/posterior/draw"]
        assert np.median(draws) == pytest.approx(sampled.parameters["sigma2"].estimate, rel=1e-4)


@pytest.mark.parametrize(
    ("log_density", "usable"),
    [
        (lambda x: -(x**2).sum(axis=1) / 2 + 0.02 * x[:, 0] * np.sin(x[:, 1] / 2), True),
        (lambda x: -2 * np.log1p((x**2).sum(axis=1) / 4), False),
        (lambda x: -(x**2).sum(axis=1) / 2 + np.sin(4 * x[:, 0]), False),
    ],
    ids=["nearly Gaussian", "heavy tails", "ripples"],
)
def test_a_polynomial_stands_in_only_for_a_density_that_it_follows(log_density, usable):
    rng, bounds = np.random.default_rng(0), np.array([[-50, 0], [50, 50]])
    surrogate = polynomial_surrogate(lambda x: log_density(x)[:, None], np.zeros(2), np.eye(2), bounds, rng)
    assert bool(surrogate) == usable
    if usable:
        points = np.abs(rng.normal(size=(50, 2)))
        assert surrogate(points)[:, 0] == pytest.approx(log_density(points), abs=0.02)
        assert np.isneginf(surrogate(-points)).all()


@pytest.mark.parametrize(
    "along",
    [lambda x: -5 * np.log1p(x**2 / 10), lambda x: -(x**2) / 2 - (x - 0.5).clip(0) ** 2 / 2],
    ids=["a tail past the usual reach", "a kink"],
)
def test_a_density_that_is_not_quite_gaussian_still_has_a_stand_in(along):
    def density(x):
        return (along(x[:, 0]) - (x[:, 1:] ** 2).sum(axis=1) / 2)[:, None]

    rng, bounds = np.random.default_rng(0), np.outer([-50, 50], np.ones(3))
    surrogate, points = polynomial_surrogate(density, np.zeros(3), np.eye(3), bounds, rng), rng.normal(size=(200, 3))
    assert np.std(surrogate(points) - density(points)) < 0.05
