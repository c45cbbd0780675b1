"""A result's tables and sentences as HTML. All text goes through `tag`, which escapes it."""

import html
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from aiuq_cli.report.text import pretty, printable
from aiuq_cli.results.result import Result
from aiuq_cli.results.tables import Link, Table

NOTEBOOK_ROWS = 60


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: object, **attributes: str) -> Markup:
    inner = "".join(child if isinstance(child, Markup) else html.escape(printable(child)) for child in children)
    listed = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{listed}>" + f"{inner}</{name}>\n" * (name not in ("img", "meta")))


def grid(rows: Sequence[Sequence[object]]) -> Markup:
    """The first row holds the headings."""
    cells = (tag("tr", *(tag("td" if number else "th", cell) for cell in row)) for number, row in enumerate(rows))
    return tag("div", tag("table", *cells), class_="scroll")


def table_markup(table: Table, level: float, folder: Path | None = None, most: int | None = None) -> Markup:
    """A link works if its target is in `folder`. Past `most` rows, the rest are only counted."""

    def shown(cell: str | Link) -> object:
        if not isinstance(cell, Link):
            return cell
        if folder and Path(folder, cell.target).is_file():
            return tag("a", cell.text, href="./" + quote(Path(cell.target).as_posix(), errors="surrogateescape"))
        return cell.text

    headings, *rows = table.for_people(level, pretty)
    left_out = [[f"and {len(rows) - most} more rows"]] if most and len(rows) > most else []
    return grid([headings, *([shown(cell) for cell in row] for row in rows[:most]), *left_out])


def heading_lines(result: Result) -> Iterator[Markup]:
    lines = result.headline(), result.video and pretty(result.video.text())
    return (tag("p", line, class_="quiet") for line in lines if line)


def remarks(result: Result) -> Iterator[Markup]:
    yield from (tag("p", tag("b", f"{code}: "), pretty(message), class_="warning") for code, message in result.notices)
    yield from (tag("p", pretty(fact), class_="quiet") for fact in result.facts())


def summary(result: Result) -> Iterator[Markup]:
    """What a notebook shows."""
    yield tag("b", result.title)
    yield from heading_lines(result)
    yield from (table_markup(one, result.level, most=NOTEBOOK_ROWS) for one in result.tables() if one.shown)
    yield from remarks(result)
