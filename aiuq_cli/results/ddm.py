"""The result of `aiuq ddm`."""

from collections.abc import Iterator

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.part import Part
from aiuq_cli.results.result import Result
from aiuq_cli.results.tables import Column, Table


class Median(Part):
    estimate: float | None
    unit: str


class Classical(Part):
    """One exponential for each ring: D(q, t) = A (1 − exp(−rate t)) + B."""

    q: Array
    q_unit: str
    modes: Array
    amplitude: Array
    noise: Array
    rate: Array
    diffusivity: Array  # rate / q²
    median_diffusivity: Median


class DdmResult(Result, command="ddm"):
    classical: Classical

    def tables(self) -> Iterator[Table]:
        found, unit = self.classical, self.classical.median_diffusivity.unit
        columns = [
            Column("q", found.q, found.q_unit),
            Column("modes", found.modes.astype(int)),
            Column("A", found.amplitude),
            Column("B", found.noise),
            Column("rate", found.rate, "1/" + unit.partition("/")[2]),
            Column("D", found.diffusivity, unit),
        ]
        yield Table("rings", columns, saved=True, shown=False)

    def facts(self) -> Iterator[str]:
        if (median := self.classical.median_diffusivity).estimate:
            yield f"The median of rate / q^2 over the rings with signal is {median.estimate:.3g} {median.unit}."
