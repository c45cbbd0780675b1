import json

import numpy as np
import pytest
import tifffile

import aiuq_cli as aiuq
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.simulation.motion import gaussian_paths

PROCESSES = {
    "bm": {"sigma2": 2},
    "fbm": {"sigma2": 0.5, "alpha": 1.4},
    "ou": {"plateau": 64, "tau": 19.5},
    "ou_fbm": {"sigma2": 2, "alpha": 0.45, "plateau": 9, "tau": 6.15},
    "swimmers": {"sigma2": 0.3, "speed": 1.5, "speed_spread": 0.3, "motile_share": 0.6},
}


@pytest.mark.parametrize("model", PROCESSES)
@pytest.mark.parametrize("exposure", ["0", "0.25s"])
def test_trajectories_have_the_models_msd_in_physical_units(model, exposure):
    scene = {
        "frames": 33,
        "size": 8,
        "particles": 6000,
        "frame_interval": "0.5s",
        "pixel_size": "0.3um",
        "exposure": exposure,
    }
    paths, lags = aiuq.simulate(model, PROCESSES[model], **scene).trajectories, np.array([1, 4, 32])
    measured = [np.mean(np.sum((paths[lag:] - paths[:-lag]) ** 2, axis=-1)) for lag in lags]
    assert measured == pytest.approx(MODELS[model].msd(0.5 * lags, PROCESSES[model]), rel=0.04)


def test_a_spot_lies_where_its_trajectory_says():
    video, _, paths = aiuq.simulate(
        "bm", {"D": 0.1}, size=150, height=200, frames=5, particles=1, noise=0, brightness=30000
    )
    light = video - 100.0
    centres = (
        np.c_[light.sum(axis=1) @ np.arange(150), light.sum(axis=2) @ np.arange(200)] / light.sum(axis=(1, 2))[:, None]
    )
    assert centres == pytest.approx(paths[:, 0], abs=0.01)


def test_the_seed_alone_decides_the_video():
    first, again, other = (
        aiuq.simulate("bm", {"D": 1}, size=32, **options).video
        for options in ({"threads": 1}, {"threads": 3}, {"seed": 1})
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_command_writes_a_calibrated_tiff_with_its_truth(cli, tmp_path):
    cli(
        "simulate",
        "a.tif",
        "--set",
        "D=0.5",
        "--size",
        "48",
        "--frames",
        "20",
        "--particles",
        "3",
        "--pixel-size",
        "0.2um",
        "--frame-interval",
        "50fps",
    )
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert (file.series[0].axes, file.imagej_metadata["finterval"], file.pages.first.resolution) == (
            "TYX",
            0.02,
            (5, 5),
        )
    assert json.loads((tmp_path / "a.truth.json").read_text())["parameters"] == {"sigma2": 2, "D": 0.5}
    assert np.loadtxt(tmp_path / "a.trajectories.csv", delimiter=",", skiprows=1).shape == (60, 4)


def test_a_recording_is_never_overwritten(cli, video_file):
    before = video_file.read_bytes()
    assert "not a simulation" in cli("simulate", video_file, "--set", "D=1", status=2).stderr
    assert video_file.read_bytes() == before


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sigma2": 1}, "alpha=VALUE"),
        ({"sigma2": 1, "alfa": 1}, "mean alpha"),
        ({"sigma2": 1, "alpha": 3}, "outside"),
        ({"sigma2": -1, "alpha": 1}, "outside"),
    ],
)
def test_wrong_parameters_are_named(values, message):
    with pytest.raises(aiuq.UsageError, match=message):
        aiuq.simulate("fbm", values)


@pytest.mark.parametrize("alpha", [0.3, 1.0, 1.8])
@pytest.mark.parametrize("exposure", [0.001, 0.07, 1.0])
def test_paths_have_their_msd_between_any_two_instants(alpha, exposure):
    instants = np.arange(4) * exposure / 4
    paths = gaussian_paths(lambda t: t**alpha, 5, instants, 20_000, np.random.default_rng(0))
    times = np.add.outer(np.arange(5), instants).ravel()
    assert ((paths[:, None] - paths) ** 2).mean(axis=2) == pytest.approx(abs(times[:, None] - times) ** alpha, rel=0.05)
