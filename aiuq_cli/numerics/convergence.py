"""Rank-normalised R-hat and effective sample size (Vehtari and co-workers, 2021), for draws shaped (chain, draw)."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import normal_quantiles


def _halves(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Array) -> Array:
    _, place, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return normal_quantiles((ranks - 3 / 8) / (draws.size + 1 / 4))[place].reshape(draws.shape)


def _variances(chains: Array) -> tuple[float, float]:
    """Within the chains, and of the posterior."""
    return chains.var(axis=1, ddof=1).mean() + 1e-300, chains.var(axis=1).mean() + chains.mean(axis=1).var(
        ddof=1
    ) + 1e-300


def r_hat(draws: Array) -> float:
    """The larger of those for the location and for the scale."""
    halves = _halves(draws)
    both = (_variances(_normal_scores(values)) for values in (halves, np.abs(halves - np.median(halves))))
    return max(float(np.sqrt(total / within)) for within, total in both)


def effective_size(draws: Array) -> float:
    """For the bulk, with the autocorrelations summed by Geyer's initial monotone sequence."""
    chains = _normal_scores(_halves(draws))
    length, (within, total) = chains.shape[1], _variances(chains)
    power = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)) ** 2
    correlation = 1 - (within - np.fft.irfft(power.mean(axis=0))[:length] / length) / total
    correlation[0] = 1
    pairs = np.minimum.accumulate(correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)).clip(0)
    return float(chains.size / max(2 * pairs.sum() - 1, 1 / np.log10(chains.size)))
