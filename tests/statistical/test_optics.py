"""Samples with depth, seen through a lens."""

from functools import cache

import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.scattering.likelihood.terms.focus import PARITIES
from aiuq_cli.scattering.modes.axial import axial_moments
from aiuq_cli.settings.scene import Scene
from aiuq_cli.simulation.lens import transfer_function

from conftest import LAB, holds

SCALE = {"pixel_size": "0.1um", "frame_interval": "1s"}
BULK = {"size": 64, "frames": 200, "open_edges": True, "spot_size": 0.8, "brightness": 2000, "na": 1.2} | SCALE


@cache
def imaged(contrast, depth):
    return aiuq.simulate("bm", {"sigma2": 0.02}, contrast=contrast, depth=f"{depth}um", particles=40, **BULK).video


def terms(result):
    return {term["name"]: term["parameters"] for term in result["terms"]}


@pytest.mark.parametrize(("contrast", "condenser"), [("widefield", None), ("brightfield", 0.4), ("phase", 0.4)])
def test_the_axial_wavevectors_are_those_of_the_debye_integral(contrast, condenser):
    scene = Scene(na=0.8, contrast=contrast, condenser_na=condenser or 1, depth="16um", pixel_size="0.15um")
    heights, q = np.linspace(-60, 60, 241), np.array([0.6, 1.0, 1.4])
    transfer = transfer_function(scene, heights, q)
    expected = (np.gradient(transfer, heights, axis=0) ** 2).sum(axis=0) / (transfer**2).sum(axis=0)
    found = axial_moments(q, 4 * np.pi * 0.8 * 0.15 / 0.52, 0.8, condenser, PARITIES.get(contrast, 0))
    assert found[0] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(("contrast", "depth", "term"), [("widefield", 4, "focus"), ("confocal", 2, "sectioning")])
def test_motion_through_the_focus_is_not_taken_for_motion_in_the_plane(contrast, depth, term, stated):
    video, optics = imaged(contrast, depth), {"na": 1.2, "contrast": contrast} if stated else {}
    result = aiuq.fit(video, exposure=0, **SCALE, **optics)
    assert term in terms(result)
    assert holds(result.parameters["sigma2"], 0.02)


def test_a_sample_that_is_declared_planar_is_not_corrected():
    result = aiuq.fit(imaged("widefield", 4), exposure=0, na=1.2, sample="planar", **SCALE)
    assert not {"focus", "sectioning"} & set(terms(result))


def test_a_membrane_is_left_as_it_is():
    result = aiuq.fit(imaged("widefield", 0), exposure=0, na=1.2, contrast="widefield", **SCALE)
    assert "focus" not in terms(result)
    assert holds(result.parameters["sigma2"], 0.02)


@pytest.mark.parametrize("model", ["free", "polydisperse"])
def test_every_kind_of_model_is_corrected(model):
    msd = aiuq.fit(imaged("widefield", 4), model, exposure=0, na=1.2, **SCALE).msd
    assert msd.estimate[1] == pytest.approx(0.04, rel=0.06)


def test_blinking_is_measured_and_kept_out_of_the_msd():
    result = aiuq.fit(aiuq.simulate("bm", {"sigma2": 2}, blinking=8, **LAB | {"particles": 60}).video, exposure=0)
    assert terms(result)["blinking"] == pytest.approx({"depth": 0.5, "time": 8}, rel=0.25)
    assert holds(result.parameters["sigma2"], 2)
