"""The Gaussian likelihood of stationary series, for many blocks at once.

A block is m real series of length n that share an autocovariance c, so Σ = toeplitz(c). Its data enter only
through G = Σ y yᵀ, and its deviance is

    −2 log L = m log|Σ| + tr(Σ⁻¹ G) + constant.

Everything follows from x = Σ⁻¹e₀ by the Gohberg–Semencul formula: Σ⁻¹ = (L(x)L(x)ᵀ − L(z)L(z)ᵀ) / x₀, where
z = (0, xₙ₋₁, …, x₁) and L is lower-triangular Toeplitz. Arrays are shaped (block, lag), and a stack of
directions ċ is shaped (direction, block, lag).
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.lengths import quick_length
from aiuq_cli.numerics.prediction import first_column, levinson
from aiuq_cli.numerics.threads import in_pieces
from aiuq_cli.support.frozen import Frozen

TINY = 1e-12  # beside numbers of about one; it keeps single precision clear of subnormal numbers, which are slow


@lru_cache(maxsize=8)
def _fold_weights(n: int) -> tuple[Array, Array, Array]:
    """Of G's upper half, and then of the sums that make F: those that are taken as they are, and the mirrored."""
    rows, size = (n + 1) // 2, n // 2 + 1
    once = np.where(2 * np.arange(size) == n, 0.5, 1)  # the middle is its own mirror image
    weights = np.outer(once, once / 2)
    return (n - np.add.outer(np.arange(rows), np.arange(n))).clip(0, 2) / 2, weights, weights * (1 - np.eye(size))


def _fold_top(top: Array) -> Array:
    """From the upper half of G + JGJ, which is all that a stationary process can tell of G. J reverses time."""
    (rows, n), size = top.shape[-2:], top.shape[-1] // 2 + 1
    sums, (counted, direct, crossed) = np.zeros((*top.shape[:-2], rows + 1, n + 1)), _fold_weights(n)
    np.multiply(top, counted, out=sums[..., :rows, :n])
    by_row = np.moveaxis(sums[..., ::-1, :], -2, 0)
    for row, below in zip(by_row[2:, ..., :-1], by_row[1:, ..., 1:], strict=False):
        row += below
    same, mirrored = sums[..., :size, :size] * direct, sums[..., :size, : -size - 1 : -1] * crossed
    return np.where(np.tri(size, dtype=bool), (same - mirrored).mT, same + mirrored)


def fold(gram: Array) -> Array:
    """The data of a block, from G shaped (..., n, n), as a matrix F of half the side.

    tr(Σ⁻¹G) = xᵀKx / x₀, where K[i, k] = C[i, k] − C[n − i, n − k] and C sums G down its diagonals. K is symmetric
    and changes sign with that mirroring, so F[i, k] = (K[i, k] + K[i, n − k]) / 2 for i, k ≤ n / 2 holds all of it.
    """
    rows = (gram.shape[-1] + 1) // 2
    return _fold_top(gram[..., :rows, :] + gram[..., : -rows - 1 : -1, ::-1])


def fold_series(series: Array) -> Array:
    """The same from values shaped (n, series), by their even and odd parts, in half the products that G takes."""
    n, rows = len(series), (len(series) + 1) // 2
    parts = (join(series[:rows], series[: -rows - 1 : -1]) for join in (np.add, np.subtract))
    even, odd = (part @ part.T for part in parts)
    return _fold_top(np.hstack([even + odd, (even - odd)[:, : n - rows][:, ::-1]]) / 2)


class FoldedSeries(Frozen):
    """Stands for F where the series are too long for such a matrix: K x is found from them by FFT."""

    blocks: Sequence[Array]  # each shaped (series, n)

    def halves(self, x: Array, z: Array) -> Array:
        """See `_halves`."""
        n = x.shape[1]
        size, halves = quick_length(2 * n - 1), np.empty((2, *x.shape))
        for block, series in enumerate(self.blocks):
            filters, total = np.fft.rfft([x[block], z[block]], size).conj()[:, None], 0
            for start in range(0, len(series), 8):  # a few at a time stay in the processor's cache
                spectra = np.fft.rfft(series[start : start + 8].astype(float), size)
                filtered = np.fft.irfft(filters * spectra, size)[..., :n]
                total += (np.fft.rfft(filtered, size).conj() * spectra).sum(axis=1)
            halves[:, block] = np.fft.irfft(total, size)[:, :n]
        return halves


type Folded = Array | Sequence[Array] | FoldedSeries


def _halves(folded: Folded, x: Array, z: Array) -> Array:
    """Two vectors for each block. K x is the first, less the mirror image of the second."""
    if isinstance(folded, FoldedSeries):
        return folded.halves(x, z)
    size, halves = len(folded[0]), np.zeros((2, *x.shape))
    even, odd = (x + z)[:, :size], (x - z)[:, :size]
    if isinstance(folded, np.ndarray):
        even, odd = np.matvec(folded, even), np.vecmat(odd, folded)
    else:
        reaches = size - ((even != 0) | (odd != 0))[:, ::-1].argmax(axis=1)  # a short memory leaves x mostly zero
        for block, (matrix, reach) in enumerate(zip(folded, reaches.tolist(), strict=True)):
            even[block], odd[block] = matrix[:, :reach] @ even[block, :reach], odd[block, :reach] @ matrix[:reach]
    halves[..., :size] = even + odd, even - odd
    return halves


def _mirror(lengths: Array, n: int) -> Callable[[Array], Array]:
    """What takes each block's vector v to (0, vₘ₋₁, …, v₁), where m is its length."""
    places = lengths[:, None] - (lags := np.arange(n))
    inside = 1.0 * ((lags > 0) & (places > 0))
    places += n * np.arange(len(lengths))[:, None]
    return lambda vectors: vectors.take(places, mode="clip") * inside


def _spectra(vectors: Array, size: int) -> Array:
    """NumPy transforms several rows at once only if it need not pad them."""
    padded = np.zeros((*vectors.shape[:-1], size))
    padded[..., : vectors.shape[-1]] = vectors
    return np.fft.rfft(padded)


class Evaluation(NamedTuple):
    value: Array  # log L of each block, less its constant
    gradient: Array  # (block, direction)
    information: Array  # (block, direction, direction)


def _slopes(x: Array, z: Array, kx: Array, lengths: Array, directions: Array, informed: bool) -> tuple[Array, Array]:
    """tr(Σ⁻¹Σ̇) shaped (block, a), and the falls along a of xᵀKx / x₀ and of each trace, shaped (block, a, 1 + b).

    With τ_i = n/2 − i, the trace is 2 (τx)ᵀΣ̇x / x₀. Both it and the quadratic form change with Σ through
    ẋ = −Σ⁻¹Σ̇x, so each needs one solve with its gradient by x.
    """
    n, x0 = x.shape[1], x[:, :1]
    size, taper = quick_length(2 * n - 1), lengths[:, None] / 2 - np.arange(n)
    filters, inside = _spectra(np.array([z, x, taper * x]), size)[:, None], 1.0 * (np.arange(size) < lengths[:, None])

    def back(spectra: Array) -> Array:
        """With zeros past each block's length."""
        values = np.fft.irfft(spectra, size)
        return np.multiply(values, inside, out=values)

    eigenvalues = 2 * _spectra(directions, size).real - directions[..., :1]  # of a circulant with Σ̇ in its corner
    changes = back(eigenvalues * filters[1 : 2 + informed])[..., :n]
    traces = 2 * np.vecdot(changes[0], taper * x / x0)
    by_x = np.concatenate([kx[None], taper * changes[0] + changes[1]]) if informed else kx[None].copy()
    by_x[..., 0] -= np.vstack([np.vecdot(kx, x / x0), traces])[: len(by_x)] / 2
    halves = np.fft.rfft(back(filters[:2].conj() * _spectra(by_x, size)))
    by_z, solved = np.multiply(halves, filters[:2], out=halves)
    solved -= by_z
    falls = changes[0].transpose(1, 0, 2) @ np.fft.irfft(solved, size)[..., :n].transpose(1, 2, 0)
    return traces.T, falls * (2 / x0**2)[..., None]


def toeplitz_likelihood(
    curves: Array, folded: Folded, series: Array, lengths: Array | None = None, informed: bool = True, threads: int = 1
) -> Evaluation:
    """`curves` stacks the autocovariance and its directions. Blocks of shorter `lengths` are filled up with zeros.

    The information is Fisher's, (m/2) tr(Σ⁻¹ Σ̇_a Σ⁻¹ Σ̇_b), or zero unless `informed`.
    """
    _, blocks, n = curves.shape
    lengths = np.full(blocks, n) if lengths is None else lengths
    (x, logdet), mirrored = first_column(curves[0], lengths), _mirror(lengths, n)
    kx, second = _halves(folded, x, z := mirrored(x))
    kx -= mirrored(second)

    @np.errstate(all="ignore")
    def slopes(some: slice) -> tuple[Array, Array]:
        return _slopes(x[some], z[some], kx[some], lengths[some], curves[1:, some], informed)

    traces, falls = map(np.concatenate, zip(*in_pieces(slopes, blocks, 4 * curves.size, threads), strict=True))
    information = np.zeros((*traces.shape, traces.shape[1]))
    if informed:
        information = series[:, None, None] / 4 * (falls[..., 1:] + falls[..., 1:].mT)
    value = -(series * logdet + np.vecdot(kx, x) / x[:, 0]) / 2
    return Evaluation(value, (falls[..., 0] - series[:, None] * traces) / 2, information)


@lru_cache(maxsize=8)
def _waves(n: int) -> tuple[Array, Array]:
    """Matrices that take a vector v to its real Fourier coefficients V, and ċ to the λ for which vᵀΣ̇w = Σ λ V W."""
    angles = np.outer(np.arange(n), np.arange(n) + 0.5) * np.pi / n  # of a skew-circulant of size 2n
    cosines = np.cos(angles) * np.where(np.arange(n), 2, 1)[:, None] / n
    return np.c_[np.cos(angles), np.sin(angles)], np.c_[cosines, cosines]


def innovation_scores(curves: Array, grams: Array, series: Array, threads: int = 1) -> Array:
    """The score of each time's one-step predictive density, shaped (block, segment, time, direction).

    `grams` is shaped (block, segment, n, n), and `series` (block, segment). With W the inverse Cholesky factor, the
    score at time t is (W Σ̇ Vᵀ)_tt, where V = Φ(W G Wᵀ − m I) W and Φ keeps the lower triangle and half the diagonal.
    Σ̇ is diagonal in frequency, so the directions cost little. The products have the precision of the Grams.
    """
    (blocks, segments, n, _), precision, variance = grams.shape, grams.dtype, curves[0, :, :1, None]
    whiteners, (waves, to_eigenvalues) = np.zeros((blocks, n, n), precision), _waves(n)
    levinson(curves[0] / variance[:, 0], whiteners)
    whiteners += TINY
    lower, waves = (np.tri(n) - np.eye(n) / 2).astype(precision), waves.astype(precision)
    directions, to_eigenvalues = curves[1:].transpose(1, 2, 0) / variance, to_eigenvalues.T

    def scores(some: slice) -> Array:
        whitener, tall, square = whiteners[some], (-1, segments * n, n), (-1, segments, n, n)
        half = grams[some].reshape(tall) @ (whitener.mT / variance[some].astype(precision))
        excess = whitener[:, None] @ half.reshape(square)
        excess.reshape(-1, segments, n * n)[..., :: n + 1] -= series[some, :, None]
        excess *= lower
        spectra = whitener @ waves
        products = excess.reshape(tall) @ spectra
        products.reshape(-1, segments, n, 2 * n)[:] *= spectra[:, None]
        return products @ (to_eigenvalues @ directions[some]).astype(precision)

    found = np.concatenate(list(in_pieces(scores, blocks, grams.size, threads)), dtype=float)
    return found.reshape(blocks, segments, n, -1)


def run_scores(curves: Array, folded: Callable[[int], Folded], series: Array, ends: Array) -> Array:
    """The innovation scores summed over the runs of times that stop at `ends`, shaped (block, run, direction).

    Each is the gradient of the likelihood up to the run's end, less that up to its start. `folded` gives K that far.
    """
    totals = [
        toeplitz_likelihood(curves[..., :end], folded(end), series, informed=False).gradient for end in ends.tolist()
    ]
    return np.diff(np.stack(totals, axis=1), axis=1, prepend=0)
