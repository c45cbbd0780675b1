"""Priors, and the posterior of a study by DRAM.

The noise's variance has the prior 1/σ². It is integrated out of each move and then drawn afresh for each draw of
the parameters, which gives the posterior of a Gibbs update and mixes faster.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dram import Chains, Density
from aiuq_cli.regression.polynomial import RUNS, Polynomial, check_points
from aiuq_cli.regression.study import Estimate, Response, Study
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

DEFAULT_WIDTH = 20.0  # standard errors: the prior of a parameter that has no prior and no two bounds
DESIGN_WIDTH = 2.0  # a polynomial is fitted on points this many times as widely spread as the posterior
DENSITY_TOLERANCE = 0.05  # of its log density at the worst draw; at 4 standard deviations out, that is a shift of 0.01

type Sampler = Callable[[Density, Array, Array, Sequence[str]], Chains]


class Prior(Frozen):
    """Independent normal or log-normal densities within the bounds.

    A parameter that cannot be negative is sampled as a logarithm, which straightens the ridges of products.
    """

    lower: Array
    upper: Array
    centre: Array
    width: Array  # infinite for a flat prior
    lognormal: Array

    @classmethod
    def of(cls, study: Study, estimate: Estimate, given: Mapping[str, tuple[str, float, float]]) -> Prior:
        """`given` maps a name to ("normal" or "lognormal", centre, width). The others get a flat or wide prior."""
        known = estimate.curvature.resolves(np.eye(len(study.names)))
        boxed, named = np.isfinite(study.upper - study.lower), np.isin(study.names, list(given))
        if lost := [name for name, fine in zip(study.names, known | boxed | named, strict=True) if not fine]:
            raise FitError(
                f"The data do not identify {' and '.join(lost)}. Fix one with --set, or give each --bounds or"
                " a --prior."
            )
        widths = np.where(boxed, np.inf, DEFAULT_WIDTH * np.sqrt(estimate.covariance.diagonal()))
        defaults = zip(study.names, estimate.theta, widths, strict=True)
        kinds, centres, widths = map(
            np.array, zip(*(given.get(name, ("normal", *rest)) for name, *rest in defaults), strict=True)
        )
        lognormal = kinds == "lognormal"
        return cls(np.where(lognormal, study.lower.clip(0), study.lower), study.upper, centres, widths, lognormal)

    def natural(self, x: Array) -> Array:
        """The parameters themselves, from their sampled form x."""
        return np.where(self.lower >= 0, np.exp(x.clip(max=700)), x)

    def log_density(self, x: Array) -> Array:
        """Of the sampled form x, shaped (set, parameter), with the Jacobian of the logarithms and up to a constant."""
        theta = self.natural(x)
        distance = np.where(self.lognormal, x - np.log(np.abs(self.centre) + 1e-300), theta - self.centre) / self.width
        terms = x * ((self.lower >= 0) & ~self.lognormal) - distance**2 / 2
        return np.where((self.lower <= theta) & (theta <= self.upper), terms, -np.inf).sum(axis=1)

    def proposal(self, estimate: Estimate) -> tuple[Array, Array]:
        """A start and a covariance in sampled form, from the estimate and the prior together."""
        count, blind = len(self.lower), estimate.curvature.blind[:, : len(self.lower)]
        reach = np.minimum(self.width * np.where(self.lognormal, self.centre, 1), (self.upper - self.lower) / 4)
        blind = blind / np.linalg.norm(blind / reach, axis=1, keepdims=True).clip(1e-300)
        scaled = (estimate.covariance + blind.T @ blind) / np.outer(reach, reach)
        covariance = np.linalg.solve(np.eye(count) + scaled, scaled) * np.outer(reach, reach)
        errors = np.sqrt(covariance.diagonal())
        theta = estimate.theta.clip(self.lower + errors / 10, self.upper - errors / 10)
        slope = np.where(self.lower >= 0, 1 / np.maximum(theta, errors), 1)
        covariance = (covariance + covariance.T + 1e-12 * np.diag(errors**2)) / 2 * np.outer(slope, slope)
        return np.where(self.lower >= 0, np.log(np.abs(theta) + 1e-300), theta), covariance


class Posterior(Frozen):
    chains: Chains
    thetas: Array  # (chain, draw, parameter)
    noises: Array  # (chain, draw, output)


def noise_draws(squares: Array, counts: Array | int, known: float | None, rng: np.random.Generator) -> Array:
    """Draw the noise's standard deviation given each sum of squares S of n residuals: σ² = S / χ²ₙ, unless known."""
    return np.full(squares.shape, known) if known else np.sqrt(squares / rng.chisquare(counts, squares.shape))


def log_likelihood(squares: Array, counts: Array | int, known: float | None) -> Array:
    """−S / 2σ² for a known noise σ, and otherwise −(n / 2) log S, in which σ is integrated out."""
    return -squares / (2 * known**2) if known else -counts / 2 * np.log(squares)


def _density(study: Study, prior: Prior, model: Response) -> Density:
    """The log posterior, followed by each output's sum of squares. Both it and `model` take the sampled form."""
    counts = study.counts

    def density(x: Array) -> Array:
        values = np.zeros((len(x), 1 + len(counts)))
        values[:, 0] = prior.log_density(x)
        if (inside := np.isfinite(values[:, 0])).any():
            squares = study.squares(model(x[inside]) - study.observed)
            values[inside, 0] += log_likelihood(squares, counts, study.noise).sum(axis=1)
            values[inside, 1:] = squares
        return values

    return density


def _chains_on_polynomial(
    study: Study, estimate: Estimate, prior: Prior, model: Response, sampler: Sampler, rng: np.random.Generator
) -> Chains | None:
    """Sample with a polynomial in place of the model. None unless the model confirms the density of the draws."""
    centre, covariance = prior.proposal(estimate)
    points = centre + DESIGN_WIDTH * rng.normal(size=(RUNS, len(centre))) @ np.linalg.cholesky(covariance).T
    points = points[np.isfinite(prior.log_density(points))]
    if len(points) < RUNS // 8 or not np.isfinite(values := model(points)).all():
        return None
    polynomial = Polynomial.through(points, values)
    errors = polynomial.errors / (study.errors * estimate.noise[study.output])
    if np.median(np.linalg.norm(errors, axis=1)) > DENSITY_TOLERANCE:  # this norm is the error of the log likelihood
        return None
    approximate = _density(study, prior, polynomial)
    try:
        chains = sampler(approximate, centre, covariance, study.names)
    except FitError:
        return None
    points = check_points(np.concatenate(chains.draws), RUNS // 4)
    differences = _density(study, prior, model)(points)[:, 0] - approximate(points)[:, 0]
    return chains if (np.abs(differences) < DENSITY_TOLERANCE).all() else None


def sample_posterior(
    study: Study, estimate: Estimate, prior: Prior, sampler: Sampler, rng: np.random.Generator, costly: bool = False
) -> Posterior:
    """Draw the parameters and each output's noise. For a `costly` model, try a polynomial in its place first."""

    def model(x: Array) -> Array:
        return study.response(prior.natural(x))

    chains = _chains_on_polynomial(study, estimate, prior, model, sampler, rng) if costly else None
    chains = chains or sampler(_density(study, prior, model), *prior.proposal(estimate), study.names)
    noises = noise_draws(chains.carried[..., 1:], study.counts, study.noise, rng)
    return Posterior(chains, prior.natural(chains.draws), noises)
