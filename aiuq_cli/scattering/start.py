"""Starting values and bounds, from the survey's rough structure function. The user never supplies a guess."""

from __future__ import annotations

from itertools import product

import numpy as np

from aiuq_cli.models import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.covariance import Wavevectors, natural_values

ALPHA_BOUNDS = (0.02, 2.0)


def _least_squares(decay: Array, structure: Array, noise: float) -> tuple[Array, Array]:
    """A of each ring by relative least squares on D = A × decay + B, and the squared residuals."""
    shape, target = decay / structure, 1 - noise / structure
    amplitude = np.maximum((shape * target).sum(-1), 1e-3 * shape.sum(-1)) / (shape**2).sum(-1)
    return amplitude, ((amplitude[..., None] * shape - target) ** 2).sum(-1)


def amplitudes(
    model: Model, theta: Array, wavevectors: Wavevectors, lags: Array, structure: Array, noise: float
) -> Array:
    msd = model.msd(lags.astype(float), natural_values(model, theta))
    return _least_squares(wavevectors.decay(msd)[0], structure, noise)[0]


def guess_parameters(model: Model, q2: Array, lags: Array, structure: Array, noise: float) -> Array:
    """The best of a coarse grid over the model's shapes and the size of its MSD, in fitted form."""
    wavevectors = Wavevectors(q2, np.full(len(q2), 1e-6))
    is_area = np.array([parameter.kind == "area" for parameter in model.parameters])
    first_msds = np.geomspace(1 / (q2[-1] * lags[-1]), 10 / q2[0], 24)
    best, least = np.zeros(0), np.inf
    for guess in product(*(parameter.guesses for parameter in model.parameters)):
        theta = np.array([np.log(v) if p.logarithmic else v for p, v in zip(model.parameters, guess, strict=True)])
        msd = model.msd(lags.astype(float), natural_values(model, theta))
        scales = first_msds / msd[0]
        losses = _least_squares(wavevectors.decay(scales[:, None] * msd)[0], structure, noise)[1] @ np.sqrt(q2)
        if losses.min() < least:
            best, least = theta + is_area * np.log(scales[losses.argmin()]), losses.min()
    return best


def parameter_bounds(model: Model, frames: int) -> Array:
    """(lower, upper) of each parameter in fitted form: wider than anything that a video can show."""
    bounds = {"area": np.log([1e-9, 1e9]), "time": np.log([0.1, 100.0 * frames]), "exponent": ALPHA_BOUNDS}
    return np.array([bounds[parameter.kind] for parameter in model.parameters]).T
