"""What a result of a video says of its input and of the stages that made it."""

import base64
import zlib
from collections.abc import Sequence

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.record import FIT_STAGES, Record, stamped
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.support.files import absolute


def packed_thumbnail(thumbnail: Array) -> Record:
    return {"shape": thumbnail.shape, "zlib": base64.b64encode(zlib.compress(thumbnail.tobytes(), 1)).decode()}


def video_identity(pipeline: Pipeline) -> Record:
    video = pipeline.video
    return {"path": str(absolute(video.path)) if video.stack.files else None, "xxh128": pipeline.digest}


def video_notices(pipeline: Pipeline) -> list[Record]:
    return [notice._asdict() for notice in pipeline.video.calibration.notices]


def result_record(
    command: str, body: Record, pipeline: Pipeline, settings: Record, stages: Sequence[str] = FIT_STAGES
) -> Record:
    warnings = [*video_notices(pipeline), *body.get("warnings", ())]
    body = body | {"video": pipeline.video.describe(), "warnings": warnings, "stages": pipeline.finish(stages)}
    return stamped(command, body, video_identity(pipeline), settings)
