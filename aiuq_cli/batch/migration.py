"""A batch's folder of format 1, whose ledger had one sealed file for each row, carries on in the present format."""

import json
from contextlib import suppress
from copy import replace
from datetime import datetime
from pathlib import Path, PurePath

from aiuq_cli.batch.answers import answer_of, parts_of
from aiuq_cli.batch.ledger import ROWS, Ledger, Request, Row, Sighting, Status, following, read_ledger
from aiuq_cli.pipeline.identity import digest_of, digest_of_bytes, digest_of_files, named_files
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.store import LEDGER, SUMMARY, read_stored


def _files(result: Record) -> dict[str, str]:
    """Format 1 has no digest of a mask. One that has not been touched since the fit still has the content it had."""
    found, fitted = {}, datetime.fromisoformat(result["created"]).timestamp()
    for name, path in named_files(result["settings"]).items():
        with suppress(OSError):
            if path.is_absolute() and path.stat().st_ctime < fitted:
                found[name] = digest_of_files([path])
    return found


def _row(out: Path, path: Path) -> Row | None:
    """Where its settings came from is unknown, so they rank lowest, and a folder's config can contradict them."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        old = json.loads(path.read_bytes())
        if old.pop("seal") == digest_of(old) and (result := read_stored(out / old["result"])):
            video, digest = Path(old["path"]), result["input"]["xxh128"]
            answer = replace(answer_of(result, out, out / old["result"], digest), files=_files(result))
            parts = [] if video.is_dir() else parts_of(video, (video, *map(Path, old["parts"])))
            request = Request(config=result["settings"], options={"model": result["settings"]["model"]})
            place, seen = PurePath(old["result"]).parent.parent.as_posix(), Sighting(parts, None, digest)
            row = Row(old["path"], old["model"], old["video"], place, request, old["columns"], 0, answer.created)
            row = replace(row, status=Status.OK, answer=answer, seen=seen)
            return replace(row, told=row.news)
    return None


def open_ledger(out: Path) -> Ledger:
    """The files of format 1 are read until the first run has saved a ledger of its own."""
    if (out / LEDGER / ROWS).exists():
        return read_ledger(out)
    ledger, rows = Ledger(out), [row for path in (out / LEDGER).glob("*.json") if (row := _row(out, path))]
    with suppress(OSError, ValueError, LookupError, TypeError):
        table, summary = out / "summary.csv", json.loads((out / SUMMARY).read_bytes())
        ledger.counts, rows = summary["counts"], list(following(rows, summary["folder"], out))
        if table.stat().st_mtime <= (out / SUMMARY).stat().st_mtime:  # it was written first, so it was not edited
            ledger.written = [digest_of_bytes(table.read_bytes())]
    for row in rows:
        ledger.add(row)
    return ledger
