"""The data of the likelihood: for each ring, the Gram matrices of its series."""

from copy import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.segments import DECIMATION, SEGMENT, Bundle, Segments, bundles
from aiuq_cli.scattering.likelihood.uneven import UnevenSegments
from aiuq_cli.scattering.modes.geometry import Geometry
from aiuq_cli.support.frozen import Frozen

PART_VALUES = 700  # rings × lags for each step of a recursion; with fewer, a part's calls cost more than it saves


class StageResidue(Frozen):
    """What the stage's motion leaves in series that follow it at a velocity v."""

    coupling: Array | None  # each ring's mean of cos(q·v) if the series are differences of even frames, else None
    coupling_error: Array  # how far it falls if the drift is one standard error faster
    creep: float  # a speed that may be left over
    overlap: Array  # by lag: the share of the sample that is still within the window; one lag if it stays put
    lags: Array | None = None  # of the overlap, unless they are 0, 1, 2, …
    restored: Array | None = None  # by lag: what the mean image of a shaking sample was given back of its overlap

    def __getitem__(self, rings: slice) -> StageResidue:
        coupling = None if self.coupling is None else self.coupling[rings]
        return replace(self, coupling=coupling, coupling_error=self.coupling_error[rings])

    def overlap_at(self, lags: Array) -> Array:
        return self.overlap.take(lags, mode="clip") if self.lags is None else np.interp(lags, self.lags, self.overlap)

    def restored_at(self, lags: Array) -> Array:
        return np.zeros(len(lags)) if self.restored is None else self.restored.take(lags, mode="clip")


class RingSlice(NamedTuple):
    rows: slice
    rings: Rings


class Rings(Frozen):
    geometry: Geometry
    stage: StageResidue
    series: Array  # twice the number of modes, times the weight that the Grams have too
    power: Array  # the mean of |mode|² in the series
    ceiling: Array  # A is no larger, since the whole image has no more power than this allows
    frames: Array  # those in use
    segments: tuple[Segments, ...]  # of even frames
    uneven: tuple[UnevenSegments, ...] = ()  # in their place, if the frames are uneven
    uneven_lags: Array | None = None  # at which the autocovariance is then evaluated, from 0

    def __len__(self) -> int:
        return len(self.series)

    @property
    def differenced(self) -> bool:
        return self.stage.coupling is not None or any(part.differenced for part in self.uneven)

    @property
    def duration(self) -> float:
        """Of the frames in use, in intervals."""
        times = [part.times.ravel() for part in self.uneven]
        return float(np.ptp(np.concatenate(times))) if times else len(self.frames)

    @property
    def nbytes(self) -> int:
        dense = sum(part.grams.nbytes * (1 if part.turns is None else 3) for part in self.uneven)
        return dense + sum(part.nbytes for part in self.segments)

    @cached_property
    def bundles(self) -> list[Bundle]:
        return bundles(self.segments, self.series)

    @cached_property
    def parts(self) -> list[RingSlice]:
        """Runs of rings whose curves stay in the processor's cache. They ignore the threads, so a result does too.

        Too few rings have none, since to list themselves would keep them in memory until the collector runs.
        """
        steps = max([SEGMENT, *(part.length for part in self.segments)])
        lags = self.longest_lag if self.uneven_lags is None else len(self.uneven_lags)
        if (count := min(round(len(self) * lags / (PART_VALUES * steps)), len(self))) < 2:
            return []
        ends = pairwise(len(self) * part // count for part in range(count + 1))
        return [RingSlice(rows := slice(*pair), self[rows]) for pair in ends]

    @property
    def longest_lag(self) -> int:
        """The longest lag of the undecimated series that any segment depends on."""
        spans = ((part.length + 1) * DECIMATION**part.level - 2 for part in self.segments)
        return max(spans) if self.uneven_lags is None else int(self.uneven_lags[-2])

    def __getitem__(self, rings: slice) -> Rings:
        picked = {name: getattr(self, name)[rings] for name in ("geometry", "stage", "series", "power", "ceiling")}
        segments = tuple(part[rings] for part in self.segments)
        return replace(self, **picked, segments=segments, uneven=tuple(part[rings] for part in self.uneven))
