"""The frame interval and the gaps that a run of time stamps shows."""

from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array

TOLERANCE = 0.2  # a step that is off by more than this share of the interval is a gap
MAX_GAP_SHARE = 0.25  # of the steps; more makes the recording uneven


@dataclass(frozen=True)
class Timing:
    interval: float  # the mean of the regular steps
    jitter: float  # their standard deviation, as a share of the interval
    gaps: Array  # step t leads from frame t to frame t + 1
    shortest: float
    longest: float
    steps: int

    @property
    def even(self) -> bool:
        return len(self.gaps) <= max(1, MAX_GAP_SHARE * self.steps)


def analyse_stamps(stamps: Array | None, resolution: float = 0.0) -> Timing | None:
    """None if the stamps are missing, constant or run backwards. Stamps may be rounded to `resolution`."""
    if stamps is None or len(stamps) < 2 or not np.isfinite(stamps).all():
        return None
    steps = np.diff(stamps)
    if steps.min() < 0 or steps.max() == 0:
        return None
    rounded = resolution and np.allclose(steps / resolution, np.round(steps / resolution), rtol=0, atol=1e-3)
    slack = 1.01 * resolution if rounded else 0.0
    typical = np.sort(steps)[(len(steps) - 1) // 2]
    regular = np.abs(steps - typical) <= max(TOLERANCE * typical, slack)
    interval = float(steps[regular].mean())
    if interval == 0:  # a clock that ticks more slowly than the frames
        return None
    jitter = float(steps[regular].std() / interval)
    return Timing(interval, jitter, np.flatnonzero(~regular), float(steps.min()), float(steps.max()), len(steps))
