"""The interval stage: bounds on any smooth function of the model's parameters.

All are likelihood-ratio intervals on the scale of the sandwich. Where the likelihood is near quadratic they
have a closed form, in which an unknown exposure ranges from none to full. Elsewhere it is profiled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.profile import profile_bound
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.scattering.checks import BANDS, across_lags, across_rings
from aiuq_cli.scattering.fit import Fit, Problem
from aiuq_cli.scattering.likelihood import Likelihood
from aiuq_cli.scattering.sandwich import PROBES, covariance_of_sum

QUADRATIC = 0.3  # the largest half-width, in fitted form, for which the closed form is trusted
CHANCE = 2.0  # the score up to which rings disagree by chance

Function = Callable[[Array], Array]  # of the parameters in fitted form; nearly linear, such as log MSD


class Bounds(NamedTuple):
    """A bound that the data do not give is infinite, and an estimate that they do not give is NaN."""

    estimate: Array
    lower: Array
    upper: Array


class Uncertainty(Protocol):
    """What each method gives to the report."""

    @property
    def theta(self) -> Array: ...

    def parameters(self, rows: Array) -> Bounds:
        """Of rows @ theta: the parameters in the user's units, in fitted form."""

    def curve(self, function: Function) -> Bounds: ...


def jacobian(function: Function, theta: Array) -> Array:
    """Shaped (value, parameter), by central differences."""
    steps = 1e-5 * np.eye(len(theta))
    return np.stack([(function(theta + step) - function(theta - step)) / 2e-5 for step in steps], axis=-1)


def variances(rows: Array, covariance: Array) -> Array:
    return np.maximum(np.einsum("va,ab,vb->v", rows, covariance, rows), 0)


@dataclass(frozen=True)
class SandwichUncertainty:
    problem: Problem
    fit: Fit
    level: float
    extremes: list[tuple[Array, bool]]  # where profiles ended, and whether open; filled by `parameters`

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
    def _covariance(self) -> Array:
        """Of the parameters, and of the blur if it was fitted."""
        return covariance_of_sum(self.fit.sandwich.influence(slice(self._count + (self.problem.exposure is None))))

    @cached_property
    def disagreement(self) -> Array:
        """The covariance that is added where bands of rings disagree, as if each were a sample of its own."""
        sandwich, parameters = self.fit.sandwich, self.problem.model.parameters
        moves = [(np.array([p.kind == "area" for p in parameters]) * 1.0, sandwich.coordinate(PROBES))]
        moves += [(np.eye(self._count)[i], sandwich.coordinate(i)) for i, p in enumerate(parameters) if p.kind != "area"]
        inflation = (t_critical(self.level, BANDS - 1) / self._critical) ** 2 / (BANDS - 1)
        covariance = np.zeros((self._count, self._count))
        for move, step in moves:
            check = across_rings(sandwich, step)
            covariance += np.interp(check.score, (CHANCE, 2 * CHANCE), (0, inflation)) * check.size**2 * np.outer(move, move)
        misfit = across_lags(sandwich)  # widens each bound by about the share of the MSD that the model misses
        missed = np.interp(misfit.score, (1.5 * CHANCE, 2.5 * CHANCE), (0, 0.25)) * misfit.size**2
        return covariance + missed * sum(np.outer(move, move) for move, _ in moves)

    def _quadratic(self, rows: Array) -> tuple[Array, Array]:
        """How far the bounds lie below and above the value at the maximum."""
        count, critical, sandwich = self._count, self._critical, self.fit.sandwich
        total = variances(rows, self._covariance[:count, :count])
        if self.problem.exposure is not None:
            return critical * np.sqrt(total), critical * np.sqrt(total)
        inverse, blur = sandwich.inverse_information[count], sandwich.point.x[count]
        slope = rows @ inverse[:count] / inverse[count]
        given_blur = variances(np.c_[rows, -slope], self._covariance)
        error = np.sqrt(self._covariance[count, count]) + 1e-300
        slope = np.sign(slope) * np.sqrt(np.maximum(total - given_blur, 0)) / error
        unbounded = blur + inverse @ sandwich.point.gradient
        reach = np.hypot(critical * error, unbounded - np.clip(unbounded, 0, 1))
        blurs = np.linspace(*np.clip([unbounded - reach, unbounded + reach], 0, 1), 65)
        left = np.sqrt(np.maximum(reach**2 - (blurs - unbounded) ** 2, 0)) / error
        shift, half = np.outer(slope, blurs - blur), np.outer(np.sqrt(given_blur), left)
        return np.maximum((half - shift).max(axis=1), 0), np.maximum((half + shift).max(axis=1), 0)

    def _bounds(self, function: Function, rows: Array, below: Array, above: Array) -> Bounds:
        estimate, centre = function(self.theta), function(self.fit.sandwich.point.x[: self._count])
        extra = self._critical * np.sqrt(variances(rows, self.disagreement))
        lower, upper = centre - np.hypot(below, extra), centre + np.hypot(above, extra)
        return Bounds(estimate, np.minimum(lower, estimate), np.maximum(upper, estimate))

    def _profile(self, row: Array, step: float) -> float:
        sandwich, setup = self.fit.sandwich, self.fit.setup
        padded = np.r_[row, np.zeros(len(sandwich.point.x) - len(row))]
        curvature = padded @ sandwich.inverse_information @ padded
        discount = row @ self._covariance[: len(row), : len(row)] @ row / curvature
        discount = max(discount, sandwich.discount if curvature > 1 else 1.0)
        direction = sandwich.inverse_information @ padded / curvature
        end, distance = profile_bound(
            self._likelihood, sandwich.point, setup.lower, setup.upper, padded, direction, step, discount * self._critical**2 / 2
        )
        self.extremes.append((end[: len(row)], np.isinf(distance)))
        return distance

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.fit.setup.likelihood(self.problem)

    def parameters(self, rows: Array) -> Bounds:
        below, above = self._quadratic(rows)
        x, setup, count = self.fit.sandwich.point.x[: self._count], self.fit.setup, self._count
        walled = (x - below <= setup.lower[:count]) | (x + above >= setup.upper[:count])
        for index in np.flatnonzero((np.maximum(below, above) > QUADRATIC) | walled):
            below[index] = self._profile(-rows[index], below[index])
            above[index] = self._profile(rows[index], above[index])
        bounds = self._bounds(lambda theta: rows @ theta, rows, below, above)
        lost = np.isinf(below) & np.isinf(above)
        lost |= (self.theta <= setup.lower[:count] + 1e-6) | (self.theta >= setup.upper[:count] - 1e-6)
        return bounds._replace(estimate=np.where(lost, np.nan, bounds.estimate))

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
