"""CSV tables as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aiuq_cli.errors import InputError

MAX_BYTES = 200_000_000
SEPARATORS = (",", ";", "\t", "|")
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


def column_key(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def split_unit(name: str) -> tuple[str, str]:
    """'Pixel size (um)' is a name and a unit."""
    found = re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]", name)
    return (found[1], found[2]) if found else (name, "")


def _rows(text: str, separator: str, limit: int | None = None) -> list[Row]:
    reader, rows = (
        csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True),
        [],
    )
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
            found.append((len(head[place].cells), -place, -SEPARATORS.index(separator), separator, place))
    return max(found)[-2:] if found else None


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
    if repeated := [name for name, count in Counter(name.casefold() for name in names if name).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    if long := next((row for row in rows if len(row.cells) > width), None):
        raise InputError(
            f"{path}, line {long.line}: {len(long.cells)} cells under {width} columns. Quote a cell that holds"
            f" {found[0]!r}."
        )
    kept = (row for row in rows if row.cells != names and not (row.cells[0].startswith("#") and len(row.cells) < width))
    return Table(path, found[0], names, [Row(line, cells + [""] * (width - len(cells))) for line, cells in kept])
