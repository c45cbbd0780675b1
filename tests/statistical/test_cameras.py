"""What cameras, codecs and preprocessing do to frames, and videos of one particle."""

import io

import av
import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.scattering.space.surround import find_surround

from conftest import LAB, holds


def recorded(sigma2=2, **scene):
    return aiuq.simulate("bm", {"sigma2": sigma2}, **LAB | scene).video


def changes(result):
    return " ".join(decision["outcome"] for decision in result["decisions"] if decision["changed"])


@pytest.mark.parametrize(
    ("scene", "said"),
    [
        ({"frame_memory": 0.5}, "of the one before"),
        ({"running_mean": 3}, "running mean of 3"),
        ({"bands": 0.1}, "Stripes along each row"),
        ({"row_noise": 5}, "Stripes along each row"),
    ],
    ids=str,
)
def test_what_the_camera_did_is_named_and_allowed_for(scene, said):
    result = aiuq.fit(recorded(**scene)[10:], exposure=0)
    assert said in changes(result)
    assert result.parameters["sigma2"].estimate == pytest.approx(2, rel=0.06)


def test_the_first_frames_of_a_filter_that_began_with_the_recording_are_left_out():
    video = recorded(running_mean=4)
    whole, settled = (aiuq.fit(frames, "fbm", exposure=0) for frames in (video, video[3:]))
    assert "3 of its first frames" in changes(whole)
    assert "first frames" not in changes(settled)
    assert "dropped_frames" not in whole.warnings
    assert whole.parameters["alpha"].estimate == pytest.approx(settled.parameters["alpha"].estimate, abs=0.002)


def test_what_averaged_particles_share_by_chance_is_not_followed_as_a_vibration():
    """The filter leaves mostly slow changes, which the survey takes for the stage's in about half of such videos."""
    results = [aiuq.fit(recorded(running_mean=4, size=128, frames=200, seed=seed), exposure=0) for seed in range(3)]
    assert any("particles' own" in decision["outcome"] for result in results for decision in result["decisions"])
    assert [result.parameters["sigma2"].estimate for result in results] == pytest.approx([2] * 3, rel=0.08)


@pytest.mark.parametrize(
    "scene",
    [
        {"running_mean": 4, "vibration": 0.8},
        {"running_mean": 4, "jitter": 0.4},
        {"frame_memory": 0.6, "drift_x": 0.5},
    ],
    ids=str,
)
def test_frames_that_were_averaged_on_a_moving_stage_are_taken_apart(scene):
    """Each was a quarter or more off while the filter was only modelled."""
    result = aiuq.fit(recorded(particles=60, **scene), "fbm", exposure=0)
    assert "undone" in changes(result)
    assert result.msd.estimate[[0, 4]] == pytest.approx([2, 10], rel=0.08)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda video: video * (np.arange(len(video)) != 50)[:, None, None], "blank_frames"),
        (lambda video: np.delete(video, [50, 51, 52], axis=0), "dropped_frames"),
    ],
    ids=["blank", "lost"],
)
def test_a_filter_is_not_undone_across_a_break(spoil, code):
    result = aiuq.fit(spoil(recorded(particles=60, running_mean=4, vibration=1)), "fbm", exposure=0)
    assert "undone" in changes(result)
    assert code in result.warnings
    assert result.msd.estimate[[0, 4]] == pytest.approx([2, 10], rel=0.1)


def test_the_tiles_of_a_map_are_freed_from_the_filter_too():
    result = aiuq.map(recorded(particles=60, running_mean=4, jitter=0.4), exposure=0, tile=64)
    assert np.nanmedian(result.map.layers["sigma2"].estimate) == pytest.approx(2, rel=0.12)


def test_a_sound_video_needs_no_term(brownian):
    result = aiuq.fit(brownian)
    assert [term["name"] for term in result["terms"]] == ["background", "weights", "exposure", "noise"]
    assert changes(result) == ""


@pytest.mark.parametrize("centre", [np.mean, np.median])
def test_subtracting_a_static_image_changes_nothing(centre):
    video = recorded(0.2)
    plain, less = (aiuq.fit(one).parameters["D"] for one in (video, video - centre(video, axis=0)))
    assert less[:3] == pytest.approx(plain[:3], rel=0.01)


@pytest.mark.parametrize("centre", [np.mean, np.median])
def test_a_subtraction_that_was_cut_off_at_zero_is_refused(centre):
    video = recorded(0.2)
    with pytest.raises(aiuq.InputError, match="below zero"):
        aiuq.fit((video - centre(video, axis=0)).clip(0).astype(np.uint16))


@pytest.mark.parametrize("sigma2", [0.1, 2])
def test_a_background_that_is_simply_dark_is_not_refused(sigma2):
    light = (recorded(sigma2, uneven_light=0, noise=0) - 100.0) / 10 + 0.4
    result = aiuq.fit(np.random.default_rng(0).poisson(light).astype(np.uint8), exposure=0, level=0.99)
    assert holds(result.parameters["sigma2"], sigma2)


def test_interlaced_fields_are_fitted_as_blur_even_if_the_exposure_is_known():
    fields = recorded(1, frames=300)
    video = fields[::2].copy()
    video[:, 1::2] = fields[1::2, 1::2]
    assert holds(aiuq.fit(video, exposure=0).parameters["sigma2"], 2)


def test_a_colour_mosaic_is_not_interlacing(brownian):
    assert "interlacing" not in aiuq.fit(brownian * np.tile([[1.0, 0.5], [0.5, 0.1]], (48, 48))).warnings


def test_cosmic_rays_are_not_dropped_frames(brownian):
    video, rng = brownian.copy(), np.random.default_rng(0)
    video[rng.integers(150, size=12), *rng.integers(20, 76, (2, 12))] = 20_000
    assert "dropped_frames" not in aiuq.fit(video).warnings


def test_a_narrow_strip_raises_no_alarm():
    for seed in range(3):
        assert "q_dependence" not in aiuq.fit(recorded(size=257, height=33, seed=seed)).warnings


def compressed(video):
    content = io.BytesIO()
    with av.open(content, "w", "mp4") as movie:
        stream = movie.add_stream("libx264", rate=25, options={"threads": "1"})
        stream.cctx.height, stream.cctx.width = video.shape[1:]
        for frame in (video // 4).clip(0, 255).astype("u1"):
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        movie.mux(stream.encode())
    content.seek(0)
    with av.open(content, "r") as movie:
        return np.array([frame.to_ndarray(format="gray") for frame in movie.decode(video=0)])


def test_compression_is_seen_in_frames_that_were_saved_again():
    result = aiuq.fit(compressed(recorded(0.3)), "fbm")
    assert "compressed" in changes(result)
    assert holds(result.parameters["alpha"], 1)


@pytest.mark.parametrize("stuck", [0, 3])
def test_one_trapped_bead_is_not_taken_for_the_stage(stuck):
    truth = {"plateau": 2.2, "tau": 3}
    video = aiuq.simulate("ou", truth, size=96, frames=300, particles=1, spot_size=4, stuck=stuck, seed=1).video
    result = aiuq.fit(video, "ou", exposure=0)
    assert "one particle" in changes(result)
    assert {name: result.parameters[name].estimate for name in truth} == pytest.approx(truth, rel=0.25)


BEADS = {  # the plateau, and the scene
    "cut closely": (3, {"size": 48, "spot_size": 5}),
    "in a stiff trap": (0.02, {"size": 160, "spot_size": 2}),
    "with shot noise": (0.2, {"size": 96, "spot_size": 3, "shot_noise": True, "uneven_light": 2}),
    "straying by its own width": (40, {"size": 96, "spot_size": 3}),
    "in a running mean": (1, {"size": 64, "spot_size": 3, "running_mean": 3}),
}


@pytest.mark.parametrize(("plateau", "scene"), BEADS.values(), ids=BEADS)
def test_one_bead_gives_the_msd_of_its_own_path(plateau, scene):
    simulated = aiuq.simulate("ou", {"plateau": plateau, "tau": 4}, frames=300, particles=1, seed=2, **scene)
    result, path = aiuq.fit(simulated.video, "ou", exposure=0), simulated.trajectories[:, 0]
    assert not result.warnings
    assert result.msd.estimate[1] == pytest.approx(((path[2:] - path[:-2]) ** 2).sum(axis=1).mean(), rel=0.1)


def test_dirt_behind_one_bead_widens_its_interval():
    simulated = aiuq.simulate("ou", {"plateau": 2, "tau": 4}, size=64, frames=300, particles=1, spot_size=3, seed=2)
    dirt = np.roll(simulated.video.mean(axis=0) - 100, 4, axis=1) / 2
    clean, dirty = (aiuq.fit(simulated.video + one, "ou", exposure=0).parameters["plateau"] for one in (0, dirt))
    assert dirty.lower < clean.estimate < dirty.upper
    assert dirty.upper / dirty.lower > 1.2 * clean.upper / clean.lower


def test_a_still_bead_right_behind_the_moving_one_is_not_taken_for_a_part_of_it():
    video = aiuq.simulate("ou", {"plateau": 3, "tau": 4}, size=64, frames=300, particles=1, spot_size=4, seed=2).video
    assert holds(aiuq.fit(video + video.mean(axis=0), "ou", exposure=0).parameters["plateau"], 3)


@pytest.mark.parametrize(("plateau", "scene"), [(3, {}), (0.2, {"shot_noise": True})])
def test_a_weak_filter_is_undone_for_one_bead_whose_trap_hides_it(plateau, scene):
    scene = scene | {"size": 64, "frames": 400, "particles": 1, "spot_size": 3, "frame_memory": 0.3}
    result = aiuq.fit(aiuq.simulate("ou", {"plateau": plateau, "tau": 4}, seed=1, **scene).video, "ou")
    assert "which was undone" in changes(result)
    assert result.msd.lower[0] < plateau * (1 - np.exp(-1 / 4)) < result.msd.upper[0]


@pytest.mark.parametrize("noise", [{"shot_noise": True}, {"noise": 20}], ids=str)
def test_a_codecs_noise_does_not_drown_one_bead_in_a_stiff_trap(noise):
    scene = {"size": 128, "frames": 300, "particles": 1, "spot_size": 3, "seed": 1} | noise
    video = compressed(aiuq.simulate("ou", {"plateau": 0.3, "tau": 4}, **scene).video)
    assert holds(aiuq.fit(video, "ou").parameters["plateau"], 0.3)


def surround_of(video):
    return find_surround(list(video), None, lambda number: video[number + 1])


def test_a_faint_crowd_is_not_cut_away_around_one_bright_bead():
    bead = aiuq.simulate("ou", {"plateau": 1, "tau": 2}, size=128, frames=128, particles=1, spot_size=2).video[::4]
    crowd = aiuq.simulate("bm", {"sigma2": 9}, size=128, frames=32, particles=300, brightness=4, noise=0).video
    assert bead[0][surround_of(bead).part].size < 30**2
    surround = surround_of(bead + crowd)
    assert surround is None or bead[0][surround.part].size == 128**2


@pytest.mark.parametrize("scene", [{"brightness": 8}, {"bands": 0.3, "brightness": 40}], ids=str)
def test_the_one_place_where_a_crowd_stands_out_by_chance_is_no_bead(scene):
    for seed in range(12):
        video = recorded(8, frames=32, particles=8, seed=seed, **scene)
        assert surround_of(video) is None


def test_blotchy_noise_around_one_bead_is_not_taken_for_particles_under_the_windows_slopes():
    """The bead lies where the window is flat, so no q is mixed with another."""
    video = aiuq.simulate(
        "ou", {"plateau": 3, "tau": 4}, size=128, frames=200, particles=1, spot_size=5, seed=9004
    ).video
    blotches = np.random.default_rng(0).normal(0, 5, (200, 64, 64)).repeat(2, axis=1).repeat(2, axis=2)
    result = aiuq.fit(video + blotches, "ou", exposure=0)
    assert "one particle" in changes(result)
    assert result["rings"]["q"] == pytest.approx(result["rings"]["all_q"][: len(result["rings"]["q"])], rel=0.005)


def test_one_swimmer_is_not_taken_for_a_drift():
    truth = {"sigma2": 0.2, "speed": 0.5, "speed_spread": 0.2, "motile_share": 1}
    result = aiuq.fit(aiuq.simulate("swimmers", truth, size=192, frames=100, particles=1).video, "fbm", exposure=0)
    assert not result["drift"]["removed"]
    assert result.parameters["alpha"].lower > 1.2


@pytest.mark.long
def test_real_water_is_not_superdiffusive(shared):
    assert holds(aiuq.fit(shared / "videos" / "bulk_water", "fbm").parameters["alpha"], 1)


def test_binning_particles_down_to_a_pixel_does_not_make_them_faster():
    """Their aliased detail alone would add about 4 %."""
    scene = {"size": 256, "frames": 200, "particles": 200, "open_edges": True}
    videos = (aiuq.simulate("bm", {"sigma2": 1.5}, seed=seed, **scene).video for seed in range(4))
    results = [aiuq.fit(video, bin=4, exposure=0) for video in videos]
    assert all("aliasing" in {term["name"] for term in result["terms"]} for result in results)
    assert np.mean([result.parameters["sigma2"].estimate for result in results]) == pytest.approx(1.5, rel=0.025)
