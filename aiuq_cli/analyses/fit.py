"""`aiuq fit`: the fit and interval stages of each method, on top of the shared stages."""

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import estimation, make_model
from aiuq_cli.pipeline.properties import require_calibration
from aiuq_cli.pipeline.provenance import packed_thumbnail, result_record
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.result import THUMBNAIL
from aiuq_cli.settings.estimation import Material
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.support.files import json_bytes

VERSION = 1  # of what `describe` gives, which is cached


def fit_video(pipeline: Pipeline, settings: FitSettings) -> FitResult:
    scale, frames = pipeline.scale, pipeline.video.span()
    require_calibration(settings, scale)
    model = make_model(settings, frames, scale, pipeline.video.calibration.exposure_share is None)
    method = estimation(pipeline, settings, model)

    def compute() -> Record:
        outcome = method[1]()
        pipeline.progress("intervals", 0)
        found = describe(model, outcome, settings, scale, pipeline.video.span(pipeline.load.value.rows))
        return found | {"thumbnail": packed_thumbnail(pipeline.load.value.thumbnail)}

    key = scale, settings.level, settings.particles, settings.record(Material), pipeline.video.calibration.spacing_key
    found = method[0].then("intervals", dict, (VERSION, key), compute).value
    thumbnail = json_bytes(found.pop("thumbnail"))
    head = {"model": model.name, "method": settings.method, "level": settings.level}
    result = FitResult.of(result_record("fit", head | found, pipeline, settings.record(*RECORDED)))
    return result.attaching({THUMBNAIL: thumbnail})


run = on_video(fit_video)
