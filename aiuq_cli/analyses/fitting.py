"""`aiuq fit`: the fit and interval stages of each method, on top of the shared stages."""

from aiuq_cli.analyses.material import material, require_calibration
from aiuq_cli.analyses.summary import Summary, plain
from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.pipeline.estimation import Outcome, estimation, make_model
from aiuq_cli.pipeline.provenance import packed_thumbnail, result_record
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.settings.estimation import Material
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.support.errors import FitError


def describe(model: Model, outcome: Outcome, settings: FitSettings, scale: Scale, frames: int) -> Record:
    """The part of a result that the interval stage computes."""
    summary = Summary(model, outcome.uncertainty, scale, frames)
    curves = summary.curves()
    if all(bound is None for bound in curves["msd"]["lower"][:1] + curves["msd"]["upper"][:1]):
        raise FitError(
            "The data do not bound the size of the motion either way. Record for longer, or fit a simpler model."
        )
    properties, more_curves, notices = material(summary, settings, settings.level)
    warnings = [notice._asdict() for notice in (*outcome.notices, *summary.notices(), *notices)]
    parameters = summary.parameters | outcome.parameters | properties
    return plain({"parameters": parameters, **curves, **more_curves, "warnings": warnings, **outcome.details})


def fit_video(pipeline: Pipeline, settings: FitSettings) -> Record:
    scale, frames = pipeline.scale, len(pipeline.video.frames)
    require_calibration(settings, scale)
    model = make_model(settings, frames, scale, pipeline.video.calibration.exposure_share is None)
    method = estimation(pipeline, settings, model)

    def compute() -> Record:
        outcome = method[1]()
        pipeline.progress("intervals", 0)
        found = describe(model, outcome, settings, scale, len(pipeline.load.value.rows))
        return found | {"thumbnail": packed_thumbnail(pipeline.load.value.thumbnail)}

    key = scale, settings.level, settings.particles, settings.record(Material), pipeline.video.calibration.gaps.tolist()
    found = method[0].then("intervals", dict, key, compute).value
    head = {"model": model.name, "method": settings.method, "level": settings.level}
    return result_record("fit", head | found, pipeline, settings.record(*RECORDED))
