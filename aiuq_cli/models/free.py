"""The MSD with no assumed form.

    MSD(t) = ∫ w(τ) (1 − exp(−t² / τ²)) d log τ

Each term is the MSD of a valid Gaussian process, so any positive w gives a valid covariance, from a plateau to
ballistic motion. log w is linear between knots and beyond the outer ones. A power law is then a straight line,
and a weak prior on its bending carries the curve through lags that the data do not reach.
"""

from typing import Any

import numpy as np

from aiuq_cli.models.model import Kind, Model, Parameter
from aiuq_cli.numerics.arrays import Array

KNOT_RATIO = 2.2
BEND = 0.7  # the prior standard deviation of a second difference of log w
EARLY_BENDS = (0.1, 0.3)
NODE_SPACING = 0.45  # in log τ; the ripple that it leaves is below 0.01 %
WEIGHT = Kind(2, 0, (1e-30, 1e12))


def knots(frames: int) -> Array:
    """In frames."""
    return KNOT_RATIO ** np.arange(max(4, int(np.log(frames / 2) / np.log(KNOT_RATIO)) + 2))


def free_model(frames: int, first_knot: float = 1.0, blurred: bool = False) -> Model:
    """`frames` counts in units of the first knot, which is one frame unless a faster video shares the model.

    An unknown exposure cannot be told from a bend within the first few frames, so if the video may be `blurred`,
    the curve is held close to a power law there.
    """
    places = np.log(first_knot * knots(frames))
    nodes = np.arange(places[0] - 14, places[-1] + 3, NODE_SPACING)
    left = np.clip(np.searchsorted(places, nodes) - 1, 0, len(places) - 2)
    share = (nodes - places[left]) / np.log(KNOT_RATIO)
    basis = np.eye(len(places))[left] * (1 - share[:, None]) + np.eye(len(places))[left + 1] * share[:, None]

    def msd(t: Array, **values: Any) -> Array:
        """Values are scalars, or end in an axis of length one along which t runs."""
        logs = np.log(np.concatenate([np.atleast_1d(value) for value in values.values()], axis=-1))
        weights = np.exp(logs @ basis.T) * NODE_SPACING
        real = np.real(t).reshape(-1, t.shape[-1])[0]  # complex steps leave the real parts alike
        ratio = (real / np.exp(nodes)[:, None]) ** 2
        curve = weights @ -np.expm1(-ratio)
        if np.iscomplexobj(t):  # the step in time, at a fraction of the cost of complex exponentials
            return curve + 1j * t.imag / real * (weights.real @ (2 * ratio * np.exp(-ratio)))
        return curve

    bends = np.diff(np.eye(len(places)), 2, axis=0) / BEND
    if blurred:
        bends[:2] *= BEND / np.array(EARLY_BENDS)[:, None]
    parameters = tuple(Parameter(f"w{number}", WEIGHT) for number in range(len(places)))
    return Model("free", "an MSD with no assumed form", parameters, msd, roughness=bends.T @ bends)
