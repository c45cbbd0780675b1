"""Tail probabilities in closed form, because importing scipy.special takes longer than a small fit."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from aiuq_cli.numerics.arrays import Array

SPREAD_OF_MAD = 1.4826  # the standard deviation of a normal variable, over its median absolute deviation


def _t_central(angle: float, dof: int) -> float:
    """P(|T| < √dof tan(angle)), by the finite series for whole degrees of freedom."""
    term = math.cos(angle) if dof % 2 else 1.0
    total = 0.0
    for power in range(dof % 2, dof - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if dof % 2 else math.sin(angle) * total


@cache
def t_critical(level: float, dof: int) -> float:
    """The two-sided critical value of Student's t. Past 2,000 degrees of freedom it hardly changes."""
    low, high, dof = 0.0, math.pi / 2, min(dof, 2000)
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_central(middle, dof) < level else (low, middle)
    return math.sqrt(dof) * math.tan(low)


def chi_square_score(statistic: float, dof: int) -> float:
    """The standard normal score with the same upper tail, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * dof)
    return float(((max(statistic, 0) / dof) ** (1 / 3) - 1 + variance) / variance**0.5)


def normal_quantiles(shares: Array) -> Array:
    """To five digits, for shares at least 1e-9 from either end."""
    return np.interp(shares, *_normal_table())


@cache
def _normal_table() -> tuple[Array, Array]:
    scores = np.linspace(-6, 6, 4001)
    return np.array([NormalDist().cdf(score) for score in scores.tolist()]), scores


def share_of_margin(level: float, ranges: Array) -> Array:
    """How much of the usual margin an interval needs around a range of values that is this many standard errors long.

    The truth cannot lie at both ends of the range, so a long one needs only a one-sided margin (Imbens and Manski).
    """
    return np.interp(ranges, *_margin_table(level))


@cache
def _margin_table(level: float) -> tuple[Array, Array]:
    tails = (1 - level) * (1 - np.geomspace(0.5, 1e-4, 24))
    near, far = np.vectorize(NormalDist().inv_cdf)([1 - tails, level + tails])
    return far - near, near.clip(0) / near[0]
