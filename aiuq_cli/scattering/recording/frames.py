"""Frames that cannot be used: blank ones, repeats and jumps. Step t leads from frame t to frame t + 1."""

from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import SPREAD_OF_MAD
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import change_power, frame_power, reciprocal
from aiuq_cli.scattering.recording.step_sizes import StepSizes, double_steps, require_true_stamps, step_sizes
from aiuq_cli.support.errors import FitError, UsageError
from aiuq_cli.support.frozen import Frozen

OUTLIER_SCORE = 5.0  # robust standard deviations: less than one false alarm in a million steps
NEIGHBOURS = 5  # on each side, with which a step is compared
MIN_JUMP = 1.5  # times the usual power of a step; one lost frame gives up to 2
MIN_STILL = 10.0  # times less than the usual power; a codec's repeat is not exact
MAX_UNLIKE = 1.3  # the ratio of the lengths of uneven steps up to which they are compared
MAX_NOISIER = 1.15  # a lost frame leaves the noise as it is, and a codec's key frame renews it
MAX_SHIFTED = 0.25  # of the power of steps; what a shaking stage leaves behind has a tail that mimics lost frames
PLACED = 0.5  # the chance from which a step is taken to span a lost frame
MIN_RUNS = 6  # of three steps in a row


class Frames(Frozen):
    blank: Array
    repeated: Array  # frames equal to the one before
    jumps: Array  # steps far larger than their neighbours
    usable: Array  # bool, for each step
    times: Array | None = None  # of the frames if they are uneven, in shortest steps
    suspected: float = 0.0  # the share of the usable steps that are expected to span a lost frame

    def without_first(self, count: int) -> Frames:
        """Whatever jumps they made need no other cause."""
        usable = self.usable & (np.arange(len(self.usable)) >= count)
        return replace(self, jumps=self.jumps[self.jumps >= count], usable=usable)

    def without_jumps(self, mistaken: Array) -> Frames:
        usable = self.usable.copy()
        usable[np.setdiff1d(mistaken, self.repeated)] = True
        return replace(self, jumps=np.setdiff1d(self.jumps, mistaken), usable=usable)

    def require_even(self, method: str) -> None:
        if self.times is not None:
            raise UsageError(
                f"{method} needs evenly spaced frames, and these are not. Choose an even run with --frames, or use the"
                " default method of aiuq fit."
            )


def stretches(usable: Array, differenced: bool) -> list[range]:
    """The frames of each run of usable steps. A difference belongs to its later frame."""
    changes = np.flatnonzero(np.diff(np.r_[False, usable, False])).reshape(-1, 2)
    return [range(first + differenced, last + 1) for first, last in changes]


def _around(values: Array, reach: int = NEIGHBOURS) -> Array:
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, reach, mode="reflect"), 2 * reach + 1)


def _outliers(step_power: Array, usable: Array) -> tuple[Array, Array]:
    """Steps that are far smaller, and far larger, than the steps around them."""
    level: Array = np.log(step_power[usable])
    around = _around(level)
    usual: Array = np.median(around, axis=1)
    excess, chance = np.zeros(len(usable)), np.zeros(len(usable))
    excess[usable] = level - usual
    deviations: Array = np.abs(around - usual[:, None])
    nearby = np.median(deviations, axis=1)  # which rises while a lone particle is in view
    chance[usable] = OUTLIER_SCORE * SPREAD_OF_MAD * np.maximum(np.median(np.abs(level - usual)), 0.7 * nearby)
    return excess < -chance.clip(np.log(MIN_STILL)), excess > chance.clip(np.log(MIN_JUMP))


def _outliers_among_like(step_power: Array, usable: Array, lengths: Array) -> tuple[Array, Array]:
    """The same for uneven steps, each of which is compared with those of about its own length, if there are such."""
    order, compared = np.argsort(lengths, kind="stable"), np.zeros(len(usable), bool)
    around = _around(lengths[order][usable[order]])
    compared[usable[order]] = around.max(axis=1) < MAX_UNLIKE * around.min(axis=1)
    small, large = (np.array(_outliers(step_power[order], usable[order])) & compared)[:, np.argsort(order)]
    return small, large


def _step_power(changes: Array, grid: Grid) -> Array:
    return changes @ grid.per_mode(reciprocal(grid.ring_mean(changes.mean(axis=0)))).astype(np.float32)


def _lost_frames(steps: StepSizes, usable: Array, noise_modes: Array) -> tuple[Array, float]:
    """See `double_steps`. One alone is hard to tell from chance, but together they form a second kind of step."""
    (sizes, growth, shifts), chances, sure = steps, np.zeros(len(usable)), 0.0
    if shifts.sum() < MAX_SHIFTED * (shifts + sizes).sum():
        chances[usable], sure = double_steps(sizes / np.median(_around(sizes, 4 * NEIGHBOURS), axis=1), growth)
    if sure and (lost := chances > PLACED).any():
        noise = change_power(noise_modes).mean(axis=1)
        chances *= noise[lost].mean() <= MAX_NOISIER * noise[usable & ~lost].mean()
    return chances, sure


def with_hidden_jumps(frames: Frames, modes: Array, grid: Grid, noise_modes: Array, shaken: bool) -> Frames:
    """With the jumps that show only in modes as seen from the sample.

    Shaking both hides lost frames and mimics them, and a step of a `shaken` sample may have been too long to follow.
    """
    changes, jumps = change_power(modes), np.zeros_like(frames.usable)
    if shaken:
        jumps = _outliers(_step_power(changes, grid) + 1e-30, frames.usable)[1]
    usable = frames.usable & ~jumps
    chances, sure = _lost_frames(step_sizes(modes, changes, grid, usable), usable, noise_modes)
    jumps |= (chances > PLACED) & (sure == 1)
    usable = usable & ~jumps
    suspected = sure * float(chances[usable].mean())
    return replace(frames, jumps=np.union1d(frames.jumps, np.flatnonzero(jumps)), usable=usable, suspected=suspected)


def _require_enough(usable: Array, repeated: int) -> None:
    if np.count_nonzero(usable[2:] & usable[1:-1] & usable[:-2]) >= MIN_RUNS:
        return
    if repeated >= len(usable):
        raise FitError("Every frame is the same, so there is no motion to measure.")
    raise FitError(
        f"Too few frames follow one another to measure motion: {repeated} of {len(usable) + 1} repeat the frame"
        " before, and gaps or blank frames break the rest. Export the video at the rate at which it was recorded."
    )


def find_frames(modes: Array, changes: Array, grid: Grid, breaks: Array, times: Array | None = None) -> Frames:
    """From a sample of modes shaped (frame, mode), and its `change_power`. Stamps show gaps at the steps `breaks`."""
    power = frame_power(modes)
    blank = power <= 1e-8 * power.max()
    step_power, usable = _step_power(changes, grid), ~(blank[:-1] | blank[1:])
    usable[breaks] = False
    still, jumps = usable & (step_power == 0), np.zeros_like(usable)
    if np.count_nonzero(usable & ~still) > 2 * NEIGHBOURS + 1:
        if times is None:
            nearly_still, jumps = _outliers(step_power, usable & ~still)
        else:
            nearly_still, jumps = _outliers_among_like(step_power, usable & ~still, np.diff(times))
        still |= nearly_still
    usable &= ~(still | jumps | np.r_[False, still[:-1]])  # the step after a repeat may span two intervals
    _require_enough(usable, int(still.sum()))
    if times is not None:
        sizes, growth, _ = step_sizes(modes, changes, grid, usable)
        require_true_stamps(sizes, growth, np.diff(times)[usable])
    return Frames(np.flatnonzero(blank), np.flatnonzero(still) + 1, np.flatnonzero(jumps), usable, times)
