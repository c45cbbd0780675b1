"""The patches of a frame as blocks of one likelihood.

Each has its own model parameters, amplitudes, noise and velocity. What belongs to the microscope and the camera,
such as the exposure or blinking, is shared. Each patch climbs with that held at the whole frame's value. Then
scoring steps of the joint likelihood move it, if the patches together say that the whole frame had it wrong.
"""

from collections.abc import Sequence
from copy import replace
from functools import cached_property

import numpy as np
from msgspec.structs import asdict
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.interpolation import hat_functions
from aiuq_cli.numerics.scoring import Point, bounded_step, maximise
from aiuq_cli.scattering.estimate.climbing import amplitude_slopes, estimated, probed, rough_climb
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.estimate.intervals import SandwichUncertainty
from aiuq_cli.scattering.estimate.refinements import major_axis_first
from aiuq_cli.scattering.estimate.start import USUAL_DISCOUNT, start_of
from aiuq_cli.scattering.likelihood.layout import Layout, key
from aiuq_cli.scattering.likelihood.likelihood import RingPoint
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem, Setup
from aiuq_cli.scattering.likelihood.sandwich import RIDGE, Sandwich, covariance_of_sum
from aiuq_cli.scattering.likelihood.term import NoiseTerm, Term
from aiuq_cli.scattering.likelihood.terms import drift, flow, noise, patches, stuck
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

OWN_TERMS = (NoiseTerm, flow.VaryingFlow, flow.Shear, drift.DriftError, stuck.StuckShare, patches.Patches)  # not shared
MIN_RINGS = 4
TOLERANCES = (3.0, 0.01)  # of a quick and a thorough climb; the step that is left is then taken without a check
MOVE = 2.0  # standard errors by which the patches must disagree with the whole frame to move what they share


class PatchFit(Frozen):
    """A patch's maximum, without its data, and how that depends on the shared parameters."""

    theta: Array
    covariance: Array  # given the shared parameters
    slopes: Array  # of theta with them
    scores: Array  # (batch, shared), once the patch's own parameters have followed
    information: Array  # on the shared parameters, from the data alone

    @property
    def dof(self) -> int:
        return len(self.scores) - 1


def _on_rings(term: Term, theirs: Array, own: Array) -> Term:
    """A term of the whole frame's fit, with any array over its rings' q carried over to other rings."""
    order = theirs.argsort()
    arrays = {name: value[..., order] for name, value in asdict(term).items() if isinstance(value, np.ndarray)}
    return replace(term, **{name: value @ hat_functions(own, theirs[order]).T for name, value in arrays.items()})


def _start(problem: Problem, whole: Maximum) -> tuple[Setup, dict[str, float]]:
    """The whole frame's terms, on the rings that its fit found fit to use."""
    problem.survey.require_motion()
    theirs, q = whole.likelihood.rings.geometry, problem.survey.signal.q
    first, stop = np.searchsorted(q, (theirs.edges.min(), theirs.edges.max())).tolist()
    lone = len(problem.survey.lone.amplitude)
    setup, start = start_of(
        problem, (min(first, len(q) - MIN_RINGS), lone or min(max(stop, first + MIN_RINGS), len(q)))
    )
    rings, places = problem.rings_in(setup.span), problem.survey.places
    terms: list[Term] = []
    for term in whole.setup.terms:
        if isinstance(term, noise.ColouredNoise):
            terms += noise.coloured_noise_of(rings.geometry, problem.survey)
        elif isinstance(term, flow.Shear) and places.sectors > 1:
            terms.append(flow.Shear.of(problem.survey.stage.velocity, rings.geometry))
        elif isinstance(term, drift.DriftError | stuck.StuckShare):
            terms.append(term)
        elif not isinstance(term, OWN_TERMS):
            terms.append(_on_rings(term, theirs.q, rings.geometry.q))
    if places.flow:
        terms.append(flow.VaryingFlow.of(places.flow, rings.geometry, USUAL_DISCOUNT))
    for term in terms:
        setup = setup.with_term(term)
    return setup, start


class PatchFitter(Frozen):
    """A `thorough` fit tests itself as the whole frame's does. A quick one borrows the outcome from that."""

    whole: SandwichUncertainty
    thorough: bool
    shared: dict[str, float]  # the values at which the shared parameters are held

    @classmethod
    def of(cls, whole: SandwichUncertainty, thorough: bool) -> PatchFitter:
        """A frame that differs by place bends whatever it can, so there a parameter starts from its prior."""
        best, places = whole.best, whole.problem.survey.places
        layout, bent = best.layout, places.patchiness.found or places.flow is not None
        values = layout.named(np.where(bent & (layout.prior_precision > 0), layout.start, whole.fit.estimate))
        terms = (term for term in best.setup.terms if not isinstance(term, OWN_TERMS))
        names = (key(term, one.name) for term in terms for one in term.unknowns)
        return cls(whole, thorough, {name: values[name] for name in names})

    def moved(self, step: Array) -> PatchFitter:
        values = np.add(list(self.shared.values()), step).tolist()
        return replace(self, shared=dict(zip(self.shared, values, strict=True)))

    @cached_property
    def _amplitude_slope(self) -> tuple[Array, Array]:
        """The whole frame's q, and its d log A / dq."""
        best = self.whole.best
        q, slope = (
            best.likelihood.rings.geometry.q,
            amplitude_slopes(best.likelihood, best.x, best.sandwich.point.information)[0],
        )
        return np.sort(q), slope[q.argsort()]

    def _bounds(self, layout: Layout, x: Array) -> tuple[Array, Array]:
        return layout.holding(x, np.isin(layout.names, list(self.shared)))

    def _mixed(self, problem: Problem, setup: Setup, start: dict[str, float]) -> tuple[Setup, dict[str, float]]:
        """With the wavevectors that the patch's window mixes, which depend on the slope of A(q)."""
        likelihood = setup.likelihood(problem)
        geometry, layout = likelihood.rings.geometry, likelihood.layout
        if not self.thorough:
            slope = np.interp(geometry.q, *self._amplitude_slope)
            return replace(setup, wavevectors=Wavevectors.mixed(geometry, slope)), start
        x = layout.vector(start)
        rough, mixed = rough_climb(problem, likelihood, x, self._bounds(layout, x))
        return replace(setup, wavevectors=mixed), layout.named(rough.point.x)

    def _climb(self, problem: Problem, setup: Setup, start: dict[str, float]) -> Maximum:
        likelihood = setup.likelihood(problem)
        lower, upper = self._bounds(likelihood.layout, x := likelihood.layout.vector(start))
        optimum = maximise(likelihood, x, lower, upper, TOLERANCES[self.thorough])
        if not optimum.converged and optimum.recent_gain > 0.1 * USUAL_DISCOUNT:
            raise LinAlgError
        point, free = optimum.point, estimated(likelihood.layout, optimum.point.x) & (lower < upper)
        if self.thorough:
            return Maximum(problem, setup, Sandwich.at(probed(problem, likelihood), point.x, free))
        assert isinstance(point, RingPoint)
        return Maximum(problem, setup, Sandwich(point, likelihood.batch_scores(point.x), free, likelihood.coordinates))

    def maximum(self, problem: Problem) -> Maximum:
        """With the shared parameters held. Raises FitError if the patch has no answer."""
        try:
            setup, start = _start(problem, self.whole.best)
            best = self._climb(problem, *self._mixed(problem, setup, start | self.shared))
            return self._climb(problem, best.setup, turned) if (turned := major_axis_first(best)) else best
        except LinAlgError:
            raise FitError("The fit did not converge.") from None

    def _covariance(self, best: Maximum) -> Array:
        if self.thorough:
            return replace(self.whole, problem=best.problem, fit=Fit(best.setup, best.sandwich, best.x, ())).covariance
        model = best.problem.model
        scatter = [
            one.scatter(model.values(best.x[best.layout.model])) if one.scatter else 0 for one in model.parameters
        ]
        return (
            covariance_of_sum(best.sandwich.influence(best.layout.model)) + np.diag(scatter) / best.effective_particles
        )

    @cached_property
    def common_covariance(self) -> Array:
        """What makes the whole frame's intervals wider than chance, and so those of every quick fit alike."""
        scaling, patches = self.whole.problem.model.scaling, self.whole.problem.survey.places.patchiness
        return (self.whole.widening - patches.variance * np.outer(scaling, scaling)) * (not self.thorough)

    def summed_up(self, best: Maximum) -> PatchFit:
        layout, sandwich = best.layout, best.sandwich
        places, information = [layout.names.index(name) for name in self.shared], sandwich.point.information
        response = np.eye(len(information))[:, places] - sandwich.inverse_information @ information[:, places]
        scores = np.tensordot(sandwich.scores, sandwich.point.jacobian @ response, 2)
        known = response.T @ information @ response - np.diag(layout.prior_precision[places])
        theta = (best.x + bounded_step(sandwich.point, *self._bounds(layout, best.x), 0.1))[layout.model]
        return PatchFit(theta, self._covariance(best), response[layout.model], scores, known)

    def pooled(self, fits: Sequence[PatchFit], copies: float) -> tuple[Array, Array]:
        """The step that the patches ask of the shared parameters, and its covariance. A prior counts once.

        `copies` is the number of patches that a typical pixel is in.
        """
        layout, x = self.whole.best.layout, np.array(list(self.shared.values()))
        if not (len(x) and fits):
            return x * 0, np.zeros((len(x), len(x)))
        places = [layout.names.index(name) for name in self.shared]
        prior, lower, upper = layout.prior_precision[places], layout.lower[places], layout.upper[places]
        scores = np.sum([fit.scores for fit in fits], axis=0) / copies
        information = np.sum([fit.information for fit in fits], axis=0) / copies + np.diag(prior + RIDGE)
        step = bounded_step(
            Point(x, 0.0, scores.sum(axis=0) - prior * (x - layout.start[places]), information), lower, upper, 0.1
        )
        inverse, unknown = np.linalg.inv(information), np.where(prior > 0, layout.prior_error[places], 0) * prior
        covariance = inverse @ (covariance_of_sum(scores) + np.diag(unknown**2)) @ inverse
        errors = np.sqrt(covariance.diagonal()) + 1e-300
        shrink = np.minimum(1, (upper - lower) / np.sqrt(12) / errors)  # to the scatter that its bounds allow
        return step * (np.abs(step) > MOVE * errors).any(), covariance * np.outer(shrink, shrink)
