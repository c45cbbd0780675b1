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


def _solution(predictor: Array, variances: Array, counted: Array | bool = True) -> tuple[Array, Array]:
    """From the last predictor and every order's error variance, shaped (lag, block)."""
    if not (np.isfinite(variances).all() and (variances > 0).all()):
        raise LinAlgError("the autocovariance is not positive definite")
    return np.ascontiguousarray((predictor / variances[-1]).T), np.log(variances).sum(axis=0, where=counted)


@np.errstate(all="ignore")
def levinson(autocovariance: Array, whitener: Array | None = None, lengths: Array | None = None) -> tuple[Array, Array]:
    """A zeroed `whitener` shaped (block, n, n) receives W, the inverse Cholesky factor of Σ.

    Blocks with `lengths` below n stop there, and their x ends in zeros.
    """
    blocks, n = autocovariance.shape
    c = np.ascontiguousarray(autocovariance.T)  # time first, so that each step runs over contiguous rows
    lengths = np.full(blocks, n) if lengths is None else lengths
    shortest, running = int(lengths.min()), np.arange(n)[:, None] < lengths
    predictor, variances = np.zeros((n, blocks)), np.empty((n, blocks))
    predictor[0], variances[0] = 1, c[0]
    for k in range(n):
        if k:
            error = np.einsum("tb,tb->b", predictor[:k], c[k:0:-1])
            if k >= shortest:
                error *= running[k]
            reflection = error / variances[k - 1]
            predictor[1 : k + 1] -= reflection * predictor[k - 1 :: -1]
            np.subtract(variances[k - 1], reflection * error, out=variances[k])
        if whitener is not None:
            whitener[:, k, : k + 1] = predictor[k::-1].T
    if whitener is not None:
        whitener /= np.sqrt(variances.T)[..., None]
    return _solution(predictor, variances, running)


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
    return _solution(predictor.T, autocovariance[:, 0] * np.cumprod(1 - reflections**2, axis=0))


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
