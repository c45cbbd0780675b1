"""The result of `aiuq batch`, which is stored as summary.json."""

from collections import Counter
from collections.abc import Iterator

from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.part import EMPTY, Part
from aiuq_cli.results.result import Result
from aiuq_cli.results.tables import Column, Link, Table, estimate_columns


class Row(Part):
    """One model of one video."""

    video: str
    path: str
    model: str
    status: str
    message: str
    columns: dict[str, str] = EMPTY  # of the sample sheet
    parameters: dict[str, Estimate] = EMPTY
    warnings: tuple[str, ...] = ()  # their codes
    result: str | None = None  # its folder, from the batch's
    date: str | None = None

    @property
    def note(self) -> str:
        return f"{self.status}: {self.message}" if self.message else " ".join(self.warnings)


class BatchResult(Result, command="batch"):
    counts: dict[str, int]
    rows: tuple[Row, ...]

    def headline(self) -> str:
        statuses = Counter(row.status for row in self.rows).most_common()
        return f"{len(self.rows)} rows: {', '.join(f'{count} {status}' for status, count in statuses)}."

    def tables(self) -> Iterator[Table]:
        rows = self.rows
        own = [
            Column("row", range(1, len(rows) + 1)),
            Column(
                "video", [Link(row.video, f"{row.result}/report.html") if row.result else row.video for row in rows]
            ),
            Column("model", [row.model for row in rows]),
            *estimate_columns(row.parameters for row in rows),
            Column("notes", [row.note for row in rows]),
            Column("date", [row.date and row.date.partition("T")[0] for row in rows]),
        ]
        taken = {column.name for column in own}
        sheet = [
            Column(f"sheet_{name}" if name in taken else name, [row.columns.get(name) for row in rows])
            for name in dict.fromkeys(name for row in rows for name in row.columns)
        ]
        yield Table("videos", [*own[:2], *sheet, *own[2:]])
