"""Means and slopes of measurements that each have a known error, and that also scatter by an unknown amount.

    yᵢ = μᵢ + uᵢ + eᵢ,   var eᵢ = vᵢ (known),   var uᵢ = τ² (unknown)

τ² is Paule and Mandel's estimate. Intervals use Student's t with the degrees of freedom that the replicates give
(Hartung and Knapp), so three replicates count as three however precise each one is. Values and variances are shaped
(measurement, column), and each column is a problem of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds

BISECTIONS = 36
LEAST_VARIANCE = 1e-60  # so that exact measurements that agree exactly still have weights


class Mean(NamedTuple):
    value: Array
    variance: Array
    dof: Array | float  # 0 if there are no replicates, and then the interval is open

    def bounds(self, level: float) -> Bounds:
        half = stdtrit(self.dof, (1 + level) / 2) * np.sqrt(self.variance)
        return Bounds(self.value, self.value - half, self.value + half)

    @property
    def p_value(self) -> Array:
        """Of the two-sided test that the mean is zero."""
        return 2 * stdtr(self.dof, -np.abs(self.value) / np.sqrt(self.variance))

    def minus(self, other: Mean) -> Mean:
        """The difference of two independent means, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        with np.errstate(divide="ignore"):
            dof = 1 / sum((one.variance / variance) ** 2 / np.float64(one.dof) for one in (self, other))
        return Mean(self.value - other.value, variance, dof)


def _weights(variances: Array, scatter: Array | float) -> Array:
    return 1 / np.maximum(variances + scatter, LEAST_VARIANCE)


def _scatter(values: Array, variances: Array, fitted: Callable[[Array], Array], dof: int) -> Array:
    """The τ² at which Σ w (y − fit)² equals its expectation `dof`, or zero. `fitted` gives the fit for weights w."""
    low, high = np.zeros(values.shape[1]), ((values - values.mean(axis=0)) ** 2).sum(axis=0) / max(dof, 1)
    for _ in range(BISECTIONS if dof else 0):
        weights = _weights(variances, middle := (low + high) / 2)
        excess = (weights * (values - fitted(weights)) ** 2).sum(axis=0) > dof
        low, high = np.where(excess, middle, low), np.where(excess, high, middle)
    return low


def _sums(values: Array, group: Array) -> Array:
    sums = np.zeros((group.max() + 1, values.shape[1]))
    np.add.at(sums, group, values)
    return sums


def group_means(values: Array, variances: Array, group: Array) -> Mean:
    """The mean of each group, with one τ² for all. `group` numbers them from 0, and the result has a row for each."""

    def means(weights: Array) -> Array:
        return _sums(weights * values, group) / _sums(weights, group)

    dof = len(group) - int(group.max()) - 1
    weights = _weights(variances, _scatter(values, variances, lambda weights: means(weights)[group], dof))
    return Mean(means(weights), 1 / _sums(weights, group), dof)


def mean_of(values: Array, variances: Array) -> Mean:
    value, variance, dof = group_means(values, variances, np.zeros(len(values), int))
    return Mean(value[0], variance[0], dof)


def straight_line(x: Array, values: Array, variances: Array, grid: Array) -> tuple[Mean, Mean]:
    """The slope of one column of values against x, and the line at `grid`."""

    def line(weights: Array, at: Array) -> tuple[Mean, Mean]:
        centre, level = (np.average(one, weights=weights) for one in (x[:, None], values))
        spread = (weights[:, 0] * (x - centre) ** 2).sum(keepdims=True)
        slope = (weights * values)[:, 0] @ (x - centre) / spread
        along = Mean(level + slope * (at - centre), 1 / weights.sum() + (at - centre) ** 2 / spread, len(x) - 2)
        return Mean(slope, 1 / spread, len(x) - 2), along

    scatter = _scatter(values, variances, lambda weights: line(weights, x)[1].value[:, None], len(x) - 2)
    return line(_weights(variances, scatter), grid)


def holm(p_values: Array) -> Array:
    """Adjusted so that the chance of any false discovery among them stays at the level at which they are read."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    tests = np.isfinite(p_values).sum()
    adjusted[order] = np.maximum.accumulate(p_values[order] * (tests - np.arange(len(order)))).clip(max=1)
    return adjusted
