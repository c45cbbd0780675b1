"""A sample that moves as a whole: steadily or not, and with or without the things that are stuck to its glass."""

import numpy as np
import pytest
from scipy.signal import correlate

import aiuq_cli as aiuq
from aiuq_cli.scattering.modes.grid import coarse_window, make_window, window_overlap, window_spread
from aiuq_cli.scattering.recording.stage import StagePath

from conftest import LAB, holds

SCENE = LAB | {"size": 128, "frames": 200, "particles": 100}
GEL = {"sigma2": 0.2, "alpha": 0.3}


def path_of(steps):
    return StagePath(*np.zeros((4, 2)), steps)


def fitted(model, truth, **scene):
    return aiuq.fit(aiuq.simulate(model, truth, **SCENE | scene).video, "fbm", exposure=0, level=0.99)


def test_the_overlap_is_that_of_the_shifted_window():
    mask = np.ones((150, 260), bool)
    mask[:60, :90] = False
    window, shifts = make_window(mask.shape, mask), np.array([[0, 0], [3, 0], [20, -11], [70, 45], [300, 0]])
    overlap = window_overlap(coarse_window(window), window_spread(window, 1, np.ones(mask.shape), 1), shifts)
    dense = correlate(window, window) / window.size
    assert overlap == pytest.approx([*dense[149 + shifts[:-1, 1], 259 + shifts[:-1, 0]], 0], abs=0.01)


def test_the_variogram_of_a_wander_is_that_of_its_path():
    path = np.pad(np.random.default_rng(0).normal(size=(31, 2)), ((10, 10), (0, 0)))
    steps = np.diff(path, axis=0)
    for lag in (1, 7):
        moves = path[lag:] - path[:-lag]
        assert path_of(steps).variogram(9)[lag] == pytest.approx((moves**2).sum(axis=0) / 50)


def test_a_vibration_that_is_cut_off_does_not_seem_to_drift():
    path = np.cos(2 * np.pi * np.arange(197) / 6)[:, None] * [1, 0]
    assert path_of(np.diff(path, axis=0)).shifts(3000)[-1, 0] < 0.2 * abs(path[-1, 0] - path[0, 0]) * 3000 / 196


@pytest.mark.parametrize("speed", [0.003, 0.03, 0.1, 0.3])
def test_a_gel_keeps_its_msd_under_drift(speed):
    result = fitted("fbm", GEL, drift_x=speed)
    velocity = result["drift"]["velocity_x"]
    assert velocity["lower"] < speed < velocity["upper"]
    assert holds(result.parameters["sigma2"], 0.2)
    assert result.parameters["alpha"].estimate == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_vibration_near_the_frame_rates_limit_is_followed_and_is_no_drift(seed):
    result = fitted("fbm", GEL, vibration=0.6, vibration_period=2.8, seed=seed)
    assert holds(result.parameters["sigma2"], 0.2)
    assert result.parameters["alpha"].estimate == pytest.approx(0.3, abs=0.03)
    assert "drift" not in result.warnings


def test_shaking_is_followed_in_a_sample_so_dim_that_it_hardly_stands_out():
    scene = {"jitter": 1, "brightness": 15, "stuck": 20, "uneven_light": 2, "seed": 9005}
    assert holds(fitted("fbm", {"sigma2": 1.5, "alpha": 0.9}, **scene).parameters["sigma2"], 1.5)


@pytest.mark.parametrize("truth", [GEL, {"sigma2": 1.5, "alpha": 0.9}], ids=["gel", "fluid"])
def test_the_smear_of_a_shaking_within_the_exposure_is_evened_out(truth):
    video = aiuq.simulate("fbm", truth, **SCENE, vibration=2, vibration_period=1.3, exposure="0.5s").video
    result = aiuq.fit(video, "fbm", frame_interval="1s", exposure="0.5s", level=0.99)
    assert holds(result.parameters["sigma2"], truth["sigma2"])
    assert result.parameters["alpha"].estimate == pytest.approx(truth["alpha"], abs=0.04)


def test_the_images_own_contrast_bounds_a_gels_msd_from_below():
    assert 0.1 < fitted("fbm", GEL | {"alpha": 0.1}, stuck=0).parameters["sigma2"].lower < 0.2


@pytest.mark.parametrize("speed", [0.02, 0.3])
def test_particles_that_are_stuck_to_a_moving_stage_do_not_count(speed):
    result = fitted("nonergodic", {"sigma2": 1, "arrested_share": 0.3}, drift_y=speed)
    assert result.parameters["sigma2"].estimate == pytest.approx(1, rel=0.06)


@pytest.mark.parametrize(
    "scene", [{"drift_x": 0.8, "settling": 60}, {"vibration": 0.8}, {"jitter": 0.4}, {"wander": 0.6}], ids=str
)
def test_an_unsteady_stage_is_named_and_corrected(scene):
    result = fitted("bm", {"sigma2": 1}, **scene)
    assert "vibration" in result.warnings
    assert holds(result.parameters["sigma2"], 1)
    assert result.parameters["alpha"].estimate == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("jitter", [1.5, 4])
def test_shaking_that_wraps_the_phases_is_followed(jitter):
    result = fitted("bm", {"sigma2": 1}, jitter=jitter)
    assert "vibration" in result.warnings
    assert holds(sigma2 := result.parameters["sigma2"], 1)
    assert sigma2.upper < 1.5 * sigma2.lower
    assert result.parameters["alpha"].estimate == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_sample_that_shakes_gives_what_it_gives_at_rest(seed):
    still, shaken = (fitted("bm", {"sigma2": 0.05}, stuck=20, jitter=jitter, seed=seed) for jitter in (0, 0.7))
    assert shaken.parameters["sigma2"].estimate == pytest.approx(still.parameters["sigma2"].estimate, rel=0.12)


def test_many_stuck_particles_on_a_shaking_stage_do_not_lower_the_msd():
    still, shaken = (fitted("bm", {"sigma2": 1}, stuck=100, jitter=jitter).parameters["sigma2"] for jitter in (0, 1))
    assert shaken.estimate == pytest.approx(still.estimate, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_shaking_does_not_pass_for_lost_frames(seed):
    assert "dropped_frames" not in fitted("bm", {"sigma2": 1.5}, jitter=0.5, stuck=20, seed=seed).warnings


@pytest.mark.parametrize("scene", [{"jitter": 0.7}, {"drift_x": 0.5}], ids=str)
def test_lost_frames_are_found_on_a_moving_stage(scene):
    video = aiuq.simulate("bm", {"sigma2": 1}, **SCENE | scene).video
    result = aiuq.fit(np.delete(video, np.s_[7::13], axis=0), exposure=0, level=0.99)
    assert "dropped_frames" in result.warnings
    assert ("vibration" in result.warnings) == ("jitter" in scene)
    assert holds(result.parameters["sigma2"], 1)


@pytest.mark.parametrize(
    "scene", [{"drift_x": 0.0125, "settling": 80}, {"vibration": 1}, {"jitter": 0.3}, {"wander": 0.2}], ids=str
)
def test_a_gel_keeps_its_msd_on_an_unsteady_stage(scene):
    result = fitted("fbm", GEL, **scene)
    assert holds(result.parameters["sigma2"], 0.2)
    assert result.parameters["sigma2"].estimate == pytest.approx(0.2, rel=0.5)
    assert result.parameters["alpha"].estimate == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_gel_keeps_its_msd_when_it_shakes_by_far_more_than_it_moves(seed):
    video = aiuq.simulate("fbm", GEL, vibration=3, seed=seed, **SCENE).video
    result = aiuq.fit(video, "fbm", exposure=0)
    assert holds(result.parameters["sigma2"], 0.2)
    assert result.parameters["sigma2"].estimate == pytest.approx(0.2, rel=0.5)
    assert not any("Stripes" in decision["outcome"] for decision in result["decisions"])


def test_jitter_that_passes_for_a_weak_drift_is_still_found():
    scene = {"size": 128, "frames": 200, "particles": 100, "open_edges": True, "stuck": 20, "uneven_light": 2}
    result = aiuq.fit(aiuq.simulate("fbm", {"sigma2": 0.3, "alpha": 0.35}, jitter=0.3, seed=1013, **scene).video, "fbm")
    assert "vibration" in result.warnings
    assert result.parameters["sigma2"].estimate == pytest.approx(0.3, rel=0.5)


def test_dirt_on_the_camera_does_not_count_when_the_sample_shakes():
    video = aiuq.simulate("bm", {"sigma2": 1}, jitter=0.5, **SCENE).video
    dirt = aiuq.simulate("bm", {"sigma2": 1}, seed=5, **SCENE).video[0]
    assert aiuq.fit(video + 2 * dirt, exposure=0).parameters["sigma2"].estimate == pytest.approx(1, rel=0.05)


def test_vibration_is_found_in_a_video_of_short_stretches():
    video = aiuq.simulate("bm", {"sigma2": 1}, vibration=1, vibration_period=3.3, **SCENE | {"frames": 300}).video
    video[15::16] = 0
    result = aiuq.fit(video, exposure=0)
    assert "vibration" in result.warnings
    assert result.parameters["sigma2"].estimate == pytest.approx(1, rel=0.25)


def test_the_motion_of_a_handful_of_particles_is_not_taken_for_a_wander():
    for seed in range(12):
        assert "vibration" not in fitted("bm", {"sigma2": 2}, particles=3, seed=seed).warnings


def test_what_swimmers_share_by_chance_is_not_taken_out():
    truth = {"sigma2": 0.3, "speed": 1.5, "speed_spread": 0.3, "motile_share": 0.6}
    scene = {"size": 256, "frames": 300, "particles": 300, "open_edges": True, "stuck": 20, "uneven_light": 2}
    video = aiuq.simulate("swimmers", truth, seed=2, **scene).video
    assert aiuq.fit(video, "swimmers").parameters["sigma2"].estimate == pytest.approx(0.3, rel=0.06)


def test_a_few_persistent_particles_are_not_taken_for_a_wander():
    for seed in range(4):
        assert "vibration" not in fitted("fbm", {"sigma2": 0.5, "alpha": 1.6}, particles=15, seed=seed).warnings


@pytest.mark.parametrize("stuck", [20, 80])
def test_shaking_moves_no_estimate_among_stuck_particles(stuck):
    scene = {"size": 128, "frames": 200, "particles": 100, "open_edges": True, "stuck": stuck}

    def estimates(seed, jitter):
        video = aiuq.simulate("fbm", {"sigma2": 1.5, "alpha": 0.9}, jitter=jitter, seed=seed, **scene).video
        found = aiuq.fit(video, "fbm", exposure=0).parameters
        return np.array([found["sigma2"].estimate, found["alpha"].estimate])

    sigma2, alpha = np.median([estimates(seed, 1) / estimates(seed, 0) - 1 for seed in range(3)], axis=0)
    assert abs(sigma2) < 0.012
    assert abs(alpha) < 0.005


def test_a_few_shaken_particles_are_not_taken_for_the_brightest_alone():
    scene = {"size": 128, "frames": 200, "particles": 8, "open_edges": True, "jitter": 0.5, "seed": 2}
    result = aiuq.fit(aiuq.simulate("fbm", {"sigma2": 0.3, "alpha": 0.35}, **scene).video, "fbm")
    assert "vibration" in result.warnings
    assert holds(result.parameters["sigma2"], 0.3)
