"""A model, its data and what is known of its parameters, and the least-squares fit that every method starts from."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

UNRESOLVED = 3e-6  # a combination of parameters with less than this share of the sensitivity has no effect
SETTLED = 1e-3  # standard errors from the least-squares minimum
ROUGHLY_SETTLED = 0.1  # the same for a model with numerical errors, however large they are
BATCH_VALUES = 2_000_000

type Response = Callable[[Array], Array]  # (set, parameter) to (set, value)


def spread_over(count: int, most: int) -> Array:
    """At most `most` evenly spread places among `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def in_batches(response: Response, thetas: Array) -> Array:
    """The response to many sets of parameters, taken a few hundred at a time to bound the memory."""
    first = response(thetas[:1])
    size = int(np.clip(BATCH_VALUES // first.shape[1], 1, 512))
    return np.concatenate([first, *(response(thetas[start : start + size]) for start in range(1, len(thetas), size))])


class _Settled(Exception):
    """Ends SciPy's search, which has no test of this kind, at the minimum `theta`."""

    def __init__(self, theta: Array) -> None:
        self.theta = theta


def _last_step(residuals: Array, jacobian: Array, rounding: float) -> Array | None:
    """The Gauss–Newton step if it is too short to be worth checking, and otherwise None.

    It is so under SETTLED standard errors (Bates and Watts's relative offset), or when the fall of the sum of squares
    would be lost in the model's own numerical error, whose norm is `rounding`, as with an ODE solver.
    """
    sizes, variance = np.linalg.norm(jacobian, axis=0) + 1e-300, np.mean(residuals**2)
    if not np.isfinite(variance + sizes.sum()):
        return None
    step = np.linalg.lstsq(jacobian / sizes, -residuals, UNRESOLVED)[0] / sizes
    unseen = np.clip(2 * rounding * np.sqrt(variance), SETTLED**2 * variance, ROUGHLY_SETTLED**2 * variance)
    return step if ((jacobian @ step) ** 2).sum() < unseen else None


class Study(Frozen):
    """A regression problem: observed = response(θ) + noise, with the observations of all outputs in one vector."""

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
        """The number of observations of each output."""
        return np.bincount(self.output)

    def squares(self, residuals: Array) -> Array:
        """Σ (residual / error)² for each output, along the last axis."""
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

        latest: tuple[Array, Array] | None = None

        def residuals(theta: Array) -> Array:
            nonlocal latest
            if latest is None or not np.array_equal(theta, latest[0]):
                values = response(theta[None]).T - target[:, None]
                latest = theta.copy(), weigh(values)[:, 0] if np.isfinite(values).all() else np.full(size, np.inf)
            return latest[1]

        def slopes(theta: Array) -> Array:
            values, derivatives = self.linearised(response, theta)
            jacobian = weigh(np.nan_to_num(derivatives, posinf=0, neginf=0))
            again = weigh((values - target)[:, None])[:, 0]  # solved among other sets, so with other rounding
            step = _last_step(again, jacobian, float(np.linalg.norm(again - residuals(theta))))
            if step is not None and ((self.lower <= theta + step) & (theta + step <= self.upper)).all():
                raise _Settled(theta + step)
            return jacobian

        size = len(weigh(target[:, None]))
        if not np.isfinite(residuals(start)).all():
            raise FitError("The model is not finite at the starting values, for some rows. Give another --start.")
        options = {"x_scale": "jac", "ftol": 1e-12, "xtol": 1e-12, "gtol": None, "max_nfev": 300 * len(start)}
        try:
            with np.errstate(all="ignore"):
                found = least_squares(residuals, start, slopes, (self.lower, self.upper), **options)
        except _Settled as settled:
            return settled.theta
        if not found.success:
            raise FitError("The fit did not converge. Give another --start, or --bounds.")
        return found.x


class Curvature(Frozen):
    """The covariance (JᵀJ)⁻¹ for a Jacobian J in units of the noise, and the directions in which JᵀJ is singular."""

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
        """Whether the data determine row · θ, for each of the rows, which are shaped (function, parameter)."""
        rows = np.pad(rows, ((0, 0), (0, len(self.sizes) - rows.shape[1])))
        return np.linalg.norm(rows @ self.blind.T, axis=1) <= 1e-3 * np.linalg.norm(rows / self.sizes, axis=1)


class Estimate(Frozen):
    theta: Array
    curvature: Curvature  # with the noise in it; any means of sources follow the parameters
    dof: int  # of the residuals
    noise: Array  # for each output, the factor on its errors
    effective_dof: int | None = None  # for intervals on θ, where its covariance is less certain than the noise

    @property
    def covariance(self) -> Array:
        return self.curvature.inverse[: len(self.theta), : len(self.theta)]


def fit_least_squares(study: Study) -> Estimate:
    """Weighted least squares. With several outputs, θ and each output's noise are fitted by turns."""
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
        if np.allclose(noise, earlier, SETTLED, 0):
            break
    curvature = Curvature.of(slopes / (study.errors * noise[study.output])[:, None])
    return Estimate(theta, curvature, 10**6 if study.noise else dof, noise)
