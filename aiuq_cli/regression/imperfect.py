"""Calibration of an imperfect model: GaSP and S-GaSP, and the two-step estimators L2 and LS."""

from collections.abc import Callable
from copy import replace

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import block_diag

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.discrepancy import Discrepancy
from aiuq_cli.regression.hyperparameters import Search, regress, trend_basis
from aiuq_cli.regression.posterior import Posterior, Prior, Sampler, noise_draws
from aiuq_cli.regression.study import Curvature, Estimate, Response, Study
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

MAX_ROUNDS = 12
MIN_DOF = 2  # with fewer, the t distribution has no mean
PRIOR_POWER = 0.2  # of Gu's jointly robust prior


class Imperfect(Frozen):
    """A fit of the model together with its discrepancy."""

    estimate: Estimate
    discrepancy: Discrepancy
    variance: float  # of the discrepancy
    means: Array  # of the sources, or of the data where the model takes no part in the prediction
    x_covariance: Array | None = None  # of the free hyperparameters, where it was estimated


def _without_means(discrepancy: Discrepancy) -> Callable[[Array], Array]:
    """A function that whitens residuals, and then projects out the sources' means."""
    if not discrepancy.layout.sources:
        return discrepancy.whiten
    basis = np.linalg.qr(discrepancy.whiten(discrepancy.layout.membership))[0]
    return lambda values: (white := discrepancy.whiten(values)) - basis @ (basis.T @ white)


def _with_unknown_biases(fit: Imperfect, search: Search, residuals: Array, trend: Array) -> Imperfect:
    """Allow for the sources' covariances being estimates, as Kenward and Roger (1997) do.

    Their uncertainty moves the estimate, by the covariance Λ, and makes the fitted covariance too small by as much, so
    2Λ is added. It also makes the variance uncertain, which gives Satterthwaite's degrees of freedom, 2 / Var(log V).
    """
    spread, estimate = search.spread(fit.discrepancy, residuals, trend), fit.estimate
    curvature = replace(estimate.curvature, inverse=estimate.curvature.inverse + 2 * spread.shifts.T @ spread.shifts)
    log_variance = (spread.log_variances[:, : len(estimate.theta)] ** 2).sum(axis=0).max() + 2 / estimate.dof
    estimate = replace(estimate, curvature=curvature, effective_dof=max(round(2 / log_variance), MIN_DOF))
    return replace(fit, estimate=estimate, x_covariance=spread.covariance)


def fit_jointly(study: Study, search: Search, theta: Array) -> Imperfect:
    """GaSP or S-GaSP, from `theta`. Fit by turns the hyperparameters, with the model linearised, and then θ."""
    membership, x = search.layout.membership, None
    values, slopes = study.linearised(study.response, theta)
    for _ in range(MAX_ROUNDS):
        inside = (study.lower + 1e-6 * np.abs(theta) < theta) & (theta < study.upper - 1e-6 * np.abs(theta))
        discrepancy, earlier = search.best(study.observed - values, np.c_[slopes[:, inside], membership], x), theta
        x, theta = discrepancy.x, study.closest(study.response, study.observed, _without_means(discrepancy), theta)
        values, slopes = study.linearised(study.response, theta)
        means, squares = regress(discrepancy, study.observed - values, membership)
        white = discrepancy.whiten(np.c_[slopes, membership])
        dof = len(values) - Curvature.of(white).rank
        variance = search.variance(discrepancy, squares, dof)
        if ((white[:, : len(theta)] @ (theta - earlier)) ** 2).sum() < 0.01 * variance:
            noise = np.sqrt([variance * discrepancy.nugget])
            estimate = Estimate(theta, Curvature.of(white / np.sqrt(variance)), dof, noise)
            fit, trend = Imperfect(estimate, discrepancy, variance, means), np.c_[slopes, membership]
            return _with_unknown_biases(fit, search, study.observed - values, trend) if membership.size else fit
    raise FitError("The model and its discrepancy did not settle. Give another --start, --bounds, or --range.")


def fit_in_two_steps(study: Study, search: Search, theta: Array, grid: tuple[Array, Response] | None) -> Imperfect:
    """LS smooths the residuals of least squares. L2, given points and the model there, smooths the data first.

    Both aim at the parameters that bring the model closest to reality, so only the noise enters their errors.
    """
    values = study.observed - (0 if grid else study.response(theta[None])[0])
    constant = np.ones((len(values), int(bool(grid))))
    discrepancy = search.best(values, constant)
    means, squares = regress(discrepancy, values, constant)
    if grid:
        reality = means + discrepancy.predict((values - means)[:, None], grid[0])[0][:, 0]
        theta = study.closest(grid[1], reality, np.asarray, theta)
    variance = search.variance(discrepancy, squares, len(values) - len(means))
    slopes = study.linearised(study.response, theta)[1]
    noise = np.sqrt([variance * discrepancy.nugget])
    curvature = Curvature.of(slopes / (noise * study.errors)[:, None])
    return Imperfect(Estimate(theta, curvature, len(values) - curvature.rank, noise), discrepancy, variance, means)


class ImperfectPosterior(Posterior):
    xs: Array  # (chain, draw, hyperparameter), as `Discrepancy` takes them


def sample_imperfect(
    study: Study, search: Search, best: Imperfect, prior: Prior, sampler: Sampler, rng: np.random.Generator
) -> ImperfectPosterior:
    """Draw θ and the hyperparameters together, with the discrepancy's variance and the sources' means integrated out.

    With one source the hyperparameters have Gu's jointly robust prior, and with several `Search.bias_prior`.
    """
    layout, count, x, free = search.layout, len(study.names), best.discrepancy.x, search.free
    inputs, dof, means = len(layout.lengths), len(study.observed) - layout.sources, trend_basis(layout.membership)
    spacings = layout.lengths * len(study.observed) ** (-1 / inputs)

    def filled(sampled: Array) -> Array:
        """All the hyperparameters, with the fixed ones, from vectors of θ and the free ones."""
        xs = np.tile(x, (*sampled.shape[:-1], 1))
        xs[..., free] = sampled[..., count:]
        return xs

    def given(discrepancy: Discrepancy, residuals: Array) -> tuple[float, float]:
        """The log likelihood plus the hyperparameters' log prior, and the sum of squares in units of the noise."""
        value, squares = search.log_likelihood(discrepancy, residuals, means, restricted=True)
        if layout.sources:
            value += search.bias_prior(discrepancy.x)[0]
        else:
            total = spacings @ (1 / discrepancy.ranges) + discrepancy.nugget
            value += PRIOR_POWER * np.log(total) - total + discrepancy.x[inputs] - discrepancy.x[:inputs].sum()
        return value, squares * discrepancy.nugget

    def density(sampled: Array) -> Array:
        xs, values = filled(sampled), np.zeros((len(sampled), 2))
        allowed = ((search.lower <= xs) & (xs <= search.upper)).all(axis=1)
        values[:, 0] = np.where(allowed, prior.log_density(sampled[:, :count]), -np.inf)
        if (inside := np.flatnonzero(np.isfinite(values[:, 0]))).size:
            residuals = study.observed - study.response(prior.natural(sampled[inside, :count]))
            for place, row in zip(inside, residuals, strict=True):
                try:
                    values[place] += given(Discrepancy(layout, xs[place]) if free.size else best.discrepancy, row)
                except LinAlgError:
                    values[place] = -np.inf
        return values

    centre, covariance = prior.proposal(best.estimate)
    biases = (f"the {what} of bias {n + 1}" for n in range(layout.sources) for what in ("variance", "range"))
    names = np.array([*(f"range {place + 1}" for place in range(inputs)), "nugget", *biases])[free]
    x_covariance = 0.2 * np.eye(len(free)) if best.x_covariance is None else best.x_covariance
    start = np.r_[centre, x.clip(search.lower + 0.1, search.upper - 0.1)[free]]
    chains = sampler(density, start, block_diag(covariance, x_covariance), [*study.names, *names])
    noises = noise_draws(chains.carried[..., 1:], dof, study.noise, rng)
    return ImperfectPosterior(chains, prior.natural(chains.draws[..., :count]), noises, filled(chains.draws))
