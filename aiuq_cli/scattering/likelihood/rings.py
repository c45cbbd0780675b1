"""The ring reduction: each ring's series become Gram matrices, after which the pixels no longer matter.

A long series is cut into segments, which alone would lose the long lags. So it is also low-pass filtered and
decimated, again and again, and the density of the whole is taken as

    p(fine) ≈ p(coarse) × Π over segments p(fine segment) / p(coarse part of that segment).

Each factor is a Toeplitz block, and the divisors are blocks of negative sign. Time and memory are linear in the
number of frames. A series no longer than one segment gets its exact likelihood.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.toeplitz import FoldedSeries, fold
from aiuq_cli.scattering.modes.grid import Grid, window_overlap
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.survey import Survey

DECIMATION = 8
SEGMENT = 64  # longer ones cost more, and gain no measurable precision
WEIGHTED_FROM = 1.5  # the q below which a mode may count more than once
MAX_GRAM = 640  # past this length, the series themselves are kept
MAX_GROUPS = 64  # of segments; the intervals need no finer division of time
CEILING_FRAMES = 12
CEILING_MARGIN = 5.0  # standard errors
LOW_PASS = np.convolve(np.ones(DECIMATION), np.ones(DECIMATION)) / DECIMATION


@dataclass(frozen=True)
class Segments:
    """Segments of one length at one resolution."""

    level: int  # how many times the series was decimated
    sign: int
    counts: Array  # how many neighbouring segments each group sums
    frames: Array  # (group, n): the last frame that each value of the group's middle segment depends on
    grams: Array  # float32 (ring, group, n, n), or with n = 0 if the series are kept
    spans: Array  # (ring, 2): each ring's rows among the values
    values: Array | None  # float32 (series, n), of one segment that is longer than MAX_GRAM

    @property
    def length(self) -> int:
        return self.frames.shape[1]

    def folded(self, end: int | None = None) -> Array | FoldedSeries:
        """All that the likelihood needs of these segments, up to this time within them."""
        if self.values is None:
            return fold(self.grams[..., :end, :end].sum(axis=1, dtype=float))
        return FoldedSeries([self.values[start:stop, :end] for start, stop in self.spans])


@dataclass(frozen=True)
class Rings:
    """Wavevectors are in radians per pixel width, and times in frames."""

    ring: Array  # the survey's ring that each row is, or is a sector of
    edges: Array  # (ring, 2)
    q2: Array  # the mean of q² in each ring
    q2_variance: Array
    direction: Array  # the mean angle of q, from +x toward +y; of use when rings are cut into sectors
    direction_variance: Array
    series: Array  # twice the number of modes, times the weight that the Grams have too
    coupling: Array | None  # the mean of cos(q·v) if the series are frame differences, else None
    coupling_error: Array  # how far it falls if the drift is one standard error faster
    power: Array  # the mean of |mode|² in the series
    ceiling: Array  # A is no larger, since the whole image has no more power than this allows
    spread: float  # the window's, averaged over the axes of q
    radial_spread: Array  # and along each ring's own q
    speed: float  # of the drift that was removed
    creep: float  # a speed that may be left over
    overlap: Array  # by lag: the share of the sample that is still within the window; one lag if it stays put
    frames: Array  # those in use
    segments: tuple[Segments, ...]

    @property
    def q(self) -> Array:
        return np.sqrt(self.q2)

    @property
    def angular_variance(self) -> Array:
        """Of the directions that a sector and the window mix."""
        return self.direction_variance + (2 * self.spread - self.radial_spread) / self.q2

    @cached_property
    def folded(self) -> list[Array | FoldedSeries]:
        return [part.folded() for part in self.segments]

    @property
    def longest_lag(self) -> int:
        """The longest lag of the undecimated series that any segment depends on."""
        spans = ((part.length + 1) * DECIMATION**part.level - 2 for part in self.segments)
        return max(spans)

    def __getitem__(self, rings: slice) -> Rings:
        names = (
            "ring",
            "edges",
            "q2",
            "q2_variance",
            "direction",
            "direction_variance",
            "series",
            "coupling_error",
            "power",
            "ceiling",
            "radial_spread",
        )
        picked = {name: getattr(self, name)[rings] for name in names}
        return replace(
            self,
            **picked,
            coupling=None if self.coupling is None else self.coupling[rings],
            segments=tuple(replace(part, grams=part.grams[rings], spans=part.spans[rings]) for part in self.segments),
        )


def decimate_autocovariance(autocovariance: Array) -> Array:
    """The autocovariance, along the last axis, of the series that `_decimate` returns."""
    kernel = np.correlate(LOW_PASS, LOW_PASS, "full")
    mirrored = np.concatenate([autocovariance[..., len(LOW_PASS) - 1 : 0 : -1], autocovariance], axis=-1)
    windows = np.lib.stride_tricks.sliding_window_view(mirrored, len(kernel), axis=-1)
    return np.einsum("...tk,k->...t", windows[..., ::DECIMATION, :], kernel)


def _decimated_length(length: int) -> int:
    return max(0, (length - len(LOW_PASS)) // DECIMATION + 1)


def _decimate(series: Array) -> Array:
    """Filter along the first axis with LOW_PASS, and keep every DECIMATION-th value."""
    windows = np.lib.stride_tricks.sliding_window_view(series, len(LOW_PASS), axis=0)[::DECIMATION]
    return LOW_PASS.astype(series.dtype) @ windows.transpose(0, 2, 1)


class _Piece(NamedTuple):
    level: int
    sign: int
    start: int  # in the series of its level
    length: int


def _pieces(length: int, segment: int, level: int = 0) -> Iterator[_Piece]:
    """The blocks that stand for one unbroken series."""
    starts = range(0, length, segment)
    for start in starts:
        yield _Piece(level, 1, start, min(segment, length - start))
    if len(starts) > 1:
        for start in starts:
            if inner := _decimated_length(min(segment, length - start)):
                yield _Piece(level + 1, -1, start // DECIMATION, inner)
        yield from _pieces(_decimated_length(length), segment, level + 1)


def stretches(usable: Array, differenced: bool) -> list[range]:
    """The frames of each run of usable steps. A difference belongs to its later frame."""
    changes = np.flatnonzero(np.diff(np.r_[False, usable, False])).reshape(-1, 2)
    return [range(first + differenced, last + 1) for first, last in changes]


def _series(modes: Array, stretch: range, turn: Array | None, differenced: bool) -> Array:
    """One ring's real series shaped (time, series), in the frame that moves with the drift.

    Differencing comes before the turn of phase, so a static image cancels exactly whatever the drift.
    """
    values = modes[stretch.start - differenced : stretch.stop]
    values = values[1:] - values[:-1] if differenced else values.astype(complex)
    if turn is not None:
        within = np.exp(1j * np.outer(np.arange(32), turn)).astype(values.dtype)
        for start in range(0, len(values), 32):
            rows = values[start : start + 32]
            rows *= within[: len(rows)] * np.exp(1j * start * turn).astype(values.dtype)
    return values.view(values.real.dtype)


def _ceiling(spectrum: Spectrum, found: Survey, grid: Grid, order: Array) -> Array:
    """Twice each ring's power, static image and all, with room for chance: a slow sample shows one draw of it."""
    steps = np.flatnonzero(found.usable)
    frames = steps[:: 1 + len(steps) // CEILING_FRAMES]
    power = np.mean(np.abs(spectrum.modes[frames]) ** 2 / found.gain[frames, None] ** 2, axis=0)
    return 2 * grid.ring_mean(power[order]) * np.exp(CEILING_MARGIN / np.sqrt(grid.counts))


def reduce_rings(
    spectrum: Spectrum,
    found: Survey,
    differenced: bool,
    segment: int = SEGMENT,
    sectors: int = 1,
    threads: int = 1,
    weighted: bool = False,
) -> Rings:
    """Reduce every ring, correcting what the survey found. `segment` is a multiple of DECIMATION.

    With `sectors`, each ring is cut by direction, and every piece counts as a ring from here on.
    If `weighted`, a mode counts in proportion to 1 / q. The same particles make them all, so the many modes at
    high q would otherwise outvote the few that see long lags.
    """
    (grid, order, ring_numbers), velocity = spectrum.grid.in_sectors(sectors), found.removed_velocity
    part_of_frame = np.arange(len(spectrum.modes)) * found.wander.parts // len(spectrum.modes)
    runs = stretches(found.usable & (np.diff(part_of_frame) == 0), differenced)
    plan: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
    for number, stretch in enumerate(runs):
        for level, sign, start, length in _pieces(len(stretch), segment):
            plan[level, sign, length, len(plan) * (length > MAX_GRAM)].append((number, start))
    segments, spans = [], 2 * np.c_[grid.starts[:-1], grid.starts[1:]]
    for (level, sign, length, _), places in plan.items():
        stride, long = DECIMATION**level, length > MAX_GRAM
        firsts = np.array([runs[number].start + (start + 2) * stride - 2 for number, start in places])
        counts = np.bincount(np.arange(len(places)) * min(MAX_GROUPS, len(places)) // len(places))
        frames = firsts[counts.cumsum() - 1 - counts // 2, None] + stride * np.arange(length)
        grams = np.zeros((len(grid.counts), len(counts), *[0 if long else length] * 2), np.float32)
        values = np.empty((spans[-1, 1], length), np.float32) if long else None
        segments.append(Segments(level, sign, counts, frames, grams, spans, values))
    q2, direction, total = grid.ring_mean(grid.q2), grid.ring_mean(grid.direction), np.zeros(len(grid.counts))
    weights = (WEIGHTED_FROM / np.sqrt(q2)).clip(1) if weighted else np.ones(len(q2))
    q, lags = np.array([grid.qx, grid.qy]), np.arange(len(spectrum.modes) + DECIMATION)
    turn = velocity @ q
    shifts = found.wander.shifts(len(lags)) if found.wander else np.outer(lags if velocity.any() else 0, velocity)

    def reduce(ring: int) -> None:
        span = slice(grid.starts[ring], grid.starts[ring + 1])
        phase = turn[span] if velocity.any() else None
        modes = spectrum.modes[:, span] if sectors == 1 else spectrum.modes.take(order[span], axis=1)
        if (found.gain != 1).any():
            modes = modes * (1 / found.gain[:, None]).astype(np.float32)
        if found.wander:
            modes = found.wander.followed(modes, q[:, span], np.flatnonzero(found.usable) if differenced else None)
        pyramids = [[_series(modes, s, phase, differenced)] for s in runs]
        for part, places in zip(segments, plan.values(), strict=True):
            groups = np.repeat(np.arange(len(part.counts)), part.counts)
            for group, (number, start) in zip(groups, places, strict=True):
                gram, pyramid = part.grams[ring, group], pyramids[number]
                while len(pyramid) <= part.level:
                    pyramid.append(_decimate(pyramid[-1]))
                values = pyramid[part.level][start : start + part.length]
                if part.values is None:
                    gram += weights[ring] * (product := values @ values.T)
                    total[ring] += product.trace(dtype=float) * (part.level == 0)
                else:
                    part.values[slice(*spans[ring])] = np.sqrt(weights[ring]) * values.T
                    total[ring] += np.einsum("ts,ts->", values, values, dtype=float) * (part.level == 0)

    for _ in threaded_map(reduce, range(len(grid.counts))[::-1], threads):
        pass
    return Rings(
        ring=ring_numbers,
        edges=grid.edges[ring_numbers[:, None] + [0, 1]],
        q2=q2,
        q2_variance=grid.ring_mean((grid.q2 - grid.per_mode(q2)) ** 2),
        direction=direction,
        direction_variance=grid.ring_mean((grid.direction - grid.per_mode(direction)) ** 2),
        series=2 * weights * grid.counts,
        coupling=grid.ring_mean(np.cos(turn)) if differenced else None,
        coupling_error=grid.ring_mean(np.cos(turn) - np.cos(found.faster_velocity @ q)),
        power=total / (grid.counts * sum(map(len, runs))),
        ceiling=_ceiling(spectrum, found, grid, order),
        spread=sum(spectrum.spread) / 2,
        radial_spread=spectrum.spread @ grid.ring_mean(q**2 / grid.q2),
        speed=float(np.hypot(*velocity)),
        creep=float(np.hypot(*(found.faster_velocity - velocity))),
        overlap=window_overlap(spectrum.window, spectrum.spread, shifts),
        frames=np.concatenate(runs),
        segments=tuple(segments),
    )
