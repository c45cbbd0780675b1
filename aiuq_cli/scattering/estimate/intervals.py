"""The interval stage: bounds on any smooth function of the model's parameters.

All are likelihood-ratio intervals on the scale of the sandwich. Where the likelihood is near quadratic they
have a closed form, in which an unknown exposure ranges from none to its limit. Elsewhere it is profiled.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.profile import profile_bound
from aiuq_cli.numerics.tails import share_of_margin, t_critical
from aiuq_cli.numerics.uncertainty import Bounds, Function, jacobian, variances
from aiuq_cli.scattering.estimate.checks import BANDS, Check, across_lags, across_rings
from aiuq_cli.scattering.estimate.fit import Fit, effective_particles
from aiuq_cli.scattering.estimate.problem import Problem
from aiuq_cli.scattering.estimate.sandwich import PROBES, covariance_of_sum
from aiuq_cli.scattering.likelihood.likelihood import DRIFT_WEIGHT, Likelihood

QUADRATIC = 0.3  # the largest half-width, in fitted form, for which the closed form is trusted
SHARE_DOUBT = 0.2  # of the motion that particles share by chance
CHANCE = 2.0  # the score up to which rings disagree by chance


@dataclass(frozen=True)
class SandwichUncertainty:
    problem: Problem
    fit: Fit
    level: float
    extremes: list[tuple[Array, bool]] = field(default_factory=list)  # where profiles ended, and whether open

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
        sandwich, shared = self.fit.sandwich, slice(self._likelihood.shared)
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
        inflation = (t_critical(self.level, BANDS - 1) / self._critical) ** 2 / (BANDS - 1)
        misfit = across_lags(sandwich) if model.roughness is None else Check(0, 0)
        missed = np.interp(misfit.score, (1.5 * CHANCE, 2.5 * CHANCE), (0, 0.25)) * misfit.size**2
        covariance = np.zeros((self._count, self._count))
        for move, step in zip(moves, [sandwich.coordinate(PROBES), *map(sandwich.coordinate, shapes)], strict=True):
            check = across_rings(sandwich, step)
            between = np.interp(check.score, (CHANCE, 2 * CHANCE), (0, inflation)) * check.size**2
            covariance += (between + missed) * np.outer(move, move)
        return covariance

    def _unknown_drift(self) -> Array:
        """What the error of the survey's velocity passes on."""
        likelihood = self._likelihood
        shift = DRIFT_WEIGHT * self.fit.sandwich.inverse_information[: self._count, likelihood.drift_term]
        return shift @ shift.T

    def _unknown_share(self) -> Array:
        """What the particles share by chance cannot be told exactly from a wander."""
        model = self.problem.model
        share = self.problem.survey.wander.chance / model.msd(np.ones(1), model.values(self.theta))[0]
        return (SHARE_DOUBT * share) ** 2 * np.outer(model.scaling, model.scaling)

    @cached_property
    def widening(self) -> Array:
        """The covariance that chance over time does not show. Where particles differ, those in view are a sample."""
        model, particles = self.problem.model, effective_particles(self.problem, self.fit.sandwich)
        values = model.values(self.theta)
        scatter = [parameter.scatter(values) if parameter.scatter else 0 for parameter in model.parameters]
        return self._disagreement() + np.diag(scatter) / particles + self._unknown_drift() + self._unknown_share()

    @property
    def covariance(self) -> Array:
        return self.shared_covariance[: self._count, : self._count] + self.widening

    def _quadratic(self, rows: Array) -> tuple[Array, Array]:
        """How far the bounds lie below and above the value at the maximum."""
        count, critical, sandwich = self._count, self._critical, self.fit.sandwich
        total = variances(rows, self.shared_covariance[:count, :count])
        if self.problem.exposure is not None:
            return critical * np.sqrt(total), critical * np.sqrt(total)
        inverse, blur = sandwich.inverse_information[count], sandwich.point.x[count]
        slope = rows @ inverse[:count] / inverse[count]
        given_blur = variances(np.c_[rows, -slope], self.shared_covariance)
        error = np.sqrt(self.shared_covariance[count, count]) + 1e-300
        slope = np.sign(slope) * np.sqrt(np.maximum(total - given_blur, 0)) / error
        unbounded, most = blur + inverse @ sandwich.point.gradient, self.fit.setup.upper[count]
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

    def _profile(self, row: Array, step: float) -> float:
        sandwich, setup = self.fit.sandwich, self.fit.setup
        padded = np.r_[row, np.zeros(len(sandwich.point.x) - len(row))]
        curvature = padded @ sandwich.inverse_information @ padded
        discount = row @ self.shared_covariance[: len(row), : len(row)] @ row / curvature
        discount = max(discount, sandwich.discount if curvature > 1 else 1.0)
        direction = sandwich.inverse_information @ padded / curvature
        end, distance = profile_bound(
            self._likelihood,
            sandwich.point,
            setup.lower,
            setup.upper,
            padded,
            direction,
            step,
            discount * self._critical**2 / 2,
        )
        self.extremes.append((end[: len(row)], bool(np.isinf(distance))))
        return distance

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.fit.setup.likelihood(self.problem)

    def parameters(self, rows: Array, wanted: slice) -> Bounds:
        rows, setup = rows[wanted], self.fit.setup
        x, lower, upper = (
            values[: self._count][wanted] for values in (self.fit.sandwich.point.x, setup.lower, setup.upper)
        )
        below, above = self._quadratic(rows)
        for index in np.flatnonzero(
            (np.maximum(below, above) > QUADRATIC) | (x - below <= lower) | (x + above >= upper)
        ):
            below[index] = self._profile(-rows[index], below[index])
            above[index] = self._profile(rows[index], above[index])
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
        if self.extremes:
            offsets = np.array([function(theta) - centre for theta, _ in self.extremes])
            runaway = np.array([[is_open] for _, is_open in self.extremes]) & (np.abs(offsets) > 3)
            offsets = np.where(runaway, np.copysign(np.inf, offsets), offsets)
            below = np.maximum(np.minimum(below, QUADRATIC), -offsets.min(axis=0))
            above = np.maximum(np.minimum(above, QUADRATIC), offsets.max(axis=0))
        return self._bounds(function, rows, below, above)
