"""Long series as segments, so that time and memory are linear in the number of frames.

A long series is cut into segments, which alone would lose the long lags. So it is also low-pass filtered and
decimated, again and again, and the density of the whole is taken as

    p(fine) ≈ p(coarse) × Π over segments p(fine segment) / p(coarse part of that segment).

Each factor is a Toeplitz block, and the divisors are blocks of negative sign.
A series no longer than one segment gets its exact likelihood.
"""

from collections.abc import Iterator, Sequence
from copy import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.toeplitz import Evaluation, Folded, FoldedSeries, fold, fold_series, toeplitz_likelihood
from aiuq_cli.support.frozen import Frozen

DECIMATION = 8
SEGMENT = 64  # longer ones cost more, and gain no measurable precision
MAX_GRAM = 640  # past this length, the series themselves are kept
MAX_GROUPS = 64  # of segments; the intervals need no finer division of time
MAX_BUNDLED = 128  # lags
PADDING = 1000  # rings × lags that take as long as the calls for one more kind of segment
LOW_PASS = np.convolve(np.ones(DECIMATION), np.ones(DECIMATION)) / DECIMATION
_TWICE = np.correlate(LOW_PASS, LOW_PASS, "full")


class Segments(Frozen):
    """Segments of one length at one resolution, as their Gram matrices."""

    level: int  # how many times the series was decimated
    sign: int
    counts: Array  # how many neighbouring segments each group sums
    frames: Array  # (group, n): the last frame that each value of the group's middle segment depends on
    sums: Array  # float32 (ring, group, n, n)

    @property
    def length(self) -> int:
        return self.frames.shape[1]

    @property
    def nbytes(self) -> int:
        return self.sums.nbytes

    def __getitem__(self, rings: slice) -> Segments:
        return replace(self, sums=self.sums[rings])

    def add(self, ring: int, groups: Array, values: Array, weight: float) -> None:
        """Take in segments of a ring, shaped (segment, time, series), each into one of the rising `groups`."""
        grams = values @ values.mT
        grams *= weight
        if len(grams) > groups[-1] - groups[0] + 1:
            grams = np.add.reduceat(grams, np.flatnonzero(np.diff(groups, prepend=-1)))
        self.sums[ring, groups[0] : groups[-1] + 1] += grams

    @property
    def squares(self) -> Array:
        """The sum of the squares of each ring's values, times its weight."""
        return np.einsum("rgtt->r", self.sums, dtype=float)

    def cut(self, levels: Sequence[Array]) -> Array:
        """The lags that these segments span, from curves for each level of decimation."""
        return levels[self.level][..., : self.length]

    def folded(self, end: int | None = None) -> Folded:
        """All that the likelihood needs of these segments, up to this time within them."""
        return fold(self.sums[..., :end, :end].sum(axis=1, dtype=float))


class FoldedSegments(Segments):
    """They have no sums, and cannot be scored frame by frame."""

    folds: list[Array]  # see `fold`; each ring's has the precision of its series

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in self.folds)

    def __getitem__(self, rings: slice) -> Segments:
        return replace(self, folds=self.folds[rings])

    def add(self, ring: int, groups: Array, values: Array, weight: float) -> None:
        self.folds[ring] = self.folds[ring] + np.array(weight * sum(map(fold_series, values)), values.dtype)

    @property
    def squares(self) -> Array:
        return np.array([2 * one[0, 0] for one in self.folds], float)

    def folded(self, end: int | None = None) -> Folded:
        assert end is None
        return self.folds


class LongSegment(Segments):
    """One that is longer than MAX_GRAM. It has no sums, and keeps the series themselves."""

    spans: Array  # (ring, 2): each ring's rows among the values
    values: Array  # float32 (series, n)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __getitem__(self, rings: slice) -> Segments:
        return replace(self, spans=self.spans[rings])

    def add(self, ring: int, groups: Array, values: Array, weight: float) -> None:
        self.values[slice(*self.spans[ring])] = np.sqrt(weight) * values[0].T

    @property
    def squares(self) -> Array:
        return np.add.reduceat(np.einsum("st,st->s", self.values, self.values, dtype=float), self.spans[:, 0])

    def folded(self, end: int | None = None) -> Folded:
        return FoldedSeries([self.values[start:stop, :end] for start, stop in self.spans])


def blank_segments(kind: Piece, firsts: Array, spans: Array, scored: bool) -> Segments:
    """Room for segments like this one, whose first values depend on the frames up to `firsts`."""
    counts, n = np.bincount(np.arange(len(firsts)) * min(MAX_GROUPS, len(firsts)) // len(firsts)), kind.length
    frames = firsts[counts.cumsum() - 1 - counts // 2, None] + DECIMATION**kind.level * np.arange(n)
    common = kind.level, kind.sign, counts, frames
    if n > MAX_GRAM:
        return LongSegment(*common, np.zeros(0), spans, np.empty((spans[-1, 1], n), np.float32))
    if n > MAX_BUNDLED and not scored:
        return FoldedSegments(*common, np.zeros(0), [np.zeros((1, 1), np.float32)] * len(spans))
    return Segments(*common, np.zeros((len(spans), len(counts), n, n), np.float32))


class Bundle(Frozen):
    """Kinds of segment whose lengths are alike, as the blocks of one likelihood, kind by kind and ring by ring.

    Short segments cost little but the calls, and this saves most of those.
    """

    parts: tuple[Segments, ...]  # the longest comes first
    series: Array  # of each ring

    @cached_property
    def _blocks(self) -> tuple[Array, Array, Array]:
        """The series and the length of each block, and the sign of each kind."""
        series = np.concatenate([self.series * part.counts.sum() for part in self.parts])
        lengths = np.repeat([part.length for part in self.parts], len(self.series))
        return series, lengths, np.array([part.sign for part in self.parts], float)

    @cached_property
    def _folded(self) -> Folded:
        if len(self.parts) == 1:
            return self.parts[0].folded()
        folded = np.zeros((len(self.parts), len(self.series), *[self.parts[0].length // 2 + 1] * 2))
        for rows, part in zip(folded, self.parts, strict=True):
            rows[:, : part.length // 2 + 1, : part.length // 2 + 1] = np.asarray(part.folded())
        return folded.reshape(-1, *folded.shape[2:])

    def evaluated(self, levels: Sequence[Array], informed: bool, threads: int) -> Evaluation:
        """Each ring's sums over its blocks, from stacks shaped (curve, ring, lag) for each level of decimation."""
        curves = np.zeros((len(levels[0]), len(self.parts), len(self.series), self.parts[0].length))
        for kind, part in enumerate(self.parts):
            curves[:, kind, :, : part.length] = part.cut(levels)
        (series, lengths, signs), flat = self._blocks, curves.reshape(len(curves), -1, curves.shape[-1])
        found = toeplitz_likelihood(flat, self._folded, series, lengths, informed, threads)
        return Evaluation(*((signs @ one.reshape(len(signs), -1)).reshape(-1, *one.shape[1:]) for one in found))


def bundles(segments: Sequence[Segments], series: Array) -> list[Bundle]:
    """A kind joins the longer ones before it if the zeros that fill it up cost less than calls of its own."""
    groups: list[list[Segments]] = []
    for part in sorted(segments, key=lambda part: -part.length):
        longest = groups[-1][0].length if groups else np.inf
        if longest <= MAX_BUNDLED and (longest - part.length) * len(series) <= PADDING:
            groups[-1].append(part)
        else:
            groups.append([part])
    return [Bundle(tuple(group), series) for group in groups]


def decimate_autocovariance(autocovariance: Array) -> Array:
    """The autocovariance, along the last axis, of the series that `decimate` returns."""
    mirrored = np.concatenate([autocovariance[..., len(LOW_PASS) - 1 : 0 : -1], autocovariance], axis=-1)
    around = np.lib.stride_tricks.sliding_window_view(mirrored, len(_TWICE), axis=-1)
    return np.einsum("...tk,k->...t", around[..., ::DECIMATION, :], _TWICE)


def _decimated_length(length: int) -> int:
    return max(0, (length - len(LOW_PASS)) // DECIMATION + 1)


def windows(series: Array, starts: range, length: int) -> Array:
    """A view shaped (start, time, series) of contiguous series. It takes a tenth of the time of sliding_window_view."""
    shape, (down, across) = (len(starts), length, series.shape[1]), series.strides
    return np.ndarray(shape, series.dtype, series, starts.start * down, (starts.step * down, down, across))


def decimate(series: Array) -> Array:
    """Filter along the first axis with LOW_PASS, and keep every DECIMATION-th value."""
    starts = range(0, DECIMATION * _decimated_length(len(series)), DECIMATION)
    return LOW_PASS.astype(series.dtype) @ windows(series, starts, len(LOW_PASS))


class Piece(NamedTuple):
    level: int
    sign: int
    start: int  # in the series of its level
    length: int


def pieces(length: int, segment: int, level: int = 0) -> Iterator[Piece]:
    """The blocks that stand for one unbroken series."""
    starts = range(0, length, segment)
    for start in starts:
        yield Piece(level, 1, start, min(segment, length - start))
    if len(starts) > 1:
        for start in starts:
            if inner := _decimated_length(min(segment, length - start)):
                yield Piece(level + 1, -1, start // DECIMATION, inner)
        yield from pieces(_decimated_length(length), segment, level + 1)
