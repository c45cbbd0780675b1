"""summary.csv: a row for each video and model."""

from collections.abc import Sequence

from aiuq_cli.batch.work import Row
from aiuq_cli.support.files import csv_bytes

FIELDS = {"estimate": "", "lower": "_lower", "upper": "_upper", "unit": "_unit"}


def _number_or_text(cell: str) -> str | float:
    """A negative number must not be guarded as if it were a formula."""
    return float(cell) if cell.startswith("-") and cell[1:].replace(".", "", 1).isdecimal() else cell


def summary_csv(rows: Sequence[Row]) -> bytes:
    own = [
        {name: row[name] for name in ("video", "model", "status")}
        | {name + end: entry[key] for name, entry in row.get("parameters", {}).items() for key, end in FIELDS.items()}
        for row in rows
    ]
    tails = [
        {"warnings": " ".join(row.get("warnings", ())), "message": row["message"]}
        | row.get("recording", {})
        | {"result": row.get("result"), "path": row["path"]}
        for row in rows
    ]
    before, after = (list(dict.fromkeys(name for row in part for name in row)) for part in (own, tails))
    taken = {*before, *after}
    passed = [
        {f"sheet_{name}" if name in taken else name: _number_or_text(cell) for name, cell in row["columns"].items()}
        for row in rows
    ]
    header = [*before[:3], *dict.fromkeys(name for row in passed for name in row), *before[3:], *after]
    merged = (first | second | third for first, second, third in zip(own, tails, passed, strict=True))
    return csv_bytes(header, ([row.get(name) for name in header] for row in merged))
