import io

import h5py
import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.scattering.baselines.rate_errors import _frame_pulls

SCENE = {"size": 96, "frames": 150, "particles": 30, "open_edges": True}


def ageing(diffusivities, size=64, particles=40):
    """A video in which D, in px² a frame, takes each of these values in turn."""
    rng = np.random.default_rng(0)
    steps = np.sqrt(2 * diffusivities)[:, None, None] * rng.normal(size=(len(diffusivities), particles, 2))
    places = rng.uniform(0, size, (particles, 2)) + steps.cumsum(axis=0)
    spots = np.exp(-(((np.arange(size) - places[..., None] + size / 2) % size - size / 2) ** 2) / 8)
    return rng.poisson(50 + 200 * np.einsum("tpy,tpx->tyx", spots[:, :, 0], spots[:, :, 1]))


def test_each_frames_pull_matches_a_sum_over_pairs():
    rng = np.random.default_rng(0)
    values, (weights, expected) = rng.normal(size=(20, 5)) + 1j * rng.normal(size=(20, 5)), rng.normal(size=(2, 25))
    weights[0] = 0
    lags, squares = np.abs(np.arange(20) - np.arange(20)[:, None]), (np.abs(values - values[:, None]) ** 2).mean(axis=2)
    dense = (weights[lags] * (squares - expected[lags])).sum(axis=1) / 2
    assert _frame_pulls(values, weights, expected) == pytest.approx(dense, abs=1e-4)


@pytest.mark.long
def test_the_classical_intervals_cover():
    found = [aiuq.ddm(aiuq.simulate("bm", {"D": 0.5}, seed=seed, **SCENE).video).classical for seed in range(100, 140)]
    rings = [(one.band.lower < 0.5) & (one.band.upper > 0.5) for one in found]
    assert np.mean([held[np.isfinite(one.rate)].mean() for held, one in zip(rings, found, strict=True)]) > 0.88
    assert np.mean([one.median_diffusivity.lower < 0.5 < one.median_diffusivity.upper for one in found]) > 0.9


def test_sectors_give_each_direction_its_own_rate_and_average_to_the_ring():
    result = aiuq.ddm(aiuq.simulate("bm", {"D_x": 1, "D_y": 0.25}, anisotropy="axes", **SCENE).video, sectors=4)
    assert result.sectors.diffusivity.estimate == pytest.approx([1, 0.625, 0.25, 0.625], rel=0.3)
    with h5py.File(io.BytesIO(result.attachments["ddm.h5"])) as file:
        sectors, rings = file["sector_structure_function"][:, :, :5], file["structure_function"][:, :5]
    assert sectors.mean(axis=0) == pytest.approx(rings, rel=0.15)


def test_the_two_time_map_shows_a_sample_that_slows_down():
    slowing, steady = (aiuq.ddm(ageing(np.geomspace(1, last, 240)), two_time=True) for last in (0.1, 1))
    assert slowing.two_time.half_life[-1] > 4 * slowing.two_time.half_life[0]
    assert steady.two_time.half_life[-1] == pytest.approx(steady.two_time.half_life[0], rel=0.35)
    assert slowing.two_time.variance[:10].max() > 2 * steady.two_time.variance[:10].max()
    ridge = np.reshape(slowing.plot("two_time").table().flat()["correlation"], (240, 240)).diagonal(5)
    assert ridge[-40:].mean() > ridge[:40].mean() + 0.3
