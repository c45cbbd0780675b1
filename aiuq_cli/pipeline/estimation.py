"""The fit stage of each method, and what it hands to the intervals."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import field
from msgspec.structs import asdict

from aiuq_cli.models.anisotropic import anisotropic
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.models.custom import custom_model
from aiuq_cli.models.formula import expression_of, is_python
from aiuq_cli.models.free import free_model
from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Uncertainty
from aiuq_cli.pipeline import details
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline, Recipe, Reduction, Stage
from aiuq_cli.pipeline.surveys import View
from aiuq_cli.scattering.baselines import published
from aiuq_cli.scattering.baselines.classical import fit_each_ring, structure_function
from aiuq_cli.scattering.estimate.diagnostics import fit_notices
from aiuq_cli.scattering.estimate.fit import Fit, fit_rings
from aiuq_cli.scattering.estimate.intervals import SandwichUncertainty
from aiuq_cli.scattering.estimate.shared_motion import (
    STILL_BEHIND_FILTER,
    drift_is_chance,
    drift_is_refuted,
    vibration_is_chance,
)
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.segments import SEGMENT
from aiuq_cli.scattering.likelihood.terms.averaging import FrameAveraging
from aiuq_cli.scattering.likelihood.terms.noise import ColouredNoise
from aiuq_cli.scattering.modes.grid import SECTORS
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.settings.estimation import Dynamics
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.errors import FitError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice


def make_model(settings: Dynamics, frames: int, scale: Scale, blurred: bool, first_knot: float = 1.0) -> Model:
    """`blurred` says that the exposure is unknown."""
    if settings.model == "distribution":
        raise UsageError("--model distribution is for a fit of one whole video by the default method.")
    if source := settings.msd or settings.isf:
        model = custom_model(
            expression_of(source), bool(settings.isf), settings.start, settings.bounds, scale.length, scale.time
        )
    else:
        model = free_model(frames, first_knot, blurred) if settings.model == "free" else MODELS[settings.model]
    return model if settings.anisotropy == "none" else anisotropic(model, settings.anisotropy)


def _model_key(settings: Dynamics, model: Model, scale: Scale) -> object:
    """None for Python code, which can change without any sign."""
    source = settings.msd or settings.isf
    if is_python(source):
        return None
    shape = (
        None
        if model.roughness is None
        else [*model.msd(np.ones(1), dict.fromkeys(model.names, 1.0)), model.roughness.trace()]
    )
    return settings.record(Dynamics) | {"particles": None}, model.names, shape, scale if source else None


class Outcome(Frozen):
    """What a method found."""

    uncertainty: Uncertainty
    notices: Iterable[Notice]
    details: Record
    parameters: Record = field(default_factory=dict)  # beside the model's


class Fitted(Frozen):
    fit: Fit
    view: View
    decisions: tuple[Decision, ...] = ()  # why less is followed than the survey found


class DefaultFit:
    """The default method's stages, which other commands build on."""

    def __init__(self, pipeline: Pipeline, settings: FitSettings, model: Model) -> None:
        if model.needs_no_background and settings.background != "none":
            raise UsageError(
                f"To the model {model.name}, an arrested particle and a speck of dirt look alike. Give --background"
                " none if the image holds nothing but the sample."
            )
        self.pipeline, self.model = pipeline, model
        self.recipe = Recipe(
            True, settings.background == "static", settings.segment or SEGMENT, SECTORS if model.axes else 1
        )
        self._problems: dict[View, Problem] = {}
        key = _model_key(settings, model, pipeline.scale)
        calibration = pipeline.video.calibration
        key = key and (key, calibration.exposure_share, pipeline.q_range, calibration.optics, pipeline.scale)
        self.stage: Stage[Fitted] = self.rings().then("fit", Fitted, key, self._compute)

    def rings(self, **changes: Any) -> Stage[Reduction]:
        return self.pipeline.rings(self.pipeline.framing(windowed=True), replace(self.recipe, **changes))

    def problem(self, view: View | None = None) -> Problem:
        if (view := view or self.stage.value.view) not in self._problems:
            reduction = self.rings(view=view).value
            calibration = self.pipeline.video.calibration
            self._problems[view] = Problem(
                reduction.rings,
                reduction.survey,
                self.model,
                calibration.exposure_share,
                self.pipeline.scale,
                calibration.optics,
                self.pipeline.video.stack.lossy,
                self.pipeline.threads,
            )
        return self._problems[view]

    def _fitted(self, view: View) -> Fitted:
        problem = self.problem(view)
        self.pipeline.release_large_transforms()
        self.pipeline.progress("fit", 0)
        return Fitted(fit_rings(problem, self.pipeline.q_range), view)

    def _followed(self, unfiltered: bool) -> Fitted:
        """What the survey took for motion of the whole sample may prove to be that of a few persistent particles."""

        def no_drift(best: Maximum, x: Array) -> Decision | None:
            at_rest = partial(self.problem, View(unfiltered, Following.NOTHING))
            return drift_is_chance(best, x) or drift_is_refuted(best, at_rest)

        found = self._fitted(View(unfiltered))
        for lesser, is_chance in ((Following.DRIFT, vibration_is_chance), (Following.NOTHING, no_drift)):
            if decision := is_chance(found.fit.maximum(self.problem(found.view)), found.fit.estimate):
                found = replace(self._fitted(View(unfiltered, lesser)), decisions=(*found.decisions, decision))
        return found

    def _behind_filter(self) -> Fitted | None:
        """None if, once the filter is undone, nothing proves to move as a whole: neither the stage nor one particle."""

        def moves(view: View) -> bool:
            survey = self.problem(view).survey
            return survey.stage.is_followed or bool(survey.lone)

        with suppress(FitError):
            if moves(View(unfiltered=True)) and moves((found := self._followed(unfiltered=True)).view):
                return found
        return None

    def _compute(self) -> Fitted:
        """A filter in time hides the stage's motion, and that motion can make the filter pass for a codec."""
        found = self._followed(unfiltered=False)
        survey, modelled = self.problem(found.view).survey, found.fit.setup.term(FrameAveraging)
        sure = modelled or survey.noise.is_running_mean
        suspected = survey.seems_filtered and not self.pipeline.video.stack.lossy
        behind = self._behind_filter() if (sure or suspected) and survey.frames.times is None else None
        if behind and (sure or not behind.fit.setup.term(ColouredNoise)):
            return behind
        if modelled and survey.stage.is_followed:
            still = self._fitted(View(follows=Following.NOTHING))
            return replace(still, decisions=(*found.decisions, STILL_BEHIND_FILTER))
        return found

    def outcome(self, level: float, fitted: Fitted | None = None, profiled: bool = True) -> Outcome:
        fitted = fitted or self.stage.value
        fit, problem, scale = fitted.fit, self.problem(fitted.view), self.pipeline.scale
        uncertainty, survey = SandwichUncertainty(problem, fit, level, profiled), problem.survey
        velocity = details.velocity(survey, scale, level)
        found = {
            "rings": details.ring_span(problem.rings_in(fit.setup.span).geometry.edges, fit.setup.span, scale)
            | details.ring_table(uncertainty.best, fit.estimate),
            "drift": velocity | {"removed": survey.stage.is_followed},
            "exposure": details.fitted_exposure(uncertainty.best, fit.estimate),
            "terms": details.term_table(uncertainty.best, fit.estimate),
            "decisions": [
                asdict(one)
                for one in (*self.pipeline.decisions(), *survey.decisions, *fitted.decisions, *fit.decisions)
            ],
        }
        if self.model.axes:
            found["isotropy"] = details.isotropy_test(problem, uncertainty)
        drifts = fitted.view.follows > Following.NOTHING and not self.model.flows
        notices = [*self.pipeline.notices(survey, True, drifts, widened=True), *fit_notices(uncertainty.best, fit)]
        return Outcome(uncertainty, notices, found, velocity if self.model.flows else {})


type Method = tuple[Stage[Any], Callable[[], Outcome]]  # the last stage before the intervals, and what follows


def _unused(settings: FitSettings) -> list[Notice]:
    """The baselines have no term for blur, and treat a background in one way only."""
    given = ["--exposure"] * bool(settings.exposure) + ["--background"] * (
        settings.background == "none" and settings.method != "published"
    )
    message = f"--method {settings.method} makes no use of {' or '.join(given)}; the default method does."
    return [Notice("unused_setting", message)] * bool(given)


def _published(pipeline: Pipeline, settings: FitSettings, model: Model) -> Method:
    sectors, view = SECTORS if model.axes else 1, View(follows=Following.NOTHING)
    recipe = Recipe(False, False, settings.segment or published.SEGMENT, sectors, view)
    rings, key = pipeline.rings(pipeline.framing(windowed=False), recipe), _model_key(settings, model, pipeline.scale)

    def compute() -> published.PublishedFit:
        reduction = rings.value
        pipeline.release_transforms()
        pipeline.progress("fit", 0)
        return published.fit_published(
            Problem(reduction.rings, reduction.survey, model, 0.0), pipeline.q_range, pipeline.threads
        )

    stage = rings.then("fit", published.PublishedFit, key and (key, pipeline.q_range, _unused(settings)), compute)

    def outcome() -> Outcome:
        fit, reduction = stage.value, rings.value
        edges = reduction.rings.geometry[slice(*np.searchsorted(reduction.rings.geometry.ring, fit.span))].edges
        found = {"rings": details.ring_span(edges, fit.span, pipeline.scale)}
        return Outcome(
            fit.uncertainty(settings.particles or 1, settings.level),
            [*pipeline.notices(reduction.survey, False), *_unused(settings)],
            found,
        )

    return stage, outcome


def _classical(pipeline: Pipeline, settings: FitSettings, model: Model) -> Method:
    if model.axes or model.roughness is not None:
        raise UsageError(
            f"--method {settings.method} fits each ring alone, which takes neither --model free nor --anisotropy."
        )
    transform, key = pipeline.transform(pipeline.framing(windowed=False)), _model_key(settings, model, pipeline.scale)

    def outcome() -> Outcome:
        spectrum = transform.value
        survey, edges = pipeline.surveys.plain(spectrum, Following.NOTHING), spectrum.grid.edges
        survey.require_motion()
        structure = structure_function(spectrum, survey.uncorrected(), pipeline.threads)
        span = (0, survey.signal.core) if pipeline.q_range == "auto" else survey.signal.named_span(pipeline.q_range)
        fits = fit_each_ring(structure, slice(*span), model, optimised=settings.method == "ddm-opt")
        pipeline.computed |= {"rings", "fit"}
        found = {"rings": details.ring_span(edges[span[0] : span[1] + 1], span, pipeline.scale)}
        return Outcome(fits.average(settings.level), [*pipeline.notices(survey, False), *_unused(settings)], found)

    return transform.then("fit", dict, key and (key, pipeline.q_range, _unused(settings)), dict), outcome


def estimation(pipeline: Pipeline, settings: FitSettings, model: Model) -> Method:
    """The fit stage of the method that the settings name, and a call that gives its outcome."""
    if settings.method == "aiuq":
        default = DefaultFit(pipeline, settings, model)
        return default.stage, lambda: default.outcome(settings.level)
    return (_published if settings.method == "published" else _classical)(pipeline, settings, model)
