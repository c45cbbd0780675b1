"""The autocovariance of a ring's series under a model, as a camera records it, with its derivatives.

A mode's real part has autocovariance (A f(q, t) + B [t = 0]) / 4. Here f is averaged over the exposure and over
the wavevectors that the ring and the window mix. Lengths are in pixel widths and times in frames.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from aiuq_cli.models.model import STEP, Axes, Model, Values
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.rings import Rings

EVERY_LAG = 48  # up to here, f is never interpolated
LAG_SPACING = 0.04  # of the later ones at which it is evaluated, as a share of the lag


def complex_steps(x: Array) -> Array:
    """x with a step along each coordinate in turn, shaped (coordinate, direction, 1, 1)."""
    return (x[:, None] + 1j * STEP * np.eye(len(x)))[:, :, None, None]


def exposure_from_blur(model: Model, values: Values, blur: Any) -> Any:
    """The exposure, as a share of the frame interval, for a fitted `blur` between 0 and 1.

    An exposure e lowers the apparent MSD by about e^a, where a is the MSD's exponent at short times. The
    likelihood is smooth in that power, even at zero, so it is the one that is fitted.
    """
    early, late = (model.msd(np.array([time]), values) for time in (1e-4, 1e-3))
    return blur ** (1 / (np.log(late / early) / np.log(10) + 1e-3))


@dataclass(frozen=True)
class Shutter:
    """Quadrature over the time between two exposures, which is the lag plus a triangular offset.

    The first lags need many nodes because the MSD has a cusp at zero. Two are enough for the rest, and
    where f is smooth, most long lags are interpolated.
    """

    lag: Array
    offset: Array  # in exposures
    near_weights: Array  # (node, lag) for the first lags
    neighbours: Array  # (4, lag): for each later lag, the places of the nearest that are evaluated
    far_weights: Array  # and their weights, by Lagrange's formula

    @classmethod
    def make(cls, lags: int, smooth: bool = False, near: int = 3, order: int = 6) -> Shutter:
        roots, weights = np.polynomial.legendre.leggauss(order)
        u = (roots + 1) / 2
        share = weights * u * (1 - u**2)  # the offset is u², which smooths the cusp
        mirrored = np.r_[u**2, -(u**2)], np.r_[share, share]
        away = np.r_[1 - u**2, u**2 - 1], np.tile(weights * u**3, 2)  # a full exposure puts the cusp at −1
        rules = [mirrored] + [away] * (near - 1)
        wanted, far = np.arange(near, max(lags, near)), np.arange(near, max(lags, near + 4))
        if smooth and lags > EVERY_LAG:
            spaced = np.geomspace(EVERY_LAG, lags, 2 + int(np.log(lags / EVERY_LAG) / LAG_SPACING))
            far = np.union1d(far[far < EVERY_LAG], spaced.round().astype(int))
        lag = np.r_[np.repeat(np.arange(near), 2 * order), far, far]
        offset = np.r_[*(rule[0] for rule in rules), np.repeat([6**-0.5, -(6**-0.5)], len(far))]
        near_weights = np.repeat(np.eye(near), 2 * order, axis=0) * np.r_[*(rule[1] for rule in rules)][:, None]
        neighbours = np.clip(np.searchsorted(far, wanted) - 2, 0, len(far) - 4) + np.arange(4)[:, None]
        nodes, others = far[neighbours], [np.roll(far[neighbours], shift, axis=0) for shift in (1, 2, 3)]
        far_weights = np.prod([(wanted - other) / (nodes - other) for other in others], axis=0)
        return cls(lag, offset, near_weights, neighbours, far_weights)

    def times(self, exposure: Any) -> Array:
        offset = np.where(self.lag == 0, np.abs(self.offset), self.offset)
        return self.lag + exposure * offset + 1e-120  # 0 ** alpha has no derivative

    def average(self, values: Array) -> Array:
        near = len(self.near_weights)
        early, late = np.split(values[..., near:], 2, axis=-1)
        far = np.einsum("...nt,nt->...t", ((early + late) / 2).take(self.neighbours, axis=-1), self.far_weights)
        return np.concatenate([values[..., :near] @ self.near_weights, far], axis=-1)


@dataclass(frozen=True)
class Wavevectors:
    """The distribution of q² behind each ring's signal, which is taken to be a gamma distribution."""

    q2: Array
    dispersion: Array  # its variance over its squared mean
    turn: Array | float = 0.0  # of a sector's signal from the sector's middle

    @classmethod
    def mixed(cls, rings: Rings, slope: Array | float = 0.0, twist: Array | float = 0.0) -> Wavevectors:
        """Mixing favours the side on which the amplitude is larger: `slope` is d log A / dq; `twist`, by angle."""
        q, spread = rings.q, rings.spread
        variance = rings.q2_variance + 4 * rings.radial_spread * rings.q2
        shift = np.clip(variance * slope / (2 * q**3), -0.5, 0.5)
        q2 = rings.q2 * (1 + shift / 2) ** 2 + 2 * spread
        return cls(
            q2, np.maximum(variance / (rings.q2 * q2), 1e-12), np.clip(rings.angular_variance * twist, -0.2, 0.2)
        )

    def decay(self, msd: Array) -> tuple[Array, Array]:
        """1 − f, and its derivative with respect to the MSD, for an MSD shaped (..., ring or 1, time)."""
        rate, dispersion = self.q2[:, None] / 4, self.dispersion[:, None]
        growth = (rate * dispersion) * msd
        decay = -np.expm1(np.log1p(growth) / -dispersion)
        return decay, (1 - decay) * rate / (1 + growth)

    def average(self, isf: Callable[[Array], Array]) -> Array:
        """The mean of a function of q, shaped (ring, 1), by the two-point Gauss rule."""
        q2, dispersion = self.q2[:, None], self.dispersion[:, None]
        offset, tilt = np.sqrt(dispersion * (1 + dispersion)), np.sqrt(dispersion / (1 + dispersion))
        inner, outer = (isf(np.sqrt(q2 * (1 + dispersion + side * offset))) for side in (-1, 1))
        return (1 + tilt) / 2 * inner + (1 - tilt) / 2 * outer


def rough_decay(model: Model, values: Values, wavevectors: Wavevectors, lags: Array) -> Array:
    """1 − f with no blur or direction, shaped (..., ring, lag), for values shaped (..., 1, 1)."""
    if model.isf:
        return 1 - model.isf(np.sqrt(wavevectors.q2)[:, None], lags, **values)
    return wavevectors.decay(model.msd(lags, values))[0]


def _directed_msds(axes: Axes, values: Values, times: Array, rings: Rings, shift: Array | float) -> list[Array]:
    """Twice the one-dimensional MSD along each of two directions that stand for a sector's."""
    first, second = axes.msds(times, values)
    angle, turn = (rings.direction + shift)[:, None], np.sqrt(rings.angular_variance)[:, None]
    weights = (np.cos(2 * (angle + side * turn - values.get("angle", 0))) for side in (-1, 1))
    return [(first + second) + weight * (first - second) for weight in weights]


def recorded_decay(
    model: Model, theta: Array, exposure: float | None, rings: Rings, wavevectors: Wavevectors, shutter: Shutter
) -> tuple[Array, Array]:
    """1 − f shaped (ring, lag), and its derivatives shaped (parameter, ring, lag).

    With no `exposure` given, the last entry of theta is the blur.
    """
    stepped = complex_steps(theta)
    values = model.values(stepped[: len(model.parameters)])
    times = shutter.times(exposure_from_blur(model, values, stepped[-1]) if exposure is None else exposure)
    if isf := model.isf:
        decays = 1 - wavevectors.average(lambda q: isf(q, times, **values))
        return shutter.average(decays[0].real), shutter.average(decays.imag / STEP)
    axes, turn = model.axes, wavevectors.turn
    msds = _directed_msds(axes, values, times, rings, turn) if axes else [model.msd(times, values)]
    parts = [(*wavevectors.decay(msd[0].real), msd.imag / STEP) for msd in msds]
    decay = np.mean([part for part, _, _ in parts], axis=0)
    slopes = np.mean([by_msd * change for _, by_msd, change in parts], axis=0)
    return shutter.average(decay), shutter.average(slopes)


def series_covariance(decay: Array, coupling: Array | None, constant: float, lead: Array) -> Array:
    """The autocovariance of the series, one lag shorter, when that of a mode is c = `constant` − decay.

    Differences of frames, turned to follow a drift v, have 2c_k − cos(q·v) (c_{k+1} + c_{k−1}). A sample that
    runs ahead of v adds `lead` × ((k + 1) c_{k+1} − (k − 1) c_{k−1}), where `lead` is the fall of that cosine.
    """
    if coupling is None:
        return constant - decay[..., :-1]
    later, earlier = decay[..., 1:], np.concatenate([decay[..., 1:2], decay[..., :-2]], axis=-1)
    level, tilt = (coupling - lead)[:, None], np.outer(lead, np.arange(later.shape[-1]))
    return 2 * constant * (1 - level) + (level - tilt) * later + (level + tilt) * earlier - 2 * decay[..., :-1]
