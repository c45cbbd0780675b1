"""What every method gives to the report: bounds on smooth functions of its parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from aiuq_cli.numerics.arrays import Array

Function = Callable[[Array], Array]  # of the parameters in fitted form; nearly linear, such as log MSD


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


def jacobian(function: Function, theta: Array) -> Array:
    """Shaped (value, parameter), by central differences."""
    steps = 1e-5 * np.eye(len(theta))
    return np.stack([(function(theta + step) - function(theta - step)) / 2e-5 for step in steps], axis=-1)


def variances(rows: Array, covariance: Array) -> Array:
    return np.maximum(np.einsum("va,ab,vb->v", rows, covariance, rows), 0)


@dataclass(frozen=True)
class GaussianUncertainty:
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
