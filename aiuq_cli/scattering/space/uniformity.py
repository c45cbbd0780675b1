"""Whether the patches of a frame differ by more than chance."""

from math import erfc
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score

SIGNIFICANCE = 0.01
LEAST_ERROR = 0.02  # of a patch's log MSD: its window and its few rings may bias it by this much


class Uniformity(NamedTuple):
    p_value: float
    spread: float  # the standard deviation between patches, beyond chance

    @property
    def uniform(self) -> bool:
        return self.p_value > SIGNIFICANCE


def uniformity_of(values: Array, errors: Array, correlation: Array, dof: int) -> Uniformity:
    """Cochran's Q for estimates whose errors have this correlation and these degrees of freedom.

    Overlap widens the distribution of Q, so it is matched to a scaled χ² by its first two moments.
    """
    weights = 1 / (errors**2 + LEAST_ERROR**2)
    squares = weights * (values - np.average(values, weights=weights)) ** 2
    root = np.sqrt(weights / weights.sum())
    centred = correlation - np.outer(root, root @ correlation)
    mean, half_variance = np.trace(centred), np.sum(centred * centred.T)
    statistic = (dof - 0.5) * np.log1p(squares / dof).sum()  # from Student's t to the normal
    score = chi_square_score(statistic * mean / half_variance, mean**2 / half_variance)
    excess = max(squares.sum() - mean, 0) / (weights.sum() - (weights**2).sum() / weights.sum())
    return Uniformity(erfc(score / np.sqrt(2)) / 2, float(np.sqrt(excess)))
