import numpy as np
import pytest

import aiuq_cli as aiuq

from conftest import holds

SCALE = {"pixel_size": "0.2um", "frame_interval": "40ms"}
SCENE = {"size": 128, "frames": 200, "particles": 80, "open_edges": True}
MIXTURE = {"D_fast": 1.5, "D_slow": 0.3, "fast_share": 0.5}


def fitted(model, values, seed=0, **options):
    return aiuq.fit(aiuq.simulate(model, values, seed=seed, **SCENE, **SCALE).video, "distribution", **SCALE, **options)


def maxima(result):
    """The D of each peak of the distribution that holds a tenth of the signal in one bin."""
    found = result.distribution
    share = np.r_[0, found.share.estimate, 0]
    return found.D[(share[1:-1] > np.maximum(share[:-2], share[2:])) & (share[1:-1] > 0.1)]


def test_two_sizes_a_factor_of_five_apart_are_resolved():
    result = fitted("two_populations", MIXTURE, temperature="25C", viscosity="water")
    assert maxima(result) == pytest.approx([0.3, 1.5], rel=0.2)
    truth = {"D_1": 0.3, "D_2": 1.5, "share_1": 0.5, "D": 0.9, "polydispersity_index": 4 / 9, "radius_1": 0.818}
    assert [name for name, value in truth.items() if not holds(result.parameters[name], value)] == []
    assert sum(result["distribution"]["share"]["estimate"]) == pytest.approx(1)
    assert result.distribution.radius_um * result.distribution.D == pytest.approx(0.2454, rel=1e-3)
    assert "2 peaks" in repr(result)


def test_one_size_gives_one_narrow_peak():
    result = fitted("bm", {"D": 0.5})
    assert maxima(result) == pytest.approx([0.5], rel=0.1)
    assert result.parameters["polydispersity_index"].upper < 0.15
    assert list(result.parameters) == ["D", "polydispersity_index"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "values", "peaks", "index"),
    [
        ("bm", {"D": 0.5}, 1, 1e-3),  # as good as zero: the narrowest peak has 1e-4
        ("polydisperse", {"D": 0.5, "polydispersity": 0.4}, 1, 0.16),
        ("two_populations", MIXTURE, 2, 4 / 9),
    ],
)
def test_the_number_of_peaks_is_right_and_the_index_is_covered(model, values, peaks, index):
    results = [fitted(model, values, seed) for seed in range(200, 210)]
    counts = [result.distribution.peaks for result in results]
    assert max(counts) == peaks  # a peak may be missed, but none may be made up
    assert counts.count(peaks) >= 9
    assert sum(holds(result.parameters["polydispersity_index"], index) for result in results) >= 8
