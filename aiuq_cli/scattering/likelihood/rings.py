"""The data of the likelihood: for each ring, the Gram matrices of its series."""

from dataclasses import dataclass, replace
from functools import cached_property

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.toeplitz import FoldedSeries
from aiuq_cli.scattering.likelihood.segments import DECIMATION, Segments
from aiuq_cli.scattering.modes.geometry import Geometry


@dataclass(frozen=True)
class StageResidue:
    """What the stage's motion leaves in series that follow it at a velocity v."""

    coupling: Array | None  # each ring's mean of cos(q·v) if the series are frame differences, else None
    coupling_error: Array  # how far it falls if the drift is one standard error faster
    creep: float  # a speed that may be left over
    overlap: Array  # by lag: the share of the sample that is still within the window; one lag if it stays put

    def __getitem__(self, rings: slice) -> StageResidue:
        coupling = None if self.coupling is None else self.coupling[rings]
        return replace(self, coupling=coupling, coupling_error=self.coupling_error[rings])

    def overlap_at(self, lags: Array) -> Array:
        return self.overlap.take(lags, mode="clip")


@dataclass(frozen=True)
class Rings:
    geometry: Geometry
    stage: StageResidue
    series: Array  # twice the number of modes, times the weight that the Grams have too
    power: Array  # the mean of |mode|² in the series
    ceiling: Array  # A is no larger, since the whole image has no more power than this allows
    frames: Array  # those in use
    segments: tuple[Segments, ...]

    def __len__(self) -> int:
        return len(self.series)

    @property
    def differenced(self) -> bool:
        return self.stage.coupling is not None

    @cached_property
    def folded(self) -> list[Array | FoldedSeries]:
        return [part.folded() for part in self.segments]

    @property
    def longest_lag(self) -> int:
        """The longest lag of the undecimated series that any segment depends on."""
        spans = ((part.length + 1) * DECIMATION**part.level - 2 for part in self.segments)
        return max(spans)

    def __getitem__(self, rings: slice) -> Rings:
        picked = {name: getattr(self, name)[rings] for name in ("geometry", "stage", "series", "power", "ceiling")}
        segments = tuple(replace(part, grams=part.grams[rings], spans=part.spans[rings]) for part in self.segments)
        return replace(self, **picked, segments=segments)
