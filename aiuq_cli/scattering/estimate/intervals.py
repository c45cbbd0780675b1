"""The interval stage: bounds on any smooth function of the model's parameters.

All are likelihood-ratio intervals on the scale of the sandwich. Where the likelihood is near quadratic they
have a closed form, in which an unknown exposure ranges from none to its limit. Elsewhere it is profiled.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.profile import profile_bound
from aiuq_cli.numerics.tails import share_of_margin, t_critical
from aiuq_cli.numerics.uncertainty import Bounds, Function, jacobian, variances
from aiuq_cli.scattering.estimate.climbing import leading
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.estimate.turnover import turnover_covariance
from aiuq_cli.scattering.likelihood.checks import BANDS, Check, across_lags, across_rings, jackknife_over_bands
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.sandwich import covariance_of_sum
from aiuq_cli.scattering.likelihood.terms.blur import BLUR
from aiuq_cli.support.frozen import Frozen

QUADRATIC = 0.3  # the largest half-width, in fitted form, for which the closed form is trusted
UNPROFILED = 1.0  # the same for a rough interval
WINDOW_ERROR = 0.25  # of that decay; it is greater for modes along the drift, and where A falls steeply
CHANCE = 2.0  # the score up to which rings disagree by chance


class _Distances(NamedTuple):
    """From the maximum to each parameter's bounds."""

    below: Array
    above: Array
    ends: list[tuple[Array, bool]]  # the parameters where a profile ended, and whether its bound is open


class SandwichUncertainty(Frozen):
    problem: Problem
    fit: Fit
    level: float
    profiled: bool = True  # False keeps to the closed form, and leaves a bound open where that cannot be trusted

    @cached_property
    def best(self) -> Maximum:
        return self.fit.maximum(self.problem)

    @property
    def _count(self) -> int:
        return len(self.problem.model.parameters)

    @property
    def theta(self) -> Array:
        return self.fit.estimate[: self._count]

    @property
    def _critical(self) -> float:
        return t_critical(self.level, self.fit.sandwich.dof)

    @cached_property
    def shared_covariance(self) -> Array:
        """Of the parameters, and of the blur if it was fitted."""
        sandwich, shared = self.fit.sandwich, leading(self.best.layout)
        covariance, roughness = covariance_of_sum(sandwich.influence(shared)), self.problem.model.roughness
        if roughness is None:
            return covariance
        inverse = sandwich.discount * sandwich.inverse_information[shared, : self._count]
        return covariance + inverse @ roughness @ inverse.T  # what the prior leaves open

    def _disagreement(self) -> Array:
        """Bands of rings that disagree each count as a sample. A misfit widens each bound by about its size."""
        sandwich, model = self.fit.sandwich, self.problem.model
        shapes = [place for place, parameter in enumerate(model.parameters) if not parameter.kind.length]
        moves = [model.scaling, *np.eye(self._count)[shapes]]
        misfit = across_lags(sandwich) if model.roughness is None else Check(0, 0)
        missed, even = (
            np.interp(check.score, (1.5 * CHANCE, 2.5 * CHANCE), (0, 0.25)) * check.size**2
            for check in (misfit, self.best.even_steps)
        )
        covariance = missed * np.transpose(moves) @ moves + 2 * even * np.outer(model.scaling, model.scaling)
        steps = sandwich.size_step, *(sandwich.along(model.names[place]) for place in shapes)
        score = max(across_rings(sandwich, step).score for step in steps)
        if score <= CHANCE or self.problem.survey.lone:
            return covariance
        layout, few = self.best.layout, (t_critical(self.level, BANDS - 1) / self._critical) ** 2
        between = jackknife_over_bands(sandwich, (layout.lower < self.best.x) & (self.best.x < layout.upper))
        return covariance + np.interp(score, (CHANCE, 2 * CHANCE), (0, few)) * between[layout.model, layout.model]

    def _unknown_priors(self) -> Array:
        """What a prior passes on if its centre is off by its own standard deviation, as the drift's velocity may be."""
        layout = self.best.layout
        known = layout.prior_precision > 0
        pull = layout.prior_precision[known] * layout.prior_error[known]
        shift = self.fit.sandwich.inverse_information[layout.model, known] * pull
        return shift @ shift.T

    def _doubts(self) -> list[float]:
        """Errors of log MSD from what is only roughly allowed for: terms, lost frames, and motion of the whole.

        What the particles share by chance cannot be told from a wander, and may be wrong by its own size. Strong
        shaking makes it look larger. And a drift carries the sample over the window's slopes, which adds to its decay.
        """
        best, survey, stage = self.best, self.problem.survey, self.problem.survey.stage
        rings, step = best.likelihood.rings.geometry, best.msd(np.ones(1), self.fit.estimate)[0]
        by_window = 2 * rings.spread * stage.followed_speed**2 / (rings.q2[best.middle_ring] * step)
        terms = (term.doubt(best.reading(term)) for term in best.setup.terms)
        return [*survey.doubts, stage.chance / step, WINDOW_ERROR * by_window, *terms]

    @cached_property
    def widening(self) -> Array:
        """The covariance that chance over time does not show. Where particles differ, those in view are a sample."""
        model, particles = self.problem.model, self.best.effective_particles
        values = model.values(self.theta)
        scatter = [parameter.scatter(values) if parameter.scatter else 0 for parameter in model.parameters]
        of_size = self.problem.survey.places.patchiness.variance + np.square(self._doubts()).sum()
        return (
            self._disagreement()
            + np.diag(scatter) / particles
            + of_size * np.outer(model.scaling, model.scaling)
            + turnover_covariance(self.best)
            + self._unknown_priors()
        )

    @property
    def covariance(self) -> Array:
        return self.shared_covariance[: self._count, : self._count] + self.widening

    def _quadratic(self, rows: Array) -> tuple[Array, Array]:
        """How far the bounds lie below and above the value at the maximum."""
        count, critical, sandwich = self._count, self._critical, self.fit.sandwich
        total = variances(rows, self.shared_covariance[:count, :count])
        if BLUR not in self.best.layout.names:
            return critical * np.sqrt(total), critical * np.sqrt(total)
        inverse, blur = sandwich.inverse_information[count], sandwich.point.x[count]
        slope = rows @ inverse[:count] / inverse[count]
        given_blur = variances(np.c_[rows, -slope], self.shared_covariance)
        error = np.sqrt(self.shared_covariance[count, count]) + 1e-300
        slope = np.sign(slope) * np.sqrt(np.maximum(total - given_blur, 0)) / error
        unbounded, most = blur + inverse @ sandwich.point.gradient, self.best.layout.upper[count]
        reach = np.hypot(critical * error, unbounded - np.clip(unbounded, 0, most))
        blurs = np.linspace(max(unbounded - reach, 0), min(unbounded + reach, most), 65)
        left = np.sqrt(np.maximum(reach**2 - (blurs - unbounded) ** 2, 0)) / error
        untested = most * max(1 - most / (critical * error), 0)  # the range of blur that only its bounds limit
        margin = np.sqrt(given_blur) + 1e-300
        margin *= share_of_margin(self.level, untested * np.abs(slope) / margin)
        shift, half = np.outer(slope, blurs - blur), np.outer(margin, left)
        return np.maximum((half - shift).max(axis=1), 0), np.maximum((half + shift).max(axis=1), 0)

    def _bounds(self, function: Function, rows: Array, below: Array, above: Array) -> Bounds:
        estimate, centre = function(self.theta), function(self.fit.sandwich.point.x[: self._count])
        extra = self._critical * np.sqrt(variances(rows, self.widening))
        lower, upper = centre - np.hypot(below, extra), centre + np.hypot(above, extra)
        return Bounds(estimate, np.minimum(lower, estimate), np.maximum(upper, estimate))

    def _profile(self, row: Array, step: float) -> tuple[Array, float]:
        """Where the profile along `row` ends, and how far that is."""
        sandwich, layout = self.fit.sandwich, self.best.layout
        padded = np.r_[row, np.zeros(len(sandwich.point.x) - len(row))]
        curvature = padded @ sandwich.inverse_information @ padded
        discount = row @ self.shared_covariance[: len(row), : len(row)] @ row / curvature
        discount = max(discount, sandwich.discount if curvature > 1 else 1.0)
        direction = sandwich.inverse_information @ padded / curvature
        end, distance = profile_bound(
            self.best.likelihood,
            sandwich.point,
            layout.lower,
            layout.upper,
            padded,
            direction,
            step,
            discount * self._critical**2 / 2,
        )
        return end[: len(row)], distance

    def _distances(self, rows: Array, wanted: slice) -> _Distances:
        """In closed form where that can be trusted, and by profiling elsewhere."""
        rows, (x, lower, upper), ends = rows[wanted], self._box[:, wanted], list[tuple[Array, bool]]()
        below, above = self._quadratic(rows)
        if not self.profiled:
            below, above = (np.where(distance > UNPROFILED, np.inf, distance) for distance in (below, above))
            return _Distances(below, above, ends)
        for index in np.flatnonzero(
            (np.maximum(below, above) > QUADRATIC) | (x - below <= lower) | (x + above >= upper)
        ):
            for side, distances in ((-1, below), (1, above)):
                end, distances[index] = self._profile(side * rows[index], distances[index])
                ends.append((end, bool(np.isinf(distances[index]))))
        return _Distances(below, above, ends)

    @property
    def _box(self) -> Array:
        """The model's parameters at the maximum, and their bounds."""
        layout = self.best.layout
        return np.array([self.best.x, layout.lower, layout.upper])[:, layout.model]

    @cached_property
    def _reported(self) -> tuple[Array, slice, _Distances]:
        """Of the parameters that a result states, in its units. Their profiles shape every band too."""
        model = self.problem.model
        rows, wanted = self.problem.scale.conversion(model)[0], model.reported
        return rows, wanted, self._distances(rows, wanted)

    def parameters(self, rows: Array, wanted: slice) -> Bounds:
        usual = np.array_equal(rows[wanted], self._reported[0][self._reported[1]])
        below, above, _ = self._reported[2] if usual else self._distances(rows, wanted)
        rows, (x, lower, upper) = rows[wanted], self._box[:, wanted]
        bounds = self._bounds(lambda theta: rows @ theta, rows, below, above)
        logarithmic = np.array([parameter.kind.logarithmic for parameter in self.problem.model.parameters])[wanted]
        ran_away = logarithmic & ((x <= lower + 1e-6) | (x >= upper - 1e-6))
        lost = ran_away | (np.isinf(below) & np.isinf(above))
        ends = [
            np.where(logarithmic | ((lower < end) & (end < upper)), end, side * np.inf)
            for end, side in zip(bounds[1:], (-1, 1), strict=True)
        ]
        return Bounds(np.where(lost, np.nan, bounds.estimate), *ends)

    def curve(self, function: Function) -> Bounds:
        x = self.fit.sandwich.point.x[: self._count]
        rows, centre = jacobian(function, x), function(x)
        below, above = self._quadratic(rows)
        if extremes := self._reported[2].ends:
            offsets = np.array([function(theta) - centre for theta, _ in extremes])
            runaway = np.array([[is_open] for _, is_open in extremes]) & (np.abs(offsets) > 3)
            offsets = np.where(runaway, np.copysign(np.inf, offsets), offsets)
            below = np.maximum(np.minimum(below, QUADRATIC), -offsets.min(axis=0))
            above = np.maximum(np.minimum(above, QUADRATIC), offsets.max(axis=0))
        return self._bounds(function, rows, below, above)
