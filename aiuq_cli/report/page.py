"""One HTML page that needs no other file and runs no script, and the figures as files."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aiuq_cli.report.drawing import Chart
from aiuq_cli.report.figures import figures_of
from aiuq_cli.report.markup import Markup, grid, heading_lines, remarks, table_markup, tag
from aiuq_cli.report.methods import methods_paragraph
from aiuq_cli.report.text import pretty
from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.result import Result, typed
from aiuq_cli.settings.schema import Figures
from aiuq_cli.support.files import not_ours, require_ours, write_file

MARK = "Made by aiuq"  # by which a page is known to be ours to replace
LEADING_ROWS = 30  # a longer table comes after the figures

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


def _figure(chart: Chart) -> Markup:
    source = "data:image/svg+xml;base64," + base64.b64encode(chart.rendered("svg", editable=False, dpi=200)).decode()
    return tag("figure", tag("img", src=source, alt=chart.caption), tag("figcaption", chart.caption))


def _what_was_done(result: FitResult) -> Iterator[Markup]:
    """The effects that the fit includes, and each choice that it made by itself."""
    for title, table in (("What was fitted", result.terms_table()), ("What was tested", result.decisions_table())):
        if table.length:
            yield from (tag("h2", title), table_markup(table, result.level))


def _sections(result: Result, figures: Mapping[str, Chart], folder: Path) -> Iterator[Markup]:
    tables = [table for table in result.tables() if table.shown]
    yield tag("h1", result.title)
    yield from heading_lines(result)
    yield from (table_markup(table, result.level, folder) for table in tables if table.length <= LEADING_ROWS)
    yield from remarks(result)
    if figures:
        yield from (tag("h2", "Figures"), tag("div", *map(_figure, figures.values()), class_="figures"))
    for table in tables:
        if table.length > LEADING_ROWS:
            yield from (tag("h2", table.name.capitalize()), table_markup(table, result.level, folder))
    if isinstance(result, FitResult):
        yield from _what_was_done(result)
    if paragraph := methods_paragraph(result):
        yield from (tag("h2", "For a methods section"), tag("p", pretty(paragraph)))
    if settings := [(name, value) for name, value in result.settings.items() if value not in (None, {}, [])]:
        yield from (tag("h2", "Settings"), grid([("setting", "value"), *settings]))
    yield tag("p", f"{MARK} {result.versions['aiuq']} at {result.created}.", class_="quiet")


def write_report(stored: Mapping[str, Any], settings: Figures | None = None, out: Path | None = None) -> Path:
    """Write the page beside a stored result or in `out`, and each figure and its numbers if `settings` ask for them."""
    result, settings = typed(stored), settings or Figures()
    folder = out or Path(result.folder or "")
    path = folder / ("index.html" if result.command == "batch" else "report.html")
    require_ours(path, MARK.encode())
    folder.mkdir(parents=True, exist_ok=True)
    figures = figures_of(result, settings)
    files = {f"{name}.{kind}": chart.rendered(kind) for name, chart in figures.items() for kind in settings.figures}
    files |= {f"{name}_figure.csv": chart.table().csv() for name, chart in figures.items() if settings.figures}
    if out and not path.exists() and (taken := [name for name in files if (out / name).exists()]):
        raise not_ours(out / taken[0])  # figures of ours come with a page of ours
    for name, content in files.items():
        write_file(folder / name, content)
    viewport = tag("meta", name="viewport", content="width=device-width")
    head = tag("head", tag("meta", charset="utf-8"), viewport, tag("title", result.title), tag("style", Markup(CSS)))
    body = tag("body", *_sections(result, figures, folder))
    write_file(path, ("<!doctype html>\n" + tag("html", head, body, lang="en")).encode())
    return path
