"""Small operations on arrays of complex modes."""

from collections import deque
from collections.abc import Callable

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import in_pieces

PIECES = 4  # times as many as for one real array, since the work holds several complex ones


def power_of(modes: Array) -> Array:
    """|mode|², without the square root that np.abs takes."""
    power = np.square(modes.real)
    power += np.square(modes.imag)
    return power


def by_frames[Found](work: Callable[[Array], Found], frames: Array, modes: Array) -> list[Found]:
    """The work on a few of the `frames` of `modes` at a time, so that what it makes stays in the processor's cache."""
    return list(in_pieces(lambda some: work(frames[some]), len(frames), PIECES * len(frames) * modes.shape[1], 1))


def weighted_power(modes: Array, weights: Array) -> Array:
    """Σ weight |mode|² of each frame."""
    return np.square(modes.view(modes.real.dtype)) @ weights.repeat(2).astype(modes.real.dtype)


def frame_power(modes: Array) -> Array:
    """Σ |mode|² of each frame."""
    parts = modes.view(modes.real.dtype)
    return np.vecdot(parts, parts)


def summed_power(modes: Array) -> Array:
    """Σ |mode|² over the frames, for each mode."""
    parts = modes.view(modes.real.dtype)
    return np.einsum("tm,tm->m", parts, parts).reshape(-1, 2).sum(axis=1, dtype=float)


def mean_over(modes: Array, frames: Array) -> Array:
    """The mean of each mode over these frames, with no copy of them."""
    shares = np.bincount(frames, minlength=len(modes)).astype(modes.real.dtype) / len(frames)
    return (shares @ modes.view(shares.dtype)).view(modes.dtype)


def mean_power(modes: Array, frames: Array) -> Array:
    """Of each mode over these frames."""
    return np.sum(by_frames(lambda some: summed_power(modes[some]), frames, modes), axis=0) / len(frames)


def change_power(modes: Array, lag: int = 1) -> Array:
    """The power of each mode's change over the `lag` frames after each frame."""
    power = np.empty((len(modes) - lag, modes.shape[1]), modes.real.dtype)

    def fill(some: slice) -> None:
        change = (modes[lag:][some] - modes[some]).view(power.dtype)
        np.add(np.square(change, out=change)[:, ::2], change[:, 1::2], out=power[some])

    deque(in_pieces(fill, len(power), PIECES * power.size, 1), 0)
    return power


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where there is no power to divide by."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def turns(angles: Array) -> Array:
    """exp(i angles) in single precision, which is several times faster by its parts."""
    angles, values = angles.astype(np.float32, copy=False), np.empty(angles.shape, np.complex64)
    np.cos(angles, out=values.real)
    np.sin(angles, out=values.imag)
    return values
