"""The result of `aiuq ddm`."""

from collections.abc import Iterator

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import Part
from aiuq_cli.results.result import Result
from aiuq_cli.results.tables import Column, Table

ARRAYS = "ddm.h5"
NOT_EXPONENTIAL = 0.1  # a larger gap between D at the first lags and D over all lags is worth explaining


class Median(Part):
    """An estimate whose interval is missing in a result from the first release."""

    estimate: float | None
    lower: float | None = None
    upper: float | None = None
    unit: str

    @property
    def value(self) -> Estimate:
        return Estimate(self.estimate, self.lower, self.upper, self.unit)


class Classical(Part):
    """One exponential for each ring: D(q, t) = A (1 − exp(−rate t)) + B."""

    q: Array
    q_unit: str
    modes: Array
    amplitude: Array
    noise: Array
    rate: Array
    diffusivity: Array  # rate / q²
    diffusivity_lower: Array | None = None
    diffusivity_upper: Array | None = None
    median_diffusivity: Median  # over the rings that hold most of the signal
    initial_diffusivity: float | None = None  # the same, from the first two lags alone

    @property
    def band(self) -> Band:
        ends = self.diffusivity_lower, self.diffusivity_upper
        return Band(self.diffusivity, *(np.full(len(self.q), np.nan) if end is None else end for end in ends))

    @property
    def time_unit(self) -> str:
        return self.median_diffusivity.unit.partition("/")[2]


class Sectors(Part):
    angle: Array  # of q, in degrees from +x toward +y
    diffusivity: Band  # the median over the rings of each


class TwoTime(Part):
    """What is read from the two-time correlation. The map itself is in ddm.h5 and two_time.csv."""

    q: float
    lag: Array
    variance: Array  # over time, of the correlation at each lag
    time: Array  # the middle of each period
    half_life: Array  # the lag by which the correlation falls to a half, in each period


class DdmResult(Result, command="ddm"):
    classical: Classical
    sectors: Sectors | None = None
    two_time: TwoTime | None = None

    def tables(self) -> Iterator[Table]:
        found, unit, time = self.classical, self.classical.median_diffusivity.unit, self.classical.time_unit
        columns = [
            Column("q", found.q, found.q_unit),
            Column("modes", found.modes.astype(int)),
            Column("A", found.amplitude),
            Column("B", found.noise),
            Column("rate", found.rate, f"1/{time}"),
            Column("D", found.band, unit),
        ]
        yield Table("rings", columns, saved=True, shown=False)
        if sectors := self.sectors:
            columns = [Column("angle", sectors.angle, "deg"), Column("D", sectors.diffusivity, unit)]
            yield Table("sectors", columns, saved=True)
        if pairs := self.two_time:
            half_life = Column("half_life", pairs.half_life, time, ".3g", "half-life of the correlation")
            yield Table("ageing", [Column("time", pairs.time, time), half_life], saved=True)
            columns = [Column("lag", pairs.lag, time), Column("variance", pairs.variance)]
            yield Table("temporal_variance", columns, saved=True, shown=False)

    def facts(self) -> Iterator[str]:
        median, initial = self.classical.median_diffusivity.value, self.classical.initial_diffusivity
        if not median.estimate:
            yield "No q shows a decay that can be measured, so there is no D."
            return
        value = median.text() if median.lower else f"{median.estimate:.3g}"
        yield f"Classical D: {value} {median.unit}. It is the median over q of rate / q^2, from single exponentials."
        if initial and abs(initial / median.estimate - 1) > NOT_EXPONENTIAL:
            cause = "flow or swimming" if initial < median.estimate else "trapping, mixed sizes or a change of speed"
            yield (
                f"The first two lags alone give {initial:.3g} {median.unit}, so the decay is not one exponential;"
                f" {cause} can do that."
            )
        yield (
            "aiuq fit may differ: it rests on the short lags and allows for blur, where this least-squares fit rests"
            " on the long ones."
        )
        if self.two_time:
            yield f"The two-time correlation is that at q = {self.two_time.q:.3g} {self.classical.q_unit}."
