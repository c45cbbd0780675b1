"""Curves with intervals: the MSD, the moduli and the creep compliance."""

from collections.abc import Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import Part
from aiuq_cli.results.tables import Column, Table

SHOWN_LAGS = 8


def interpolated(band: Band, x: Array, at: Array, logarithmic: bool) -> Band:
    """Along straight lines in log x, and in the logarithm of the band if it is `logarithmic`. NaN beyond its ends."""
    ends = np.log(band) if logarithmic else np.array(band)
    found = np.array([np.interp(np.log(at), np.log(x), end, left=np.nan, right=np.nan) for end in ends])
    return Band(*(np.exp(found) if logarithmic else found))


class Curve(Part):
    """A quantity against the lag. NaN stands for what the data do not give."""

    lag: Array
    estimate: Array
    lower: Array
    upper: Array
    unit: str
    lag_unit: str

    @property
    def band(self) -> Band:
        return Band(self.estimate, self.lower, self.upper)

    def table(self, name: str, *more: Column) -> Table:
        columns = [Column("lag", self.lag, self.lag_unit), Column(name, self.band, self.unit), *more]
        return Table(name, columns, saved=True, shown=False)


class Msd(Curve):
    """The mean squared displacement in the image plane."""

    supported: Array  # the first and the last lag at which the data determine it well
    exponent: Band  # d log MSD / d log t

    @property
    def supported_places(self) -> slice:
        first, last = np.searchsorted(self.lag, self.supported)
        return slice(first, last + 1)

    def at_lag(self, lag: float) -> dict[str, Estimate]:
        """The MSD and its exponent at one lag. Beyond the ends of the curve, they are missing."""

        at = np.array([lag])
        return {
            "MSD": interpolated(self.band, self.lag, at, True).estimates(self.unit)[0],
            "exponent": interpolated(self.exponent, self.lag, at, False).estimates()[0],
        }

    def full_table(self, *more: Column) -> Table:
        return self.table("msd", *more, Column("exponent", self.exponent))

    def short_table(self) -> Table:
        """A few lags from the supported range."""
        kept = self.supported_places
        places = np.unique(np.geomspace(kept.start + 1, kept.stop, SHOWN_LAGS).round().astype(int)) - 1
        columns = [
            Column("lag", self.lag[places], self.lag_unit),
            Column("MSD", self.band.at(places), self.unit),
            Column("exponent", self.exponent.at(places)),
        ]
        return Table("msd_at_a_few_lags", columns)


def common_lag(curves: Sequence[Msd]) -> float:
    """The lag at which to compare MSDs: on a logarithmic scale, the middle of those that the most of them support."""
    first, last = np.array([curve.supported for curve in curves]).T
    lags = np.unique(np.concatenate([curve.lag for curve in curves]))
    support = np.searchsorted(np.sort(first), lags, "right") - np.searchsorted(np.sort(last), lags)
    lags = lags[support == support.max()]
    return float(lags[np.abs(np.log(lags**2 / (lags[0] * lags[-1]))).argmin()])


class Moduli(Part):
    """The storage modulus G′ and the loss modulus G″ against the angular frequency."""

    omega: Array
    unit: str
    omega_unit: str
    storage: Band
    loss: Band

    def table(self) -> Table:
        columns = [
            Column("omega", self.omega, self.omega_unit),
            Column("storage", self.storage, self.unit),
            Column("loss", self.loss, self.unit),
        ]
        return Table("moduli", columns, saved=True, shown=False)


_NOTHING = np.empty(0)
_NO_BAND = Band(_NOTHING, _NOTHING, _NOTHING)
NO_MSD = Msd(lag=_NOTHING, **_NO_BAND._asdict(), unit="", lag_unit="", supported=_NOTHING, exponent=_NO_BAND)
