"""Whether a row's result is still true of the files as they are now."""

from collections.abc import Collection
from contextlib import suppress
from copy import replace
from functools import cache, cached_property
from pathlib import Path

from aiuq_cli.batch.answers import find_again, sight
from aiuq_cli.batch.ledger import Answer, Ledger, Row, Slot, Status
from aiuq_cli.batch.plan import Fit, Planner, values_of
from aiuq_cli.batch.sheet import SheetRow, read_sheet
from aiuq_cli.pipeline.identity import by_content, digest_of_files
from aiuq_cli.pipeline.record import Record
from aiuq_cli.settings.config import Entries, Entry
from aiuq_cli.support.errors import AiuqError, UsageError

REMEDY = "Name the video and its model in a batch to fit it again."


def _entries(values: Record, config: str | None = None) -> Entries:
    path = Path(config) if config else None
    return {name: Entry(value, name, path) for name, value in values.items() if value is not None}


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        return digest_of_files([path])
    return None


def is_gone(video: str) -> bool:
    """A file that may not be looked at is not gone."""
    try:
        Path(video).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


class Checker:
    """It reads each mask, config and sheet once, so it serves one look at the ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self._planner = ledger, Planner()
        self._digest, self._sheet = cache(_digest), cache(self._read_sheet)

    @cached_property
    def _defaults(self) -> Record:
        return Fit.of({}).record

    def _read_sheet(self, path: str) -> dict[str, list[SheetRow]]:
        """Its rows by video. A sheet that is gone or unreadable contradicts nothing that it said."""
        videos = {Path(row.video) for row in self.ledger.rows.values() if row.request.sheet_path == path}
        rows: dict[str, list[SheetRow]] = {}
        with suppress(AiuqError):
            for row in read_sheet(Path(path), videos):
                rows.setdefault(str(row.video), []).append(row)
        return rows

    def plan_again(self, row: Row) -> tuple[Row, Fit | None]:
        """The fit that the row's request would give today, or None if that is now of another part of the file."""
        request = row.request
        listed = self._sheet(request.sheet_path).get(row.video, []) if request.sheet_path else []
        config, options = _entries(request.config, request.config_path), _entries(request.options)
        for one in listed or [SheetRow(Path(row.video), _entries(request.own), row.columns)]:
            for fit in self._planner.fits(one.video, config, one.entries, options):
                if fit.label == row.model:
                    return replace(row, request=replace(request, own=values_of(one.entries)), columns=one.columns), fit
        return row, None

    def _changed_settings(self, answer: Answer, fit: Fit) -> list[str]:
        """A file counts by its content, or by its name if it is gone. A later release's settings have defaults."""
        if not fit.files and fit.record == answer.settings:
            return []
        digests = {name: digest for name, path in fit.files.items() if (digest := self._digest(path))}
        now = by_content(fit.record, digests)
        then = by_content(answer.settings, {name: answer.files.get(name, "unknown") for name in digests})
        return [name for name, value in now.items() if value != then.get(name, self._defaults[name])]

    def against(self, row: Row, fit: Fit | None) -> Row:
        """The row with the status that its result has today. Without a `fit`, the settings are not compared."""
        if not (row.answer and row.seen):
            return row
        if not (answer := find_again(row.answer, self.ledger.out, row.model)):
            return replace(row, status=Status.STALE, message=f"Its result is gone or damaged. {REMEDY}")
        seen, changed, gone = row.seen, self._changed_settings(answer, fit) if fit else [], list[str]()
        try:
            seen = sight(Path(row.video), seen, fit.settings if fit else Fit.of({}).settings)
        except OSError, AiuqError:
            (gone if is_gone(row.video) else changed).append("the video")
        if not seen.content.startswith(answer.content):  # a result of format 1 does not know its frames' names
            changed = list(dict.fromkeys(["the video", *changed]))
        gone += [name for name, path in fit.files.items() if not self._digest(path)] if fit else []
        status, message = Status.OK, ""
        if changed:
            status, message = Status.STALE, f"Changed since the fit: {', '.join(changed)}. {REMEDY}"
        elif gone:
            status, message = Status.MISSING, f"Gone since the fit: {', '.join(gone)}. The result is kept."
        if answer is row.answer and seen is row.seen and (status, message) == (row.status, row.message):
            return row
        return replace(row, status=status, message=message, answer=answer, seen=seen, date=answer.created)

    def check(self, row: Row) -> Row:
        """The configs of a video that is gone may have gone with it, so its settings stand."""
        if not row.answer:
            return row
        if is_gone(row.video):
            return row if row.status == Status.STALE else self.against(row, None)
        try:
            row, fit = self.plan_again(row)
        except UsageError as error:
            return replace(row, status=Status.STALE, message=str(error))
        if not fit:
            return replace(
                row, status=Status.STALE, message=f"Its settings now choose another part or method. {REMEDY}"
            )
        return self.against(row, fit)

    def _follow_renamed(self, asked: Collection[Slot]) -> None:
        """A video that is gone and has the content of a listed one was renamed, and must not count twice."""
        rows = self.ledger.rows
        present = {row.seen.content: row for row in rows.values() if row.seen and row.status == Status.OK}
        for row in [row for row in rows.values() if row.answer and row.status != Status.OK]:
            twin = present.get(row.answer.content) if row.answer else None
            if not twin or not is_gone(row.video):
                continue
            if row.slot in asked:
                message = f"{row.video} does not exist, and {twin.video} has its content. Correct the sheet."
                rows[row.slot] = row.without_result(Status.FAILED, message)
                continue
            del rows[row.slot]
            if (twin.video, row.model) not in rows:
                request = replace(row.request, own=twin.request.own, sheet_path=twin.request.sheet_path)
                moved = replace(row, video=twin.video, name=twin.name, seen=twin.seen, columns=twin.columns)
                rows[moved.slot] = self.check(replace(moved, request=request))

    def check_all(self, asked: Collection[Slot] = (), checked: Collection[Slot] = ()) -> None:
        """Bring the ledger up to date. The running batch `asked` for some rows, and has just `checked` some."""
        rows = self.ledger.rows
        for slot, row in list(rows.items()):
            if not row.answer and slot not in asked and is_gone(row.video):
                del rows[slot]
            elif slot not in checked:
                rows[slot] = self.check(row)
        self._follow_renamed(asked)
