"""The default fit on samples whose flow or motion differs from place to place."""

import numpy as np
import pytest

import aiuq_cli as aiuq

from conftest import holds
from spots import beads, recorded, side_by_side

SHAPE = (150, 96)
WAVE = 2 * np.pi / SHAPE[1]


def terms(result):
    return {term["name"]: term["parameters"] for term in result["terms"]}


def test_a_swirl_is_kept_out_of_the_msd_and_reported():
    def swirl(place):
        return 0.6 * (np.sin(WAVE * place.imag) - 1j * np.sin(WAVE * place.real))

    result = aiuq.fit(recorded(beads(80, shape=SHAPE, flow=swirl)), "fbm", exposure=0)
    assert result.parameters["alpha"].estimate == pytest.approx(1, abs=0.06)
    assert result.parameters["sigma2"].estimate == pytest.approx(2, rel=0.08)
    assert terms(result)["flow"]["speed"] == pytest.approx(0.6, rel=0.2)
    assert "heterogeneous" not in result.warnings


@pytest.mark.parametrize("fastest", [1, pytest.param(3, marks=pytest.mark.long)])
def test_shear_through_the_depth_is_kept_out_of_the_msd(fastest):
    speeds = fastest * (1 - np.linspace(0, 1, 60) ** 2)
    video = recorded(beads(60, 1.0, shape=SHAPE, flow=lambda _: speeds * (0.8 + 0.6j)))
    result = aiuq.fit(video, "fbm", exposure=0)
    assert result.parameters["alpha"].estimate == pytest.approx(1, abs=0.07)
    assert terms(result)["shear"]["speed"] == pytest.approx(speeds.std(), rel=0.3)


def test_swimmers_are_not_taken_for_a_flow():
    courses = 0.5 * np.exp(2j * np.pi * np.random.default_rng(0).random(60))
    result = aiuq.fit(recorded(beads(60, 0.5, shape=SHAPE, flow=lambda _: courses + 0.3)), "fbm", exposure=0)
    assert "flow" not in terms(result)
    assert result.parameters["alpha"].estimate > 1.4


def test_the_band_of_a_gaussian_model_reaches_the_msd_of_straight_runs():
    courses = 0.7 * np.exp(2j * np.pi * np.random.default_rng(2).random(20))
    result = aiuq.fit(recorded(beads(20, 0.2, shape=SHAPE, seed=2, flow=lambda _: courses)), "free", exposure=0)
    assert "not_gaussian" in result.warnings
    assert result.msd.lower[2] < 0.2 * 3 + (0.7 * 3) ** 2 < result.msd.upper[2]


def test_two_liquids_are_heterogeneous_and_the_interval_allows_for_it():
    result = aiuq.fit(side_by_side(0.8, 4.0), exposure=0)
    assert "aiuq.map" in result.warnings["heterogeneous"]
    assert holds(result.parameters["sigma2"], 1.2)
    assert holds(result.parameters["sigma2"], 3.0)


def test_fast_and_slow_particles_that_are_evenly_mixed_are_not_heterogeneous():
    video = recorded(beads(20, 6.0, shape=SHAPE) + beads(20, 0.6, shape=SHAPE, seed=1))
    assert "heterogeneous" not in aiuq.fit(video, "two_populations", exposure=0).warnings


def test_a_brighter_and_more_crowded_half_is_not_heterogeneous():
    crowd = beads(120, shape=SHAPE, seed=1) * np.linspace(0, 2, SHAPE[1])
    assert "heterogeneous" not in aiuq.fit(recorded(beads(30, shape=SHAPE) + crowd), exposure=0).warnings


def test_a_fast_drift_over_the_windows_slopes_does_not_pass_for_faster_edges():
    video = aiuq.simulate("bm", {"sigma2": 0.2}, size=128, frames=200, particles=100, drift_x=2, open_edges=True).video
    result = aiuq.fit(video, exposure=0)
    assert result.warning_codes == "drift"
    assert holds(result.parameters["sigma2"], 0.2)
    assert result.parameters["sigma2"].upper < 0.25
