"""The limit that round images put on an unknown exposure must hold, and must be tight enough to help."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import aiuq_cli as aiuq
from aiuq_cli.scattering.modes.roundness import smear, smear_limit
from aiuq_cli.simulation.motion import gaussian_paths

from conftest import UNITS, holds

SCENE = {"size": 320, "frames": 32, "particles": 30, "open_edges": True}
TRUTH = {"sigma2": 40, "alpha": 0.8}
CAMERAS = {
    "plain": ({}, lambda video: video),
    "dirt": ({"stuck": 40, "uneven_light": 2}, lambda video: video),
    "dark": ({"noise": 0}, lambda video: np.random.default_rng(0).poisson((3600 - 10 * video).clip(0))),
    "sharpened": ({}, lambda video: 2.5 * video - 1.5 * gaussian_filter(video, (0, 1, 1))),
}


def limit_of(video):
    return smear_limit(video, np.ones(video.shape[1:], bool), 2.0)


def test_the_smear_is_that_of_simulated_paths():
    rng, instants = np.random.default_rng(0), np.arange(24) / 80
    x, y = (gaussian_paths(lambda t: t**0.6 / 2, 1, instants, 20_000, rng) for _ in "xy")
    assert smear(lambda t: t**0.6, np.array([0.3])) == pytest.approx(np.std((x.var(0) - y.var(0)) / 2), rel=0.03)


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("exposure", [0.003, 0.01])
def test_the_limit_is_a_little_over_the_true_smear(camera, exposure):
    scene, process = CAMERAS[camera]
    video = aiuq.simulate("fbm", TRUTH, exposure=f"{exposure}s", **SCENE | scene).video
    true = smear(lambda t: 40 * t**0.8, np.array([exposure]))
    assert true < limit_of(process(video.astype(float))) < 2.2 * true


@pytest.mark.parametrize("scene", [{"exposure": "1s"}, {"particles": 3000}, {"brightness": 5}], ids=str)
def test_streaks_crowds_and_noise_set_no_limit(scene):
    assert limit_of(aiuq.simulate("fbm", TRUTH, **SCENE | scene).video) == np.inf


@pytest.mark.parametrize("exposure", [0, 0.02])
def test_a_limit_narrows_the_interval_and_keeps_the_truth(exposure):
    video = aiuq.simulate("fbm", {"sigma2": 8, "alpha": 0.6}, exposure=f"{exposure}s", **SCENE | {"frames": 200}).video
    result = aiuq.fit(video, "fbm", level=0.99, **UNITS)
    assert exposure < result["exposure"]["limit"] < 0.01 + 3 * exposure
    assert holds(sigma2 := result.parameters["sigma2"], 8)
    assert sigma2.upper / sigma2.lower < 1.2


def test_particles_that_differ_get_no_limit():
    truth = {"sigma2_fast": 10, "sigma2_slow": 0.5, "fast_share": 0.2}
    video = aiuq.simulate("two_populations", truth, exposure="1s", **SCENE | {"frames": 100}).video
    assert "limit" not in aiuq.fit(video, "two_populations")["exposure"]
