"""`aiuq fit`: the fit and interval stages of each method, on top of the shared stages."""

import shlex
from collections.abc import Callable
from typing import Any

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.models.model import Model
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, estimation, make_model
from aiuq_cli.pipeline.properties import require_calibration
from aiuq_cli.pipeline.provenance import packed_thumbnail, result_record
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline, Stage
from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.result import THUMBNAIL
from aiuq_cli.settings.estimation import Material
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.settings.space import Tiles
from aiuq_cli.support.files import json_bytes

VERSION = 1  # of what `describe` gives, which is cached


def model_of(pipeline: Pipeline, settings: FitSettings) -> Model:
    video = pipeline.video
    return make_model(settings, video.span(), pipeline.scale, video.calibration.exposure_share is None)


def _method(pipeline: Pipeline, settings: FitSettings) -> tuple[Stage[Any], Callable[[], Record]]:
    """The last stage before the intervals, and a call that gives the estimates."""
    if (settings.model, settings.method) == ("distribution", "aiuq"):
        from aiuq_cli.pipeline.distribution import distribution_method

        return distribution_method(pipeline, settings)
    model, scale = model_of(pipeline, settings), pipeline.scale
    stage, outcome = estimation(pipeline, settings, model)

    def estimates() -> Record:
        found = outcome()
        pipeline.progress("intervals", 0)
        return describe(model, found, settings, scale, pipeline.video.span(pipeline.load.value.rows))

    return stage, estimates


def _with_advice(warning: Record, pipeline: Pipeline, settings: FitSettings) -> Record:
    """The command that shows where a sample differs names the video, so it is added after the cache."""
    if warning["code"] != "heterogeneous" or isinstance(settings, Tiles):
        return warning
    video = pipeline.video
    how = f"the same options: {shlex.join(['aiuq', 'map', str(video.path)])}" if video.stack.files else "aiuq.map"
    return warning | {"message": f"{warning['message']} See where with {how}"}


def _regions(pipeline: Pipeline, settings: FitSettings) -> Record:
    if not settings.regions:
        return {"warnings": []}
    from aiuq_cli.pipeline.regions import fit_regions

    return fit_regions(DefaultFit(pipeline, settings, model_of(pipeline, settings)), settings)


def fit_video(pipeline: Pipeline, settings: FitSettings) -> FitResult:
    scale = pipeline.scale
    require_calibration(settings, scale)
    regions = _regions(pipeline, settings)
    stage, estimates = _method(pipeline, settings)

    def compute() -> Record:
        return estimates() | {"thumbnail": packed_thumbnail(pipeline.load.value.thumbnail)}

    key = scale, settings.level, settings.particles, settings.record(Material), pipeline.video.calibration.spacing_key
    found = stage.then("intervals", dict, (VERSION, key), compute).value
    thumbnail = json_bytes(found.pop("thumbnail"))
    warnings = [_with_advice(one, pipeline, settings) for one in found["warnings"]]
    found |= regions | {"warnings": warnings + regions["warnings"]}
    head = {"model": settings.model, "method": settings.method, "level": settings.level}
    result = FitResult.of(result_record("fit", head | found, pipeline, settings.record(*RECORDED)))
    return result.attaching({THUMBNAIL: thumbnail})


run = on_video(fit_video)
