"""What can be learnt of a recording with no model: bad frames, changing light, drift and where the signal is.

A sample of each ring's modes is enough for all of it.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.spectrum import CORE_SHARE, Appearance, Spectrum
from aiuq_cli.scattering.recording.drift import Phases, Velocity
from aiuq_cli.scattering.recording.wander import STEADY, STIFF, Wander, find_wander
from aiuq_cli.support.errors import FitError, UsageError

PROBE_VALUES = 2_000_000  # modes × frames in the sample
PROBE_MODES = 64  # the most from one ring
MIN_DRIFT_SCORE = 2.7  # drift is removed when it is this many standard errors: one still video in twenty
MIN_CORE_RINGS = 6
MIN_MOTION_SCORE = 5.0
MAX_RIM = 0.8
REDUCED_SHARE = 0.999  # of ΣA, in the talk's reduced q

type Span = tuple[int, int]  # the first ring in use, and the one after the last
type QRange = str | tuple[float, float]  # auto, all, reduced, or two values in radians per pixel width


class Following(IntEnum):
    """Which motion of the whole sample is taken out, if it is found."""

    NOTHING = 0
    DRIFT = 1
    WANDER = 2


@dataclass(frozen=True)
class Survey:
    """Frames count from the first one transformed, and step t leads from frame t to frame t + 1."""

    blank: Array  # frames
    repeated: Array  # frames equal to the one before
    jumps: Array  # steps far larger than their neighbours
    usable: Array  # bool, for each step
    gain: Array  # each frame's illumination, which is divided out
    flicker: float  # the relative standard deviation of the light, or 0 if none was found
    fading: float  # the share of the signal's amplitude that is lost by the end, or 0
    velocity: Array  # (x, y) in pixel widths a frame
    velocity_error: Array
    removed_velocity: Array  # at which the modes are turned to follow a steady drift
    faster_velocity: Array  # one standard error beyond that, or beyond a drift too slow to be removed
    wander: Wander  # which the modes follow instead, if there is one
    q: Array
    power: Array  # of a mode of each ring, with the static image
    moving: Array  # each ring's variance that outlasts one frame, summed over its modes
    motion_score: float  # standard errors by which frames resemble their neighbours
    looks: Appearance
    lags: Array
    structure: Array  # D(q, t) shaped (ring, lag), as seen from the sample

    def require_motion(self) -> None:
        if not self.motion_score > MIN_MOTION_SCORE:
            raise FitError(
                "No motion stands out from the noise: the sample is still or empty, or it moves so fast that no"
                " frame resembles the next. Check the focus and the contrast, or raise the frame rate."
            )
        if self.looks.rim > MAX_RIM:
            raise FitError(
                "Nearly all that moves is at the very edge of the frame, where motion cannot be told from coming and"
                " going. Centre the sample, or cut off a clock or a flickering border with --roi."
            )

    @property
    def core(self) -> int:
        """The number of rings that hold most of the moving variance, where artefacts cannot outvote it."""
        share = self.moving.cumsum()
        return min(len(share), max(MIN_CORE_RINGS, 1 + int(np.searchsorted(share, CORE_SHARE * share[-1]))))

    def middle(self, rings: Array) -> int:
        """The place among these rings by which half of their moving variance is reached."""
        share = self.moving[rings].cumsum()
        return int(np.searchsorted(share, share[-1] / 2))

    def named_span(self, q_range: QRange) -> Span:
        """The rings for any choice but auto."""
        if q_range == "reduced":
            share = np.abs(self.power - self.power[-1]).cumsum()
            return 0, max(2, 1 + int(np.searchsorted(share, REDUCED_SHARE * share[-1])))
        if isinstance(q_range, str):
            return 0, len(self.q)
        first, stop = np.searchsorted(self.q, q_range)
        if stop - first < 2:
            raise UsageError(f"--q-range holds fewer than two rings. This video's start at {self.q[0]:.3g} /px.")
        return int(first), int(stop)

    def uncorrected(self) -> Survey:
        """For a method that leaves every fault in, if this survey follows nothing."""
        return replace(self, usable=np.ones_like(self.usable), gain=np.ones_like(self.gain))

    @property
    def drift_score(self) -> float:
        return Velocity(self.velocity, self.velocity_error).score


def _power(values: Array) -> Array:
    return values.real**2 + values.imag**2


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _outliers(step_power: Array, usable: Array) -> tuple[Array, Array]:
    """Steps that are far smaller, and far larger, than the steps around them."""
    level = np.log(step_power[usable])
    around = np.lib.stride_tricks.sliding_window_view(np.pad(level, 5, mode="reflect"), 11)
    usual, excess, chance = np.median(around, axis=1), np.zeros(len(usable)), np.zeros(len(usable))
    excess[usable] = level - usual
    nearby = np.median(np.abs(around - usual[:, None]), axis=1)  # which rises while a lone particle is in view
    chance[usable] = 5 * 1.4826 * np.maximum(np.median(np.abs(level - usual)), 0.7 * nearby)
    return excess < -chance.clip(np.log(10)), excess > chance.clip(np.log(1.5))


def _illumination(amplitude: Array, brightness: Array, usable: Array) -> tuple[float, float]:
    """Flicker and fading, from each frame's log amplitude, which a camera's offset does not affect.

    Moving particles change the amplitude too. Flicker is the part that follows the frame's mean, unless that mean
    walks at random, as it does when particles pass through the focus. Fading is a trend that no such walk explains.
    """
    change, mean_change = np.diff(amplitude)[usable], np.diff(brightness)[usable]
    flicker = 0.0
    if change.std() > 0 and mean_change.std() > 0:
        correlation = np.corrcoef(change, mean_change)[0, 1]
        persistence = np.corrcoef(mean_change[1:], mean_change[:-1])[0, 1]
        if correlation > min(0.9, 6 / np.sqrt(len(change))) and not -0.33 < persistence < 0.15:
            flicker = float(correlation * change.std() / np.sqrt(2))
    path = np.r_[0, change.cumsum()]
    levels = np.array([part.mean() for part in np.array_split(path, min(12, len(path)))])
    falls = -np.diff(levels)
    steady = falls.mean() > 3 * falls.std(ddof=1) / np.sqrt(len(falls))
    fading = float(-np.expm1(-falls.mean() * len(levels)))
    return flicker, fading if steady and abs(fading) > 0.03 else 0.0


def _structure(probe: Array, grid: Grid, usable: Array, velocity: Array) -> tuple[Array, Array]:
    """D(q, t) at lags that double, from a few hundred pairs of frames each."""
    stretch = np.r_[0, np.cumsum(~usable)]
    lags, columns = [], []
    for lag in 1 << np.arange(len(probe).bit_length()):
        starts = np.flatnonzero(stretch[lag:] == stretch[:-lag])
        if lag > 2 and len(starts) < lag:
            break
        starts = starts[:: 1 + len(starts) // 128]
        turn = np.exp(1j * lag * (velocity[0] * grid.qx + velocity[1] * grid.qy)).astype(np.complex64)
        lags.append(lag)
        columns.append(grid.ring_mean(_power(probe[starts + lag] * turn - probe[starts]).mean(0, dtype=float)))
    return np.array(lags), np.stack(columns, axis=1)


def _exponent_if_stiff(structure: Array, power: Array, moving: Array) -> float | None:
    """Of the MSD, up to 1, from what D gains as the lag doubles. The noise cancels in those gains."""
    if moving @ (structure[:, -1] * _reciprocal(2 * power)) >= STIFF * moving.sum():
        return None
    gains = np.diff(moving @ (structure[:, :4] * _reciprocal(structure[:, :1])))
    if len(gains) < 2 or gains.min() <= 0:
        return 0.0
    return float(np.clip(np.log2(gains[-1] / gains[0]) / (len(gains) - 1), 0, 1))


def find_usable_steps(probe: Array, grid: Grid, breaks: Array) -> tuple[Array, Array, Array, Array]:
    """Blank frames, repeated frames, jumps, and the steps that touch none of them."""
    power = _power(probe).sum(axis=1)
    blank = power <= 1e-8 * power.max()
    steps = _power(np.diff(probe, axis=0))
    step_power = steps @ grid.per_mode(_reciprocal(grid.ring_mean(steps.mean(axis=0)))).astype(np.float32)
    usable = ~(blank[:-1] | blank[1:])
    usable[breaks] = False
    still, jumps = usable & (step_power == 0), np.zeros_like(usable)
    if np.count_nonzero(usable & ~still) > 11:
        nearly_still, jumps = _outliers(step_power, usable & ~still)
        still |= nearly_still
    usable &= ~(still | jumps | np.r_[False, still[:-1]])  # the step after a repeat may span two intervals
    return np.flatnonzero(blank), np.flatnonzero(still) + 1, np.flatnonzero(jumps), usable


def survey(spectrum: Spectrum, breaks: Array, follows: Following = Following.WANDER) -> Survey:
    """Survey a recording whose time stamps show gaps at the steps `breaks`."""
    frames, rings = len(spectrum.modes), len(spectrum.grid.counts)
    grid, index = spectrum.grid.thinned(int(np.clip(PROBE_VALUES // (frames * rings), 8, PROBE_MODES)))
    probe = spectrum.modes.take(index, axis=1)
    blank, repeated, jumps, usable = find_usable_steps(probe, grid, breaks)
    _require_enough(usable, len(repeated))
    steps = np.flatnonzero(usable)

    step_power = grid.ring_mean(_power(probe[steps + 1] - probe[steps]).mean(axis=0, dtype=float))
    amplitude = np.sqrt(_power(probe) @ grid.per_mode(_reciprocal(step_power)).astype(np.float32), dtype=float)
    amplitude[blank] = amplitude[steps].mean()
    flicker, fading = _illumination(np.log(amplitude), spectrum.brightness, usable)
    gain = amplitude / amplitude.mean() if flicker or fading else np.ones(frames)

    power = grid.ring_mean(_power(probe).mean(axis=0, dtype=float))
    probe *= (1 / gain).astype(np.float32)[:, None]
    probe -= (mean_image := probe[np.union1d(steps, steps + 1)].mean(axis=0))
    variance = grid.ring_mean(_power(probe[steps]).mean(axis=0, dtype=float))
    lasting = np.clip(1 - step_power * _reciprocal(2 * variance), 0.05, 1)
    phases = Phases(
        probe, steps, grid.per_mode(lasting * _reciprocal(step_power)), grid, spectrum.looks, spectrum.spread
    )
    drift = phases.rough()
    if drift.score > MIN_DRIFT_SCORE:
        drift = phases.refined(drift)

    covariance = grid.ring_mean(phases.covariance(drift.estimate)) + variance / len(steps)
    scores = covariance * _reciprocal(variance) * np.sqrt(grid.counts * len(steps))
    motion_score = float((scores.cumsum() / np.sqrt(np.arange(1, rings + 1))).max())
    moving, q2 = np.where(scores > 3, covariance, 0) * np.diff(spectrum.grid.edges**2), grid.ring_mean(grid.q2)
    # The modes turn slower than the sample moves, because the window mixes in stronger ones of lower q.
    slip = np.maximum(1 - 2 * np.array(spectrum.spread) * moving.sum() / (moving @ q2 + 1e-300), 0.5)
    drifts, wander = follows >= Following.DRIFT and drift.score > MIN_DRIFT_SCORE, STEADY
    removed, faster = np.outer([drifts, (1 + 1 / (drift.score + 1e-9)) * (follows >= Following.DRIFT)], drift.estimate)
    lags, structure = _structure(probe, grid, usable, removed)
    if follows == Following.WANDER:
        whole = replace(phases, modes=probe + mean_image)
        wander = find_wander(phases, whole, drift.estimate, drifts, _exponent_if_stiff(structure, power, moving))
    if wander:
        removed, faster = np.zeros(2), np.full(2, wander.velocity_error)
        lags, structure = _structure(wander.seen_in(whole), grid, usable, removed)
    return Survey(
        blank,
        repeated,
        jumps,
        usable,
        gain,
        flicker,
        fading,
        drift.estimate / slip,
        drift.error / slip,
        removed,
        faster,
        wander,
        np.sqrt(q2),
        power,
        moving,
        motion_score,
        spectrum.looks,
        lags,
        structure,
    )


def _require_enough(usable: Array, repeated: int) -> None:
    if np.count_nonzero(usable[2:] & usable[1:-1] & usable[:-2]) >= 6:
        return
    if repeated >= len(usable):
        raise FitError("Every frame is the same, so there is no motion to measure.")
    raise FitError(
        f"Too few frames follow one another to measure motion: {repeated} of {len(usable) + 1} repeat the frame"
        " before, and gaps or blank frames break the rest. Export the video at the rate at which it was recorded."
    )
