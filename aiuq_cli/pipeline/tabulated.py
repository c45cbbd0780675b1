"""What `aiuq calibrate` reads: the model from the settings, and the columns that it names from a table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from aiuq_cli.models.formula import expression_of, is_python, parse_formula
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.forward import Forward, Ode
from aiuq_cli.settings.inference import CalibrateSettings
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice
from aiuq_cli.support.spelling import nearest
from aiuq_cli.tables.reading import Row, Table, is_named, read_table, split_unit, usual_width

type Data = Path | Mapping[str, Array]


def forward_of(settings: CalibrateSettings) -> tuple[Forward, list[str]]:
    """The model, and the names in it that must be columns."""
    model, ode = settings.model or "; ".join(settings.y), None
    outputs = [expression_of(model)] if is_python(model) else [parse_formula(part) for part in str(model).split(";")]
    if len(outputs) != len(settings.y) and not is_python(model):
        raise UsageError(f"The model has {len(outputs)} outputs, and --y names {len(settings.y)}. Separate them by ;")
    names, inner = list(dict.fromkeys([*settings.start, *settings.bounds])), list[str]()
    if settings.ode:
        if is_python(model):
            raise UsageError("An ODE system's output must be a formula. A Python function can solve its own system.")
        rates, initial = (
            {n: parse_formula(text) for n, text in part.items()} for part in (settings.ode, settings.initial)
        )
        ode = Ode(settings.time, settings.origin, rates, initial)
        for part, known in ((rates, (*rates, settings.time)), (initial, ())):
            inner += [name for formula in part.values() for name in formula.names if name not in known]
    if unknown := [name for name in inner if name not in (*names, *settings.set)]:
        raise UsageError(f"{unknown[0]} in the ODE system has no value. Give --start or --set for it.")
    used = [*[settings.time] * bool(ode), *(name for output in outputs for name in output.names)]
    names = [name for name in names if name not in settings.set]
    if odd := [
        name
        for name in (*names, *settings.prior)
        if name not in (*used, *inner) or name not in names or name in settings.ode
    ]:
        raise UsageError(f"{odd[0]} is not a parameter of the model. {nearest(odd[0], [*used, *inner])}")
    if not names:
        raise UsageError("Give each parameter a starting value, as in --start a=1.")
    columns = [name for name in dict.fromkeys(used) if name not in (*names, *settings.set, *settings.ode)]
    return Forward(names, outputs, len(settings.y), settings.set, ode, not is_python(model)), columns


class Sheet:
    """The chosen rows of a table, or of arrays by name."""

    def __init__(self, data: Data, wanted: Sequence[str], renamed: Mapping[str, str]) -> None:
        self._renamed, self._read = renamed, dict[int, Array]()
        if not isinstance(data, Path):
            self.table = Table.of({name: np.ravel(values).tolist() for name, values in data.items()})
            return
        words = [renamed.get(word, word) for text in wanted for word in (text, *re.findall(r"\w+", text))]

        def is_header(cells: list[str], below: list[Row]) -> bool:
            named = any(is_named(cell, word) for cell in cells for word in words if not word.isdecimal())
            return named and len(cells) >= usual_width(below)

        self.table = read_table(data, is_header, f"column named {' or '.join(wanted)}")

    def place(self, name: str, remedy: str = "") -> int:
        return self.table.place(self._renamed.get(name, name), remedy)

    def keep(self, where: Mapping[str, str]) -> None:
        self.table = self.table.where({self.place(name): value for name, value in where.items()})

    def column(self, name: str, remedy: str = "") -> Array:
        if (place := self.place(name, remedy)) not in self._read:
            self._read[place] = np.array(self.table.numbers(place))
        return self._read[place]

    def columns(self, names: Iterable[str]) -> dict[str, Array]:
        return {name: self.column(name, ", and has no --start or --set") for name in names}

    def values(self, text: str) -> Array:
        """A column, or a formula of columns. It is NaN where a cell is blank."""
        if (re.fullmatch(r"[\w ]+", text) and not text.isdecimal()) or text.casefold() in map(
            str.casefold, self.table.header
        ):
            return self.column(text)
        formula = parse_formula(text)
        columns = {name: self.column(name) for name in formula.names}
        with np.errstate(all="ignore"):
            values = formula.evaluate(columns) + np.zeros(len(self.table.rows))
        self.require(np.isfinite(values) | np.isnan(sum(columns.values())), f"{text} is not finite")
        return values

    def require(self, sound: Array, fault: str) -> None:
        if not sound.all():
            raise InputError(f"{self.table.path}, line {self.table.rows[sound.argmin()].line}: {fault}.")

    def unit(self, name: str) -> str:
        place = self.table.find(self._renamed.get(name, name)) if name.isidentifier() else None
        return split_unit(name if place is None else self.table.header[place])[1] * (place is not None)


class Tabulated(Frozen):
    columns: dict[str, Array]  # that the model or the discrepancy needs
    inputs: list[str]  # along which to plot, and on which the discrepancy depends
    observed: Array  # (output, row), with NaN for blanks
    errors: Array
    source: Array
    sources: list[str]
    units: dict[str, str]
    asked: dict[str, Array] | None  # the columns of --predict
    notices: list[Notice]


def tabulate(data: Data, needed: list[str], settings: CalibrateSettings) -> Tabulated:
    renamed = {
        name.strip(): column.strip() for name, _, column in (item.partition("=") for item in settings.x) if column
    }
    inputs = [item.partition("=")[0].strip() for item in settings.x] or needed
    sheet = Sheet(data, [*settings.y, *inputs], renamed)
    sheet.keep(settings.where)
    columns, observed = sheet.columns([*inputs, *needed]), np.array([sheet.values(text) for text in settings.y])
    errors = np.array([sheet.values(text) for text in settings.sd]) if settings.sd else np.ones_like(observed)
    sheet.require(np.sum(errors <= 0, axis=0) == 0, "--sd must be above zero")
    observed[np.isnan(errors)] = np.nan
    by_source = sheet.place(settings.source) if settings.source else None
    labels = np.array(["all" if by_source is None else row.cells[by_source] for row in sheet.table.rows], str)
    kept = ~(np.isnan(observed).all(axis=0) | np.isnan(sum(columns.values())) | (labels == ""))
    if not kept.any(axis=0) or np.isnan(observed[:, kept]).all(axis=1).any():
        raise InputError(
            f"{sheet.table.path} has no rows with numbers in all the columns in"
            f" use{' and --where' * bool(settings.where)}."
        )
    notices, asked = [], None
    if lines := [row.line for row, used in zip(sheet.table.rows, kept, strict=True) if not used]:
        notices.append(
            Notice("rows_skipped", f"{len(lines)} rows, from line {lines[0]}, were left out for a blank cell.")
        )
    if settings.predict:
        other = Sheet(settings.predict, list(columns), renamed)
        asked = other.columns(columns)
        other.require(np.asarray(~np.isnan(sum(asked.values()))), "a cell is blank")
    sources, source = np.unique(labels[kept], return_inverse=True)
    units = {name: sheet.unit(name) for name in (*inputs, *settings.y)}
    columns = {name: values[kept] for name, values in columns.items()}
    return Tabulated(
        columns, inputs, observed[:, kept], errors[:, kept], source, sources.tolist(), units, asked, notices
    )
