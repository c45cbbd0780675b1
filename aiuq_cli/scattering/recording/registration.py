"""Shifts of the whole sample, where the first order from one frame to the next will not do.

A long step wraps the phases of the modes. And the errors of many steps add up, which a fixed image prevents.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import (
    by_frames,
    frame_power,
    mean_over,
    mean_power,
    reciprocal,
    summed_power,
    turns,
    weighted_power,
)
from aiuq_cli.scattering.recording.drift import Phases

RINGS = (6, 12, 24)  # in each round; the last one's error must not wrap a phase of the next
SPACING = 1.5  # of the shifts that are tried, in radians at the first round's highest q
REACH = 8  # spacings, which is a fifth of the frame
TRIED_STEPS = 16
MIN_EXPLAINED = 0.05  # of a usual step's power, beyond chance; less cannot hide from the first order
CHANCE = 2.0  # over the number of spots: N particles share 1 / N of their motion, and the best shift finds more
LINEAR = 0.5  # the phase, in radians, up to which first order is good to 5 %


@lru_cache(maxsize=2)
def _grid_of_shifts(wavevectors: bytes) -> tuple[Array, Array]:
    """The shifts that are tried, and the turn that undoes each in each mode. The videos of a batch share them."""
    q = np.frombuffer(wavevectors, np.float32).reshape(2, -1)
    shifts = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1).T * (SPACING / np.hypot(*q).max())
    return shifts, turns(-shifts @ q).view(np.float32).T


def _best_of_grid(products: Array, q: Array) -> Array:
    """The peak of each step's cross-correlation, from its cross-spectrum."""
    shifts, undoing = _grid_of_shifts(q.tobytes())
    return shifts[(products.view(np.float32) @ undoing).argmax(axis=1)]


def _registered(phases: Phases, steps: Array, velocity: Array) -> Array:
    """For each step: its shift, the share of its power that this explains beyond the velocity, and a usual phase."""
    stops = phases.grid.starts[np.minimum(RINGS, len(phases.grid.counts))]
    q, root = phases.q[:, : stops[-1]].astype(np.float32), np.sqrt(phases.weights[: stops[-1]]).astype(np.float32)
    before, after = (phases.modes[frames, : stops[-1]] * root for frames in (steps, steps + 1))
    sizes = np.abs(products := after * before.conj())
    first, turned = slice(stops[0]), np.arctan2(products.imag.copy(), products.real.copy())
    shifts = velocity + _best_of_grid(products[:, first] * turns(velocity @ q[:, first]), q[:, first])
    for stop in stops:
        some = q[:, :stop]
        angles = turned[:, :stop] + shifts.astype(np.float32) @ some
        angles -= np.float32(2 * np.pi) * np.rint(angles / np.float32(2 * np.pi))
        shifts -= (sizes[:, :stop] * angles) @ some.T @ np.linalg.pinv((some * sizes[:, :stop].mean(axis=0)) @ some.T)
    plain, left = (frame_power(after * turns(one @ q) - before) for one in (velocity, shifts))
    usual_q = np.sqrt(np.average((q**2).mean(axis=0), weights=sizes.mean(axis=0) + 1e-30))
    explained = 1 - left / (plain + 1e-30)
    phase = usual_q * np.hypot(*(shifts - velocity).T)
    return np.c_[np.where(explained[:, None] > 0, shifts, velocity), explained, phase]


def steps_of_mean_image(seen: Array, phases: Phases) -> tuple[Array, float]:
    """The small shift of the mean image that best explains each usable step, and the mean square of its error.

    Each frame is compared with that image, so the errors do not add up.
    """
    changes, grid = seen - (mean := mean_over(seen, phases.steps)), phases.grid
    slopes = -1j * phases.q * mean
    weighted = slopes.conj() * grid.per_mode(reciprocal(grid.ring_mean(mean_power(changes, phases.steps))))
    gains = (np.linalg.pinv((weighted @ slopes.T).real) @ weighted).astype(np.complex64)
    tried = phases.steps[:: 1 + len(phases.steps) // TRIED_STEPS]
    error = weighted_power(gains, summed_power(seen[tried + 1] - seen[tried])).sum() / (2 * len(tried))
    return np.diff((changes @ gains.T).real, axis=0)[phases.steps], float(error)


def usual_shift(phases: Phases, velocity: Array) -> tuple[float, float]:
    """The share of a usual step's power that a shift explains beyond chance, and the phase by which it turns a mode."""
    tried = phases.steps[:: 1 + len(phases.steps) // TRIED_STEPS]
    explained, phase = np.median(_registered(phases, tried, velocity)[:, 2:], axis=0)
    return explained - CHANCE / max(phases.appearance.spots, 1), phase


def is_small(steps: Array, phases: Phases) -> bool:
    """Whether first order can have measured these steps.

    It divides by the modes' covariance between frames. A quick vibration can cancel that, and the steps are then wild.
    """
    squares = np.vdot(steps.T @ steps / len(steps), (phases.q * phases.weights) @ phases.q.T)  # of the phases
    return bool(squares < np.pi**2 * phases.weights.sum())


def long_steps(views: Iterable[Phases], velocity: Array, noticed: bool) -> Array | None:
    """The shift in each usable step, found from low q upwards, if the usual step has one.

    None also if the first order has `noticed` the shifts, and is good enough for them. The mean image may stay with
    the camera or go with the sample, so the better of the `views` with and without it is used.
    """
    (explained, phase), phases = max(((usual_shift(one, velocity), one) for one in views), key=lambda pair: pair[0])
    if explained < MIN_EXPLAINED or (noticed and phase < LINEAR):
        return None
    return np.vstack(by_frames(lambda steps: _registered(phases, steps, velocity), phases.steps, phases.modes))[:, :2]
