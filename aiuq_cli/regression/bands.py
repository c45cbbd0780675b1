"""Intervals on anything that the model gives: by linearisation around an estimate, or from posterior draws."""

from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.numerics.uncertainty import Bounds, central, variances
from aiuq_cli.regression.discrepancy import Discrepancy
from aiuq_cli.regression.hyperparameters import Search, regress
from aiuq_cli.regression.imperfect import Imperfect, ImperfectPosterior
from aiuq_cli.regression.polynomial import at_draws
from aiuq_cli.regression.posterior import Posterior
from aiuq_cli.regression.study import Estimate, Response, Study, in_batches, spread_over
from aiuq_cli.support.frozen import Frozen

DRAWS = 4000
DISCREPANCIES = 100  # of those draws, for each of which the discrepancy is solved afresh


class Target(NamedTuple):
    """Where to predict."""

    response: Response
    points: Array  # (row, input)
    errors: Array  # of a new observation of each value
    output: Array


class Linearised(Frozen):
    study: Study
    estimate: Estimate
    level: float
    imperfect: Imperfect | None = None
    method: str = "ols"

    def _bounds(self, values: Array, rows: Array, extra: Array | float = 0.0) -> Bounds:
        curvature, size = self.estimate.curvature, rows.shape[1]
        half = t_critical(self.level, self.estimate.effective_dof or self.estimate.dof) * np.sqrt(
            variances(rows, curvature.inverse[:size, :size]) + extra
        )
        values = np.where(curvature.resolves(rows), values, np.nan)
        return Bounds(values, values - half, values + half)

    def of(self, response: Response) -> Bounds:
        return self._bounds(*self.study.linearised(response, self.estimate.theta))

    def predictions(self, target: Target) -> dict[str, Bounds]:
        study, theta, imperfect = self.study, self.estimate.theta, self.imperfect
        values, rows = study.linearised(target.response, theta)
        found, noise = {"model": self._bounds(values, rows)}, (self.estimate.noise[target.output] * target.errors) ** 2
        if imperfect:
            fitted, slopes = study.linearised(study.response, theta)
            trend = imperfect.discrepancy.layout.membership
            if self.method == "l2":  # the model takes no part
                values, rows, fitted, slopes = imperfect.means, 0 * rows, imperfect.means, 0 * slopes
            elif trend.size:
                fitted, slopes = fitted + trend @ imperfect.means, np.c_[slopes, trend]
                rows = np.pad(rows, ((0, 0), (0, trend.shape[1])))
            smoothed, variance = imperfect.discrepancy.predict(np.c_[study.observed - fitted, slopes], target.points)
            values, rows, variance = values + smoothed[:, 0], rows - smoothed[:, 1:], variance * imperfect.variance
            found["reality"], noise = self._bounds(values, rows, variance), noise + variance
        return found | {"observation": self._bounds(values, rows, noise)}


class Sampled(Frozen):
    study: Study
    posterior: Posterior
    level: float
    rng: np.random.Generator
    search: Search | None = None
    costly: bool = False  # whether the model is worth replacing by a polynomial

    def _spread(self, draws: Array, most: int) -> Array:
        flat = draws.reshape(-1, draws.shape[-1])
        return flat[spread_over(len(flat), most)]

    def _values(self, response: Response, most: int) -> Array:
        """The response at up to `most` draws, shaped (draw, value)."""
        return (at_draws if self.costly else in_batches)(response, self._spread(self.posterior.thetas, most))

    def of(self, response: Response) -> Bounds:
        return central(self._values(response, 5 * DRAWS), self.level)

    def _realities(self, target: Target, search: Search, posterior: ImperfectPosterior) -> Array:
        thetas, xs, noises = (
            self._spread(part, DISCREPANCIES) for part in (posterior.thetas, posterior.xs, posterior.noises)
        )
        residuals, draws = self.study.observed - in_batches(self.study.response, thetas), []
        for values, residual, x, noise in zip(in_batches(target.response, thetas), residuals, xs, noises, strict=True):
            discrepancy, trend = Discrepancy(search.layout, x), search.layout.membership
            size, white = noise / np.sqrt(discrepancy.nugget), discrepancy.whiten(trend)
            shift = np.linalg.lstsq(white, size * self.rng.normal(size=len(white)))[0]
            residual = residual - trend @ (regress(discrepancy, residual, trend)[0] + shift)
            mean, variance = discrepancy.predict(residual[:, None], target.points)
            draws.append(values + mean.T + size * np.sqrt(variance) * self.rng.normal(size=(20, len(values))))
        return np.concatenate(draws)

    def predictions(self, target: Target) -> dict[str, Bounds]:
        most = int(np.clip(2e7 // len(target.errors), 400, DRAWS))
        draws = self._values(target.response, most)
        found = {"model": central(draws, self.level)}
        if self.search and isinstance(self.posterior, ImperfectPosterior):
            draws = self._realities(target, self.search, self.posterior)
            found["reality"] = central(draws, self.level)
        noises = np.resize(
            self._spread(self.posterior.noises, len(draws)), (len(draws), self.posterior.noises.shape[2])
        )
        draws = draws + noises[:, target.output] * target.errors * self.rng.normal(size=draws.shape)
        return found | {"observation": central(draws, self.level)}
