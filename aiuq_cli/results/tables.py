"""The tables of a result. One table gives a CSV file, a data frame, and rows for the terminal or a page."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import plain
from aiuq_cli.support.files import columns_csv

ESTIMATE = "estimate"  # a column of this name is spread over several: the value, its interval and its unit


class Link(NamedTuple):
    text: str
    target: str  # a path from the result's folder


type Cell = str | float | Estimate | Link | None


def heading(name: str, unit: str) -> str:
    """A name that any program takes for a column: D and um^2/s give D_um2_per_s."""
    words = unit.removeprefix("1").replace("^", "").replace("/", " per ").replace(".", " ").split()
    return "_".join([name, *words])


def flattened(name: str, estimate: Estimate | Band) -> dict[str, Any]:
    """The columns NAME, NAME_lower, NAME_upper and, for an estimate, NAME_unit."""
    prefix = "" if name == ESTIMATE else f"{name}_"
    return {name if end == ESTIMATE else prefix + end: value for end, value in estimate._asdict().items()}


class Column(NamedTuple):
    name: str
    values: Sequence[Cell] | Array | Band
    unit: str = ""  # estimates carry their own
    format: str = ".4g"  # of plain numbers, for people
    title: str = ""  # for people, if it is not the name

    @property
    def holds_estimates(self) -> bool:
        return isinstance(self.values, Band) or any(isinstance(cell, Estimate) for cell in self.values)

    @property
    def cells(self) -> Sequence[Cell]:
        if isinstance(self.values, Band):
            return self.values.estimates(self.unit)
        return self.values.tolist() if isinstance(self.values, np.ndarray) else self.values

    def flat(self) -> dict[str, list[Any]]:
        """Columns of plain numbers and text, with None for blanks."""
        name = heading(self.name, self.unit)
        if isinstance(self.values, Band):
            return plain(flattened(name, self.values))
        if not self.holds_estimates:
            return {name: plain([cell.text if isinstance(cell, Link) else cell for cell in self.cells])}
        rows = [flattened(name, cell) if isinstance(cell, Estimate) else {} for cell in self.cells]
        return {key: [row.get(key) for row in rows] for key in max(rows, key=len)}

    def for_people(self, level: float, spell: Callable[[str], str]) -> list[list[str | Link]]:
        """Columns of text, each led by its heading."""
        cells, title = self.cells, self.title or self.name
        estimates = [cell for cell in cells if isinstance(cell, Estimate)]
        if self.name == ESTIMATE and len(estimates) == len(cells):
            words, units = [one.words() for one in estimates], [spell(one.unit) for one in estimates]
            spread: list[list[str | Link]] = [
                [title, *(value for value, _ in words)],
                [f"{100 * level:g} % interval", *(interval for _, interval in words)],
                ["unit", *units],
            ]
            return spread if any(units) else spread[:-1]
        used = {one.unit for one in estimates} or {self.unit}
        unit = used.pop() if len(used) == 1 else ""

        def text(cell: Cell) -> str | Link:
            if isinstance(cell, Estimate):
                return cell.text() if cell.unit == unit else f"{cell.text()} {spell(cell.unit)}"
            if isinstance(cell, float):
                return format(cell, self.format) if math.isfinite(cell) else ""
            return cell if isinstance(cell, Link) else "" if cell is None else str(cell)

        return [[f"{title} ({spell(unit)})" if unit else title, *map(text, cells)]]


class Table(NamedTuple):
    name: str
    columns: Sequence[Column]
    saved: bool = False  # as NAME.csv, beside the result
    shown: bool = True  # in the terminal and on the page

    @property
    def length(self) -> int:
        return len(self.columns[0].cells)

    def flat(self) -> dict[str, list[Any]]:
        return {name: values for column in self.columns for name, values in column.flat().items()}

    def csv(self) -> bytes:
        return columns_csv(self.flat())

    def for_people(self, level: float, spell: Callable[[str], str] = str) -> list[tuple[str | Link, ...]]:
        """Rows of text, of which the first holds the headings. `spell` writes the units."""
        return list(zip(*(text for column in self.columns for text in column.for_people(level, spell)), strict=True))


def estimate_columns(rows: Iterable[Mapping[str, Estimate]]) -> list[Column]:
    """A column for each parameter that any of the rows has."""
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return [Column(name, [row.get(name) for row in rows]) for name in names]


def stacked(name: str, key: Column, parts: Sequence[Table]) -> Table:
    """Tables with the same columns, one below another, each marked by its cell of `key`. It is saved and not shown."""
    flats = [part.flat() for part in parts]
    marks = [cell for cell, flat in zip(key.cells, flats, strict=True) for _ in next(iter(flat.values()))]
    columns = [Column(title, [cell for flat in flats for cell in flat[title]]) for title in flats[0]]
    return Table(name, [key._replace(values=marks), *columns], saved=True, shown=False)
