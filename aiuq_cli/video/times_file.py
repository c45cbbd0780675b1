"""The table of `--times`: one time for each stored frame."""

import math
import re
from datetime import datetime
from pathlib import Path

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import TIMES_S, split_quantity, unit_factor
from aiuq_cli.support.errors import InputError
from aiuq_cli.tables.reading import BLANKS, Row, Table, is_number, read_table, split_unit, usual_width

TIME_HEADING = re.compile(r"time|stamp|elapsed|second|^(delta)?[ _]?t$", re.IGNORECASE)
COUNT_HEADING = re.compile(r"frame|index|image|slice", re.IGNORECASE)
CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")


def _spelled_seconds(cell: str) -> float:
    """Of a time that carries its own unit: 20 ms, 14:03:07.250 or 2026-03-01T14:03:07.250."""
    if clock := CLOCK.fullmatch(cell):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    if re.match(r"\d{4}-\d\d-\d\d", cell):
        moment = datetime.fromisoformat(cell)
        return (moment - datetime(2020, 1, 1, tzinfo=moment.tzinfo)).total_seconds()
    number, unit = split_quantity(cell)
    if not (factor := unit_factor(unit, TIMES_S)):
        raise ValueError(f"{cell!r} is not a time.")
    return number * factor


def _is_time(cell: str) -> bool:
    try:
        return is_number(cell) or math.isfinite(_spelled_seconds(cell))
    except ValueError:
        return False


def _starts_table(cells: list[str], below: list[Row]) -> bool:
    data = [row for row in below if any(map(_is_time, row.cells))]
    return bool(data) and len(cells) >= usual_width(data) and below[0] is data[0]


def _name_and_unit(heading: str) -> tuple[str, str]:
    """Of time (ms), time_ms, time/ms and ElapsedTime-ms."""
    name, unit = split_unit(heading)
    if not unit and (found := re.fullmatch(r"(?:(.*?)(?: in |[\s_/-]+))?(\w+)", heading)):
        return (found[1] or "time", found[2]) if unit_factor(found[2], TIMES_S) else (heading, "")
    return name, unit


def _time_column(table: Table) -> int:
    named = [place for place, heading in enumerate(table.header) if TIME_HEADING.search(_name_and_unit(heading)[0])]
    named = [place for place in named if "expos" not in table.header[place].casefold()]
    if len(named) == 1:
        return named[0]
    if len(table.header) == 1 and not COUNT_HEADING.match(table.header[0]):
        return 0
    raise InputError(
        f"{table.path} has the columns {', '.join(table.header)}. Head just one of them time, with its unit, as in"
        " time (ms)."
    )


def read_times(path: Path) -> tuple[Array, str]:
    """Seconds, with NaN for a blank, and the words that name their source. Bare numbers are seconds."""
    table = read_table(path, _starts_table, "column of times")
    place = _time_column(table)
    heading, cells = table.header[place], [(row.line, row.cells[place]) for row in table.rows]
    if _is_time(heading):  # a first time with a unit is no number, so it was taken for a heading
        heading, cells = "", [(1, heading), *cells]
    if all(is_number(cell) or cell.casefold() in BLANKS or not _is_time(cell) for _, cell in cells):
        unit = _name_and_unit(heading)[1]
        if not (factor := unit_factor(unit or "s", TIMES_S)):
            raise InputError(f"{path}: {unit} in the heading {heading!r} is not a unit of time.")
        return factor * np.array(table.numbers(place)), path.name + ", read as seconds" * (not unit)
    seconds = []
    for line, cell in cells:
        try:
            seconds.append(math.nan if cell.casefold() in BLANKS else _spelled_seconds(cell))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {cell!r} is not a time like the others.") from error
    return np.array(seconds), path.name
