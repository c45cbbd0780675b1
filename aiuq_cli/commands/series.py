from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.config import Entry
from aiuq_cli.settings.many import SeriesSettings
from aiuq_cli.support.errors import FitError, UsageError


@with_settings(SeriesSettings)
def command(
    videos: Annotated[
        list[Path] | None, typer.Argument(metavar="VIDEO...", help="One video to cut into windows, or several.")
    ] = None,
    call: Call[SeriesSettings] = ...,  # type: ignore[assignment]
) -> None:
    """Give one video and --window, several and --times, or a --sheet with a column named time."""
    from aiuq_cli.analyses.series import Point, run_series, series_csv, windows
    from aiuq_cli.batch.sheet import read_sheet

    settings, videos, unit = call.settings, videos or [], "s"
    if settings.sheet and not (settings.window or settings.times):
        points = []
        for row in read_sheet(settings.sheet, videos):
            if "time" not in row.entries:
                raise UsageError(
                    f"{settings.sheet} gives no time for {row.video.name}. Add a column such as 'time (min)'."
                )
            time = Entry([row.entries["time"].value], row.entries["time"].place)
            own = replace(call, config=call.config | row.entries | {"times": time}).settings
            points.append(Point((own.times or [0])[0], row.video, own))
    elif settings.window and len(videos) == 1 and not settings.times:
        points, unit = windows(videos[0], settings)
    elif settings.times and len(settings.times) == len(videos) > 1 and not settings.window:
        own_settings = [
            replace(call, config=call.config | entries).settings for entries in call.members or [{}] * len(videos)
        ]
        points = [Point(*point) for point in zip(settings.times, videos, own_settings, strict=True)]
    else:
        raise UsageError("Give one video and --window, or several videos and as many --times, or a --sheet.")
    if not points:
        raise UsageError(f"{settings.sheet} lists no videos.")
    with call.progress() as progress:
        result = run_series(points, unit, settings, progress)
    call.deliver(result, settings.sheet or videos[0], settings, {"series.csv": series_csv(result)})
    if settings.gel != "none" and not result["gel"]:
        raise FitError(f"No gel point was found. {result['warnings'][-1]['message']}")
