"""The result of `aiuq fit` on several videos."""

from collections.abc import Iterator

from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.part import Part
from aiuq_cli.results.result import Input, Measured, Recording
from aiuq_cli.results.tables import Column, Table


class Member(Measured):
    """One video's own fit."""

    input: Input
    video: Recording


class Spread(Part):
    """How much a parameter differs between the videos, beyond chance."""

    standard_deviation: float
    relative: bool  # whether that is a share of the parameter

    def text(self) -> str:
        return format(self.standard_deviation, ".1%" if self.relative else ".2g")


class JointResult(FitResult, command="joint"):
    videos: tuple[Member, ...]
    spread: dict[str, Spread]

    @property
    def names(self) -> list[str]:
        return [one.input.name if one.input.path else f"array {n}" for n, one in enumerate(self.videos, 1)]

    def tables(self) -> Iterator[Table]:
        yield from super().tables()
        if self.spread:
            own = (Column(name, [one.parameters[name] for one in self.videos]) for name in self.spread)
            yield Table("videos", [Column("video", self.names, title="each video alone"), *own])

    def facts(self) -> Iterator[str]:
        yield from super().facts()
        if self.spread:
            sizes = ", ".join(f"{one.text()} in {name}" for name, one in self.spread.items())
            yield f"Beyond chance, the videos differ with a standard deviation of {sizes}."
