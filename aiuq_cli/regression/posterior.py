"""Priors, and the posterior of a study by DRAM.

The noise's variance has the prior 1/σ². It is integrated out of each move and then drawn afresh for each draw of
the parameters, which gives the posterior of a Gibbs update and mixes faster.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dram import Chains, Density
from aiuq_cli.regression.study import Estimate, Study
from aiuq_cli.support.errors import FitError

DEFAULT_WIDTH = 20.0  # standard errors: the prior of a parameter that has no prior and no two bounds

type Sampler = Callable[[Density, Array, Array, Sequence[str]], Chains]


@dataclass(frozen=True)
class Prior:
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
        return np.where(self.lower >= 0, np.exp(x.clip(max=700)), x)

    def log_density(self, x: Array) -> Array:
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


@dataclass(frozen=True)
class Posterior:
    chains: Chains
    thetas: Array  # (chain, draw, parameter)
    noises: Array  # (chain, draw, output)


def noise_draws(squares: Array, counts: Array | int, known: float | None, rng: np.random.Generator) -> Array:
    return np.full(squares.shape, known) if known else np.sqrt(squares / rng.chisquare(counts, squares.shape))


def log_likelihood(squares: Array, counts: Array | int, known: float | None) -> Array:
    return -squares / (2 * known**2) if known else -counts / 2 * np.log(squares)


def sample_posterior(
    study: Study, estimate: Estimate, prior: Prior, sampler: Sampler, rng: np.random.Generator
) -> Posterior:
    counts = study.counts

    def density(x: Array) -> Array:
        values = np.zeros((len(x), 1 + len(counts)))
        values[:, 0] = prior.log_density(x)
        if (inside := np.isfinite(values[:, 0])).any():
            squares = study.squares(study.response(prior.natural(x[inside])) - study.observed)
            values[inside, 0] += log_likelihood(squares, counts, study.noise).sum(axis=1)
            values[inside, 1:] = squares
        return values

    chains = sampler(density, *prior.proposal(estimate), study.names)
    return Posterior(
        chains, prior.natural(chains.draws), noise_draws(chains.carried[..., 1:], counts, study.noise, rng)
    )
