"""The ledger of a batch's folder: which fits were asked for, and which result answers each.

It is one file of sealed JSON lines. A run appends a line as each fit ends, so a kill loses no finished work, and
rewrites the file whole when it writes the summary. The ledger is only an index: `checking` decides what still holds.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from aiuq_cli.pipeline.identity import digest_of, digest_of_bytes, named_files
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.store import LEDGER
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.files import relative_path, write_file
from aiuq_cli.support.frozen import Frozen

ROWS = "rows.jsonl"
LEDGER_FORMAT = 2

type Slot = tuple[str, str]  # a video's path, and a label


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    WAITING = "waiting"  # still being written, or not fitted yet
    STALE = "stale"  # something that went into its result has changed
    MISSING = "missing"  # its result stands, but the video or its mask is gone
    SKIPPED = "skipped"  # no video, such as a snapshot


class Request(Frozen):
    """How a fit was asked for. The folders' configs are not here, because they are read anew each time."""

    config: Record = field(default_factory=dict)  # settings by name, as are `own` and `options`
    own: Record = field(default_factory=dict)  # from the video's row of the sheet
    options: Record = field(default_factory=dict)
    config_path: str | None = None
    sheet_path: str | None = None


class Sighting(Frozen):
    """A video's files when they were last read. While their stamp is the same, so is their content."""

    parts: list[str]  # its files in order, from its folder; "" is the video itself, and a folder's frames are left out
    stamp: str | None
    content: str


class Answer(Frozen):
    """A stored result: where it is, what went into it, and what the summary shows of it."""

    folder: str  # from the batch's folder
    stamp: str  # of its result.json
    identity: str
    version: str
    content: str  # of the video
    settings: Record
    files: dict[str, str]  # the digests of those that the settings name
    created: str
    shown: Record
    drawing: Record | None = None  # the settings of its page and figures, if it has any


class Row(Frozen):
    """One video and one model."""

    video: str
    model: str  # the label of its result; empty if its settings cannot be read
    name: str  # the video's path from the folder that the videos of its run share
    place: str  # where its results go, from the batch's folder
    request: Request
    columns: dict[str, str]  # from the sheet
    asked: float  # when the run that asked for it began
    date: str
    status: Status = Status.WAITING
    message: str = ""
    answer: Answer | None = None
    seen: Sighting | None = None
    told: str = ""  # its `news` when a batch last ended

    @property
    def slot(self) -> Slot:
        return self.video, self.model

    @property
    def has_numbers(self) -> bool:
        return self.status in (Status.OK, Status.MISSING)

    @property
    def news(self) -> str:
        """Changes when there is something to tell of this row."""
        shown = self.answer.shown if self.answer and self.has_numbers else None
        return digest_of(self.status, self.message * (self.status == Status.FAILED), shown)

    def without_result(self, status: Status, message: str) -> Row:
        return replace(self, status=status, message=message, answer=None)


class Ledger(Struct):
    out: Path
    rows: dict[Slot, Row] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # of the last run
    written: list[str] = field(default_factory=list)  # digests that summary.csv may have, unless it was edited
    page_owed: bool = False  # index.html was removed as out of date, and is to be drawn again
    on_disk: list[object] = field(default_factory=list)  # its lines, so that an idle run writes none

    def add(self, row: Row) -> None:
        """Of two runs that overlap, the one that began later decides what the row is to be."""
        present = self.rows.get(row.slot)
        if present and present.asked > row.asked:
            if present.status != Status.WAITING or present.request != row.request:
                return
            row = replace(row, asked=present.asked, columns=present.columns)
        self.rows[row.slot] = replace(row, told=present.told) if present else row

    def save(self) -> None:
        head = {"format": LEDGER_FORMAT, "out": str(self.out), "counts": self.counts, "written": self.written}
        lines: list[object] = [head | {"page_owed": self.page_owed}, *self.rows.values()]
        if lines != self.on_disk:
            write_file(self.out / LEDGER / ROWS, b"".join(map(_sealed, lines)))
            self.on_disk = lines


def _sealed(value: object) -> bytes:
    """The line break comes first, so that a line that a kill cut short spoils no other."""
    text = json.dumps(value, default=asdict).encode()
    return b"\n" + digest_of_bytes(text).encode() + b" " + text


def _unsealed(content: bytes) -> Iterator[Record]:
    for line in content.split(b"\n"):
        seal, _, text = line.partition(b" ")
        if seal == digest_of_bytes(text).encode():
            yield json.loads(text)


def _row(line: Record) -> Row:
    parts = {"request": Request, "answer": Answer, "seen": Sighting}
    typed: Record = {name: kind(**line[name]) for name, kind in parts.items() if line[name]}
    typed["status"] = Status(line["status"])
    return Row(**line | typed)


def _with_paths(row: Row, moved: Callable[[str], str]) -> Row:
    def settings(values: Record) -> Record:
        files = named_files(values).items()
        return values | {name: values[name].replace(str(path), moved(str(path)), 1) for name, path in files}

    old = row.request
    paths = (path and moved(path) for path in (old.config_path, old.sheet_path))
    request = Request(settings(old.config), settings(old.own), settings(old.options), *paths)
    answer = row.answer and replace(row.answer, settings=settings(row.answer.settings))
    return replace(row, video=moved(row.video), request=request, answer=answer)


def following(rows: Iterable[Row], old: str, new: Path) -> Iterator[Row]:
    """After the batch's folder has moved or was copied, a file that came with it is taken from its new place.

    So is one that was deleted since, if its folder came.
    """

    def moved(path: str) -> str:
        beside = os.path.normpath(new / relative_path(path, old))
        came = os.path.lexists(beside) or (not Path(path).parent.exists() and Path(beside).parent.is_dir())
        return beside if came else path

    return (row if old == str(new) else _with_paths(row, moved) for row in rows)


def read_ledger(out: Path) -> Ledger:
    ledger, lines = Ledger(out), list[Record]()
    with suppress(FileNotFoundError):
        lines = list(_unsealed((out / LEDGER / ROWS).read_bytes()))
    head: dict[str, Any] = lines.pop(0) if lines and "format" in lines[0] else {}
    if head.get("format", 0) > LEDGER_FORMAT:
        raise InputError(f"{out} was written by a later aiuq. Upgrade, or give another --out.")
    rows: Iterable[Row] = list(map(_row, lines))
    if head:
        ledger = Ledger(out, {}, head["counts"], head["written"], head["page_owed"], [head, *rows])
        rows = following(rows, head["out"], out)
    for row in rows:
        ledger.add(row)
    return ledger


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Runs that overlap take turns at the ledger and the summary. The fits themselves need no lock."""
    from filelock import FileLock

    (out / LEDGER).mkdir(parents=True, exist_ok=True)
    with FileLock(out / LEDGER / "lock"):
        yield


def append(out: Path, rows: Iterable[Row]) -> None:
    with locked(out), (out / LEDGER / ROWS).open("ab") as file:
        file.write(b"".join(map(_sealed, rows)))
