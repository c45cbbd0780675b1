"""The Gaussian likelihood of stationary series, for many blocks at once.

A block is m real series of length n that share an autocovariance c, so Σ = toeplitz(c). Its data enter only
through G = Σ y yᵀ, and its deviance is

    −2 log L = m log|Σ| + tr(Σ⁻¹ G) + constant.

Everything follows from x = Σ⁻¹e₀ by the Gohberg–Semencul formula: Σ⁻¹ = (L(x)L(x)ᵀ − L(z)L(z)ᵀ) / x₀, where
z = (0, xₙ₋₁, …, x₁) and L is lower-triangular Toeplitz. Arrays are shaped (block, lag), and a stack of
directions ċ is shaped (direction, block, lag).
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.prediction import first_column, levinson
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.support.frozen import Frozen

THREADED_VALUES = 100_000  # in the Grams; with fewer, threads only wait for the interpreter's lock


def fold(gram: Array) -> Array:
    """K such that tr(Σ⁻¹G) = xᵀKx / x₀, made in place from G shaped (..., n, n).

    K[i, k] = C[i, k] − C[n − i, n − k], where C sums G down its diagonals and is zero at index n.
    """
    sums = gram
    for row in range(sums.shape[-1] - 2, -1, -1):
        sums[..., row, :-1] += sums[..., row + 1, 1:]
    for block in sums.reshape(-1, *sums.shape[-2:]):  # one at a time bounds the temporary copy
        block[1:, 1:] -= block[:0:-1, :0:-1]
    return sums


class FoldedSeries(Frozen):
    """Stands for K where the series are too long for an n × n matrix: K x is found from them by FFT."""

    blocks: Sequence[Array]  # each shaped (series, n)

    def __matmul__(self, x: Array) -> Array:
        n = x.shape[1]
        size, product = _transform_size(n), np.empty_like(x)
        for series, vector, result in zip(self.blocks, x[..., 0], product[..., 0], strict=True):
            filters, total = np.fft.rfft([vector, np.r_[0, vector[:0:-1]]], size).conj()[:, None], 0
            for start in range(0, len(series), 8):  # a few at a time stay in the processor's cache
                spectra = np.fft.rfft(series[start : start + 8].astype(float), size)
                total += (np.fft.rfft(np.fft.irfft(filters * spectra, size)[..., :n], size).conj() * spectra).sum(
                    axis=1
                )
            forward, backward = np.fft.irfft(total, size)[:, :n]
            result[:] = forward - np.r_[0, backward[:0:-1]]
        return product


def _transform_size(n: int) -> int:
    return min(factor << ((2 * n - 2) // factor).bit_length() for factor in (2, 3))


class ToeplitzGaussian:
    """Zero-mean Gaussian blocks with the given autocovariances and numbers of series.

    Blocks may have `lengths` below that of the arrays, which are then filled up with zeros.
    """

    def __init__(self, autocovariance: Array, series: Array, lengths: Array | None = None) -> None:
        self._series = series
        self._n = autocovariance.shape[1]
        self._size = _transform_size(self._n)
        lengths, lags = np.full(len(series), self._n) if lengths is None else lengths, np.arange(self._n)
        self._inside = None if lengths.min() == self._n else 1.0 * (lags < lengths[:, None])
        self._x, self._logdet = first_column(autocovariance, lengths)
        self._x0 = self._x[:, :1]
        mirrored = lengths[:, None] - lags
        z = np.take_along_axis(self._x, mirrored % self._n, axis=1) * ((lags > 0) & (mirrored > 0))
        self._taper = lengths[:, None] / 2 - lags
        self._fx, self._fz, self._ftapered = self._forward(np.stack([self._x, z, self._taper * self._x]))
        self._multiplicity = np.where(np.arange(self._n), 2.0, 1.0)  # a lag fills two diagonals; lag 0, one
        # The sums along the diagonals of Σ⁻¹: s_k = Σ_i (n − k − 2i) x_i x_{i+k} / x₀.
        self._diagonal_sums = self._back(2 * (self._ftapered.conj() * self._fx).real) / self._x0

    def _forward(self, vectors: Array) -> Array:
        return np.fft.rfft(vectors, self._size)

    def _back(self, spectra: Array) -> Array:
        vectors = np.fft.irfft(spectra, self._size)[..., : self._n]
        return vectors if self._inside is None else vectors * self._inside

    def solve(self, vectors: Array) -> Array:
        """Σ⁻¹v for vectors shaped (..., block, n)."""
        spectra = self._forward(vectors)
        first = self._fx * self._forward(self._back(self._fx.conj() * spectra))
        first -= self._fz * self._forward(self._back(self._fz.conj() * spectra))
        return self._back(first) / self._x0

    def deviance(self, folded: Array | FoldedSeries) -> tuple[Array, Array]:
        """−2 log L of each block, less its constant, and its gradient with respect to every lag of c."""
        kx = (folded @ self._x[:, :, None])[:, :, 0]
        quadratic = np.einsum("bt,bt->b", kx, self._x) / self._x0[:, 0]
        by_x = 2 * kx
        by_x[:, 0] -= quadratic
        adjoint = self._forward(self.solve(by_x / self._x0))
        by_lag = self._series[:, None] * self._diagonal_sums - self._back((adjoint.conj() * self._fx).real)
        return self._series * self._logdet + quadratic, self._multiplicity * by_lag

    def information(self, directions: Array) -> Array:
        """The Fisher information (m/2) tr(Σ⁻¹ Σ̇_a Σ⁻¹ Σ̇_b), shaped (block, a, b)."""
        circulant = 2 * self._forward(directions).real - directions[..., :1]
        dx = -self.solve(self._back(circulant * self._fx))
        cross = self._forward(self._taper * dx).conj() * self._fx + self._ftapered.conj() * self._forward(dx)
        dsums = (self._back(2 * cross.real) - self._diagonal_sums * dx[..., :1]) / self._x0
        products = (self._multiplicity * dsums).transpose(1, 0, 2) @ directions.transpose(1, 2, 0)
        return -self._series[:, None, None] / 4 * (products + products.transpose(0, 2, 1))


def innovation_scores(autocovariance: Array, directions: Array, grams: Array, series: Array, threads: int = 1) -> Array:
    """The score of each time's one-step predictive density, shaped (segment, time, block, direction).

    `grams` is shaped (block, segment, n, n), and `series` (block, segment). With W the inverse Cholesky factor, the
    score at time t is (W Σ̇ Vᵀ)_tt, where V = Φ(W G Wᵀ − m I) W and Φ keeps the lower triangle and half the diagonal.
    """
    blocks, segments, n, _ = grams.shape
    whiteners = np.zeros((blocks, n, n))
    levinson(autocovariance, whiteners)
    mirrored = np.concatenate([directions[..., :0:-1], directions], axis=-1)
    changes = np.lib.stride_tricks.sliding_window_view(mirrored, n, axis=-1)[..., ::-1]  # each Σ̇, with no copy
    lower = np.tri(n) - np.eye(n) / 2
    scores = np.empty((segments, n, blocks, len(directions)))

    def fill(some: Array) -> None:
        for block in some:
            whitener = whiteners[block]
            excess = whitener @ grams[block] @ whitener.T - series[block, :, None, None] * np.eye(n)
            whitened = (changes[:, block].reshape(-1, n) @ whitener.T).reshape(-1, n, n)
            scores[:, :, block] = (((lower * excess) @ whitener).transpose(1, 0, 2) @ whitened.T).transpose(1, 0, 2)

    threads = threads if grams.size > THREADED_VALUES else 1
    deque(threaded_map(fill, np.array_split(np.arange(blocks), threads), threads), 0)
    return scores


def run_scores(
    autocovariance: Array, directions: Array, folded: Callable[[int], Array | FoldedSeries], series: Array, ends: Array
) -> Array:
    """The innovation scores summed over the runs of times that stop at `ends`, shaped (run, block, direction).

    Each is the gradient of the likelihood up to the run's end, less that up to its start. `folded` gives K that far.
    """
    totals = []
    for end in ends.tolist():
        by_lag = ToeplitzGaussian(autocovariance[:, :end], series).deviance(folded(end))[1]
        totals.append(-np.einsum("abt,bt->ba", directions[..., :end], by_lag) / 2)
    return np.diff(totals, axis=0, prepend=0)
