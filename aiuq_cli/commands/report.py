from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.report.text import printable
from aiuq_cli.settings.schema import ReportSettings


@with_settings(ReportSettings, config=False)
def command(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result.json, its folder, or a batch's folder.")],
    call: Call[ReportSettings],
) -> None:
    """The page works offline, and is drawn from the stored result: the video is not needed."""
    from aiuq_cli.batch.publishing import refresh
    from aiuq_cli.pipeline.store import load_result
    from aiuq_cli.report.page import write_report

    refresh(result if result.is_dir() else result.parent)
    page = write_report(load_result(result), call.settings, call.settings.out)
    call.show({"report": str(page)}, [f"Wrote {printable(page)}"])
