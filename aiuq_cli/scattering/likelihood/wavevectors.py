"""The wavevectors that a ring and the window mix, and the mean of f(q, t) over them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aiuq_cli.models.model import Model, Values
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.modes.geometry import Geometry
from aiuq_cli.support.frozen import Frozen


def gamma_rule(dispersion: Any) -> list[tuple[Any, Any]]:
    """The nodes and weights of the two-point Gauss rule for a gamma distribution of mean 1 and this variance."""
    offset, tilt = np.sqrt(dispersion * (1 + dispersion)), np.sqrt(dispersion / (1 + dispersion))
    return [(1 + dispersion + side * offset, (1 - side * tilt) / 2) for side in (-1, 1)]


def dispersion_of(mean: Array, mean_square: Array) -> Array:
    """The variance over the squared mean. It stays above zero, as a gamma distribution needs."""
    return np.maximum(mean_square / mean**2 - 1, 1e-6)


class Wavevectors(Frozen):
    """The distribution of q² behind each ring's signal, which is taken to be a gamma distribution."""

    q2: Array
    dispersion: Array  # its variance over its squared mean
    turn: Array | float = 0.0  # of a sector's signal from the sector's middle

    @classmethod
    def mixed(cls, rings: Geometry, slope: Array | float = 0.0, twist: Array | float = 0.0) -> Wavevectors:
        """Mixing favours the side on which the amplitude is larger: `slope` is d log A / dq; `twist`, by angle.

        Where A falls steeply, the window's heavy tails bring in still lower q. That is taken as for Gaussian spots.
        """
        q, spread, steep = rings.q, rings.spread, np.minimum(slope, 0)
        variance = rings.q2_variance + 4 * rings.radial_spread * rings.q2
        by_tails = rings.kurtosis * rings.radial_spread**2 / 8 * steep**2 * np.minimum(steep + 4 / q, 0)
        shift = np.clip(variance * slope / (4 * q**3) + by_tails / q, -0.25, 0.25)  # as a share of q
        q2 = rings.q2 * (1 + shift) ** 2 + 2 * spread
        return cls(
            q2, np.maximum(variance / (rings.q2 * q2), 1e-12), np.clip(rings.angular_variance * twist, -0.2, 0.2)
        )

    @classmethod
    def sharp(cls, q2: Array) -> Wavevectors:
        """With no mixing."""
        return cls(q2, np.full(len(q2), 1e-12))

    def __getitem__(self, rows: slice) -> Wavevectors:
        return Wavevectors(self.q2[rows], self.dispersion[rows], np.broadcast_to(self.turn, self.q2.shape)[rows])

    def decay(self, msd: Array) -> tuple[Array, Array]:
        """1 − f, and its derivative with respect to the MSD, for an MSD shaped (..., ring or 1, time)."""
        rate, dispersion = self.q2[:, None] / 4, self.dispersion[:, None]
        growth = (rate * dispersion) * msd
        decay = -np.expm1(np.log1p(growth) / -dispersion)
        return decay, (1 - decay) * rate / (1 + growth)

    def isf(self, msd: Dual) -> Dual:
        """f of Gaussian steps in the plane."""
        decay, slope = self.decay(msd.value)
        return msd.chain(1 - decay, -slope)

    def average(self, isf: Callable[[Array], Array]) -> Array:
        """The mean of a function of q, which takes q shaped (ring, 1)."""
        q2 = self.q2[:, None]
        return np.add(*(weight * isf(np.sqrt(q2 * node)) for node, weight in gamma_rule(self.dispersion[:, None])))


def rough_decay(model: Model, values: Values, wavevectors: Wavevectors, lags: Array) -> Array:
    """1 − f with no blur or direction, shaped (..., ring, lag), for values shaped (..., 1, 1)."""
    if model.isf:
        return 1 - model.isf(np.sqrt(wavevectors.q2)[:, None], lags, **values)
    return wavevectors.decay(model.msd(lags, values))[0]
