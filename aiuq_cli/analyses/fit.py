"""`aiuq fit`: the fit and interval stages of each method, on top of the shared stages."""

from collections.abc import Callable
from typing import Any

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import estimation, make_model
from aiuq_cli.pipeline.properties import require_calibration
from aiuq_cli.pipeline.provenance import packed_thumbnail, result_record
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline, Stage
from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.result import THUMBNAIL
from aiuq_cli.settings.estimation import Material
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.support.files import json_bytes

VERSION = 1  # of what `describe` gives, which is cached


def _method(pipeline: Pipeline, settings: FitSettings) -> tuple[Stage[Any], Callable[[], Record]]:
    """The last stage before the intervals, and a call that gives the estimates."""
    scale, blurred = pipeline.scale, pipeline.video.calibration.exposure_share is None
    if (settings.model, settings.method) == ("distribution", "aiuq"):
        from aiuq_cli.pipeline.distribution import distribution_method

        return distribution_method(pipeline, settings)
    model = make_model(settings, pipeline.video.span(), scale, blurred)
    stage, outcome = estimation(pipeline, settings, model)

    def estimates() -> Record:
        found = outcome()
        pipeline.progress("intervals", 0)
        return describe(model, found, settings, scale, pipeline.video.span(pipeline.load.value.rows))

    return stage, estimates


def fit_video(pipeline: Pipeline, settings: FitSettings) -> FitResult:
    scale = pipeline.scale
    require_calibration(settings, scale)
    stage, estimates = _method(pipeline, settings)

    def compute() -> Record:
        return estimates() | {"thumbnail": packed_thumbnail(pipeline.load.value.thumbnail)}

    key = scale, settings.level, settings.particles, settings.record(Material), pipeline.video.calibration.spacing_key
    found = stage.then("intervals", dict, (VERSION, key), compute).value
    thumbnail = json_bytes(found.pop("thumbnail"))
    head = {"model": settings.model, "method": settings.method, "level": settings.level}
    result = FitResult.of(result_record("fit", head | found, pipeline, settings.record(*RECORDED)))
    return result.attaching({THUMBNAIL: thumbnail})


run = on_video(fit_video)
