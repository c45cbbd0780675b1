"""Small operations on arrays of complex modes."""

import numpy as np

from aiuq_cli.numerics.arrays import Array


def power_of(modes: Array) -> Array:
    """|mode|², without the square root that np.abs takes."""
    power = np.square(modes.real)
    power += np.square(modes.imag)
    return power


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where there is no power to divide by."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def turns(angles: Array) -> Array:
    """exp(i angles) in single precision, which is several times faster by its parts."""
    angles, values = angles.astype(np.float32), np.empty(angles.shape, np.complex64)
    values.real, values.imag = np.cos(angles), np.sin(angles)
    return values
