"""`aiuq compare`."""

import contextlib

import numpy as np

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, Fitted
from aiuq_cli.pipeline.provenance import result_record
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results.compare import CompareResult
from aiuq_cli.results.part import plain
from aiuq_cli.scattering.estimate.comparison import evidence
from aiuq_cli.scattering.estimate.fit import Fit, effective_particles, fit_like
from aiuq_cli.scattering.likelihood.segments import SEGMENT
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.settings.estimation import Candidates, Method
from aiuq_cli.settings.schema import CompareSettings, FitSettings
from aiuq_cli.settings.video import Scales, Selection
from aiuq_cli.support.errors import FitError

TRAINING = 0.75  # the share of the video from which the rest is predicted


def _common_fits(stages: dict[str, DefaultFit]) -> tuple[dict[str, Fit], Following]:
    """The model that accounts for the widest span of rings sets that span, the noise and the drift for all."""
    own, failure = {}, None
    for name, stage in stages.items():
        try:
            own[name] = stage.stage.value
        except FitError as error:
            failure = error
    if not own:
        raise failure or FitError("There is no model to compare.")
    leader = min(own.values(), key=lambda one: (-one.fit.setup.span[1], one.fit.noise_levels, one.follows))
    fits = {name: fit_like(stages[name].problem(leader.follows), one.fit, leader.fit) for name, one in own.items()}
    return {name: fit for name, fit in fits.items() if fit}, leader.follows


@on_video
def run(pipeline: Pipeline, settings: CompareSettings) -> CompareResult:
    shared = settings.record(Method, Scales, Selection)
    choices = {name: FitSettings(**shared, model=name) for name in settings.models}
    stages = {name: DefaultFit(pipeline, choice, MODELS[name]) for name, choice in choices.items()}
    fits, follows = _common_fits(stages)
    first = stages[next(iter(fits))]
    early, late = (
        first.rings(follows=follows, part=part, segment=SEGMENT).value.rings for part in ((0, TRAINING), (TRAINING, 1))
    )
    found = {name: evidence(stages[name].problem(follows), fit, early, late) for name, fit in fits.items()}
    likeliest = max(fits, key=lambda name: fits[name].sandwich.point.value)
    discount = fits[likeliest].sandwich.discount
    particles = effective_particles(stages[likeliest].problem(follows), fits[likeliest])
    frames, rows = len(first.problem(follows).rings.frames), list[Record]()
    for name, one in found.items():
        pipeline.progress("intervals", len(rows) / len(found))
        described: Record = {"parameters": {}, "warnings": []}
        with contextlib.suppress(FitError):
            outcome = stages[name].outcome(settings.level, Fitted(fits[name], follows))
            described = describe(MODELS[name], outcome, choices[name], pipeline.scale, frames)
        rows.append(
            {
                "model": name,
                "aic": (one.deviance + 2 * one.complexity) / discount,
                "bic": (one.deviance + np.log(frames * particles) * one.complexity) / discount,
                "effective_parameters": one.complexity / discount,
                "prediction_error": one.prediction_error,
                **{key: described[key] for key in ("parameters", "msd", "warnings") if key in described},
            }
        )
    rows.sort(key=lambda row: row["bic"])
    for criterion in ("aic", "bic"):
        least = min(row[criterion] for row in rows)
        for row in rows:
            row[criterion] -= least
    best, failed = rows[0], [name for name in settings.models if name not in fits]
    body = {"best": best["model"], "model": best["model"], "level": settings.level, "models": rows, "failed": failed}
    body |= {key: best[key] for key in ("parameters", "msd", "warnings") if key in best}
    pipeline.computed.add("intervals")
    return CompareResult.of(result_record("compare", plain(body), pipeline, settings.record(Candidates) | shared))
