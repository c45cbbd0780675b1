"""One HTML page that needs no other file and runs no script. All text goes through `_tag`, which escapes it."""

import base64
import html
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import matplotlib

from aiuq_cli.report.drawing import STYLE, Drawn
from aiuq_cli.report.figures import DRAWERS
from aiuq_cli.report.methods import methods_paragraph
from aiuq_cli.report.terminal import fit_facts, model_line, tables, video_line
from aiuq_cli.report.text import pretty, printable, rounded
from aiuq_cli.support.files import write_file

type Record = dict[str, Any]

CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2329; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #dde3e8; }
.quiet, figcaption { color: #56626d; font-size: .9rem; margin: .2rem 0; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .25rem 1.4rem .25rem 0; border-bottom: 1px solid #dde3e8; vertical-align: top; }
.warning { background: #fff4e5; border-left: 4px solid #d9701a; padding: .4rem .8rem; margin: .5rem 0; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1.5rem; }
figure { margin: 0; break-inside: avoid; }
img { width: 100%; }
"""


class _Markup(str):
    """Text that is HTML already."""


def _tag(name: str, /, *children: object, **attributes: str) -> _Markup:
    inner = "".join(child if isinstance(child, _Markup) else html.escape(printable(child)) for child in children)
    listed = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    return _Markup(f"<{name}{listed}>" + f"{inner}</{name}>\n" * (name not in ("img", "meta")))


def _table(rows: Sequence[Sequence[object]]) -> _Markup:
    cells = (_tag("tr", *(_tag("td" if number else "th", cell) for cell in row)) for number, row in enumerate(rows))
    return _tag("div", _tag("table", *cells), class_="scroll")


def _image(drawn: Drawn, format: str) -> bytes:
    content = io.BytesIO()
    drawn.figure.savefig(content, format=format, dpi=200)
    return content.getvalue()


def _batch_rows(result: Record) -> Iterator[list[object]]:
    yield ["", "video", "model", "estimates", "notes"]
    for number, row in enumerate(result["rows"], 1):
        page = PurePath(row.get("result", ""), "report.html")
        linked = "result" in row and Path(result["folder"], page).is_file()
        name = (
            _tag("a", row["video"], href="./" + quote(page.as_posix(), errors="surrogateescape"))
            if linked
            else row["video"]
        )
        lines = (
            _tag("div", "{} {} ({} to {}) {}".format(key, *rounded(entry), pretty(entry["unit"])))
            for key, entry in row.get("parameters", {}).items()
        )
        note = (
            _tag("div", f"{row['status']}: {row['message']}", class_="warning")
            if row["message"]
            else " ".join(row["warnings"])
        )
        yield [number, name, row["model"], _tag("div", *lines), note]


def _sections(result: Record, figures: Sequence[Drawn], title: str) -> Iterator[_Markup]:
    yield _tag("h1", title)
    if "counts" in result:
        yield _tag(
            "p",
            "{ok} fits succeeded, {failed} failed and {waiting} are waiting.".format(**result["counts"]),
            class_="quiet",
        )
    for line in (model_line(result), "video" in result and pretty(video_line(result["video"]))):
        if line:
            yield _tag("p", line, class_="quiet")
    for rows in tables(result):
        yield _table([[*row[:-1], pretty(row[-1])] if rows[0][-1] == "unit" else row for row in rows])
    yield from (
        _tag("p", _tag("b", f"{warning['code']}: "), warning["message"], class_="warning")
        for warning in result["warnings"]
    )
    yield from (_tag("p", fact, class_="quiet") for fact in fit_facts(result))
    yield _tag("h2", "Figures")
    sources = ("data:image/svg+xml;base64," + base64.b64encode(_image(drawn, "svg")).decode() for drawn in figures)
    items = (
        _tag("figure", _tag("img", src=source, alt=drawn.caption), _tag("figcaption", drawn.caption))
        for drawn, source in zip(figures, sources, strict=True)
    )
    yield _tag("div", *items, class_="figures")
    if "rows" in result:
        yield from (_tag("h2", "Videos"), _table(list(_batch_rows(result))))
    if paragraph := methods_paragraph(result):
        yield from (_tag("h2", "For a methods section"), _tag("p", paragraph))
    if settings := [(name, value) for name, value in result["settings"].items() if value not in (None, {})]:
        yield from (_tag("h2", "Settings"), _table([("setting", "value"), *settings]))
    yield _tag("p", f"Made by aiuq {result['versions']['aiuq']} at {result['created']}.", class_="quiet")


def write_report(result: Record, formats: Sequence[str] = (), out: Path | None = None) -> Path:
    """Write the page, and each figure in each of `formats`, beside the result or in `out`."""
    folder, source = out or Path(result["folder"]), result["input"]
    title = PurePath(source["path"] or "array").name if isinstance(source, dict) else f"aiuq {result['command']}"
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figures = [drawn for draw in DRAWERS for drawn in draw(result)]
        for drawn in figures:
            for format in formats:
                write_file(folder / f"{re.sub(r'[^A-Za-z0-9_+-]', '-', drawn.name)}.{format}", _image(drawn, format))
        body = _tag("body", *_sections(result, figures, title))
    viewport = _tag("meta", name="viewport", content="width=device-width")
    head = _tag("head", _tag("meta", charset="utf-8"), viewport, _tag("title", title), _tag("style", _Markup(CSS)))
    path = folder / ("index.html" if result["command"] == "batch" else "report.html")
    write_file(path, ("<!doctype html>\n" + _tag("html", head, body, lang="en")).encode())
    return path
