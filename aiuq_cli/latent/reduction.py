"""Many series as their principal components, from strips of a few series at a time.

Both methods work on the components' scores. Whatever they find is a weighted sum of the rows, so one more pass
turns it into images, and no matrix of series by series is ever formed.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import eigh

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.support.frozen import Frozen

MAX_RANK = 200
KEPT = 256  # components, where there are more than the Gram matrix of the times can hold cheaply
MAX_GRAM = 2000  # times; past this, subspace iteration keeps the cost linear in them
ITERATIONS = 3
STRIP_VALUES = 1_000_000
DIRECT_WORK = 2e9  # up to this many operations, a plain SVD gives full precision


class Strips(Frozen):
    values: Array
    threads: int = 1

    def map[Result](self, work: Callable[[Array], Result], dtype: Any = float) -> Iterator[Result]:
        """`work` may overwrite its strip."""
        width = max(STRIP_VALUES // len(self.values), 512)
        starts = range(0, self.values.shape[1], width)
        return threaded_map(
            lambda start: work(self.values[:, start : start + width].astype(dtype)), starts, self.threads
        )

    def gather(self, work: Callable[[Array], tuple[Array, ...]]) -> list[Array]:
        """What `work` gives for each series, along the last axis. Many series are kept in single precision."""
        count, start, wholes = self.values.shape[1], 0, list[Array]()
        for parts in self.map(work):
            kinds = (part.dtype if count < 10_000 else "F" if np.iscomplexobj(part) else "f" for part in parts)
            wholes = wholes or [np.empty((*p.shape[:-1], count), k) for p, k in zip(parts, kinds, strict=True)]
            for whole, part in zip(wholes, parts, strict=True):
                whole[..., start : start + part.shape[-1]] = part
            start += parts[0].shape[-1]
        return wholes


class Components(Frozen):
    scores: Array  # (time, component): the rows in an orthonormal basis, the largest component first
    energy: float  # the sum of the squares of all the values
    series: int

    @property
    def sizes(self) -> Array:
        return np.linalg.norm(self.scores, axis=0)

    def row_weights(self, coordinates: Array) -> Array:
        """The weights of the rows whose sums are these vectors, which are shaped (component, vector)."""
        return (self.scores / self.sizes**2)[:, : len(coordinates)] @ coordinates


def _times_gram(strips: Strips, basis: Array | None, centred: bool) -> tuple[Array, float]:
    """Y Yᵀ, or Y Yᵀ basis, and its trace. The means stay apart, so that a bright image costs no precision."""
    dtype = np.result_type(np.float32, strips.values.dtype)
    short = None if basis is None else basis.astype(dtype)

    def share(strip: Array) -> tuple[Array, Array, float, float]:
        mean = strip.mean(axis=0)
        strip -= mean
        product = strip @ (strip.T if short is None else strip.T @ short)
        return product, strip @ mean, float(mean.astype(float) @ mean), float(np.einsum("ts,ts->t", strip, strip).sum())

    totals: list[Any] = [np.float64(0)] * 4
    for parts in strips.map(share, dtype):
        totals = [total + np.asarray(part, float) for total, part in zip(totals, parts, strict=True)]
    product, cross, square, energy = totals
    if centred:
        return product, energy
    sums, crossed = (np.ones(len(cross)), cross) if basis is None else (basis.sum(axis=0), cross @ basis)
    return product + np.outer(cross + square, sums) + crossed, energy + len(cross) * square + 2 * cross.sum()


def principal_components(strips: Strips, centred: bool, rank: int | None = None) -> Components:
    """A `rank` spares a long record the components far past it."""
    count, series = strips.values.shape
    if count * series * min(count, series) < DIRECT_WORK or series <= KEPT:
        values = np.asarray(strips.values, float)
        left, sizes, _ = np.linalg.svd(values - centred * values.mean(axis=0), full_matrices=False)
        squares, energy, resolved = sizes**2, float(sizes @ sizes), 1e-26
    elif count <= MAX_GRAM:
        gram, energy = _times_gram(strips, None, centred)
        squares, left = (part[..., ::-1] for part in eigh(gram, driver="evd"))
        resolved = 1e-12
    else:
        product = np.random.default_rng(0).normal(size=(count, min(count, 2 * rank + 30) if rank else KEPT))
        for _ in range(ITERATIONS):
            basis = np.linalg.qr(product)[0]
            product, energy = _times_gram(strips, basis, centred)
        squares, turn = (part[..., ::-1] for part in eigh(basis.T @ product))
        left, resolved = basis @ turn, 1e-12
    kept = squares > resolved * squares[0]
    return Components(np.ascontiguousarray(left[:, kept] * np.sqrt(squares[kept])), energy, series)


def _is_predictable(scores: Array) -> bool:
    """Box and Pierce's test of white noise."""
    lags = range(1, min(10, len(scores) // 4) + 1)
    correlations = np.array([scores[lag:] @ scores[:-lag] for lag in lags]) / (scores @ scores)
    return chi_square_score(len(scores) * correlations @ correlations, len(lags)) > 4


def choose_rank(components: Components) -> int:
    """The components above Gavish and Donoho's threshold for noise of an unknown level.

    That takes most components to be noise, which a few series need not be. So there, any that is not white counts.
    """
    sizes, count = components.sizes, len(components.scores)
    short, long = sorted((count, components.series))
    rest = max(components.energy - sizes @ sizes, 0) / max(short - len(sizes), 1)
    median = np.median(np.r_[sizes, np.full(short - len(sizes), np.sqrt(rest))])
    rank = int(np.sum(sizes > np.polyval([0.56, -0.95, 1.82, 1.43], short / long) * median))
    if components.series < count / 2:
        rank = max([rank, *(place for place, one in enumerate(components.scores.T, 1) if _is_predictable(one))])
    return int(np.clip(rank, 1, min(MAX_RANK, count // 2)))
