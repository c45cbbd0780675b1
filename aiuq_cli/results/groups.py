"""The result of `aiuq groups`."""

import math
from collections.abc import Iterator

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.curves import Curve, Moduli
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import EMPTY, Part
from aiuq_cli.results.result import Result
from aiuq_cli.results.tables import Column, Table, stacked


class _Interval(Part):
    estimate: float | None
    lower: float | None
    upper: float | None
    unit: str

    @property
    def value(self) -> Estimate:
        return Estimate(self.estimate, self.lower, self.upper, self.unit)


class Group(_Interval):
    """The mean of one condition."""

    videos: int
    replicates: int


class Contrast(_Interval):
    """A condition over the control, or minus the control."""

    p: float  # adjusted for the number of comparisons
    p_unadjusted: float


class Trend(Part):
    """A straight line through the replicates. It is in the logarithm of the quantity if the means are."""

    slope: Estimate
    p: float
    log_x: bool  # whether it is in the logarithm of the dose
    x: Array
    line: Band


class Pooled(Part):
    msd: Curve | None = None
    moduli: Moduli | None = None


class Member(Part):
    video: str
    condition: str
    replicate: str | None  # its value of --within
    value: Estimate


class GroupsResult(Result, command="groups"):
    by: str
    quantity: str
    lag: float | None  # at which the MSD or its exponent is compared
    control: str | None
    logarithmic: bool  # whether the means are geometric
    groups: dict[str, Group]
    ratios: dict[str, Contrast] = EMPTY
    differences: dict[str, Contrast] = EMPTY  # in place of ratios, for a quantity that can be zero or less
    doses: dict[str, float]  # of each condition, if they are numbers
    dose_unit: str
    trend: Trend | None
    curves: dict[str, Pooled]
    members: tuple[Member, ...]

    @property
    def title(self) -> str:
        return f"{self.quantity} by {self.by}"

    @property
    def contrasts(self) -> dict[str, Contrast]:
        return self.ratios or self.differences

    @property
    def msds(self) -> dict[str, Curve]:
        return {name: one.msd for name, one in self.curves.items() if one.msd and len(one.msd.lag)}

    @property
    def pooled_moduli(self) -> dict[str, Moduli]:
        return {name: one.moduli for name, one in self.curves.items() if one.moduli and len(one.moduli.omega)}

    def _conditions(self, names: list[str]) -> Column:
        return Column("condition", names, title=self.by)

    def tables(self) -> Iterator[Table]:
        groups, contrasts, members = self.groups.values(), self.contrasts.values(), self.members
        columns = [
            Column("videos", [group.videos for group in groups]),
            Column("replicates", [group.replicates for group in groups]),
            Column(self.quantity, [group.value for group in groups]),
        ]
        yield Table("groups", [self._conditions(list(self.groups)), *columns], saved=True)
        if contrasts:
            word, relation = ("ratio", "to") if self.ratios else ("difference", "from")
            columns = [
                Column(word, [one.value for one in contrasts], title=f"{word} {relation} {self.control}"),
                Column("p", [one.p for one in contrasts], format=".2g"),
            ]
            yield Table(f"{word}s", [self._conditions(list(self.contrasts)), *columns], saved=True)
        columns = [
            Column("video", [one.video for one in members]),
            self._conditions([one.condition for one in members]),
            Column("replicate", [one.replicate for one in members]),
            Column(self.quantity, [one.value for one in members]),
        ]
        yield Table("videos", columns, saved=True, shown=False)
        if msds := self.msds:
            yield stacked("msd", self._conditions(list(msds)), [msd.table("msd") for msd in msds.values()])
        if moduli := self.pooled_moduli:
            yield stacked("moduli", self._conditions(list(moduli)), [one.table() for one in moduli.values()])

    def _trend_text(self, trend: Trend) -> str:
        slope = np.array(trend.slope[:3], float)
        if trend.log_x and self.logarithmic:
            return f"{self.quantity} goes as {self.by} to the power {trend.slope.text()}"
        size = 10 ** math.floor(math.log10(np.ptp(trend.x)))  # a round step within the range of the doses
        step = "tenfold rise" if trend.log_x else f"rise of {size:g} {self.dose_unit}".rstrip()
        change = slope * (math.log(10) if trend.log_x else size)
        if self.logarithmic:
            return f"{self.quantity} is multiplied by {Estimate.of(np.exp(change)).text()} for each {step} in {self.by}"
        return f"{self.quantity} changes by {Estimate.of(change).text()} for each {step} in {self.by}"

    def facts(self) -> Iterator[str]:
        mean = "geometric means" if self.logarithmic else "means"
        yield f"These are {mean} with {100 * self.level:g} % intervals, which include the scatter between replicates."
        if self.lag is not None:
            lag_unit = next((msd.lag_unit for msd in self.msds.values()), "")
            yield f"The {self.quantity} is that at a lag of {self.lag:.4g} {lag_unit}."
        if len(self.contrasts) > 1:
            yield f"p is adjusted for {len(self.contrasts)} comparisons; each interval is for its own alone."
        if self.trend and self.trend.slope.lower is not None:
            yield f"Trend: {self._trend_text(self.trend)}; p = {self.trend.p:.2g}."
