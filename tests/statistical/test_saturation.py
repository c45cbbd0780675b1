"""Pixels at the camera's limit, where overlapping particles hide each other."""

import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.scattering.likelihood.terms.overlaps import overlaps_in

from conftest import holds

CROWD = {"size": 128, "frames": 150, "particles": 150, "open_edges": True}


def test_pairs_of_gaussian_spots_have_the_spectrum_and_the_rate_of_theory():
    """A = exp(−w² q²) convolves to half of exp(−w² q² / 2), and k scatters about q / 2 with ⟨k²⟩ = 1 / (2 w²)."""
    q, width = np.linspace(0.01, 2.5, 200), 2.0
    term, some = overlaps_in(q, np.exp(-((width * q) ** 2)), 0.1, 1.0), q < 1.2
    assert term.shares[0, some] == pytest.approx(np.exp((width * q[some]) ** 2 / 2) / 2, rel=0.02)
    assert term.q2[0, some] == pytest.approx(q[some] ** 2 / 2 + 1 / width**2, rel=0.02)


def test_a_crowd_of_saturated_particles_gives_its_true_msd_in_a_fit_and_in_a_map():
    video = aiuq.simulate("bm", {"sigma2": 1.5}, saturation=150, **CROWD).video
    result = aiuq.map(video, exposure=0)
    assert "overlaps" in {term["name"] for term in result["terms"]}
    assert holds(result.parameters["sigma2"], 1.5)
    assert result.parameters["sigma2"].estimate == pytest.approx(1.5, rel=0.05)
    assert np.nanmedian(np.array(result["map"]["sigma2"]["estimate"], float)) == pytest.approx(1.5, rel=0.07)


def test_a_thresholded_crowd_is_not_taken_for_a_clipped_difference_from_the_mean():
    """Such images are the farthest from a sum of particles, and read about 3 % high."""
    video = np.uint8(255) * (aiuq.simulate("bm", {"sigma2": 1.5}, **CROWD).video > 200)
    assert aiuq.fit(video).parameters["sigma2"].estimate == pytest.approx(1.5, rel=0.08)
