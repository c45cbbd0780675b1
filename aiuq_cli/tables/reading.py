"""CSV tables as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from aiuq_cli.settings.units import parse_number
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.support.spelling import nearest

MAX_BYTES = 200_000_000
SEPARATORS = (",", ";", "\t", "|")
BLANKS = frozenset({"", "na", "n/a", "#n/a", "-", "null", "nan"})
HEAD_ROWS = 200  # from which the separator and the header are found


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header: list[str]
    rows: list[Row]  # each as long as the header

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[object]]) -> Table:
        if len(set(map(len, columns.values()))) != 1:
            raise InputError("The columns must all have one length.")
        rows = [Row(line, list(map(str, cells))) for line, cells in enumerate(zip(*columns.values(), strict=True), 1)]
        return cls(Path("the table"), ",", list(columns), rows)

    def where(self, values: Mapping[int, str]) -> Table:
        """The rows whose cells in these columns are these words or numbers."""

        def plain(cell: str) -> object:
            return parse_number(cell) if is_number(cell) else cell.casefold()

        wanted = [(place, plain(value)) for place, value in values.items()]
        return replace(
            self, rows=[row for row in self.rows if all(plain(row.cells[p]) == value for p, value in wanted)]
        )

    def find(self, name: str) -> int | None:
        """The column of this name. Failing that, the one that differs in letter case, punctuation or a unit."""
        if name in self.header:
            return self.header.index(name)
        places = [place for place, heading in enumerate(self.header) if is_named(heading, name)]
        if len(places) > 1:
            raise InputError(f"{self.path}: {name} could be {' or '.join(self.header[place] for place in places)}.")
        return places[0] if places else None

    def place(self, name: str, remedy: str = "") -> int:
        if (place := self.find(name)) is None:
            raise UsageError(
                f"{name} is not a column of {self.path}{remedy}. {nearest(name, filter(None, self.header))}"
            )
        return place

    def numbers(self, place: int) -> list[float]:
        """A column's numbers, with NaN for blanks. One decimal comma shows that 1,500 has one too."""
        cells = [row.cells[place] for row in self.rows]
        commas = any("," in cell and is_number(cell) for cell in cells)
        found = []
        for row, cell in zip(self.rows, cells, strict=True):
            try:
                if commas and "." in cell:
                    raise ValueError(f"{cell!r} has a point, and other numbers have a comma. Use one of the two.")
                blank = cell.casefold() in BLANKS
                found.append(math.nan if blank else parse_number(cell.replace(",", ".") if commas else cell))
            except ValueError as error:
                raise InputError(f"{self.path}, line {row.line}, column {self.header[place]}: {error}") from error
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


def _find_header(text: str, is_header: Callable[[list[str], list[Row]], bool]) -> tuple[str, int] | None:
    """The separator that gives the widest header, and that header's place among the rows."""
    found = []
    for separator in SEPARATORS:
        try:
            head = _rows(text, separator, HEAD_ROWS)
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
        header, *rows = _rows(text, found[0])[found[1] :]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text in UTF-8. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}.") from error
    names, width = header.cells, len(header.cells)
    if _is_data(names):
        names, rows = [f"column {number + 1}" for number in range(width)], [header, *rows]
    if repeated := [name for name, count in Counter(name.casefold() for name in names if name).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    if long := next((row for row in rows if len(row.cells) > width), None):
        raise InputError(
            f"{path}, line {long.line}: {len(long.cells)} cells under {width} columns. Quote a cell that holds"
            f" {found[0]!r}."
        )
    kept = (row for row in rows if row.cells != names and not (row.cells[0].startswith("#") and len(row.cells) < width))
    return Table(path, found[0], names, [Row(line, cells + [""] * (width - len(cells))) for line, cells in kept])
