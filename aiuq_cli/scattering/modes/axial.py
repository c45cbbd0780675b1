"""The axial wavevectors q_z that a lens passes at each in-plane q, by scalar diffraction theory.

Light that leaves the sample with the in-plane wavevector k has k_z(k) = √(k₀² − k²), where k₀ = 2π n / λ. Two such
waves, k and k + q, beat at q_z = k_z(k + q) − k_z(k). The density of q_z over all the pairs that the optics admit
is the three-dimensional transfer function, and its square weights the power of a mode.
"""

from functools import lru_cache

import numpy as np

from aiuq_cli.numerics.arrays import Array

WATER_INDEX = 1.33
SAMPLES = 40  # along each axis of the pupil; ⟨q_z²⟩ is then good to about 1 %
BINS = 21  # of q_z
NODES = np.linspace(0.02, 0.98, 13)  # shares of the highest q that passes, between which ⟨q_z²⟩ / q² is interpolated


def _moments(q: float, pupil: float, source: float, parity: int) -> tuple[float, float]:
    """⟨q_z²⟩ / q², and the variance of q_z² over its squared mean, at one q.

    All wavevectors are in units of k₀, and q is along x.
    """
    middles = (np.arange(SAMPLES) + 0.5) / SAMPLES
    x = -source + (min(source, pupil - q) + source) * middles
    height = np.sqrt(np.minimum(source**2 - x**2, pupil**2 - (x + q) ** 2).clip(0))
    y = np.outer(middles, height)
    axial = np.sqrt((1 - (x + q) ** 2 - y**2).clip(0)) - np.sqrt((1 - x**2 - y**2).clip(0))
    reach = np.abs(axial).max() + 1e-12
    density, edges = np.histogram(axial, BINS, (-reach, reach), weights=np.broadcast_to(height, y.shape))
    weights = (density + parity * density[::-1]) ** 2 + 1e-30
    second, fourth = (np.average(((edges[1:] + edges[:-1]) / 2) ** n, weights=weights) for n in (2, 4))
    return second / q**2, fourth / second**2 - 1


@lru_cache(maxsize=64)
def _table(pupil: float, source: float, parity: int) -> Array:
    """The nodes, and both `_moments` at each. The videos of a batch share them."""
    return np.array([(node, *_moments(node, pupil, source, parity)) for node in NODES * (pupil + source)]).T


def axial_moments(q: Array, cutoff: float, aperture: float, condenser: float | None, parity: int) -> Array:
    """⟨q_z²⟩ and the dispersion of q_z², shaped (2, q), for an objective whose `cutoff` 4π NA / λ is in the unit of q.

    With no `condenser` aperture the particles shine by themselves. Transmitted light gives each q_z its mirror image
    too, with the `parity` −1 for a phase object in bright field, and 1 in phase contrast. Fluorescence has 0.
    """
    pupil = min(aperture / WATER_INDEX, 0.999)  # no steeper ray can travel in water
    source = pupil if condenser is None else min(condenser / WATER_INDEX, pupil)
    nodes, ratios, dispersions = _table(pupil, source, parity)
    places = q / cutoff * 2 * aperture / WATER_INDEX
    return np.array([q**2 * np.interp(places, nodes, ratios), np.interp(places, nodes, dispersions).clip(0.05)])
