"""Steps of the whole sample that are too long to be measured to first order, since the phases of its modes wrap."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.power import by_frames, frame_power, turns
from aiuq_cli.scattering.recording.drift import Phases

RINGS = (3, 6, 12, 24)  # in each round; the last one's error must not wrap a phase of the next
TRIED_STEPS = 16
MIN_EXPLAINED = 1 / 3  # of a usual step's power; N particles share 1 / N of it by chance
LINEAR = 0.5  # the phase, in radians, up to which first order is good to 5 %


def _registered(phases: Phases, steps: Array, velocity: Array) -> Array:
    """For each step: its shift, the share of its power that this explains beyond the velocity, and a usual phase."""
    stops = phases.grid.starts[np.minimum(RINGS, len(phases.grid.counts))]
    q, root = phases.q[:, : stops[-1]].astype(np.float32), np.sqrt(phases.weights[: stops[-1]]).astype(np.float32)
    before, after = (phases.modes[frames, : stops[-1]] * root for frames in (steps, steps + 1))
    products, shifts = after * before.conj(), np.tile(velocity.astype(np.float32), (len(steps), 1))
    sizes = np.abs(products)
    for stop in stops:
        angles, some = np.angle(products[:, :stop] * turns(shifts @ q[:, :stop])), q[:, :stop]
        shifts -= (sizes[:, :stop] * angles) @ some.T @ np.linalg.pinv((some * sizes[:, :stop].mean(axis=0)) @ some.T)
    plain, left = (frame_power(after * turns(one @ q) - before) for one in (velocity, shifts))
    usual_q = np.sqrt(np.average((q**2).mean(axis=0), weights=sizes.mean(axis=0) + 1e-30))
    explained = 1 - left / (plain + 1e-30)
    phase = usual_q * np.hypot(*(shifts - velocity).T)
    return np.c_[np.where(explained[:, None] > 0, shifts, velocity), explained, phase]


def long_steps(phases: Phases, velocity: Array) -> Array | None:
    """The shift in each usable step, found from low q upwards. None unless the usual step calls for that."""
    tried = phases.steps[:: 1 + len(phases.steps) // TRIED_STEPS]
    explained, phase = np.median(_registered(phases, tried, velocity)[:, 2:], axis=0)
    if explained < MIN_EXPLAINED or phase < LINEAR:
        return None
    return np.vstack(by_frames(lambda steps: _registered(phases, steps, velocity), phases.steps, phases.modes))[:, :2]
