"""What the window does to the wavevectors of a ring."""

import numpy as np
import pytest

from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.scattering.modes.geometry import Geometry
from aiuq_cli.scattering.modes.grid import coarse_window, make_grid, make_window, ring_edges, window_spread


@pytest.mark.parametrize(("side", "width"), [(64, 2.0), (128, 3.5), (256, 7.0)])
def test_the_mean_q2_of_large_spots_is_that_of_an_exact_convolution(side, width):
    """A second moment alone is 3 to 4 % too high in the outer rings."""
    window, along = make_window((side, side), None), 2 * np.pi * np.fft.fftfreq(2 * side)
    grid = make_grid(window.shape, 1.0, ring_edges(2 * np.pi / side, 1.0, False))
    k2, overlap = along**2 + along[:, None] ** 2, np.fft.ifft2(np.abs(np.fft.fft2(window, [2 * side] * 2)) ** 2)
    mixed = np.fft.fft2(np.fft.ifft2([np.exp(-(width**2) * k2) * k2**power for power in (0, 1)]) * overlap).real
    amplitude, weighted = grid.ring_mean(mixed[:, 2 * grid.row, 2 * grid.column])
    spread = window_spread(window, 1.0, np.ones(window.shape), 1)
    rings = Geometry.of(grid, np.arange(len(amplitude)), spread, coarse_window(window))
    found = Wavevectors.mixed(rings, np.gradient(np.log(np.abs(amplitude)), rings.q)).q2
    used = (rings.q * width > 1.2) & (rings.q * width < 2.8)
    assert found[used] == pytest.approx((weighted / amplitude)[used], rel=0.015)
