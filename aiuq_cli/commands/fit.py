from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.schema import FitSettings


@with_settings(FitSettings)
def command(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="A video file, a folder of frames, or a quoted glob.")
    ],
    call: Call[FitSettings],
) -> None:
    """The default model, bm, is Brownian motion. fbm is fractional Brownian motion, ou is motion in a trap, free is a
    mean squared displacement (MSD) of any shape, and distribution is for mixed sizes. Several videos are fitted
    jointly, as recordings of one sample."""
    if len(videos) == 1:
        call.run("fit", videos[0])
    else:
        call.run_jointly(videos)
