"""The result of `aiuq decompose`."""

from collections.abc import Iterator

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import Part
from aiuq_cli.results.result import Result
from aiuq_cli.results.tables import Column, Table

SHOWN_ROWS = 10


class Mode(Part):
    frequency: Estimate
    decay_rate: Estimate
    share: float
    oscillates: bool


class Factor(Part):
    range: float  # its correlation time
    variance: float
    share: float


class Past(Part):
    time: Array
    values: Array  # (time, series)


class Forecast(Part):
    series: tuple[str, ...]
    time: Array
    estimate: Array  # (time, series)
    lower: Array
    upper: Array
    past: Past

    def band(self, series: int) -> Band:
        return Band(self.estimate[:, series], self.lower[:, series], self.upper[:, series])


class DecomposeResult(Result, command="decompose"):
    """It has modes by the method dmd, and factors by gppca."""

    time_unit: str
    rank: int
    modes: tuple[Mode, ...] = ()
    factors: tuple[Factor, ...] = ()
    noise_variance: float | None = None
    forecast: Forecast

    def _components(self, count: int | None) -> list[Column]:
        if modes := self.modes[:count]:
            return [
                Column("mode", range(1, len(modes) + 1)),
                Column("frequency", [mode.frequency for mode in modes]),
                Column("decay_rate", [mode.decay_rate for mode in modes], title="decay rate"),
                Column("share", [mode.share for mode in modes], format=".1%"),
                Column("kind", ["oscillates" if mode.oscillates else "" for mode in modes]),
            ]
        factors = self.factors[:count]
        return [
            Column("factor", range(1, len(factors) + 1)),
            Column("range", [factor.range for factor in factors], self.time_unit, ".3g"),
            Column("variance", [factor.variance for factor in factors], format=".3g"),
            Column("share", [factor.share for factor in factors], format=".1%"),
        ]

    def tables(self) -> Iterator[Table]:
        yield Table("components", self._components(None), shown=False)
        yield Table("strongest_components", self._components(SHOWN_ROWS))
        forecast = self.forecast
        series = (Column(name, forecast.band(place)) for place, name in enumerate(forecast.series))
        yield Table("forecast", [Column("time", forecast.time, self.time_unit), *series], shown=False)

    def facts(self) -> Iterator[str]:
        noise = "" if self.noise_variance is None else f", and the noise has the variance {self.noise_variance:.3g}"
        yield f"The rank is {self.rank} ({'given' if self.settings['rank'] else 'from the data'}){noise}."
