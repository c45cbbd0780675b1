import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.report.text import printable, table
from aiuq_cli.settings.many import BatchOptions, BatchSettings
from aiuq_cli.support.errors import BatchError, UsageError

DEFAULT_OUT = "batch.aiuq"
SHOWN_FAILURES = 20


def _log(path: Path | None, message: str) -> None:
    """One short append for each line, so that overlapping runs do not garble it."""
    if path:
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now().astimezone().isoformat(timespec='seconds')} {printable(message)}\n")


def run(paths: Sequence[Path], call: Call[Any]) -> None:
    from aiuq_cli.batch.plan import plan_jobs
    from aiuq_cli.batch.run import run_batch, split_finished
    from aiuq_cli.batch.work import FAILED, OK, rows_with

    settings = call.settle(BatchSettings)
    if not paths and not settings.sheet:
        raise UsageError("Name the videos or their folders, or give --sheet.")
    out = settings.out or Path(DEFAULT_OUT).absolute()
    jobs = plan_jobs(paths, call.config, call.options, settings, out)
    if settings.dry_run:
        rows, left = split_finished(jobs, out)
        rows += [row for job in left for row in rows_with(job, "to do", "")]
        work = sorted((row["video"], row["model"], row["status"].replace(OK, "done"), row["message"]) for row in rows)
        call.show(
            {"work": [dict(zip(("video", "model", "status", "message"), row, strict=True)) for row in work]},
            table(work),
        )
        return
    _log(settings.log_file, f"Started on {len(jobs)} videos.")
    with call.progress() as progress:

        def tell(row: dict[str, Any], share: float) -> None:
            progress(printable(row["video"]), share)
            _log(
                settings.log_file,
                " ".join([row["status"], row["video"], row["model"], *row.get("warnings", ()), row["message"]]),
            )

        result = run_batch(jobs, settings, out, tell)
    if settings.report:
        from aiuq_cli.report.page import write_report

        write_report(result)
    closing = "{ok} ok ({unchanged} unchanged), {failed} failed, {waiting} still being written.".format(
        **result["counts"]
    )
    _log(settings.log_file, closing)
    call.show(result, [closing, f"Saved in {printable(out / 'summary.csv')}"])
    if failures := [row for row in result["rows"] if row["status"] == FAILED]:
        for row in failures[:SHOWN_FAILURES]:
            print(printable("{video} {model}: {message}".format(**row)), file=sys.stderr)
        raise BatchError(f"{len(failures)} of the fits failed. See {out / 'summary.csv'}.")


@with_settings(BatchOptions)
def command(
    call: Call[BatchOptions],
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Files, folders and quoted globs.")
    ] = None,
) -> None:
    """Folders are searched recursively, and an aiuq.yaml in one sets up the videos below it. --model takes a
    list, such as bm,fbm. A rerun does only what is new, changed or failed."""
    run(paths or [], call)
