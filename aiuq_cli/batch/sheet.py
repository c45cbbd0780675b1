"""The sample sheet: a CSV table with a row for each video. All its columns pass through to the summary."""

from collections.abc import Collection, Iterator
from pathlib import Path

from aiuq_cli.batch.headings import Column, column_of, with_unit
from aiuq_cli.pipeline.store import input_name
from aiuq_cli.settings.config import Entries, Entry, names_a_file, without_python
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.files import absolute
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.tables.reading import BLANKS, Row, Table, column_key, read_table

VIDEO_COLUMNS = ("video", "file", "filename", "path", "input", "movie")
LISTS = ("roi", "q_range")  # whose commas are no decimal marks


class SheetRow(Frozen):
    video: Path
    entries: Entries  # with `time`, if the sheet has it
    columns: dict[str, str]


class SampleSheet(Frozen):
    path: Path
    rows: list[SheetRow]
    settings: dict[str, str]  # by the heading of the column that holds each
    notes: list[str]  # the headings of the other columns

    def __iter__(self) -> Iterator[SheetRow]:
        return iter(self.rows)


def _locate(name: str, sheet: Path, known: dict[str, list[Path]], place: str) -> Path:
    """A path from the sheet's folder, or else the name of one video that was found."""
    path = absolute(sheet.parent / Path(name.replace("\\", "/")).expanduser())
    matches = [] if path.exists() else known.get(name.casefold(), [])
    if len(matches) > 1:
        raise InputError(
            f"{place}: {name} could be {matches[0]} or {matches[1]}. Give its path from the sheet's folder."
        )
    return matches[0] if matches else path


def _setting_columns(table: Table, video: int) -> dict[int, Column]:
    found: dict[int, Column] = {}
    for place, heading in enumerate(table.header):
        filled = [row.cells[place] for row in table.rows if row.cells[place].casefold() not in BLANKS]
        try:
            column = None if place == video else column_of(heading, filled)
        except ValueError as error:
            raise InputError(f"{table.path}: {error}") from error
        if column:
            if twins := [table.header[other] for other in found if found[other].setting == column.setting]:
                raise InputError(f"{table.path}: {twins[0]!r} and {heading!r} both give {column.setting}. Keep one.")
            found[place] = column
    return found


def _entries(table: Table, row: Row, columns: dict[int, Column]) -> Entries:
    entries = {}
    for place, (name, unit) in columns.items():
        value = row.cells[place]
        if value.casefold() in BLANKS:
            continue
        if names_a_file(name, value):
            value = str(table.path.parent / Path(value.replace("\\", "/")).expanduser())
        elif name not in LISTS:
            value = with_unit(table.cell(row, place), unit)
        entries[name] = Entry(value, f"{table.path}, line {row.line}: {table.header[place]}")
    return without_python(entries)


def _passed_on(table: Table, row: Row, place: int) -> str:
    """The summary has decimal points, so a number gets one too. Between commas, a quoted 1,2 may be a list."""
    try:
        return row.cells[place] if table.separator == "," else table.cell(row, place)
    except InputError:
        return row.cells[place]


def read_sheet(path: Path, found: Collection[Path] = ()) -> SampleSheet:
    """A row may name one of the videos that were `found` without its folder or its suffix."""
    table = read_table(
        path, lambda cells, _: any(column_key(cell) in VIDEO_COLUMNS for cell in cells), "column named video"
    )
    keys = [column_key(name) for name in table.header]
    video = next(keys.index(key) for key in VIDEO_COLUMNS if key in keys)
    settings = _setting_columns(table, video)
    passed = {place: heading for place, heading in enumerate(table.header) if heading and place != video}
    known: dict[str, list[Path]] = {}
    for one in found:
        for name in {one.name.casefold(), input_name(one).casefold()}:
            known.setdefault(name, []).append(one)
    rows = []
    for row in table.rows:
        where = f"{path}, line {row.line}"
        if not row.cells[video]:
            raise InputError(f"{where}: the row names no video.")
        columns = {heading: _passed_on(table, row, place) for place, heading in passed.items()}
        rows.append(SheetRow(_locate(row.cells[video], path, known, where), _entries(table, row, settings), columns))
    taken = {passed[place]: column.setting for place, column in settings.items()}
    return SampleSheet(path, rows, taken, [heading for heading in passed.values() if heading not in taken])
