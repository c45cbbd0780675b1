from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.schema import FitSettings


def fit_one(video: Path, call: Call[Any], expected_digest: str | None = None) -> None:
    """For commands/run.py, until it calls `command`."""
    replace(call, schema=FitSettings, digests=[expected_digest] if expected_digest else ()).run("fit", video)


def fit_jointly(parts: list[tuple[Path, FitSettings]], call: Call[Any]) -> None:
    """For commands/run.py, until it calls `command`."""
    replace(call, schema=FitSettings).run_jointly([path for path, _ in parts])


@with_settings(FitSettings)
def command(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="A video file, a folder of frames, or a quoted glob.")
    ],
    call: Call[FitSettings],
) -> None:
    """Several videos are fitted jointly, as recordings of one sample."""
    if len(videos) == 1:
        call.run("fit", videos[0])
    else:
        call.run_jointly(videos)
