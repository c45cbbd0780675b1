"""Global sensitivity over a box of parameters. For several values, variances and gradients are summed over them."""

from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.study import Response, in_batches
from aiuq_cli.support.errors import FitError

GRADIENTS = 256


class Sensitivity(NamedTuple):
    first: Array  # Sobol's index of each parameter alone
    total: Array  # with its interactions
    errors: Array  # (2, parameter): at most, since they take the points as random
    eigenvalues: Array  # of the mean outer product of the gradient, as shares
    directions: Array  # (direction, parameter), in the box scaled to a cube; the first span the active subspace


def design(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Points that fill the unit cube evenly."""
    from scipy.stats import qmc

    return qmc.Sobol(dimensions, seed=rng).random_base2((count - 1).bit_length())[:count]


def global_sensitivity(
    response: Response, lower: Array, upper: Array, count: int, rng: np.random.Generator
) -> Sensitivity:
    """Saltelli's estimator of the first indices, and Jansen's of the total ones."""

    def at(points: Array) -> Array:
        values = in_batches(response, lower + points * (upper - lower))
        if not np.isfinite(values).all():
            raise FitError("The model is not finite everywhere within the bounds, so narrow them for --sensitivity.")
        return values

    own = np.eye(len(lower), dtype=bool)
    first, second = np.split(design(count, 2 * len(lower), rng), 2, axis=1)
    here, there = at(first), at(second)
    there, variance = there - there.mean(axis=0), np.r_[here, there].var(axis=0).sum() + 1e-300
    changes = (at(np.where(row, second, first)) - here for row in own)
    terms = np.array([[(there * change).sum(axis=1), (change**2).sum(axis=1) / 2] for change in changes]) / variance
    points = first[:GRADIENTS].clip(1e-4, 1 - 1e-4)
    gradients = np.array([(at(points + 1e-4 * row) - at(points - 1e-4 * row)).ravel() for row in own])
    eigenvalues, vectors = (part[..., ::-1] for part in np.linalg.eigh(gradients @ gradients.T))
    vectors = vectors.T * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(lower))])[:, None]
    indices, errors = terms.mean(axis=2).T, terms.std(axis=2).T / np.sqrt(count)
    return Sensitivity(indices[0], indices[1], errors, eigenvalues.clip(0) / (eigenvalues.sum() + 1e-300), vectors)
