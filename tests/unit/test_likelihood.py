"""The transform, the rings and the likelihood that sums over them."""

import sys
from copy import replace

import numpy as np
import pytest
from scipy.linalg import toeplitz

import aiuq_cli as aiuq
from aiuq_cli.models.anisotropic import anisotropic
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.models.free import free_model
from aiuq_cli.scattering.baselines.classical import structure_function
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.likelihood import Likelihood
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.reduction import reduce_rings
from aiuq_cli.scattering.likelihood.rings import RingSlice
from aiuq_cli.scattering.likelihood.sandwich import Sandwich, covariance_of_sum
from aiuq_cli.scattering.likelihood.shutter import Shutter
from aiuq_cli.scattering.likelihood.term import Term
from aiuq_cli.scattering.likelihood.terms.aliasing import aliasing_in
from aiuq_cli.scattering.likelihood.terms.averaging import FrameAveraging
from aiuq_cli.scattering.likelihood.terms.bend import Bend
from aiuq_cli.scattering.likelihood.terms.blinking import Blinking
from aiuq_cli.scattering.likelihood.terms.blur import Blur
from aiuq_cli.scattering.likelihood.terms.codec import CodecLag
from aiuq_cli.scattering.likelihood.terms.drift import DriftError
from aiuq_cli.scattering.likelihood.terms.flow import Shear, VaryingFlow
from aiuq_cli.scattering.likelihood.terms.focus import Focus
from aiuq_cli.scattering.likelihood.terms.noise import ColouredNoise, PathNoise, WhiteNoise
from aiuq_cli.scattering.likelihood.terms.overlaps import overlaps_in
from aiuq_cli.scattering.likelihood.terms.patches import Patches
from aiuq_cli.scattering.likelihood.terms.registry import CANDIDATES
from aiuq_cli.scattering.likelihood.terms.sectioning import Sectioning
from aiuq_cli.scattering.likelihood.terms.stuck import StuckShare
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.scattering.modes.spectrum import Framing, transform_video
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.scattering.recording.survey import survey

from conftest import LAB

NO_GAPS = np.zeros(0, int)
PLAIN = Framing(windowed=False, reach=9)


def spectrum_of(video, framing=None):
    frames = range(len(video))
    return transform_video([(0, lambda: video)], frames, {t: video[t] for t in frames[::5]}, framing or Framing())


@pytest.mark.parametrize("shape", [(32, 32), (31, 47), (37, 24), (701, 620)])
def test_the_modes_are_numpys_with_one_of_each_conjugate_pair(shape):
    video = np.random.default_rng(0).normal(size=(12, *shape))
    spectrum = spectrum_of(video, PLAIN)
    grid = spectrum.grid
    expected = np.fft.rfft2(video, norm="ortho")[:, grid.row, grid.column]
    np.testing.assert_allclose(spectrum.modes, expected, rtol=0, atol=1e-5)
    both = {
        (side * row % shape[0], side * column % shape[1])
        for row, column in zip(grid.row, grid.column, strict=True)
        for side in (1, -1)
    }
    assert len(both) == 2 * len(grid.row)


def test_the_likelihood_of_frame_differences_is_the_dense_gaussian_one(brownian):
    spectrum = spectrum_of(brownian[:40])
    found = survey(spectrum, NO_GAPS, Following.NOTHING).uncorrected()
    rings = reduce_rings(spectrum, found, differenced=True, plain=True)[:3]
    likelihood = Likelihood(
        rings, MODELS["bm"], Wavevectors.sharp(rings.geometry.q2), (WhiteNoise(np.ones((3, 1))),), np.ones((3, 3))
    )
    sigma2, noise, amplitudes = 1.7, 50.0, np.array([3e4, 2e4, 1e4])
    difference, expected = np.diff(np.eye(40), axis=0), 0
    for ring, amplitude in enumerate(amplitudes):
        modes = spectrum.modes[:, spectrum.grid.starts[ring] : spectrum.grid.starts[ring + 1]]
        series = difference @ np.c_[modes.real, modes.imag]
        frames = (
            amplitude * toeplitz(np.exp(-rings.geometry.q2[ring] * sigma2 * np.arange(40) / 4)) + noise * np.eye(40)
        ) / 4
        matrix = difference @ frames @ difference.T
        expected -= (
            series.shape[1] * np.linalg.slogdet(matrix)[1] + np.sum(series * np.linalg.solve(matrix, series))
        ) / 2
    assert likelihood(np.r_[np.log(sigma2), noise, np.log(amplitudes)]).value == pytest.approx(expected, rel=1e-6)


EVERY_MODEL = [
    *MODELS.values(),
    free_model(150),
    anisotropic(MODELS["fbm"], "free"),
    anisotropic(free_model(20), "axes"),
]


def slopes_of(likelihood, x):
    return [(likelihood(x + step).value - likelihood(x - step).value) / 2e-5 for step in 1e-5 * np.eye(len(x))]


def started(problem, *terms):
    setup, theta = start_of(problem, (0, 6))
    for term in terms:
        setup = setup.with_term(term)
    likelihood = setup.likelihood(problem)
    return likelihood, likelihood.layout.vector(theta)


EVERY_TERM = [
    Blur(None),
    WhiteNoise(np.full((6, 1), 100.0)),
    ColouredNoise(np.random.default_rng(0).uniform(50, 100, (6, 3)), 20.0),
    DriftError(),
    PathNoise(np.full((6, 1), 30.0)),
    Patches(0.5, 10.0),
    aliasing_in(np.linspace(1, 3, 6), np.geomspace(100, 10, 6), 5.0, 0.3, 10.0),
    overlaps_in(np.linspace(0.2, 0.7, 6), np.geomspace(100, 10, 6), 0.1, 10.0),
    VaryingFlow(*np.random.default_rng(0).uniform(0, 0.2, (2, 3, 6, 1)), rms=0.1, error=0.1, prior_weight=10.0),
    Shear(np.random.default_rng(0).uniform(0, 1, (3, 6, 1)), np.eye(2).repeat(3, axis=0), speed=0.4),
    StuckShare(),
    Focus(np.linspace(0.01, 0.05, 6), np.full(6, 1.6), 0.2, 10.0, "wide field"),
    Sectioning(0.1),
    Blinking(),
    FrameAveraging(0, 0.4, 10.0),
    FrameAveraging(3, 0.0, 10.0),
    CodecLag(0.05, 0.5, 3.0),
    Bend(),
]


@pytest.fixture(scope="module")
def drifting():
    spectrum = spectrum_of(aiuq.simulate("bm", {"sigma2": 1}, drift_x=0.4, **LAB).video)
    found = survey(spectrum, NO_GAPS)
    assert found.stage.is_followed
    return Problem(reduce_rings(spectrum, found, True), found, MODELS["fbm"], None)


def test_every_registered_term_is_checked_below():
    modules = {candidate.propose.__module__ for candidate in CANDIDATES} | {Bend.__module__}
    classes = (one for name in modules for one in vars(sys.modules[name]).values() if isinstance(one, type))
    defined = {one for one in classes if issubclass(one, Term) and one.__module__ in modules}
    assert defined == set(map(type, EVERY_TERM))


@pytest.mark.parametrize("term", EVERY_TERM, ids=lambda term: type(term).__name__)
def test_a_terms_gradient_matches_finite_differences(drifting, term):
    likelihood, x = started(drifting, term)
    layout = likelihood.layout
    x[layout.model.stop : layout.shared.stop] += 0.13  # away from where the term does nothing
    assert likelihood(x).gradient == pytest.approx(slopes_of(likelihood, x), rel=1e-3, abs=0.02)


@pytest.mark.parametrize("term", EVERY_TERM, ids=lambda term: type(term).__name__)
def test_rings_give_the_same_in_parts_as_together(drifting, term):
    likelihood, x = started(drifting, term)
    x[likelihood.layout.model.stop : likelihood.layout.shared.stop] += 0.13
    rings = likelihood.rings[:]
    vars(rings)["parts"] = [RingSlice(rows, rings[rows]) for rows in (slice(2), slice(2, 6))]
    (point, scores), (whole, expected) = (
        one.with_batch_scores(x) for one in (replace(likelihood, rings=rings, threads=2), likelihood)
    )
    assert point.value == pytest.approx(whole.value)
    assert point.information == pytest.approx(whole.information)
    assert scores == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_the_sandwich_is_that_of_dense_predictive_densities(brownian):
    """With a frame to a batch, the scores are those of log p(first t + 1) − log p(first t)."""
    spectrum = spectrum_of(brownian[:25])
    found = survey(spectrum, NO_GAPS, Following.NOTHING).uncorrected()
    likelihood, x = started(Problem(reduce_rings(spectrum, found, True, plain=True), found, MODELS["fbm"], 0.0))
    rings = np.split(np.diff(spectrum.modes, axis=0).astype(complex), spectrum.grid.starts[1:7], axis=1)[:6]

    def matrices(x):
        return np.array([toeplitz(row[:24]) for row in likelihood.autocovariance(x).series.value])

    def log_densities(x):
        total = np.zeros(24)
        for modes, matrix in zip(rings, matrices(x), strict=True):
            root, series = np.linalg.cholesky(matrix), np.c_[modes.real, modes.imag]
            total -= series.shape[1] * np.log(root.diagonal()) + (np.linalg.solve(root, series) ** 2).sum(axis=1) / 2
        return total

    steps = 1e-5 * np.eye(len(x))
    scores = np.array([(log_densities(x + step) - log_densities(x - step)) / 2e-5 for step in steps])
    changes = np.array([np.linalg.solve(matrices(x), matrices(x + s) - matrices(x - s)) / 2e-5 for s in steps])
    inverse = np.linalg.inv(np.einsum("r,arij,brji->ab", likelihood.rings.series / 2, changes, changes))
    sandwich = Sandwich.at(likelihood, x, np.ones(len(x), bool))
    dense = inverse @ (24 * np.cov(scores)) @ inverse
    assert covariance_of_sum(sandwich.influence(slice(None))) == pytest.approx(dense, rel=2e-3, abs=1e-6)


@pytest.mark.parametrize("model", EVERY_MODEL, ids=lambda model: model.name)
def test_gradients_match_finite_differences_and_the_batch_scores(brownian, model):
    spectrum = spectrum_of(brownian)
    found = survey(spectrum, np.array([100]))
    rings = reduce_rings(spectrum, found, True, segment=32, sectors=3 if model.axes else 1)
    problem = Problem(rings, found, model, None)
    likelihood, x = started(problem)
    point = likelihood(x)
    assert point.gradient == pytest.approx(slopes_of(likelihood, x), rel=1e-3, abs=0.02)
    summed = np.einsum("tra,rax->x", likelihood.batch_scores(x), point.jacobian) - likelihood.prior_precision @ x
    assert summed == pytest.approx(point.gradient, rel=1e-3, abs=0.05)


def test_the_scores_of_a_long_segment_are_the_same_by_the_batch_as_by_the_frame(brownian, monkeypatch):
    spectrum = spectrum_of(brownian)
    found = survey(spectrum, NO_GAPS)
    problem = Problem(reduce_rings(spectrum, found, True, segment=160), found, MODELS["fbm"], None)
    likelihood, x = started(problem)
    by_frame = likelihood.batch_scores(x)
    monkeypatch.setattr("aiuq_cli.scattering.likelihood.likelihood.MAX_BY_TIME", 100)
    assert likelihood.batch_scores(x) == pytest.approx(by_frame, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("exposure", [0.3, 1.0])
def test_the_shutter_takes_a_third_of_the_exposure_off_a_brownian_msd(exposure):
    shutter = Shutter.make(6)
    averaged = shutter.average(shutter.lag + exposure * shutter.offset)
    assert averaged[1:] - averaged[0] == pytest.approx(np.arange(1, 6) - exposure / 3)


@pytest.mark.parametrize("lags", [2, 49, 50, 5000])
def test_interpolated_lags_match_evaluated_ones(lags):
    exact, quick = (Shutter.make(lags, smooth) for smooth in (False, True))
    for rate in (1, 0.1, 0.001):
        values = [
            shutter.average(np.exp(-rate * (shutter.lag + 0.5 * shutter.offset) ** 0.7)) for shutter in (exact, quick)
        ]
        assert values[1] == pytest.approx(values[0], abs=1e-6)


def test_the_structure_function_is_the_mean_squared_difference_within_stretches(brownian):
    spectrum = spectrum_of(brownian[:50], PLAIN)
    found = survey(spectrum, np.array([29]))
    structure = structure_function(spectrum, found, threads=2)
    for lag in (1, 7, 25):
        changes = np.concatenate([part[lag:] - part[:-lag] for part in (spectrum.modes[:30], spectrum.modes[30:])])
        direct = spectrum.grid.ring_mean(np.mean(np.abs(changes) ** 2, axis=0))
        assert structure.values[:, lag - 1] == pytest.approx(direct, rel=1e-3)
