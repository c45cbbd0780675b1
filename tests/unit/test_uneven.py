"""The likelihood of uneven frames, against dense algebra on all of them at once."""

from copy import replace

import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.reduction import reduce_rings
from aiuq_cli.scattering.likelihood.sandwich import Sandwich, covariance_of_sum
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.scattering.modes.grid import window_overlap
from aiuq_cli.scattering.modes.spectrum import Framing, transform_video
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.scattering.recording.survey import survey
from aiuq_cli.settings.fields import EXACT
from aiuq_cli.simulation.motion import uneven_paths

RINGS = 4
TIMES = np.r_[0, np.random.default_rng(0).permutation(np.geomspace(1, 60, 24)).cumsum()]


@pytest.fixture(scope="module")
def spectrum():
    video = aiuq.simulate("bm", {"sigma2": 1}, size=48, frames=60, particles=15, stuck=4, open_edges=True).video
    return transform_video([(0, lambda: video)], range(60), {t: video[t] for t in range(0, 60, 5)}, Framing())


def likelihood_of(spectrum, times, segment=EXACT, differenced=True, velocity=(0, 0), exposure=0.0, even=False):
    """The frames are given these times, whether or not they were taken at them, since only the algebra is at stake."""
    spectrum = replace(spectrum, modes=spectrum.modes[: len(times)], brightness=spectrum.brightness[: len(times)])
    found = survey(spectrum, np.zeros(0, int), Following.NOTHING).uncorrected()
    stage = replace(found.stage, followed_velocity=np.array(velocity, float))
    found = replace(found, stage=stage, frames=replace(found.frames, times=None if even else times))
    problem = Problem(reduce_rings(spectrum, found, differenced, segment, plain=True), found, MODELS["fbm"], exposure)
    setup, start = start_of(problem, (0, RINGS))
    likelihood = replace(setup, wavevectors=Wavevectors.sharp(setup.wavevectors.q2)).likelihood(problem)
    return likelihood, likelihood.layout.vector(start | {"sigma2": np.log(0.7), "alpha": 0.8})


def dense_blocks(spectrum, likelihood, x, differenced, velocity, exposure):
    """Each ring's real series and their covariance, from f and a sum over instants of the exposure."""
    instants = exposure * (np.arange(400) + 0.5) / 400
    apart = np.abs(TIMES[:, None] - TIMES)
    within = np.abs(apart[..., None] + np.r_[-instants, instants])
    shares = np.tile(np.linspace(1, 0, 801)[1::2], 2) / 400
    overlap = window_overlap(spectrum.window, spectrum.spread, np.outer(apart, velocity)).reshape(apart.shape)
    for ring, (amplitude, noise) in enumerate(zip(likelihood.amplitude(x), likelihood.noise(x), strict=True)):
        span = slice(*spectrum.grid.starts[ring : ring + 2])
        isf = np.exp(-likelihood.wavevectors.q2[ring] * np.exp(x[0]) * within ** x[1] / 4) @ shares
        frames = (amplitude * isf * overlap + noise * np.eye(len(TIMES))) / 4
        turn = velocity[0] * spectrum.grid.qx[span] + velocity[1] * spectrum.grid.qy[span]
        waves = np.exp(1j * np.outer(turn, TIMES))  # a mode is a stationary series over its wave, plus a constant
        operator = np.diff(np.eye(len(TIMES)), axis=0) if differenced else np.eye(len(TIMES))
        values = waves[:, differenced:].T * (operator @ spectrum.modes[: len(TIMES), span].astype(complex))
        maps = waves[:, differenced:, None] * operator / waves[:, None]
        yield np.c_[values.real, values.imag], (maps @ frames @ maps.conj().mT).real.mean(axis=0)


def log_densities(blocks):
    """Of each value, given those before it."""
    total = 0
    for series, matrix in blocks:
        root = np.linalg.cholesky(matrix)
        total -= series.shape[1] * np.log(root.diagonal()) + (np.linalg.solve(root, series) ** 2).sum(axis=1) / 2
    return total


@pytest.mark.parametrize("differenced", [True, False])
@pytest.mark.parametrize(("velocity", "exposure"), [((0, 0), 0.0), ((0, 0), 0.9), ((0.03, -0.02), 0.0)])
def test_the_likelihood_is_the_dense_gaussian_one(spectrum, differenced, velocity, exposure):
    likelihood, x = likelihood_of(spectrum, TIMES, EXACT, differenced, velocity, exposure)
    expected = log_densities(dense_blocks(spectrum, likelihood, x, differenced, velocity, exposure)).sum()
    assert likelihood(x).value == pytest.approx(expected, rel=2e-5)


def test_the_information_and_the_sandwich_are_the_dense_ones(spectrum):
    likelihood, x = likelihood_of(spectrum, TIMES)

    def blocks(x):
        return list(dense_blocks(spectrum, likelihood, x, True, (0, 0), 0.0))

    pairs = [(blocks(x + step), blocks(x - step)) for step in 1e-5 * np.eye(len(x))]
    scores = np.array([(log_densities(above) - log_densities(below)) / 2e-5 for above, below in pairs])
    slopes = np.array([[up[1] - down[1] for up, down in zip(*pair, strict=True)] for pair in pairs]) / 2e-5
    changes = np.linalg.solve(np.array([matrix for _, matrix in blocks(x)]), slopes)
    information = np.einsum("r,arij,brji->ab", likelihood.rings.series / 2, changes, changes)
    sandwich, inverse = Sandwich.at(likelihood, x, np.ones(len(x), bool)), np.linalg.inv(information)
    assert sandwich.point.gradient == pytest.approx(scores.sum(axis=1), rel=1e-3, abs=0.01)
    assert sandwich.point.information == pytest.approx(information, rel=1e-3, abs=1e-4)
    dense = inverse @ (scores.shape[1] * np.cov(scores)) @ inverse
    assert covariance_of_sum(sandwich.influence(slice(None))) == pytest.approx(dense, rel=5e-3, abs=1e-6)


@pytest.mark.parametrize("velocity", [(0, 0), (0.2, 0.1)])
def test_even_times_give_the_toeplitz_likelihood(spectrum, velocity):
    (dense, x), (toeplitz, _) = (
        likelihood_of(spectrum, np.arange(40.0), velocity=velocity, exposure=None, even=even) for even in (False, True)
    )
    assert dense(x).value == pytest.approx(toeplitz(x).value, rel=1e-6)
    assert dense(x).information == pytest.approx(toeplitz(x).information, rel=1e-4, abs=1e-4)
    assert dense.squared_innovations(x) == pytest.approx(toeplitz.squared_innovations(x), rel=1e-4)


def test_short_segments_keep_the_information_and_their_scores_add_up(spectrum):
    times = np.r_[0, np.geomspace(1, 300, 59).cumsum()]
    (short, x), (whole, _) = (likelihood_of(spectrum, times, segment) for segment in (64, EXACT))
    point = short(x)
    slopes = [(short(x + step).value - short(x - step).value) / 2e-5 for step in 1e-5 * np.eye(len(x))]
    assert point.gradient == pytest.approx(slopes, rel=1e-3, abs=0.02)
    assert np.einsum("tra,rax->x", short.batch_scores(x), point.jacobian) == pytest.approx(point.gradient, abs=1e-6)
    errors = [np.sqrt(np.linalg.inv(one.information).diagonal()[:2]) for one in (point, whole(x))]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_simulated_paths_have_their_msd_at_every_pair_of_times():
    paths = uneven_paths(lambda t: t**0.6, TIMES, 20_000, np.random.default_rng(0))
    squares = ((paths[:, None] - paths) ** 2).mean(axis=-1)
    assert squares == pytest.approx(np.abs(TIMES[:, None] - TIMES) ** 0.6, rel=0.05)
