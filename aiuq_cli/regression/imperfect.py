"""Calibration of an imperfect model: GaSP and S-GaSP, and the two-step estimators L2 and LS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import block_diag, orth
from scipy.optimize import minimize

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.discrepancy import Discrepancy, Layout
from aiuq_cli.regression.posterior import Posterior, Prior, Sampler, log_likelihood, noise_draws
from aiuq_cli.regression.study import Curvature, Estimate, Response, Study
from aiuq_cli.support.errors import FitError

NUGGETS = (1e-9, 1e4)
LONGEST = 20.0  # range, in lengths of the input
MAX_ROUNDS = 12
PRIOR_POWER = 0.2  # of Gu's jointly robust prior


@dataclass(frozen=True)
class Imperfect:
    estimate: Estimate
    discrepancy: Discrepancy
    variance: float  # of the discrepancy
    means: Array  # of the sources, or of the data where the model takes no part in the prediction


@dataclass(frozen=True)
class Search:
    """The box in which a `Discrepancy` is sought. Equal bounds hold what the user has fixed."""

    layout: Layout
    lower: Array
    upper: Array
    noise: float | None

    @classmethod
    def of(cls, layout: Layout, ranges: Array | None, nugget: float | None, noise: float | None) -> Search:
        shortest = 0.3 * (len(layout.points) / max(layout.sources, 1)) ** (-1 / layout.points.shape[1])
        spans = np.outer(layout.lengths, (shortest, LONGEST)) if ranges is None else np.c_[ranges, ranges]
        bias = np.tile([(1e-4, 1e4), (shortest, LONGEST)], (layout.sources, 1))
        box = np.log(np.vstack([spans, (nugget, nugget) if nugget else NUGGETS, bias]))
        return cls(layout, box[:, 0], box[:, 1], noise)

    def log_likelihood(self, discrepancy: Discrepancy, squares: Array, count: int) -> Array:
        """With the discrepancy's variance profiled, unless a known noise and the nugget give it."""
        spread = self.noise and self.noise / np.sqrt(discrepancy.nugget)
        return log_likelihood(squares, count, spread) - discrepancy.logdet / 2 - count * np.log(spread or 1)

    def regress(self, discrepancy: Discrepancy, values: Array, trend: Array) -> tuple[Array, float]:
        """The trend's coefficients by generalised least squares, and the sum of squares that is left."""
        white = discrepancy.whiten(np.c_[values, trend])
        sizes = np.linalg.norm(white[:, 1:], axis=0) + 1e-300
        coefficients = np.linalg.lstsq(white[:, 1:] / sizes, white[:, 0], 1e-6)[0] / sizes
        return coefficients, float(((white[:, 0] - white[:, 1:] @ coefficients) ** 2).sum()) + 1e-300

    def best(self, values: Array, trend: Array, start: Array | None = None) -> Discrepancy:
        """By maximum likelihood, with a linear trend free to follow.

        With sources the likelihood is the restricted one. Otherwise the trend would bend to one source, whose bias
        would then pass for zero.
        """
        basis = orth(trend / (np.linalg.norm(trend, axis=0) + 1e-300), 1e-6) if self.layout.sources else trend[:, :0]

        def loss(x: Array) -> float:
            try:
                discrepancy = Discrepancy(self.layout, x)
            except LinAlgError:
                return 1e12
            squares = np.array(self.regress(discrepancy, values, trend)[1])
            value = self.log_likelihood(discrepancy, squares, len(values) - basis.shape[1])
            if basis.size:
                value -= np.linalg.slogdet((white := discrepancy.whiten(basis)).T @ white)[1] / 2
            return -float(value) / np.sqrt(len(values))

        layout, starts = self.layout, [] if start is None else [start]
        if not starts:
            grid = ((reach, nugget) for reach in (0.03, 0.1, 0.3, 1.5) for nugget in (1e-4, 1e-2, 1))
            tries = (np.log([*reach * layout.lengths, nugget, *[1, reach] * layout.sources]) for reach, nugget in grid)
            starts = sorted((x.clip(self.lower, self.upper) for x in tries), key=loss)[: 1 if layout.sources else 2]
        if (self.lower == self.upper).all():
            return Discrepancy(layout, self.lower)
        options = {"eps": 1e-5, "ftol": 1e-7, "gtol": 0.01 / np.sqrt(len(values))}
        fits = (minimize(loss, x, bounds=np.c_[self.lower, self.upper], options=options) for x in starts)
        return Discrepancy(layout, min(fits, key=lambda fit: fit.fun).x)

    def variance(self, discrepancy: Discrepancy, squares: float, dof: int) -> float:
        return self.noise**2 / discrepancy.nugget if self.noise else squares / dof


def _without_means(discrepancy: Discrepancy) -> Callable[[Array], Array]:
    """Whitens, and takes out what the sources' means can explain."""
    if not discrepancy.layout.sources:
        return discrepancy.whiten
    basis = np.linalg.qr(discrepancy.whiten(discrepancy.layout.membership))[0]
    return lambda values: (white := discrepancy.whiten(values)) - basis @ (basis.T @ white)


def fit_jointly(study: Study, search: Search, theta: Array) -> Imperfect:
    """Maximum likelihood, by turns: the discrepancy with the model linearised, and then the model."""
    membership, x = search.layout.membership, None
    values, slopes = study.linearised(study.response, theta)
    for _ in range(MAX_ROUNDS):
        inside = (study.lower + 1e-6 * np.abs(theta) < theta) & (theta < study.upper - 1e-6 * np.abs(theta))
        discrepancy, earlier = search.best(study.observed - values, np.c_[slopes[:, inside], membership], x), theta
        x, theta = discrepancy.x, study.closest(study.response, study.observed, _without_means(discrepancy), theta)
        values, slopes = study.linearised(study.response, theta)
        means, squares = search.regress(discrepancy, study.observed - values, membership)
        white = discrepancy.whiten(np.c_[slopes, membership])
        dof = len(values) - Curvature.of(white).rank
        variance = search.variance(discrepancy, squares, dof)
        if ((white[:, : len(theta)] @ (theta - earlier)) ** 2).sum() < 0.01 * variance:
            noise = np.sqrt([variance * discrepancy.nugget])
            return Imperfect(
                Estimate(theta, Curvature.of(white / np.sqrt(variance)), dof, noise), discrepancy, variance, means
            )
    raise FitError("The model and its discrepancy did not settle. Give another --start, --bounds, or --range.")


def fit_in_two_steps(study: Study, search: Search, theta: Array, grid: tuple[Array, Response] | None) -> Imperfect:
    """LS smooths the residuals of least squares. L2, given points and the model there, smooths the data first.

    Both aim at the parameters that bring the model closest to reality, so only the noise enters their errors.
    """
    values = study.observed - (0 if grid else study.response(theta[None])[0])
    constant = np.ones((len(values), int(bool(grid))))
    discrepancy = search.best(values, constant)
    means, squares = search.regress(discrepancy, values, constant)
    if grid:
        reality = means + discrepancy.predict((values - means)[:, None], grid[0])[0][:, 0]
        theta = study.closest(grid[1], reality, np.asarray, theta)
    variance = search.variance(discrepancy, squares, len(values) - len(means))
    slopes = study.linearised(study.response, theta)[1]
    noise = np.sqrt([variance * discrepancy.nugget])
    curvature = Curvature.of(slopes / (noise * study.errors)[:, None])
    return Imperfect(Estimate(theta, curvature, len(values) - curvature.rank, noise), discrepancy, variance, means)


@dataclass(frozen=True)
class ImperfectPosterior(Posterior):
    xs: Array  # (chain, draw, entry) of the Discrepancy


def sample_imperfect(
    study: Study, search: Search, best: Imperfect, prior: Prior, sampler: Sampler, rng: np.random.Generator
) -> ImperfectPosterior:
    """The ranges and the nugget have Gu's jointly robust prior. The sources' biases keep their fitted covariances."""
    layout, count, x = search.layout, len(study.names), best.discrepancy.x
    inputs, dof = layout.points.shape[1], len(study.observed) - layout.sources
    free = np.flatnonzero((search.lower < search.upper)[: inputs + 1])
    spacings = layout.lengths * len(study.observed) ** (-1 / inputs)

    def filled(sampled: Array) -> Array:
        xs = np.tile(x, (*sampled.shape[:-1], 1))
        xs[..., free] = sampled[..., count:]
        return xs

    def given(discrepancy: Discrepancy, residuals: Array) -> Array:
        squares = (_without_means(discrepancy)(residuals.T) ** 2).sum(axis=0)
        means, total = discrepancy.whiten(layout.membership), spacings @ (1 / discrepancy.ranges) + discrepancy.nugget
        value = search.log_likelihood(discrepancy, squares, dof) - np.linalg.slogdet(means.T @ means)[1] / 2
        value += PRIOR_POWER * np.log(total) - total + discrepancy.x[inputs] - discrepancy.x[:inputs].sum()
        return np.c_[value, squares * discrepancy.nugget]

    def density(sampled: Array) -> Array:
        xs, values = filled(sampled), np.zeros((len(sampled), 2))
        allowed = ((search.lower <= xs) & (xs <= search.upper)).all(axis=1)
        values[:, 0] = np.where(allowed, prior.log_density(sampled[:, :count]), -np.inf)
        if (inside := np.flatnonzero(np.isfinite(values[:, 0]))).size:
            residuals = study.observed - study.response(prior.natural(sampled[inside, :count]))
            for place, row in zip(inside, residuals, strict=True):
                try:
                    values[place] += given(
                        Discrepancy(layout, xs[place]) if free.size else best.discrepancy, row[None]
                    )[0]
                except LinAlgError:
                    values[place] = -np.inf
        return values

    centre, covariance = prior.proposal(best.estimate)
    names = np.array([*(f"range {place + 1}" for place in range(inputs)), "nugget"])[free]
    start = np.r_[centre, x.clip(search.lower + 0.1, search.upper - 0.1)[free]]
    chains = sampler(density, start, block_diag(covariance, 0.2 * np.eye(len(free))), [*study.names, *names])
    noises = noise_draws(chains.carried[..., 1:], dof, study.noise, rng)
    return ImperfectPosterior(chains, prior.natural(chains.draws[..., :count]), noises, filled(chains.draws))
