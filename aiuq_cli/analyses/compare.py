"""`aiuq compare`."""

import contextlib

import numpy as np

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, Fitted
from aiuq_cli.pipeline.provenance import result_record
from aiuq_cli.pipeline.ranking import common_fits
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.pipeline.surveys import View
from aiuq_cli.results.compare import CompareResult
from aiuq_cli.results.part import plain
from aiuq_cli.scattering.estimate.comparison import evidence
from aiuq_cli.scattering.likelihood.rings import Rings
from aiuq_cli.scattering.likelihood.segments import SEGMENT
from aiuq_cli.settings.estimation import Candidates, Method
from aiuq_cli.settings.schema import CompareSettings, FitSettings
from aiuq_cli.settings.video import Scales, Selection
from aiuq_cli.support.errors import FitError

RULED_OUT = 6.0  # the gap in BIC past which a model's intervals are not worth profiling
TRAINING = 0.75  # the share of the video from which the rest is predicted


def _candidates(settings: CompareSettings) -> list[str]:
    """With all, a model is left out if the settings rule it out, or if it is another's likelihood under a new name."""
    if "all" not in settings.models:
        return list(dict.fromkeys(settings.models))
    static = settings.background == "static"
    return [name for name, model in MODELS.items() if not (model.flows or (model.needs_no_background and static))]


def _held_out(stage: DefaultFit, view: View) -> list[Rings]:
    """The early and the late rings, split by the steps that can be used: a frozen end has none."""
    usable = stage.problem(view).survey.frames.usable
    split = int(np.searchsorted(usable.cumsum(), TRAINING * usable.sum(), "right")) / len(usable)
    return [stage.rings(view=view, part=part, segment=SEGMENT).value.rings for part in ((0, split), (split, 1))]


@on_video
def run(pipeline: Pipeline, settings: CompareSettings) -> CompareResult:
    shared = settings.record(Method, Scales, Selection)
    choices = {name: FitSettings(**shared, model=name) for name in _candidates(settings)}
    stages = {name: DefaultFit(pipeline, choice, MODELS[name]) for name, choice in choices.items()}
    common = common_fits(stages)
    fits, view, discount, first = common.fits, common.view, common.discount, stages[next(iter(common.fits))]
    early, late = _held_out(first, view)
    found = {name: evidence(stages[name].problem(view), fit, early, late) for name, fit in fits.items()}
    frames, rows = len(first.problem(view).rings.frames), list[Record]()
    bics = {name: (one.deviance + common.penalty * one.complexity) / discount for name, one in found.items()}
    for name, one in found.items():
        pipeline.progress("intervals", len(rows) / len(found))
        described: Record = {"parameters": {}, "warnings": []}
        with contextlib.suppress(FitError):
            outcome = stages[name].outcome(
                settings.level, Fitted(fits[name], view), bics[name] < min(bics.values()) + RULED_OUT
            )
            described = describe(MODELS[name], outcome, choices[name], pipeline.scale, frames)
        rows.append(
            {
                "model": name,
                "aic": (one.deviance + 2 * one.complexity) / discount,
                "bic": bics[name],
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
    best, failed = rows[0], [name for name in stages if name not in fits]
    body = {"best": best["model"], "model": best["model"], "level": settings.level, "models": rows, "failed": failed}
    body |= {key: best[key] for key in ("parameters", "msd", "warnings") if key in best}
    pipeline.computed.add("intervals")
    return CompareResult.of(result_record("compare", plain(body), pipeline, settings.record(Candidates) | shared))
