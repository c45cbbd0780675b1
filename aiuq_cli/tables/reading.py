"""CSV tables as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from aiuq_cli.settings.units import parse_number
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.spelling import nearest
from aiuq_cli.tables.decimals import DecimalMarks

MAX_BYTES = 200_000_000
SEPARATORS = (",", ";", "\t", "|")
BLANKS = frozenset({"", "na", "n/a", "#n/a", "-", "null", "nan"})
HEAD_ROWS = 200  # from which the separator and the header are found
_SYMBOL = (
    r"(?:[pnuµμmckMG]?(?:m|s|g|[lL]|M|mol|Pa|Hz|N|V|A|W|J|K|Da|P)|°? ?[CF]|deg[CF]?|°|rad|sec|min|h|hr|d|days?|px"
    r"|pixels?|frames?|fps|counts?|cells|a\.? ?u\.?|(?:wt|vol)? ?%|ppm|rpm|bar|in|ft|lbs?|years?|microns?)"
    r"(?:\^?[-−]?\d|[²³]|⁻[¹²³])?"
)
_UNIT = re.compile(rf"(?:1?/)?{_SYMBOL}(?: ?[/*·. ] ?{_SYMBOL}){{0,4}}|[(\[].*[)\]]")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(Frozen):
    path: Path
    separator: str
    header: list[str]
    rows: list[Row]  # each as long as the header
    marks: DecimalMarks

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[object]]) -> Table:
        if len(set(map(len, columns.values()))) != 1:
            raise InputError("The columns must all have one length.")
        rows = [Row(line, list(map(str, cells))) for line, cells in enumerate(zip(*columns.values(), strict=True), 1)]
        return cls(Path("the table"), ",", list(columns), rows, DecimalMarks.of((), ","))

    def where(self, values: Mapping[int, str]) -> Table:
        """The rows whose cells in these columns are these words or numbers."""

        def plain(cell: str) -> object:
            return parse_number(cell) if is_number(cell) else cell.casefold()

        wanted = [(place, plain(value)) for place, value in values.items()]
        kept = [row for row in self.rows if all(plain(self.cell(row, place)) == value for place, value in wanted)]
        return replace(self, rows=kept)

    def find(self, name: str) -> int | None:
        """The column of this name. Failing that, the one that differs in a unit, or in letter case or punctuation."""
        if name in self.header:
            return self.header.index(name)
        places = [place for place, heading in enumerate(self.header) if split_unit(heading)[0] == name]
        places = places or [place for place, heading in enumerate(self.header) if is_named(heading, name)]
        if len(places) > 1:
            raise InputError(f"{self.path}: {name} could be {' or '.join(self.header[place] for place in places)}.")
        return places[0] if places else None

    def place(self, name: str, remedy: str = "") -> int:
        if (place := self.find(name)) is None:
            raise UsageError(
                f"{name} is not a column of {self.path}{remedy}. {nearest(name, filter(None, self.header))}"
            )
        return place

    def _fault(self, row: Row, place: int, error: ValueError) -> InputError:
        return InputError(f"{self.path}, line {row.line}, column {self.header[place]}: {error}")

    def cell(self, row: Row, place: int) -> str:
        """A cell's text. A number is written with a decimal point, and no other mark."""
        try:
            return self.marks.plain(row.cells[place], place)
        except ValueError as error:
            raise self._fault(row, place, error) from error

    def numbers(self, place: int) -> list[float]:
        """A column's numbers, with NaN for blanks."""
        found = []
        for row in self.rows:
            cell = self.cell(row, place)
            try:
                found.append(math.nan if cell.casefold() in BLANKS else parse_number(cell))
            except ValueError as error:
                raise self._fault(row, place, error) from error
        return found


def is_number(cell: str) -> bool:
    try:
        parse_number(cell)
    except ValueError:
        return False
    return True


def is_named(heading: str, name: str) -> bool:
    return bool(heading) and column_key(name) in (column_key(heading), column_key(split_unit(heading)[0]))


def column_key(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def split_unit(name: str) -> tuple[str, str]:
    """'Pixel size (um)' is a name and a unit."""
    found = re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]", unicodedata.normalize("NFKC", name))
    return (found[1], found[2]) if found else (name, "")


def _rows(text: str, separator: str, limit: int | None = None) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(reader.line_num, cells))
        if len(rows) == limit:
            break
    return rows


def usual_width(rows: list[Row]) -> int:
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda item: item[::-1])[0] if rows else 0


def _units(headings: list[str], cells: list[str], below: list[Row]) -> dict[int, str]:
    """The unit of each column, if `cells` is a row of units between headings and numbers."""
    units = {place: cell for place, cell in enumerate(cells) if cell.casefold() not in (*BLANKS, "unit", "units")}
    if len(cells) > len(headings) or any(map(is_number, headings)) or not all(map(_UNIT.fullmatch, units.values())):
        return {}
    numeric = all(any(is_number(row.cells[place]) for row in below if place < len(row.cells)) for place in units)
    return {place: cell.strip("()[] ") for place, cell in units.items()} if numeric else {}


def _with_units_joined(rows: list[Row]) -> list[Row]:
    """A row of units becomes part of the headings above it, as in 'time (s)'."""
    for number, (above, row) in enumerate(pairwise(rows[:HEAD_ROWS])):
        below = rows[number + 2 : HEAD_ROWS]
        if len(above.cells) >= usual_width(below) and (units := _units(above.cells, row.cells, below)):
            bare = {place for place, name in enumerate(above.cells) if units.get(place) and not split_unit(name)[1]}
            names = [f"{name} ({units[place]})" if place in bare else name for place, name in enumerate(above.cells)]
            return [*rows[:number], Row(above.line, names), *rows[number + 2 :]]
        if len(above.cells) >= usual_width(below) and any(map(is_number, row.cells)):
            break
    return rows


def _find_header(text: str, is_header: Callable[[list[str], list[Row]], bool]) -> tuple[str, int] | None:
    """The separator that gives the widest header, and that header's place among the rows."""
    found = []
    for separator in SEPARATORS:
        try:
            head = _with_units_joined(_rows(text, separator, HEAD_ROWS))
        except csv.Error:
            continue
        place = next((place for place, row in enumerate(head) if is_header(row.cells, head[place + 1 :])), None)
        if place is not None:
            unsplit = any(mark in cell for cell in head[place].cells for mark in ";\t")  # as decimal commas leave it
            found.append((not unsplit, len(head[place].cells), -place, -SEPARATORS.index(separator), separator, place))
    return max(found)[-2:] if found else None


def _is_data(cells: list[str]) -> bool:
    """Numbers are no headings, unless they count the columns as pandas does."""
    counted = len(cells) > 1 and [cell for cell in cells if cell] == list(map(str, range(len(cells) - (not cells[0]))))
    return not counted and any(map(is_number, cells)) and all(is_number(c) or c.casefold() in BLANKS for c in cells)


def read_table(path: Path, is_header: Callable[[list[str], list[Row]], bool], wanted: str) -> Table:
    """`is_header` judges a row, given some of those below it. `wanted` describes it to the user."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than a table may be ({MAX_BYTES // 10**6} MB).")
        text = path.read_text("utf-8-sig")
        if not (found := _find_header(text, is_header)):
            raise InputError(f"{path} has no {wanted}, or a quotation mark in it is not closed.")
        header, *rows = _with_units_joined(_rows(text, found[0]))[found[1] :]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text in UTF-8. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}.") from error
    names, width = header.cells, len(header.cells)
    if _is_data(names):
        names, rows = [f"column {number + 1}" for number in range(width)], [header, *rows]
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    if long := next((row for row in rows if len(row.cells) > width), None):
        raise InputError(
            f"{path}, line {long.line}: {len(long.cells)} cells under {width} columns. Quote a cell that holds"
            f" {found[0]!r}."
        )
    kept = (row for row in rows if row.cells != names and not (row.cells[0].startswith("#") and len(row.cells) < width))
    rows = [Row(line, cells + [""] * (width - len(cells))) for line, cells in kept]
    return Table(path, found[0], names, rows, DecimalMarks.of((row.cells for row in rows), found[0]))
