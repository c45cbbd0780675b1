from pathlib import Path
from typing import Annotated, Any

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.schema import FitSettings


def fit_one(video: Path, call: Call[Any], expected_digest: str | None = None) -> None:
    from aiuq_cli.analyses.fitting import fit_video
    from aiuq_cli.pipeline.stages import opened

    settings = call.settle(FitSettings)
    with call.progress() as progress, opened(video, settings, progress) as pipeline:
        result = fit_video(pipeline, settings)
    if expected_digest not in (None, pipeline.digest):
        result["warnings"].append(
            {"code": "input_changed", "message": "The video is not the one that the record was made from."}
        )
    call.deliver(result, video, settings)


def fit_jointly(parts: list[tuple[Path, FitSettings]], call: Call[Any]) -> None:
    from aiuq_cli.analyses.joint import fit_videos

    with call.progress() as progress:
        result = fit_videos(parts, progress)
    call.deliver(result, *parts[0])


@with_settings(FitSettings)
def command(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="A video file, a folder of frames, or a quoted glob.")
    ],
    call: Call[FitSettings],
) -> None:
    """Several videos are fitted jointly, as recordings of one sample."""
    if len(videos) == 1:
        fit_one(videos[0], call)
        return
    fit_jointly([(video, call.settings) for video in videos], call)
