"""x = Σ⁻¹e₀ and log|Σ| for Toeplitz covariances shaped (block, lag), which is the problem of linear prediction.

Levinson's recursion takes O(n²) operations. The generalised Schur algorithm (Ammar and Gragg, 1988) finds the same
reflection coefficients in O(n log² n): half of the steps form a 2 × 2 matrix of polynomials, which the FFT applies
to what is left.
"""

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.lengths import quick_length

SCHUR_FROM = 750  # lags; `benchmarks/speed.py numerics` measures the crossover
DIRECT_STEPS = 32
SHORT_MEMORY = 64  # lags
FORGOTTEN = 1e-10  # what may be left of Σx − e₀


def _variances(autocovariance: Array, reflections: Array) -> Array:
    """The error variance at every order, shaped (lag, block) as the reflections are."""
    variances = autocovariance[:, 0] * (1 - reflections**2).cumprod(axis=0)
    if not 0 < variances.min() <= variances.max() < np.inf:
        raise LinAlgError("the autocovariance is not positive definite")
    return variances


def _solution(predictor: Array, variances: Array, counted: Array | float = 1.0) -> tuple[Array, Array]:
    """From the last predictor, shaped (lag, block)."""
    return np.ascontiguousarray((predictor / variances[-1]).T), (np.log(variances) * counted).sum(axis=0)


@np.errstate(all="ignore")
def levinson(autocovariance: Array, whitener: Array | None = None, lengths: Array | None = None) -> tuple[Array, Array]:
    """A zeroed `whitener` shaped (block, n, n) receives W, the inverse Cholesky factor of Σ.

    Blocks with `lengths` below n stop there, and their x ends in zeros. The error variance, the predictor and the next
    order's error lie end to end, so that one reflection updates them all: it leaves a zero in the error's place.
    """
    blocks, n = autocovariance.shape
    backwards = np.ascontiguousarray((autocovariance / autocovariance[:, :1]).T[::-1])  # each step runs over whole rows
    lengths = np.full(blocks, n) if lengths is None else lengths
    shortest, running = int(lengths.min()), 1.0 * (np.arange(n)[:, None] < lengths)
    state, reflections, ones = np.zeros((n + 2, blocks)), np.zeros((n, blocks)), np.ones(n)
    state[:2] = 1
    variance = state[0]
    for k in range(1, n):
        live = state[: k + 3]
        error = np.dot(ones[:k], live[1:-2] * backwards[-1 - k : -1], out=live[-1])
        if k >= shortest:
            error *= running[k]
        live -= np.divide(error, variance, out=reflections[k]) * live[::-1]
        if whitener is not None:
            whitener[:, k, :k] = live[-2:1:-1].T
    variances = _variances(autocovariance, reflections)
    if whitener is not None:
        whitener[:, range(n), range(n)] = 1
        whitener /= np.sqrt(variances.T)[..., None]
    return _solution(state[1:-1] * running, variances, running)


def _direct_steps(generators: Array, reflections: Array) -> Array:
    """A step takes the pair (u, v) to (u − κ v, z (v − κ u)), for the generators and the matrix's columns alike."""
    steps, blocks = reflections.shape
    upper, lower = np.zeros((2, steps + 1, 3, blocks))
    upper[:-1, 0], lower[:-1, 0] = generators.transpose(0, 2, 1)
    upper[0, 1] = lower[0, 2] = 1
    for k, reflection in enumerate(reflections):
        np.divide(upper[k, 0], lower[k, 0], out=reflection)
        moved = lower[:-1] - reflection * upper[:-1]
        upper -= reflection * lower
        lower[0], lower[1:] = 0, moved
    return np.stack([upper[:, 1:], lower[:, 1:]]).transpose(0, 2, 3, 1)


def _schur_steps(generators: Array, reflections: Array) -> Array:
    """Fills the reflections, and gives their matrix shaped (2, 2, block, power), from generators (2, block, power)."""
    steps, half = len(reflections), len(reflections) // 2
    if steps <= DIRECT_STEPS:
        return _direct_steps(generators, reflections)
    size = quick_length(steps + 1, (2, 3, 5))
    first = np.fft.rfft(_schur_steps(generators[..., :half], reflections[:half]), size)
    rest = np.fft.irfft((first * np.fft.rfft(generators, size)).sum(axis=1), size)[..., half:steps]
    second = np.fft.rfft(_schur_steps(rest, reflections[half:]), size)
    return np.fft.irfft(second[:, :1] * first[0] + second[:, 1:] * first[1], size)[..., : steps + 1]


@np.errstate(all="ignore")
def generalised_schur(autocovariance: Array) -> tuple[Array, Array]:
    reflections = np.zeros(autocovariance.shape[::-1])
    predictor, shifted = _schur_steps(np.stack([autocovariance[:, 1:], autocovariance[:, :-1]]), reflections[1:])[0]
    predictor[:, 1:] += shifted[:, :-1]
    return _solution(predictor.T, _variances(autocovariance, reflections))


def _with_short_memory(autocovariance: Array, order: int) -> tuple[Array, Array, Array]:
    """The solution if no frame more than `order` back helps to predict, and the blocks for which that is so."""
    (blocks, n), (short, logdet) = autocovariance.shape, levinson(autocovariance[:, :order])
    x, size = np.hstack([short, np.zeros((blocks, n - order))]), 1 << n.bit_length()
    later = np.fft.irfft(np.fft.rfft(autocovariance, size) * np.fft.rfft(short, size), size)[:, order:n]  # of Σx
    return x, logdet - (n - order) * np.log(short[:, 0]), np.abs(later).max(axis=1) < FORGOTTEN


def first_column(autocovariance: Array, lengths: Array) -> tuple[Array, Array]:
    """By whichever is faster. At high q, most of a long recursion would only add zeros."""
    if (n := autocovariance.shape[1]) < 4 * SHORT_MEMORY or lengths.min() < n:
        return levinson(autocovariance, lengths=lengths)
    x, logdet, done = _with_short_memory(autocovariance, SHORT_MEMORY)
    if not done.all():
        x[~done], logdet[~done] = (generalised_schur if n >= SCHUR_FROM else levinson)(autocovariance[~done])
    return x, logdet
