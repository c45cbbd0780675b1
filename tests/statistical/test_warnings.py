"""Each fault is named, and corrected where that is possible."""

import numpy as np
import pytest

import aiuq_cli as aiuq

from conftest import LAB, holds


def recorded(**scene):
    return aiuq.simulate("bm", {"sigma2": 2}, **LAB | scene).video


def mixed(sigma2, spot_size, seed=0):
    """Large slow spots among small fast ones make the rate depend on q. Equal sizes would only change the shape."""
    return aiuq.simulate(
        "bm", {"sigma2": sigma2}, spot_size=spot_size, seed=sigma2 + seed, **LAB | {"size": 160, "particles": 80}
    ).video


def blanked(video):
    video = np.concatenate([video, 0 * video[:5]])
    video[70] = 0
    return video


def interlaced(video):
    fields = video[::2].copy()
    fields[:, 1::2] = video[1::2, 1::2]
    return fields


CORRECTED = {
    "drift": lambda _: recorded(drift_x=0.5, drift_y=-0.3),
    "flicker": lambda _: recorded(flicker=0.05),
    "bleaching": lambda _: recorded(bleaching=0.7, stuck=0, uneven_light=0, particles=100),
    "blank_frames": blanked,
    "repeated_frames": lambda video: video[np.sort(np.r_[np.arange(150), 20, 60, 61, 100])],
    "dropped_frames": lambda video: np.delete(video, np.r_[40:50, 100:110], axis=0),
}
REPORTED = {
    "saturation": lambda video: video.clip(0, 330),
    "interlacing": interlaced,
    "too_fast": lambda _: aiuq.simulate("bm", {"sigma2": 60}, **LAB).video,
    "too_slow": lambda _: aiuq.simulate("bm", {"sigma2": 0.02}, **LAB).video,
    "changing": lambda video: np.concatenate([video[:100], video[100::2], video[:0:-2]]),
    "misfit": lambda _: aiuq.simulate("fbm", {"sigma2": 4, "alpha": 0.5}, **LAB).video,
    "q_dependence": lambda _: sum(mixed(*kind) for kind in ((3, 1.5), (1, 3))),
}


def test_a_sound_video_raises_no_warning(brownian):
    assert aiuq.fit(brownian).warnings == {}


@pytest.mark.parametrize("code", CORRECTED)
def test_a_fault_is_named_and_corrected(brownian, code):
    result = aiuq.fit(CORRECTED[code](brownian))
    assert list(result.warnings) == [code]
    assert result.parameters["sigma2"].estimate == pytest.approx(2, rel=0.08)


@pytest.mark.parametrize("code", REPORTED)
def test_a_fault_is_named(brownian, code):
    assert code in aiuq.fit(REPORTED[code](brownian)).warnings


@pytest.mark.parametrize("seed", [4, 8, 16])
def test_mixed_sizes_are_named_even_if_the_outer_rings_are_left_out(seed):
    assert "q_dependence" in aiuq.fit(mixed(3, 1.5, seed) + mixed(1, 3, seed)).warnings


def test_a_tight_trap_is_not_taken_for_blinking():
    result = aiuq.fit(aiuq.simulate("ou", {"plateau": 4, "tau": 2}, **LAB).video)
    assert "misfit" in result.warnings
    assert not {"blinking", "sectioning"} & {term["name"] for term in result["terms"]}


def test_noise_does_not_hide_motion_through_a_section():
    result = aiuq.fit(aiuq.simulate("confocal", {"sigma2": 1, "axial_time": 3}, **LAB).video)
    assert "sectioning" in {term["name"] for term in result["terms"]}
    assert holds(result.parameters["sigma2"], 1)


def test_drift_is_reported_with_its_velocity():
    drift = aiuq.fit(recorded(drift_x=0.5, drift_y=-0.3), pixel_size="2um", frame_interval="1s")["drift"]
    assert [drift[f"velocity_{axis}"]["estimate"] for axis in "xy"] == pytest.approx([1, -0.6], abs=0.1)


@pytest.mark.parametrize(
    "scene", [{"particles": 0}, {"particles": 0, "flicker": 0.03}, {"particles": 0, "stuck": 0}], ids=str
)
def test_a_video_with_no_motion_gets_no_number(scene):
    with pytest.raises(aiuq.FitError, match="No motion"):
        aiuq.fit(recorded(**scene))


def test_a_frozen_video_gets_no_number(brownian):
    with pytest.raises(aiuq.FitError, match="Every frame is the same"):
        aiuq.fit(brownian[[0] * 30])


def test_motion_at_the_very_rim_alone_is_refused(brownian):
    video = np.random.default_rng(0).normal(100, 4.5, (150, 256, 256))
    video[:, :8, :96] += brownian[:, 40:48] - brownian[:, 40:48].mean(axis=0)
    with pytest.raises(aiuq.FitError, match="very edge"):
        aiuq.fit(video)


def test_a_particle_that_comes_into_an_empty_frame_is_not_taken_for_a_jump():
    assert "dropped_frames" not in aiuq.fit(recorded(size=128, frames=200, particles=3, seed=30)).warnings
