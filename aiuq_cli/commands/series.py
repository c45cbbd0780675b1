from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.many import SeriesSettings
from aiuq_cli.support.errors import FitError


@with_settings(SeriesSettings)
def command(
    videos: Annotated[
        list[Path] | None, typer.Argument(metavar="VIDEO...", help="One video to cut into windows, or several.")
    ] = None,
    call: Call[SeriesSettings] = ...,  # type: ignore[assignment]
) -> None:
    """Give one video and --window, several and --times, or a --sheet with a column named time."""
    result = call.run_series(videos or [])
    if result.settings["gel"] != "none" and not result.parameters:
        raise FitError(next(message for code, message in result.notices if code == "no_gel_point"))
