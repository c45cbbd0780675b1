"""Errors of the classical rates, from how much each period of the video pulls on them.

To first order, a ring's log rate is a weighted sum Σ c(τ) D(q, τ) over lags. Each pair of frames adds one term to that
sum, and the terms of periods that lie far apart are independent, so the scatter of the periods' totals is the error.
In a ring that decays slowly the periods are not independent, and their scatter is raised to that of Gaussian modes.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.uncertainty import Bounds
from aiuq_cli.scattering.baselines.classical import CHUNK_VALUES, RingFits, Series, Structure, fitted_lags

PERIODS = 8
MAX_MODES = 128  # of a ring, to save time. Fewer modes scatter more, so a large ring's error errs on the high side.


def _lag_weights(structure: Structure, rate: float, amplitude: float) -> Array:
    """c(τ) from τ = 0, for least squares on A (1 − exp(−rate τ)) + B."""
    at, weights = fitted_lags(structure.lags), np.zeros(len(structure.lags) + 1)
    lags = structure.lags[at]
    decay = np.exp(-rate * lags)
    weights[lags] = np.linalg.pinv(np.c_[rate * lags * decay, 1 - decay, np.ones(len(lags))])[0] / amplitude
    return weights


def _gaussian_error(weights: Array, rate: float, amplitude: float, noise: float, samples: int) -> float:
    """Of Σ c(τ) D(τ), from `samples` = modes × frames values of independent modes whose spectrum is S.

    Its variance is the mean over ω of (S(ω) Σ c(τ) |1 − exp(iωτ)|²)², over the samples.
    """
    size, memory = 4 * len(weights), np.exp(-rate)
    response = 2 * (weights.sum() - np.fft.fft(weights, size).real)
    spectrum = amplitude * (1 - memory**2) / np.abs(np.fft.fft([1, -memory], size)) ** 2 + max(noise, 0)
    return float(np.sqrt(np.mean((response * spectrum / 2) ** 2) / samples))


def _standard_error(pulls: Array) -> Array:
    return np.sqrt(PERIODS * pulls.var(axis=-1, ddof=1))


def _frame_pulls(values: Array, weights: Array, expected: Array) -> Array:
    """½ Σ_s w(|s − t|) (mean |x(s) − x(t)|² − D(|s − t|)) at each t, for values shaped (time, mode)."""
    from scipy import fft

    length, count = values.shape
    size = fft.next_fast_len(2 * length)

    def smoothed(series: Array, kernel: Array) -> Array:
        response = 2 * fft.fft(kernel[:length], size).real.astype(np.float32)  # of the kernel and its mirror image
        return fft.ifft(fft.fft(series, size) * response)[..., :length]

    power, ones, cross = np.mean(np.abs(values) ** 2, axis=1), np.ones(length), np.zeros(length)
    for chunk in np.array_split(values.T, -(-count * size // CHUNK_VALUES)):
        cross += (chunk.conj() * smoothed(chunk, weights)).real.sum(axis=0) / count
    total = smoothed(power, weights) + power * smoothed(ones, weights) - smoothed(ones, weights * expected)
    return total.real / 2 - cross


def period_pulls(series: Series, structure: Structure, fits: RingFits, rates: Array, threads: int) -> Array:
    """The change of each ring's log rate that is due to each period, shaped (ring, period). NaN for a NaN rate."""
    lags, frames = np.arange(len(structure.lags) + 1), series.runs[-1].stop
    pairs: Array = np.sum([(len(run) - lags).clip(0) for run in series.runs], axis=0)

    def pulls(ring: int) -> Array:
        if np.isnan(rates[ring]):
            return np.full(PERIODS, np.nan)
        weights, by_frame = _lag_weights(structure, rates[ring], fits.amplitude[ring]), np.zeros(frames)
        samples = structure.modes[ring] * pairs[0]
        least = _gaussian_error(weights, rates[ring], fits.amplitude[ring], fits.noise[ring], samples)
        modes = series.rings[ring]
        modes = modes[:: -(-len(modes) // MAX_MODES)]
        for run in series.runs:
            found = _frame_pulls(series.values(run, modes), weights / pairs, np.r_[0, structure.values[ring]])
            by_frame[run.start : run.stop] = found
        totals = np.array([part.sum() for part in np.array_split(by_frame, PERIODS)])
        return (totals - totals.mean()) * max(1.0, least / (float(_standard_error(totals)) + 1e-300))

    return np.array(list(threaded_map(pulls, range(len(rates)), threads)))


def half_widths(pulls: Array, level: float) -> Array:
    """Of the interval of a log rate, from its pulls along the last axis."""
    return t_critical(level, PERIODS - 1) * _standard_error(pulls)


def median_rate(values: Array, pulls: Array, level: float) -> Bounds:
    """The median over rings. Its interval joins chance over time with the spread of the middle two thirds of them.

    That spread is not divided by the root of their number, because a trend with q does not average out.
    """
    low, middle, high = np.quantile(np.log(values), [1 / 6, 1 / 2, 5 / 6])
    chance = half_widths(pulls.mean(axis=0), level)
    ends = np.exp([middle - np.hypot(chance, middle - low), middle + np.hypot(chance, high - middle)])
    return Bounds(np.asarray(np.median(values)), *ends)
