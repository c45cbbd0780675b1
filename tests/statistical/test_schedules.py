"""Frames at uneven times give the truth, and so do frames of which some were lost."""

import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli import FitError, InputError, UsageError

from conftest import holds

SCENE = {"size": 64, "particles": 20, "open_edges": True, "stuck": 5}
PAIRS = 1.0 * np.flatnonzero(np.arange(250) % 5 < 2)
RANDOM = np.cumsum(0.2 + np.random.default_rng(0).exponential(1, 100))
BURSTS = np.add.outer(300.0 * np.arange(10), np.arange(10)).ravel()
LOGARITHMIC = np.r_[0, np.geomspace(1, 700, 99).cumsum()]


@pytest.fixture
def table(tmp_path):
    def write(times):
        np.savetxt(tmp_path / "times.txt", times)
        return tmp_path / "times.txt"

    return write


def fitted(times, model, values, scene=None, **options):
    video = aiuq.simulate(model, values, times=times, **SCENE | (scene or {})).video
    return aiuq.fit(video, **{"model": model, "times": times, "pixel_size": "1um"} | options)


@pytest.mark.parametrize("times", [PAIRS, BURSTS, LOGARITHMIC], ids=["pairs", "bursts", "logarithmic"])
def test_a_schedule_gives_the_msd_up_to_its_whole_length(table, times):
    result = fitted(table(times), "fbm", {"sigma2": 0.5, "alpha": 0.6}, exposure=0)
    assert result.parameters["alpha"].estimate == pytest.approx(0.6, abs=0.08)
    assert result.parameters["sigma2"].estimate == pytest.approx(0.5, rel=0.2)
    assert result.msd.lag[-1] > 0.9 * times[-1]
    assert not result.warnings


@pytest.mark.long
def test_a_logarithmic_schedule_covers_the_msd_over_four_decades(table):
    times, covered = table(np.r_[0, np.geomspace(1, 700, 299).cumsum()]), []
    for seed in range(40):
        msd = fitted(times, "fbm", {"sigma2": 0.3, "alpha": 0.6}, {"size": 96, "particles": 30, "seed": seed}).msd
        at = np.searchsorted(msd.lag, 10.0 ** np.arange(5))
        covered.append((msd.lower[at] <= 0.3 * msd.lag[at] ** 0.6) & (0.3 * msd.lag[at] ** 0.6 <= msd.upper[at]))
    assert np.mean(covered) >= 0.9
    assert np.mean(covered, axis=0).min() >= 0.85


def test_drift_and_blur_are_allowed_for_at_uneven_times(table):
    result = fitted(table(RANDOM), "bm", {"sigma2": 2}, {"drift_x": 0.5, "exposure": "0.2s"})
    assert holds(result.parameters["sigma2"], 2)
    assert result.record["drift"]["velocity_x"]["estimate"] == pytest.approx(0.5, abs=0.08)


def test_other_times_for_the_same_frames_are_not_taken_from_the_cache(table):
    video = aiuq.simulate("bm", {"sigma2": 2}, times=table(PAIRS), **SCENE).video
    right, again = (aiuq.fit(video, times=table(PAIRS)).parameters["D"] for _ in range(2))
    assert right == again
    longer = PAIRS + 4 * (np.arange(len(PAIRS)) // 2)
    assert aiuq.fit(video, times=table(longer)).parameters["D"].estimate < 0.97 * right.estimate


def test_times_of_arrival_are_not_taken_for_a_schedule(table, brownian):
    with pytest.raises(InputError, match="do not tell when the frames were taken"):
        aiuq.fit(brownian, times=table(np.repeat(3.0 * np.arange(50), 3) + 0.11 * (np.arange(150) % 3)))


@pytest.mark.parametrize("scene", [{"wander": 0.3}, {"jitter": 2}], ids=str)
def test_a_stage_that_wanders_at_uneven_times_is_refused_by_name(table, scene):
    with pytest.raises(FitError, match="shakes or wanders"):
        fitted(table(PAIRS), "bm", {"sigma2": 0.3}, scene)


def test_classical_ddm_refuses_uneven_frames(table):
    with pytest.raises(UsageError, match="needs evenly spaced frames"):
        fitted(table(PAIRS), "bm", {"sigma2": 2}, method="ddm-opt")


def test_a_simulation_carries_its_times_in_the_file(table, cli):
    cli("simulate", "a.tif", "--times", table(0.02 * PAIRS), "--set", "D=20", "--size", "48", "--particles", "12")
    result = aiuq.fit(table(PAIRS).with_name("a.tif"))
    assert holds(result.parameters["D"], 20)
    assert (result.record["video"]["frame_interval_s"], result.record["video"]["uneven"]) == (pytest.approx(0.02), True)


def test_frames_that_are_only_suspected_of_being_lost_widen_the_interval():
    """Twenty particles are too few to tell which steps are double."""
    videos = (
        aiuq.simulate("bm", {"sigma2": 2}, size=96, particles=20, frames=330, seed=seed).video for seed in range(3)
    )
    fits = [(kept := video[np.random.default_rng(0).random(330) > 0.1], aiuq.fit(kept, exposure=0)) for video in videos]
    unsure = [(video, one) for video, one in fits if "look as if" in one.warnings.get("dropped_frames", "")]
    assert unsure
    assert all(holds(one.parameters["sigma2"], 2) for _, one in unsure)
    assert "widened" not in aiuq.ddm(unsure[0][0]).warnings["dropped_frames"]


def test_frames_lost_with_no_stamps_are_found():
    video = aiuq.simulate("bm", {"sigma2": 1}, size=96, particles=60, frames=165, open_edges=True).video
    result = aiuq.fit(video[np.random.default_rng(0).random(165) > 0.1])
    assert holds(result.parameters["sigma2"], 1)
    assert "dropped_frames" in result.warnings
