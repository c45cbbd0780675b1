"""The two-time correlation, which shows motion that slows down or comes in bursts.

    C(t₁, t₂) = Re ⟨x(t₁) x*(t₂)⟩ / √(P(t₁) P(t₂)),   P(t) = ⟨|x(t)|²⟩ − B / 2

⟨ ⟩ is the mean over the modes near one q, and x is a mode less its mean over time.
Its mean along a diagonal is the ISF, and its variance along a diagonal is χ(τ), which measures intermittency.
χ is taken as the covariance between two halves of the modes, so that the noise of a finite sample of them drops out.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.baselines.classical import RingFits, Series, Structure
from aiuq_cli.support.frozen import Frozen

MAX_TIMES = 400  # along a side of the map; a longer video is sampled
LAGS = 40
PERIODS = 6
RELAXATIONS = 30  # q is chosen so that the video lasts about this many relaxation times, which the map then shows well
BAND = 0.15  # rings within this share of that q are averaged
FAINT = 0.05  # the least power that a frame is taken to have, as a share of the mean; a blank one has none
CLEAR = 2.0  # A over B in a ring that is fit for the map


class TwoTime(Frozen):
    """Times are in frames."""

    q: float
    frames: Array
    correlation: Array  # (frames, frames)
    lags: Array
    variance: Array  # χ at each lag
    periods: Array  # the middle of each
    half_lives: Array  # the lag by which C falls to ½ in each period; NaN if it never does


def _half_life(lags: Array, correlation: Array) -> float:
    lags, falling = np.r_[0, lags], np.fmin.accumulate(np.r_[1, correlation])
    return float(np.interp(0.5, falling[::-1], lags[::-1], left=np.nan))


def _mean(values: Array) -> Array:
    """Of each row, over what is not NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)


def _normalised(values: Array, noise: Array) -> Array:
    """x / √P, for values shaped (frame, mode) and each mode's B."""
    power = (np.abs(values) ** 2).sum(axis=1, keepdims=True)
    signal: Array = np.maximum(power - float(noise.sum()) / 2, FAINT * power.mean())
    return values / np.sqrt(signal)


def _diagonals(values: Array, lags: Array) -> Array:
    """C shaped (lag, frame), at the middle of each pair of frames, and NaN near the ends."""
    along = np.full((len(lags), len(values)), np.nan)
    for row, lag in zip(along, lags, strict=True):
        row[lag // 2 :][: len(values) - lag] = np.vecdot(values[lag:], values[:-lag]).real
    return along


def two_time(series: Series, structure: Structure, fits: RingFits, rates: Array) -> TwoTime | None:
    """None if no ring has a rate. It spans jumps in the video, since a burst of motion looks like one."""
    count, known = len(series.weights), np.isfinite(rates)
    clear = known & (fits.amplitude > CLEAR * fits.noise)
    if not len(rings := np.flatnonzero(clear if clear.any() else known)):
        return None
    q = structure.q[rings[np.abs(np.log(rates[rings] * count / RELAXATIONS)).argmin()]]
    rings = rings[np.abs(structure.q[rings] / q - 1) <= BAND]
    modes = np.concatenate([series.rings[ring] for ring in rings])
    amplitude, noise = (np.repeat(values[rings], structure.modes[rings]) for values in (fits.amplitude, fits.noise))
    values = series.values(range(count), modes) / np.sqrt(amplitude).astype(np.float32)
    frames, whole = np.arange(0, count, -(-count // MAX_TIMES)), _normalised(values, noise / amplitude)
    correlation = (whole[frames] @ whole[frames].conj().T).real
    np.fill_diagonal(correlation, 1)  # a frame shares its noise with itself
    lags = np.unique(np.geomspace(1, max(count // 2, 2), LAGS).round().astype(int))
    along, parts = _diagonals(whole, lags), np.array_split(np.arange(count), PERIODS)
    half_lives = np.array([_half_life(lags, _mean(along[:, part])) for part in parts])
    halves = np.array_split(np.argsort(np.abs(series.spectrum.grid.direction[modes])), 2)
    first, second = (_diagonals(_normalised(values[:, half], (noise / amplitude)[half]), lags) for half in halves)
    variance = _mean(first * second) - _mean(first) * _mean(second)
    return TwoTime(float(q), frames, correlation, lags, variance, np.array([part.mean() for part in parts]), half_lives)
