"""`aiuq fit` of several videos."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import variances
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, Outcome, make_model
from aiuq_cli.pipeline.properties import require_calibration
from aiuq_cli.pipeline.provenance import video_identity, video_notices
from aiuq_cli.pipeline.record import FIT_STAGES, Progress, stamped
from aiuq_cli.pipeline.stages import opened
from aiuq_cli.results.joint import JointResult
from aiuq_cli.results.part import plain
from aiuq_cli.scattering.estimate.diagnostics import SURPRISE
from aiuq_cli.scattering.estimate.joint import Member, fit_members
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.notices import Notice


def run(parts: Sequence[tuple[Path | Array, FitSettings]], settings: FitSettings, progress: Progress) -> JointResult:
    """Each video comes with its own settings. The shared parameters are in the pixels and frames of the fastest."""
    if settings.method != "aiuq" or any(one.model != settings.model for _, one in parts):
        raise UsageError("A joint fit takes one model, and the default method.")
    with ExitStack() as resources:
        pipelines = [resources.enter_context(opened(source, own, progress)) for source, own in parts]
        if len({(pipeline.scale.length_unit, pipeline.scale.time_unit) for pipeline in pipelines}) > 1:
            raise UsageError("Some of these videos have a calibration and some do not. Give each its own.")
        if len({pipeline.load.key for pipeline in pipelines}) < len(pipelines):
            raise UsageError("One video is named twice, which would count its evidence twice.")
        scale = min((pipeline.scale for pipeline in pipelines), key=lambda scale: scale.time)
        require_calibration(settings, scale)
        frames = round(max(pipeline.video.span() * pipeline.scale.time for pipeline in pipelines) / scale.time)
        blurred = any(pipeline.video.calibration.exposure_share is None for pipeline in pipelines)
        model = make_model(settings, frames, scale, blurred)
        to_rows, to_offsets = scale.conversion(model)
        members, videos, warnings = [], [], []
        for pipeline, (_, own) in zip(pipelines, parts, strict=True):
            own_frames = pipeline.video.span()
            own_model = make_model(own, frames, pipeline.scale, blurred, scale.time / pipeline.scale.time)
            default = DefaultFit(pipeline, own, own_model)
            rows, offsets = pipeline.scale.conversion(own_model)
            members.append(
                Member(
                    default.problem(),
                    default.stage.value.fit,
                    np.linalg.solve(rows, to_rows),
                    np.linalg.solve(rows, to_offsets - offsets),
                )
            )
            alone = describe(own_model, default.outcome(own.level), own, pipeline.scale, own_frames)
            pipeline.release_transforms()
            name = pipeline.video.path.name
            warnings += [
                Notice(warning["code"], f"{name}: {warning['message']}")
                for warning in (*video_notices(pipeline), *alone["warnings"])
                if warning["code"] not in ("unidentified", "too_slow", "too_fast", "not_newtonian", "not_thermal")
            ]
            videos.append(
                {
                    "input": video_identity(pipeline),
                    "video": pipeline.video.describe(),
                    "settings": own.record(*RECORDED),
                }
            )
            videos[-1] |= {
                "parameters": alone["parameters"],
                "msd": alone["msd"],
                "stages": pipeline.finish(FIT_STAGES),
            }
    joint = fit_members(members, settings.level)
    if joint.score > SURPRISE:
        warnings.append(
            Notice(
                "videos_differ",
                "The videos differ by more than chance, so the intervals are widened; check that they show one"
                " sample in one state.",
            )
        )
    spread = np.sqrt(variances(to_rows, joint.spread))
    between = {
        p.name: {"standard_deviation": value * p.kind.factor, "relative": p.kind.logarithmic}
        for p, value in zip(model.parameters, spread, strict=True)
        if model.roughness is None
    }
    body = describe(model, Outcome(joint.uncertainty, warnings, {"spread": between}), settings, scale, frames)
    head = {"model": model.name, "method": "aiuq", "level": settings.level}
    inputs = [video["input"] for video in videos]
    return JointResult.of(stamped("joint", head | body | plain({"videos": videos}), inputs, settings.record(*RECORDED)))
