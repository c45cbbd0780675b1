"""What is not the sample is left out and reported, and what is the sample is not."""

import numpy as np
import pytest
import tifffile

import aiuq_cli as aiuq
from aiuq_cli.pipeline.stages import opened
from aiuq_cli.scattering.space.cleaning import Reason
from aiuq_cli.settings.schema import FitSettings

from spots import beads, recorded

SIZE, FRAMES = 64, 60
Y, X = np.ogrid[:SIZE, :SIZE]


SAMPLE = recorded(beads())


def left_out(video, **options):
    """The reasons for which pixels are masked, the number replaced, and the torn frames."""
    with opened(video, FitSettings(no_cache=True, threads=1, **options)) as pipeline:
        cleaning, repairs = pipeline.load.value.cleaning, pipeline.repairs.value
        assert any(decision.changed for decision in pipeline.decisions()) == bool(
            cleaning.reasons is not None
            or len(cleaning.dead)
            or cleaning.signed
            or repairs.replaced.any()
            or len(repairs.torn)
        )
    reasons = set() if cleaning.reasons is None else set(cleaning.reasons.ravel().tolist()) - {Reason.USED}
    return reasons, len(cleaning.dead) + repairs.replaced.sum(), repairs.torn.tolist()


def changed(place, value, kind=np.uint16):
    video = SAMPLE.astype(kind)
    video[place] = value
    return video


def with_counter(video):
    """Eight bits of the frame's number, as bars near the top."""
    video = video.copy()
    for t, bit in np.argwhere((7 * np.arange(FRAMES)[:, None] >> np.arange(8)) & 1):
        video[t, 4:10, 6 + 3 * bit] = 4000
    return video


def with_margins(value, kind):
    video = SAMPLE.astype(kind)
    for t, frame in enumerate(video):
        frame[: t // 8], frame[:, SIZE - 1 - t // 12 :] = value, value
    return video


def with_tears():
    video = SAMPLE.copy()
    video[[20, 41], 10:30] = SAMPLE[[12, 40], 10:30]
    return video


AGGREGATE = beads(sigma2=0.2, width=2.0, peak=6000, start=[(30, 34)])
SPIKES = tuple(np.random.default_rng(2).integers(0, FRAMES, (3, 40)))
FAULTS = {
    "aggregate": (lambda: recorded(beads() + AGGREGATE), "aggregate", ({Reason.AGGREGATE}, 0, [])),
    "counter": (lambda: with_counter(SAMPLE), "burnt_in_text", ({Reason.TEXT}, 0, [])),
    "gap": (lambda: changed(np.s_[:, 30:33], 2**32 - 1, np.uint32), "blank_area", ({Reason.STUCK}, 0, [])),
    "nan_margins": (lambda: with_margins(np.nan, np.float32), "blank_area", ({Reason.MISSING}, 0, [])),
    "black_margins": (lambda: with_margins(0, np.uint16), "blank_area", ({Reason.MARGIN}, 0, [])),
    "field_stop": (
        lambda: recorded((beads() + 300) * (np.hypot(X - 32, Y - 32) < 29)),
        "blank_area",
        ({Reason.FIELD_STOP}, 0, []),
    ),
    "wrapped": (lambda: SAMPLE - np.uint16(98), "bad_pixels", (set(), 0, [])),
    "cosmic_rays": (lambda: changed(SPIKES, 30_000), "bad_pixels", (set(), 40, [])),
    "dead_column": (lambda: changed(np.s_[:, :, 20], 0), None, (set(), SIZE, [])),
    "one_nan": (lambda: changed((31, 5, 5), np.nan, np.float32), None, (set(), 1, [])),
    "torn": (with_tears, "torn_frames", (set(), 0, [20, 41])),
}


@pytest.fixture(scope="module")
def clean():
    return aiuq.fit(SAMPLE, exposure=0).parameters["D"].estimate


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_left_out_and_reported(name, clean):
    make, code, expected = FAULTS[name]
    video = make()
    assert left_out(video) == expected
    result = aiuq.fit(video, exposure=0)
    assert result.parameters["D"].estimate == pytest.approx(clean, rel=0.08)
    assert code is None or code in result.warnings


SAMPLES = {
    "ordinary": lambda: SAMPLE,
    "one bead": lambda: recorded(AGGREGATE),
    "one saturated bead": lambda: recorded(AGGREGATE).clip(0, 255).astype(np.uint8),
    "three beads": lambda: recorded(beads(3, 0.2, peak=3000)),
    "bright beads among dim ones": lambda: recorded(beads() + beads(5, 0.2, peak=2500, seed=3)),
    "points narrower than a pixel": lambda: recorded(beads(4, 20, 0.35, 3000)),
    "thresholded": lambda: (SAMPLE > 200).astype(np.uint16) * 65535,
    "black background": lambda: (SAMPLE - 105.0).clip(0).astype(np.uint16),
    "no noise": lambda: beads(3).round().astype(np.uint8),
    "counted photons": lambda: np.random.default_rng(0).poisson(beads() / 100).astype(np.uint8),
    "uneven light": lambda: recorded((beads() + 300) * np.exp(-(np.hypot(X - 32, Y - 32) ** 2) / 800)),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_sample_is_never_left_out(name):
    assert left_out(SAMPLES[name]()) == (set(), 0, [])


def test_a_counter_is_told_from_a_lone_bead():
    assert left_out(with_counter(recorded(beads(sigma2=0.2, start=[(36, 32)]))))[0] == {Reason.TEXT}


def test_artefacts_can_be_kept():
    assert left_out(with_counter(with_tears() + AGGREGATE.astype(np.uint16)), artefacts="keep") == (set(), 0, [])


def test_a_masked_pixel_has_no_influence(tmp_path):
    hole = np.s_[:, 20:30, 10:25]
    tifffile.imwrite(tmp_path / "mask.tif", changed(hole, 0)[0])
    fits = [
        aiuq.fit(changed(hole, value, np.float32), mask=tmp_path / "mask.tif").parameters["D"]
        for value in (SAMPLE[hole], np.nan, 2**32 - 1)
    ]
    assert fits[0] == fits[1] == fits[2]


@pytest.mark.parametrize(
    ("kind", "gain", "offset"), [("f4", 1e30, 0), ("f4", 1e-30, 0), ("f8", 1e100, 0), ("f8", 1, 1e12)]
)
def test_the_scale_of_the_pixels_does_not_matter(clean, kind, gain, offset):
    video = (SAMPLE * float(gain) + offset).astype(kind)
    assert aiuq.fit(video, exposure=0).parameters["D"].estimate == pytest.approx(clean, rel=1e-3)


def test_a_cached_transform_still_knows_its_torn_frames(tmp_path):
    first, second = (aiuq.fit(with_tears(), model, cache_dir=tmp_path / "kept") for model in ("bm", "fbm"))
    assert first.warnings["torn_frames"] == second.warnings["torn_frames"]
    assert "(20, 41)" in first.warnings["torn_frames"]
