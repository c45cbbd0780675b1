"""The posterior of a model's parameters and the blur, flat in their fitted forms within their bounds.

The likelihood overstates the data, so it is divided by a discount, and the parameters are stretched until its
curvature is that of the sandwich (Chandler and Bate, 2007). Each ring's amplitude and the noise are profiled.
"""

from contextlib import suppress
from copy import replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import Point, maximise
from aiuq_cli.scattering.estimate.climbing import leading
from aiuq_cli.scattering.estimate.intervals import SandwichUncertainty
from aiuq_cli.scattering.likelihood.likelihood import linear_bend

STRETCH = 4.0  # the most, either way
UNKNOWN = 2.0  # a standard error, in fitted form, past which the likelihood is flat and has no curvature to match
LAST_STEP = 0.05  # a rise of the log density that is taken on trust
HOPELESS = 12.0  # a fall of the log density, past which its exact value does not matter


class _Anchor:
    """A point of the profile. Near it, a linear guess and one Newton step give the profile with no climb."""

    def __init__(self, point: Point, own: Array, is_noise: Array, shared: int, discount: float) -> None:
        self.x, self._own, self._shared = point.x, own, shared
        information = point.information[np.ix_(own, own)] + discount * np.eye(len(own))
        self._inverse = np.linalg.inv(information)
        self._follow = -self._inverse @ point.information[own, :shared]
        self._trade = -information / information.diagonal()[:, None] * np.outer(~is_noise, is_noise)

    def guess(self, theta: Array) -> Array:
        """Noise trades linearly with A, and not with the log A that x holds."""
        x, step = np.r_[theta, self.x[self._shared :]], self._follow @ (theta - self.x[: self._shared])
        x[self._own] += step + linear_bend(self._trade @ step)
        return x

    def gain(self, point: Point) -> float:
        return float(point.gradient[self._own] @ self._inverse @ point.gradient[self._own] / 2)


class AdjustedPosterior:
    def __init__(self, uncertainty: SandwichUncertainty) -> None:
        self._layout, sandwich = uncertainty.best.layout, uncertainty.fit.sandwich
        self._likelihood, self._best = uncertainty.best.likelihood, sandwich.point
        count, shared = len(uncertainty.theta), leading(self._layout).stop
        naive, known = sandwich.inverse_information[:shared, :shared], uncertainty.shared_covariance.copy()
        known[:count, :count] += uncertainty.widening
        self._discount = known[-1, -1] / naive[-1, -1] if shared > count else sandwich.discount
        naive, self._stretch = naive * self._discount, np.eye(shared)
        if naive.diagonal().max() < UNKNOWN**2:  # the blur comes first, so that it and its bounds stay as they are
            to, back = (np.linalg.cholesky(matrix[::-1, ::-1])[::-1, ::-1] for matrix in (naive, known))
            left, sizes, right = np.linalg.svd(np.linalg.solve(back, to))
            self._stretch = to @ (left * sizes.clip(1 / STRETCH, STRETCH)) @ right @ np.linalg.inv(to)
        self.bounds = np.array([self._layout.lower[:shared], self._layout.upper[:shared]])
        self._lower, self._upper = self.bounds
        reach, spread = (self._upper - self._lower).clip(max=4 * UNKNOWN) / 4, np.linalg.inv(self._stretch)
        self.covariance = np.linalg.inv(np.linalg.inv(spread @ naive @ spread.T) + np.diag(reach**-2))
        margin = np.sqrt(self.covariance.diagonal()) / 100
        self.centre = self._best.x[:shared].clip(self._lower + margin, self._upper - margin)
        self._anchors, self._places = list[_Anchor](), np.empty((0, shared))
        self._anchor(self._best)

    def _anchor(self, point: Point) -> None:
        shared, inside = len(self._lower), (self._layout.lower < point.x) & (point.x < self._layout.upper)
        own = shared + np.flatnonzero(inside[shared:])
        self._anchors.append(_Anchor(point, own, own < self._layout.amplitude.start, shared, self._discount))
        self._places = np.vstack([self._places, point.x[:shared]])

    def _profile(self, theta: Array, exact: bool) -> float:
        lower, upper = (np.r_[theta, bounds[len(theta) :]] for bounds in (self._layout.lower, self._layout.upper))
        nearest = self._anchors[(((self._places - theta) ** 2) @ (1 / self.covariance.diagonal())).argmin()]
        start = nearest.guess(theta).clip(lower, upper)
        if not exact:
            gain = nearest.gain(point := replace(self._likelihood, informed=False)(start))
            if gain < self._discount / 2 or point.value + 2 * gain < self._best.value - HOPELESS * self._discount:
                return point.value + gain
        climbed = maximise(self._likelihood, start, lower, upper, LAST_STEP * self._discount, max_evaluations=15)
        self._anchor(replace(climbed.point, x=climbed.ahead))
        return climbed.point.value + climbed.recent_gain * climbed.converged

    def __call__(self, thetas: Array, exact: bool = False) -> Array:
        """Unless it must be `exact`, the profile is found by one Newton step where that promises little."""
        values, best = np.full((len(thetas), 1), -np.inf), self._best.x[: thetas.shape[1]]
        for theta, value in zip(thetas, values, strict=True):
            if ((self._lower <= theta) & (theta <= self._upper)).all():
                with suppress(LinAlgError):
                    value[0] = self._profile(best + self._stretch @ (theta - best), exact)
        return (values - self._best.value) / self._discount
