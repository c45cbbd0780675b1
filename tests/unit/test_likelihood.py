"""The transform, the rings and the likelihood that sums over them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import toeplitz

import aiuq_cli as aiuq
from aiuq_cli.models.anisotropic import anisotropic
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.models.free import free_model
from aiuq_cli.scattering.baselines.classical import structure_function
from aiuq_cli.scattering.estimate.problem import Problem
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.covariance import Shutter, Wavevectors
from aiuq_cli.scattering.likelihood.likelihood import Likelihood, Terms
from aiuq_cli.scattering.likelihood.rings import reduce_rings
from aiuq_cli.scattering.modes.spectrum import Framing, transform_video
from aiuq_cli.scattering.recording.survey import Following, survey

from conftest import LAB

NO_GAPS = np.zeros(0, int)
PLAIN = Framing(windowed=False, reach=9)


def spectrum_of(video, framing=None):
    frames = range(len(video))
    return transform_video([(0, lambda: video)], frames, {t: video[t] for t in frames[::5]}, framing or Framing())


@pytest.mark.parametrize("shape", [(32, 32), (31, 47), (37, 24)])
def test_the_modes_are_numpys_with_one_of_each_conjugate_pair(shape):
    video = np.random.default_rng(0).normal(size=(12, *shape))
    spectrum = spectrum_of(video, PLAIN)
    grid = spectrum.grid
    assert spectrum.modes == pytest.approx(np.fft.rfft2(video, norm="ortho")[:, grid.row, grid.column], abs=1e-5)
    both = {
        (side * row % shape[0], side * column % shape[1])
        for row, column in zip(grid.row, grid.column, strict=True)
        for side in (1, -1)
    }
    assert len(both) == 2 * len(grid.row)


def test_the_likelihood_of_frame_differences_is_the_dense_gaussian_one(brownian):
    spectrum = spectrum_of(brownian[:40])
    found = survey(spectrum, NO_GAPS, Following.NOTHING).uncorrected()
    rings = reduce_rings(spectrum, found, differenced=True)[:3]
    likelihood = Likelihood(rings, MODELS["bm"], 0.0, Wavevectors(rings.q2, np.full(3, 1e-12)), np.ones((3, 1)))
    sigma2, noise, amplitudes = 1.7, 50.0, np.array([3e4, 2e4, 1e4])
    difference, expected = np.diff(np.eye(40), axis=0), 0
    for ring, amplitude in enumerate(amplitudes):
        modes = spectrum.modes[:, spectrum.grid.starts[ring] : spectrum.grid.starts[ring + 1]]
        series = difference @ np.c_[modes.real, modes.imag]
        frames = (amplitude * toeplitz(np.exp(-rings.q2[ring] * sigma2 * np.arange(40) / 4)) + noise * np.eye(40)) / 4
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


def test_the_terms_of_a_moving_stage_have_their_gradients():
    spectrum = spectrum_of(aiuq.simulate("bm", {"sigma2": 1}, drift_x=0.4, **LAB).video)
    found = survey(spectrum, NO_GAPS)
    problem = Problem(reduce_rings(spectrum, found, True), found, MODELS["bm"], 0.0)
    setup, x = start_of(problem, (0, 6))
    likelihood, x = replace(setup, terms=Terms(True, True)).likelihood(problem), np.insert(x, 1, [0.5, 0.2])
    assert problem.rings.speed
    assert likelihood(x).gradient == pytest.approx(slopes_of(likelihood, x), rel=1e-3, abs=0.02)


@pytest.mark.parametrize("model", EVERY_MODEL, ids=lambda model: model.name)
def test_gradients_match_finite_differences_and_the_batch_scores(brownian, model):
    spectrum = spectrum_of(brownian)
    found = survey(spectrum, np.array([100]))
    rings = reduce_rings(spectrum, found, True, segment=32, sectors=3 if model.axes else 1)
    problem = Problem(rings, found, model, None)
    setup, x = start_of(problem, (0, 6))
    likelihood = setup.likelihood(problem)
    point = likelihood(x)
    assert point.gradient == pytest.approx(slopes_of(likelihood, x), rel=1e-3, abs=0.02)
    summed = (
        np.einsum("tra,rax->x", likelihood.batch_scores(x), point.jacobian) - likelihood.prior_precision(len(x)) @ x
    )
    assert summed == pytest.approx(point.gradient, rel=1e-3, abs=0.05)


def test_the_scores_of_a_long_segment_are_the_same_by_the_batch_as_by_the_frame(brownian, monkeypatch):
    spectrum = spectrum_of(brownian)
    found = survey(spectrum, NO_GAPS)
    problem = Problem(reduce_rings(spectrum, found, True, segment=160), found, MODELS["fbm"], None)
    setup, x = start_of(problem, (0, 6))
    by_frame = setup.likelihood(problem).batch_scores(x)
    monkeypatch.setattr("aiuq_cli.scattering.likelihood.likelihood.MAX_BY_TIME", 100)
    assert setup.likelihood(problem).batch_scores(x) == pytest.approx(by_frame, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("exposure", [0.3, 1.0])
def test_the_shutter_takes_a_third_of_the_exposure_off_a_brownian_msd(exposure):
    shutter = Shutter.make(6)
    averaged = shutter.average(shutter.times(exposure))
    assert averaged[1:] - averaged[0] == pytest.approx(np.arange(1, 6) - exposure / 3)


@pytest.mark.parametrize("lags", [2, 49, 50, 5000])
def test_interpolated_lags_match_evaluated_ones(lags):
    exact, quick = (Shutter.make(lags, smooth) for smooth in (False, True))
    for rate in (1, 0.1, 0.001):
        values = [shutter.average(np.exp(-rate * shutter.times(0.5) ** 0.7)) for shutter in (exact, quick)]
        assert values[1] == pytest.approx(values[0], abs=1e-6)


def test_the_structure_function_is_the_mean_squared_difference_within_stretches(brownian):
    spectrum = spectrum_of(brownian[:50], PLAIN)
    found = survey(spectrum, np.array([29]))
    structure = structure_function(spectrum, found, threads=2)
    for lag in (1, 7, 25):
        changes = np.concatenate([part[lag:] - part[:-lag] for part in (spectrum.modes[:30], spectrum.modes[30:])])
        direct = spectrum.grid.ring_mean(np.mean(np.abs(changes) ** 2, axis=0))
        assert structure.values[:, lag - 1] == pytest.approx(direct, rel=1e-3)
