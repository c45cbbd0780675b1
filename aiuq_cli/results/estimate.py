"""A number with its interval, and an array of them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array


def _finite(value: float | Array) -> float | None:
    return float(value) if math.isfinite(value) else None


class Estimate(NamedTuple):
    """A value and the ends of its interval. None stands for what the data do not give."""

    estimate: float | None
    lower: float | None
    upper: float | None
    unit: str = ""

    @classmethod
    def of(cls, ends: Iterable[float | Array], unit: str = "") -> Estimate:
        """From the estimate, the lower end and the upper end, any of which may be NaN or infinite."""
        estimate, lower, upper = map(_finite, ends)
        return cls(estimate, lower, upper, unit)

    def rounded(self) -> tuple[str, str, str]:
        """Estimate, lower and upper, to two digits of the smallest distance between them. A missing one is empty."""
        known = [value for value in self[:3] if value is not None]
        distances = [abs(a - b) for a in known for b in known if a != b]
        largest = max(map(abs, known), default=0)
        distance = max(min(distances), abs(self.estimate or 0) / 1e6) if distances else largest / 10
        decimals = 1 - math.floor(math.log10(distance)) if distance else 2

        def show(value: float | None) -> str:
            if value is None:
                return ""
            if -3 <= decimals <= 6 and largest < 1e7:
                return f"{round(value, decimals) + 0:.{max(decimals, 0)}f}"
            return f"{value:.{min(max(decimals + math.floor(math.log10(abs(value) or 1)), 1), 5)}e}"

        return show(self.estimate), show(self.lower), show(self.upper)

    def words(self) -> tuple[str, str]:
        """The estimate and its interval, as people read them."""
        estimate, lower, upper = self.rounded()
        if lower and upper:
            interval = f"{lower} to {upper}"
        elif lower or upper:
            interval = f"at least {lower}" if lower else f"at most {upper}"
        else:
            interval = "the data set no limits"
        return estimate or "not determined", interval

    def text(self) -> str:
        """Such as 0.368 (0.353 to 0.383), without the unit."""
        if self.estimate is not None and self.lower == self.upper == self.estimate:
            return f"{self.estimate:.6g}"
        return "{} ({})".format(*self.words())


class Band(NamedTuple):
    """Arrays of one shape: values and the ends of their intervals. NaN stands for what the data do not give."""

    estimate: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> Band:
        return cls(*np.array([one[:3] for one in estimates], float).reshape(-1, 3).T)

    def at(self, places: Array | slice | tuple[slice | int, ...]) -> Band:
        return Band(*(end[places] for end in self))

    def scaled(self, factor: Array | float) -> Band:
        """Multiplied by a factor above zero."""
        return Band(*(end * factor for end in self))

    def estimates(self, unit: str = "") -> list[Estimate]:
        return [Estimate.of(ends, unit) for ends in zip(*self, strict=True)]
