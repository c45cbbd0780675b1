"""Global sensitivity over a box of parameters. For several values, variances and gradients are summed over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.study import Response, in_batches
from aiuq_cli.support.errors import FitError

GRADIENTS = 256  # points at which the gradient is taken, for the active subspace
STEP = 1e-4  # of its central differences, in widths of the box


class Sensitivity(NamedTuple):
    first: Array  # Sobol's index of each parameter alone
    total: Array  # with its interactions
    errors: Array  # (2, parameter): standard errors of both; too large, since the points are more even than random
    eigenvalues: Array  # of the mean outer product of the gradient, as shares
    directions: Array  # (direction, parameter), in the box scaled to a cube; the first span the active subspace


def design(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Points that fill the unit cube evenly."""
    from scipy.stats import qmc

    return qmc.Sobol(dimensions, seed=rng).random_base2((count - 1).bit_length())[:count]


def _sobol_indices(at_a: Array, at_b: Array, at_mixed: Array) -> tuple[Array, Array, Array]:
    """Saltelli's first-order indices, Jansen's total ones, and their standard errors.

    The values at two designs A and B are shaped (point, value). `at_mixed[i]` is at A with parameter i taken from B.
    """
    changes, variance = at_mixed - at_a, np.r_[at_a, at_b].var(axis=0).sum() + 1e-300
    first = np.einsum("ipv,pv->ip", changes, at_b - at_b.mean(axis=0)) / variance
    total = np.einsum("ipv,ipv->ip", changes, changes) / (2 * variance)
    return first.mean(axis=1), total.mean(axis=1), np.std([first, total], axis=2) / np.sqrt(len(at_a))


def _active_subspace(gradients: Array) -> tuple[Array, Array]:
    """The eigenvalues of E[∇f ∇fᵀ] as shares, largest first, and its eigenvectors as rows."""
    rows = gradients.reshape(len(gradients), -1)
    eigenvalues, vectors = (part[..., ::-1] for part in np.linalg.eigh(rows @ rows.T))
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(rows))])
    return eigenvalues.clip(0) / (eigenvalues.sum() + 1e-300), (vectors * signs).T


def global_sensitivity(
    response: Response,
    lower: Array,
    upper: Array,
    count: int,
    rng: np.random.Generator,
    groups: Sequence[slice] = (slice(None),),
    rough: Response | None = None,
) -> list[Sensitivity]:
    """The sensitivity of each group of the response's values, all from the same count × (parameters + 2) runs.

    A `rough` response takes those runs. The gradients are always those of the exact one.
    """

    def at(response: Response, designs: Array) -> Array:
        """From (design, point, parameter) in the unit cube, to (design, point, value)."""
        values = in_batches(response, lower + np.concatenate(designs) * (upper - lower))
        if not np.isfinite(values).all():
            raise FitError("The model is not finite everywhere within the bounds, so narrow them for --sensitivity.")
        return values.reshape(*designs.shape[:2], -1)

    own = np.eye(len(lower), dtype=bool)[:, None]
    a, b = np.split(design(count, 2 * len(lower), rng), 2, axis=1)
    values = at(rough or response, np.r_[[a, b], np.where(own, b, a)])
    points = a[:GRADIENTS].clip(STEP, 1 - STEP)
    gradients = np.subtract(*np.split(at(response, np.r_[points + STEP * own, points - STEP * own]), 2))
    return [
        Sensitivity(
            *_sobol_indices(values[0, :, group], values[1, :, group], values[2:, :, group]),
            *_active_subspace(gradients[..., group]),
        )
        for group in groups
    ]
