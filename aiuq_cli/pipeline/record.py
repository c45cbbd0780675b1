"""What every result holds beside its numbers: its format, its input, its settings and the versions that made it."""

import base64
import platform
import sys
import zlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiuq_cli import __version__
from aiuq_cli.files import absolute
from aiuq_cli.pipeline.identity import digest_of_files

if TYPE_CHECKING:
    from aiuq_cli.numerics.arrays import Array
    from aiuq_cli.pipeline.stages import Pipeline

FORMAT_VERSION = 1
FIT_STAGES = ("load", "transform", "rings", "fit", "intervals")

type Record = dict[str, Any]
type Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done


def packed_thumbnail(thumbnail: Array) -> Record:
    return {"shape": thumbnail.shape, "zlib": base64.b64encode(zlib.compress(thumbnail.tobytes(), 1)).decode()}


def stamped(command: str, body: Record, source: Record | list[Record], settings: Record) -> Record:
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "tifffile") if name in sys.modules}
    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        **body,
        "input": source,
        "settings": settings,
        "versions": {"aiuq": __version__, "python": platform.python_version(), **libraries},
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def video_identity(pipeline: Pipeline) -> Record:
    video = pipeline.video
    return {"path": str(absolute(video.path)) if video.stack.files else None, "xxh128": pipeline.digest}


def file_identity(path: Path | None) -> Record:
    return {"path": path and str(absolute(path)), "xxh128": path and digest_of_files([path])}


def video_notices(pipeline: Pipeline) -> list[Record]:
    return [notice._asdict() for notice in pipeline.video.calibration.notices]


def result_record(
    command: str, body: Record, pipeline: Pipeline, settings: Record, stages: Sequence[str] = FIT_STAGES
) -> Record:
    warnings = [*video_notices(pipeline), *body.get("warnings", ())]
    body = body | {"video": pipeline.video.describe(), "warnings": warnings, "stages": pipeline.finish(stages)}
    return stamped(command, body, video_identity(pipeline), settings)
