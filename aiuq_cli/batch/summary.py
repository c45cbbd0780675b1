"""summary.csv, summary.json and index.html, which are all derived from a checked ledger."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from aiuq_cli.batch.ledger import Ledger, Row, Status
from aiuq_cli.pipeline.identity import digest_of_bytes
from aiuq_cli.pipeline.record import Record, stamped
from aiuq_cli.pipeline.store import LEDGER, SUMMARY
from aiuq_cli.settings.schema import Output
from aiuq_cli.support.files import csv_bytes, json_bytes, not_ours, sweep, write_file

TABLE, PAGE = "summary.csv", "index.html"
FIELDS = {"estimate": "", "lower": "_lower", "upper": "_upper", "unit": "_unit"}
MARKS = {  # how each of our files starts; a spreadsheet may have saved the table again, in its own way
    TABLE: rb"\A\W*video\W+model\W+status\b",
    SUMMARY: rb'\A\{\s*"format_version": \d+,\s*"command": "batch"',
    PAGE: rb"<title>aiuq batch</title>",
}


def _is_foreign(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not re.search(MARKS[path.name], file.read(4096))
    except FileNotFoundError, NotADirectoryError:
        return False
    except IsADirectoryError:
        return True


def require_free(out: Path, page: bool) -> None:
    """Refuse, before any work, a folder in which the summary would replace a file of the user's."""
    if (out / TABLE).exists() and not ((out / LEDGER).exists() or (out / SUMMARY).exists()):  # whatever its columns
        raise not_ours(out / TABLE)
    for name in (TABLE, SUMMARY, *[PAGE] * page):
        if _is_foreign(out / name):
            raise not_ours(out / name)


def in_order(ledger: Ledger) -> list[Row]:
    """By path and model. A file that is no video is listed once."""
    rows = [ledger.rows[slot] for slot in sorted(ledger.rows)]
    first = {row.video: row for row in reversed(rows) if row.status == Status.SKIPPED}
    return [row for row in rows if row.status != Status.SKIPPED or first[row.video] is row]


def _by_region(found: Record) -> Iterator[Record]:
    """The regions take the place of the whole frame, so that no pixel is in two rows."""
    columns = {f"sheet_{name}" if name == "region" else name: cell for name, cell in found["columns"].items()}
    for name, region in found.pop("regions").items():
        own = {"columns": {"region": name} | columns, "parameters": region.get("parameters", {})}
        own["warnings"] = list(dict.fromkeys(found["warnings"] + _codes(region)))
        yield found | own | ({} if own["parameters"] else {"status": "failed", "message": region.get("message", "")})


def _codes(part: Record) -> list[str]:
    return [warning["code"] for warning in part.get("warnings", ())]


def shown(row: Row) -> list[Record]:
    """Its rows in summary.json. Only a result that still holds gives numbers."""
    model = "" if row.status == Status.SKIPPED else row.model
    found: Record = {"video": row.name, "path": row.video, "model": model, "status": row.status.value}
    found |= {"message": row.message, "columns": row.columns, "date": row.date}
    if row.answer and row.has_numbers:
        found |= row.answer.shown | {"warnings": _codes(row.answer.shown)}
        found |= {"result": row.answer.folder, "version": row.answer.version}
    return list(_by_region(found)) if found.get("regions") else [found]


def _number_or_text(cell: str) -> str | float:
    """A negative number must not be guarded as if it were a formula."""
    return float(cell) if cell.startswith("-") and cell[1:].replace(".", "", 1).isdecimal() else cell


def _column_names(rows: Sequence[Record]) -> dict[tuple[str, str], str]:
    """The column of each parameter and unit. Micrometres never share one with pixels, nor seconds with frames."""
    kinds = {(name, entry["unit"]) for row in rows for name, entry in row.get("parameters", {}).items()}
    lacking = {kind: [word for word in ("px", "frame") if re.search(rf"\b{word}\b", kind[1])] for kind in kinds}
    best = {name: min((len(words), words) for kind, words in lacking.items() if kind[0] == name) for name, _ in kinds}
    return {
        kind: kind[0] if words == best[kind[0]][1] else "_".join([kind[0], *words]) for kind, words in lacking.items()
    }


def summary_csv(rows: Sequence[Record]) -> bytes:
    columns = _column_names(rows)
    own = [
        {name: row[name] for name in ("video", "model", "status")}
        | {
            columns[name, entry["unit"]] + end: entry[key]
            for name, entry in row.get("parameters", {}).items()
            for key, end in FIELDS.items()
        }
        for row in rows
    ]
    tails = [
        {"warnings": " ".join(row.get("warnings", ())), "message": row["message"]}
        | row.get("recording", {})
        | {
            "result": row.get("result"),
            "path": row["path"],
            "fit_date": row["date"],
            "aiuq_version": row.get("version"),
        }
        for row in rows
    ]
    before, after = (list(dict.fromkeys(name for row in part for name in row)) for part in (own, tails))
    taken = {*before, *after}
    passed = [
        {f"sheet_{name}" if name in taken else name: _number_or_text(cell) for name, cell in row["columns"].items()}
        for row in rows
    ]
    header = ["video", "model", "status", *dict.fromkeys(name for row in passed for name in row), *before[3:], *after]
    merged = (first | second | third for first, second, third in zip(own, tails, passed, strict=True))
    return csv_bytes(header, ([row.get(name) for name in header] for row in merged))


def _write_table(ledger: Ledger, content: bytes) -> list[Path]:
    """Save the ledger and the table, and give the copy that was kept if the user had edited the table."""
    path, present, copies = ledger.out / TABLE, None, []
    with contextlib.suppress(FileNotFoundError, IsADirectoryError):
        present = digest_of_bytes(path.read_bytes())
    digest, page = digest_of_bytes(content), ledger.out / PAGE
    outdated = digest not in ledger.written[:1] and page.exists() and not _is_foreign(page)
    if outdated:
        ledger.page_owed = True
        page.unlink()
    edited = present not in (None, digest, *ledger.written)
    if (edited and digest in ledger.written[:1]) or _is_foreign(path):
        ledger.save()
        return []
    if edited:
        names = (path.with_name(f"summary.edited-{number}.csv") for number in itertools.count(1))
        copies.append(path.rename(next(name for name in names if not name.exists())))
    ledger.written = [digest, present] if present and not edited else [digest]  # a kill may come before the table
    ledger.save()
    if present != digest:
        write_file(path, content)
    return copies


def write_summary(ledger: Ledger, settings: Output | None = None, draw: bool = True) -> tuple[Record, list[Path]]:
    """Save the ledger and all that derives from it. Give the summary, and any edited table that was set aside.

    A page that is out of date goes at once. It is drawn again now if `draw`, and else by the next run that may.
    """
    out, rows = ledger.out, [found for row in in_order(ledger) for found in shown(row)]
    sweep(out)
    sweep(out / LEDGER)
    result = stamped("batch", {"counts": ledger.counts, "rows": rows, "warnings": []}, [], {}) | {"folder": str(out)}
    copies = _write_table(ledger, summary_csv(rows))
    if not _is_foreign(out / SUMMARY):
        write_file(out / SUMMARY, json_bytes(result))
    asked = settings and (settings.report or settings.figures)
    if draw and (asked or ledger.page_owed) and not _is_foreign(out / PAGE):
        from aiuq_cli.report.page import write_report

        write_report(result, settings)
        if ledger.page_owed:
            ledger.page_owed = False
            ledger.save()
    return result, copies
