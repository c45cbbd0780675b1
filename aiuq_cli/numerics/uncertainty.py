"""What every method gives to the report: bounds on smooth functions of its parameters."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen

CURVES = 2000  # draws from which a band is made

type Function = Callable[[Array], Array]  # of the parameters in fitted form; nearly linear, such as log MSD


class Bounds(NamedTuple):
    """A bound that the data do not give is infinite, and an estimate that they do not give is NaN."""

    estimate: Array
    lower: Array
    upper: Array


class Uncertainty(Protocol):
    @property
    def theta(self) -> Array: ...

    @property
    def covariance(self) -> Array: ...

    def parameters(self, rows: Array, wanted: slice) -> Bounds:
        """Of rows[wanted] @ theta, where rows @ theta are the parameters in the user's units, in fitted form."""

    def curve(self, function: Function) -> Bounds: ...


def central(draws: Array, level: float) -> Bounds:
    """The median and the equal-tailed interval along the first axis."""
    with np.errstate(invalid="ignore"):
        return Bounds(*np.quantile(draws, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0))


def jacobian(function: Function, theta: Array) -> Array:
    """Shaped (value, parameter), by central differences."""
    steps = 1e-5 * np.eye(len(theta))
    return np.stack([(function(theta + step) - function(theta - step)) / 2e-5 for step in steps], axis=-1)


def variances(rows: Array, covariance: Array) -> Array:
    return np.maximum(np.einsum("va,va->v", rows @ covariance, rows), 0)


class GaussianUncertainty(Frozen):
    """Standard errors around an estimate, or around the envelope of it and some alternatives."""

    theta: Array
    covariance: Array
    critical: float
    alternatives: tuple[Array, ...] = ()

    def parameters(self, rows: Array, wanted: slice) -> Bounds:
        return self.curve(lambda theta: rows[wanted] @ theta)

    def curve(self, function: Function) -> Bounds:
        values = np.array([function(theta) for theta in (self.theta, *self.alternatives)])
        half = self.critical * np.sqrt(variances(jacobian(function, self.theta), self.covariance))
        return Bounds(values[0], values.min(axis=0) - half, values.max(axis=0) + half)


class SampledUncertainty(Frozen):
    draws: Array  # (draw, parameter)
    level: float

    @property
    def theta(self) -> Array:
        return np.median(self.draws, axis=0)

    @property
    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.draws.T))

    def parameters(self, rows: Array, wanted: slice) -> Bounds:
        return central(self.draws @ rows[wanted].T, self.level)

    def curve(self, function: Function) -> Bounds:
        return central(
            np.array([function(theta) for theta in self.draws[:: -(-len(self.draws) // CURVES)]]), self.level
        )
