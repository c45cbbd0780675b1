"""Tiles and regions: one pass through the video feeds them and the whole frame, and then each is fitted."""

from collections.abc import Sequence
from contextlib import suppress
from copy import replace

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.uncertainty import Bounds, GaussianUncertainty, jacobian, variances
from aiuq_cli.pipeline import details
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, Outcome
from aiuq_cli.pipeline.load import block_size
from aiuq_cli.pipeline.stages import reduced
from aiuq_cli.results.part import Record
from aiuq_cli.scattering.estimate.diagnostics import fit_notices
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.estimate.intervals import SandwichUncertainty
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.modes.spectrum import Spectrum, transform_video
from aiuq_cli.scattering.recording.places import Places
from aiuq_cli.scattering.recording.stage import Following, StagePath
from aiuq_cli.scattering.recording.survey import Survey, survey
from aiuq_cli.scattering.space.patch_fits import PatchFit, PatchFitter
from aiuq_cli.scattering.space.patch_modes import PatchTransforms
from aiuq_cli.scattering.space.patches import MIN_SIDE, Patch, signal_below
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice

GLANCE_FRAMES = 11
OWN_VELOCITY = (2.0, 4.0)  # standard errors from the frame's at which a patch follows its own: in a flow, and otherwise
LINEAR = 0.1  # the largest move of a patch's parameters, with the shared ones, that is made without a new climb
ROUNDS = 3
MAX_MIXING = 0.2  # a window's variance of q over the signal's middle q²; the fit errs by about 5 % at 0.13
MAX_HALF_WIDTH = 1.0  # of log MSD at its best lag; a patch that is less well known has no signal to speak of
OPEN = 4.0  # the half-width of a logarithm past which its bounds are left open
LAGS = 2.0 ** np.arange(6)  # among which the MSD is compared where it is best known


class PatchUncertainty(GaussianUncertainty, kw_only=True):
    """Standard errors, with the bounds left open where they say nothing."""

    model: Model

    def parameters(self, rows: Array, wanted: slice) -> Bounds:
        (estimate, lower, upper), (least, most) = super().parameters(rows, wanted), self.model.bounds[:, wanted]
        logarithmic = np.array([parameter.kind.logarithmic for parameter in self.model.parameters[wanted]], bool)
        lost = logarithmic & (upper - lower > 2 * OPEN)
        lower = np.where(lost | (~logarithmic & (lower <= least)), -np.inf, lower)
        upper = np.where(lost | (~logarithmic & (upper >= most)), np.inf, upper)
        return Bounds(np.where(lost, np.nan, estimate), lower, upper)


class Measurement(Frozen):
    """What a patch gives."""

    model: Model
    fit: PatchFit
    shared_covariance: Array  # of the parameters that all patches share
    record: Record  # the JSON data of a `Measured`, with the velocity among its parameters

    def log_msd(self, lags: Array) -> tuple[Array, Array]:
        """In pixels, with the standard error that is the patch's own."""

        def function(theta: Array) -> Array:
            return np.log(self.model.msd(lags, self.model.values(theta)))

        return function(self.fit.theta), np.sqrt(variances(jacobian(function, self.fit.theta), self.fit.covariance))


type _Fitted = tuple[PatchFit, dict[str, Record], list[Notice]]  # with the patch's velocity and warnings


def _path(own: StagePath, whole: Survey, spread: tuple[float, float]) -> StagePath:
    """The frame's path, or the patch's own velocity if that differs. A few particles have a net velocity by chance."""
    stage, extra = whole.stage, own.velocity - whole.stage.velocity
    differs = np.hypot(*(extra / own.velocity_error)) > OWN_VELOCITY[whole.places.flow is None]
    if differs and not stage.unsteady:
        return own
    steps = stage.steps + extra * differs
    return replace(stage, velocity=own.velocity, velocity_error=own.velocity_error, steps=steps, spread=spread)


class Patches:
    """Make it before anything asks for the whole frame's transform, so that the video is read once."""

    def __init__(self, whole: DefaultFit, settings: FitSettings) -> None:
        self._whole, self._settings, self._pipeline = whole, settings, whole.pipeline
        self._framing = self._pipeline.framing(windowed=True)
        preview = self._pipeline.clean_preview(keep=True)
        few = dict(list(preview.items())[:: max(1, len(preview) // (GLANCE_FRAMES - 1))])
        self._used = self._pipeline.load.value.cleaning.used
        self.glance = transform_video(
            [(0, few.values)], range(len(few)), few, self._framing, self._used, self._pipeline.threads
        )
        self._few = list(few.values())
        self._middle_q = signal_below(self.glance, 0.5)
        first, total, squares = next(iter(preview.values())), *np.zeros((2, *self._pipeline.video.shape), np.float32)
        for frame in preview.values():
            change = np.subtract(frame, first, dtype=np.float32)
            change -= change.mean()
            total += change
            squares += change**2
        self._variance = (squares - total**2 / len(preview)) / (len(preview) - 1)

    def _problem(self, patch: Patch, spectrum: Spectrum) -> Problem:
        if np.mean(spectrum.spread) > MAX_MIXING * self._middle_q**2:
            raise FitError("It is too small or too narrow for particles whose images are this large.")
        whole = self._whole.problem()
        spectrum = whole.survey.undone.undone(spectrum) if whole.survey.undone else spectrum
        frames, light, places = whole.survey.frames, whole.survey.light, whole.survey.places
        own = survey(spectrum, np.flatnonzero(~frames.usable), Following.DRIFT, frames.times, known=whole.survey)
        stage = own.stage if own.lone else _path(own.stage, whole.survey, spectrum.spread)
        if places.flow:  # which would explain any shear that the whole frame shows
            aspect, (height, width) = self._framing.aspect, patch.used.shape
            box = patch.left, patch.top * aspect, (width, height * aspect)
            local = Places(flow=places.flow.seen_through(spectrum.window, *box))
        else:
            local = Places(shear_score=places.shear_score)
        found = replace(own, light=light, stage=stage, places=local)
        found.require_motion()
        return replace(whole, rings=reduced(spectrum, found, self._whole.recipe, 1), survey=found, threads=1)

    def _fitted(self, fitter: PatchFitter, patch: Patch, spectrum: Spectrum) -> _Fitted | str:
        try:
            best = fitter.maximum(problem := self._problem(patch, spectrum))
        except FitError as error:
            return str(error)
        own = fit_notices(best, Fit(best.setup, best.sandwich, best.x, ())) if fitter.thorough else ()
        velocity = details.velocity(problem.survey, problem.scale, self._settings.level)
        return fitter.summed_up(best), velocity, [notice for notice in own if notice.code != "vibration"]

    def _fitted_together(
        self, fitter: PatchFitter, patches: Sequence[tuple[Patch, Spectrum]], copies: float, rounds: int = ROUNDS
    ) -> tuple[list[_Fitted | str], Array, Array]:
        """The fits, the step of the shared parameters that they have yet to follow, and the covariance of those."""
        found: list[_Fitted | str] = []
        for fitted in threaded_map(lambda pair: self._fitted(fitter, *pair), patches, self._pipeline.threads):
            found.append(fitted)
            self._pipeline.progress("places", len(found) / len(patches))
        fits = [one[0] for one in found if not isinstance(one, str)]
        step, covariance = fitter.pooled(fits, copies)
        if rounds > 1 and fits and np.median([np.abs(fit.slopes @ step).max() for fit in fits]) > LINEAR:
            return self._fitted_together(fitter.moved(step), patches, copies, rounds - 1)
        return found, step, covariance

    def _measurement(self, fitted: _Fitted, step: Array, shared: Array, common: Array) -> Measurement | str:
        (fit, velocity, notices), model, pipeline = fitted, self._whole.model, self._pipeline
        fit = replace(fit, theta=(fit.theta + fit.slopes @ step).clip(*model.bounds))
        uncertainty = PatchUncertainty(
            fit.theta,
            fit.covariance + fit.slopes @ shared @ fit.slopes.T + common,
            t_critical(self._settings.level, fit.dof),
            model=model,
        )
        measurement, frames = Measurement(model, fit, shared, {}), pipeline.video.span(pipeline.load.value.rows)
        with suppress(FitError):
            if 2 * measurement.log_msd(LAGS)[1].min() < MAX_HALF_WIDTH:
                outcome = Outcome(uncertainty, notices, {}, velocity)
                return replace(measurement, record=describe(model, outcome, self._settings, pipeline.scale, frames))
        return "It holds too little signal to tell the size of the motion."

    def measure(self, patches: Sequence[Patch], tiled: bool) -> list[Measurement | str]:
        """Each patch's measurement, or why it has none. Tiles are many and alike, so their fits are quicker."""
        pipeline, whole, cut = self._pipeline, self._whole, [patch.within(self._used) for patch in patches]
        usable = [patch for patch in cut if patch.is_large_enough]
        frames, block = len(pipeline.load.value.rows), block_size(pipeline.video)
        transform = PatchTransforms(usable, self.glance, self._few, self._framing, frames, block, tiled)
        spectra = transform.spectra(pipeline.transform_with(self._framing, transform.add), self._variance)
        reference = SandwichUncertainty(whole.problem(), whole.stage.value.fit, self._settings.level)
        pipeline.release_transforms()
        fitter = PatchFitter.of(reference, not tiled or whole.model.roughness is not None)
        copies = sum(patch.used.size for patch in usable) / np.prod(pipeline.video.shape) if tiled else 1.0
        found, step, shared = self._fitted_together(fitter, list(zip(usable, spectra, strict=True)), copies)
        measured = (
            one if isinstance(one, str) else self._measurement(one, step, shared, fitter.common_covariance)
            for one in found
        )
        return [
            next(measured) if patch.is_large_enough else _too_small(given)
            for given, patch in zip(patches, cut, strict=True)
        ]


def _too_small(patch: Patch) -> str:
    if patch.is_large_enough:
        return "Most of it is masked or was left out as no part of the sample; see --artefacts."
    return f"It is too small, or outside the frames in use. A fit needs {MIN_SIDE} pixels each way."
