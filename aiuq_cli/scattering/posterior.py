"""The posterior of a model's parameters and the blur, flat in their fitted forms within their bounds.

The likelihood overstates the data, so it is divided by a discount, and the parameters are stretched until its
curvature is that of the sandwich (Chandler and Bate, 2007). Each ring's amplitude and the noise are profiled.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import maximise
from aiuq_cli.scattering.intervals import SandwichUncertainty

STRETCH = 4.0  # the most, either way
UNKNOWN = 2.0  # a standard error, in fitted form, past which the likelihood is flat and has no curvature to match


class AdjustedPosterior:
    def __init__(self, uncertainty: SandwichUncertainty) -> None:
        self._setup, sandwich = uncertainty.fit.setup, uncertainty.fit.sandwich
        self._likelihood, self._best = self._setup.likelihood(uncertainty.problem), sandwich.point
        count, shared = len(uncertainty.theta), self._likelihood.shared
        naive, known = sandwich.inverse_information[:shared, :shared], uncertainty.shared_covariance.copy()
        known[:count, :count] += uncertainty.widening
        self._discount = known[-1, -1] / naive[-1, -1] if shared > count else sandwich.discount
        naive, self._stretch = naive * self._discount, np.eye(shared)
        if naive.diagonal().max() < UNKNOWN**2:  # the blur comes first, so that it and its bounds stay as they are
            to, back = (np.linalg.cholesky(matrix[::-1, ::-1])[::-1, ::-1] for matrix in (naive, known))
            left, sizes, right = np.linalg.svd(np.linalg.solve(back, to))
            self._stretch = to @ (left * sizes.clip(1 / STRETCH, STRETCH)) @ right @ np.linalg.inv(to)
        self._own = shared + np.flatnonzero(sandwich.free[shared:])
        information = sandwich.point.information
        self._own_inverse = np.linalg.pinv(information[np.ix_(self._own, self._own)], hermitian=True)
        self._follow = -self._own_inverse @ information[self._own, :shared]
        self._lower, self._upper = self._setup.lower[:shared], self._setup.upper[:shared]
        reach, spread = (self._upper - self._lower).clip(max=4 * UNKNOWN) / 4, np.linalg.inv(self._stretch)
        self.covariance = np.linalg.inv(np.linalg.inv(spread @ naive @ spread.T) + np.diag(reach**-2))
        margin = np.sqrt(self.covariance.diagonal()) / 100
        self.centre = self._best.x[:shared].clip(self._lower + margin, self._upper - margin)

    def _profile(self, shift: Array) -> float:
        """One Newton step from the linear guess is enough, except far from the maximum."""
        x, lower, upper = self._best.x.copy(), self._setup.lower.copy(), self._setup.upper.copy()
        x[: len(shift)] += shift
        x[self._own] += self._follow @ shift
        point = replace(self._likelihood, informed=False)(x := x.clip(lower, upper))
        gain = point.gradient[self._own] @ self._own_inverse @ point.gradient[self._own] / 2
        if gain < 0.5 * self._discount or point.value + 3 * gain < self._best.value - 15 * self._discount:
            return float(point.value + gain)
        lower[: len(shift)] = upper[: len(shift)] = x[: len(shift)]
        return maximise(self._likelihood, x, lower, upper, 0.03 * self._discount, max_evaluations=10).point.value

    def __call__(self, thetas: Array) -> Array:
        values = np.full((len(thetas), 1), -np.inf)
        for theta, value in zip(thetas, values, strict=True):
            if ((self._lower <= theta) & (theta <= self._upper)).all():
                try:
                    profile = self._profile(self._stretch @ (theta - self._best.x[: len(theta)]))
                except LinAlgError:
                    continue
                value[0] = (profile - self._best.value) / self._discount
        return values
