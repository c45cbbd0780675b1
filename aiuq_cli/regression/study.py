"""A model, its data and what is known of its parameters, and the least-squares fit that every method starts from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.errors import FitError

UNRESOLVED = 3e-6  # a combination of parameters with less than this share of the sensitivity has no effect
BATCH_VALUES = 2_000_000

type Response = Callable[[Array], Array]  # (set, parameter) to (set, value)


def spread_over(count: int, most: int) -> Array:
    """At most `most` evenly spread places among `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def in_batches(response: Response, thetas: Array) -> Array:
    first = response(thetas[:1])
    size = int(np.clip(BATCH_VALUES // first.shape[1], 1, 512))
    return np.concatenate([first, *(response(thetas[start : start + size]) for start in range(1, len(thetas), size))])


@dataclass(frozen=True)
class Study:
    names: tuple[str, ...]
    start: Array
    lower: Array
    upper: Array
    response: Response  # at the observations
    observed: Array
    errors: Array  # each observation's standard deviation, up to one factor for each output
    output: Array  # which output each observation is of
    noise: float | None = None  # that factor, if it is known

    @property
    def counts(self) -> Array:
        return np.bincount(self.output)

    def squares(self, residuals: Array) -> Array:
        """The weighted sum for each output, along the last axis."""
        return np.add.reduceat((residuals / self.errors) ** 2, self.counts.cumsum() - self.counts, axis=-1)

    def linearised(self, response: Response, theta: Array) -> tuple[Array, Array]:
        """The response, and its derivatives shaped (value, parameter), by differences that keep to the bounds."""
        step = 2e-5 * np.maximum(np.abs(theta), 1e-2 * np.where(self.start, np.abs(self.start), 1))
        up, down = np.minimum(theta + step, self.upper), np.maximum(theta - step, self.lower)
        own = np.eye(len(theta), dtype=bool)
        values = response(np.vstack([theta, np.where(own, up, theta), np.where(own, down, theta)]))
        with np.errstate(invalid="ignore"):
            return values[0], np.subtract(*values[1:].reshape(2, len(theta), -1)).T / (up - down)

    def closest(self, response: Response, target: Array, weigh: Callable[[Array], Array], start: Array) -> Array:
        """The parameters that minimise |weigh(response − target)|², where `weigh` is linear on columns."""

        def residuals(theta: Array) -> Array:
            values = response(theta[None]).T - target[:, None]
            return weigh(values)[:, 0] if np.isfinite(values).all() else np.full(size, np.inf)

        def slopes(theta: Array) -> Array:
            return weigh(np.nan_to_num(self.linearised(response, theta)[1], posinf=0, neginf=0))

        size = len(weigh(target[:, None]))
        if not np.isfinite(residuals(start)).all():
            raise FitError("The model is not finite at the starting values, for some rows. Give another --start.")
        with np.errstate(all="ignore"):
            found = least_squares(
                residuals,
                start,
                slopes,
                (self.lower, self.upper),
                x_scale="jac",
                ftol=1e-12,
                xtol=1e-12,
                gtol=None,
                max_nfev=300 * len(start),
            )
        if not found.success:
            raise FitError("The fit did not converge. Give another --start, or --bounds.")
        return found.x


@dataclass(frozen=True)
class Curvature:
    """The inverse of JᵀJ for whitened derivatives J, and what it leaves open."""

    inverse: Array  # within the directions that the data resolve
    blind: Array  # (direction, parameter): those that they do not, each as a change of the parameters
    sizes: Array  # of J's columns

    @classmethod
    def of(cls, slopes: Array) -> Curvature:
        sizes = np.linalg.norm(slopes, axis=0)
        sizes = np.where(sizes > 0, sizes, 1)
        _, strengths, directions = np.linalg.svd(np.linalg.qr(slopes / sizes, "r"))
        strengths = np.pad(strengths, (0, len(sizes) - len(strengths)))
        seen = strengths > UNRESOLVED * strengths[0]
        root = directions[seen] / strengths[seen, None] / sizes
        return cls(root.T @ root, directions[~seen] / sizes, sizes)

    @property
    def rank(self) -> int:
        return len(self.sizes) - len(self.blind)

    def resolves(self, rows: Array) -> Array:
        """Whether the data fix each linear function of the parameters."""
        rows = np.pad(rows, ((0, 0), (0, len(self.sizes) - rows.shape[1])))
        return np.linalg.norm(rows @ self.blind.T, axis=1) <= 1e-3 * np.linalg.norm(rows / self.sizes, axis=1)


@dataclass(frozen=True)
class Estimate:
    theta: Array
    curvature: Curvature  # with the noise in it; any means of sources follow the parameters
    dof: int
    noise: Array  # for each output, the factor on its errors

    @property
    def covariance(self) -> Array:
        return self.curvature.inverse[: len(self.theta), : len(self.theta)]


def fit_least_squares(study: Study) -> Estimate:
    """Outputs have their own units, so each is weighted by its own noise, which takes a few rounds."""
    counts, theta = study.counts, study.start
    guesses = np.sqrt(study.squares(study.observed) / counts) if len(counts) > 1 else np.ones(1)
    noise = np.full(len(counts), study.noise) if study.noise else np.where(guesses > 0, guesses, 1)
    for _ in range(1 if len(counts) == 1 or study.noise else 30):
        weights, earlier = 1 / (study.errors * noise[study.output])[:, None], noise
        theta = study.closest(study.response, study.observed, weights.__mul__, theta)
        values, slopes = study.linearised(study.response, theta)
        if not np.isfinite(slopes).all():
            raise FitError("The best fit lies where the model stops being finite. Give --bounds.")
        dof = len(values) - Curvature.of(weights * slopes).rank
        if not study.noise:
            floor = 1e-32 * study.squares(study.observed) + 1e-200
            noise = np.sqrt((study.squares(values - study.observed) + floor) / counts * len(values) / dof)
        if np.allclose(noise, earlier, 1e-4, 0):
            break
    curvature = Curvature.of(slopes / (study.errors * noise[study.output])[:, None])
    return Estimate(theta, curvature, 10**6 if study.noise else dof, noise)
