"""Bases for interpolation."""

import numpy as np

from aiuq_cli.numerics.arrays import Array


def hat_functions(places: Array, knots: Array) -> Array:
    """Linear interpolation between the knots as a basis shaped (place, knot), flat past the ends."""
    return np.stack([np.interp(places, knots, row) for row in np.eye(len(knots))], axis=1)
