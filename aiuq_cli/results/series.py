"""The result of `aiuq series`. Its parameters are those of the gel point."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.curves import common_lag
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.part import Part, Record
from aiuq_cli.results.result import Measured, Result
from aiuq_cli.results.tables import ESTIMATE, Column, Table, estimate_columns, stacked
from aiuq_cli.settings.units import TIMES_S


class Point(Measured):
    """The fit at one time."""

    time: float
    path: str | None
    settings: Record
    status: str  # "ok" or "failed"
    message: str


class GelTime(Part):
    estimate: float
    lower: float
    upper: float
    times: Array  # of the fits from which it was found


class LogisticCurve(Part):
    time: Array
    rho: Array


class Logistic(GelTime):
    rho: Array
    curve: LogisticCurve


class ShortMsd(Part):
    lag: Array
    msd: Array


class Superposition(GelTime):
    curves: tuple[ShortMsd, ...]
    lag_shift: Array
    msd_shift: Array
    critical_exponent: float  # n, in MSD ∝ tⁿ and G′ ∝ G″ ∝ ωⁿ at the gel point


class Gel(Part):
    logistic: Logistic | None = None
    superposition: Superposition | None = None

    @property
    def found(self) -> list[GelTime]:
        return [one for one in (self.logistic, self.superposition) if one]


class SeriesResult(Result, command="series"):
    time_unit: str  # of every time in the JSON
    given_time_unit: str = ""  # in which the user wrote the times, and in which tables and figures show them
    points: tuple[Point, ...]
    gel: Gel

    @property
    def shown_unit(self) -> str:
        return self.given_time_unit or self.time_unit

    @property
    def shown_factor(self) -> float:
        """From the JSON's times to those that are shown."""
        return 1 / TIMES_S.get(self.given_time_unit, 1.0)

    @property
    def fitted(self) -> list[Point]:
        return [point for point in self.points if point.has_msd]

    @cached_property
    def reference_lag(self) -> float:
        return common_lag([point.msd for point in self.fitted])

    def quantities(self, point: Point) -> dict[str, Estimate]:
        """The parameters of a point. A model-free fit has none of its own, so its MSD at one lag stands for them."""
        free = self.model == "free" and point.has_msd
        return (point.msd.at_lag(self.reference_lag) if free else {}) | point.parameters

    def _times(self, points: list[Point] | tuple[Point, ...]) -> Column:
        return Column("time", [point.time * self.shown_factor for point in points], self.shown_unit, ".6g")

    def tables(self) -> Iterator[Table]:
        points, estimates = self.points, estimate_columns(map(self.quantities, self.points))
        columns = [
            Column("time", [point.time for point in points], self.time_unit),
            Column("status", [point.status for point in points]),
            *estimates,
            Column("warnings", [point.warning_codes for point in points]),
            Column("message", [point.message for point in points]),
            Column("path", [point.path for point in points]),
            Column("frames", [point.settings["frames"] for point in points]),
            self._times(points),
        ]
        yield Table("series", columns, saved=True, shown=False)
        notes = Column("warnings", [point.warning_codes if point.has_msd else "failed" for point in points])
        yield Table("points", [self._times(points), *estimates, notes])
        if self.parameters:
            shown = [self._as_shown(one) if one.unit else one for one in self.parameters.values()]
            yield Table("gel_point", [Column("parameter", list(self.parameters)), Column(ESTIMATE, shown)])
        yield stacked("msd", self._times(self.fitted), [point.msd.full_table() for point in self.fitted])
        if moduli := [point.moduli.table() for point in points if point.moduli]:
            yield stacked("moduli", self._times([point for point in points if point.moduli]), moduli)

    def _as_shown(self, time: Estimate) -> Estimate:
        return Estimate.of(np.array(time[:3], float) * self.shown_factor, self.shown_unit)

    def facts(self) -> Iterator[str]:
        if self.model == "free":
            yield (
                f"The MSD and its exponent are those at a lag of {self.reference_lag:.4g}"
                f" {self.fitted[0].msd.lag_unit}; msd.csv has every lag."
            )
        if found := self.gel.superposition:
            yield f"At the gel point the MSD grows as t^{found.critical_exponent:.2f}, which is the critical exponent."
