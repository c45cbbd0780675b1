"""The likelihood of a discrepancy's hyperparameters x, its maximum, and what their uncertainty adds to that of θ.

The data are y = X β + e, where X is the model linearised in its parameters, with a mean for each source, and e has the
covariance σ² Σ(x) of `Discrepancy`. With S the generalised least-squares sum of squares and n the number of rows,

    log L = −½ log |Σ| − (n / 2) log S,    or restricted:    −½ log |Σ| − ½ log |XᵀΣ⁻¹X| − ((n − rank X) / 2) log S.
"""

from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import orth
from scipy.optimize import OptimizeResult, minimize

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.regression.discrepancy import Discrepancy, Layout
from aiuq_cli.regression.posterior import log_likelihood
from aiuq_cli.regression.study import Curvature
from aiuq_cli.support.frozen import Frozen

NUGGETS = (1e-9, 1e4)
BIAS_VARIANCES = (1e-4, 1e4)  # over the discrepancy's
LONGEST = 20.0  # range, in lengths of the input
USUAL_RANGE, RANGE_WIDTH = 0.3, 1.5  # the median of a range's log-normal prior, in lengths, and the sd of its logarithm
WIDEST = 3.0  # the standard deviation of a log hyperparameter of which nothing is known: a quarter of its box
STEP = 1e-3  # of differences in x


def trend_basis(trend: Array) -> Array:
    """Orthonormal columns that span those of the trend X."""
    return orth(trend / (np.linalg.norm(trend, axis=0) + 1e-300), 1e-6) if trend.size else trend


def regress(discrepancy: Discrepancy, values: Array, trend: Array) -> tuple[Array, float]:
    """The trend's coefficients β by generalised least squares, and the sum of squares S that is left."""
    white = discrepancy.whiten(np.c_[values, trend])
    sizes = np.linalg.norm(white[:, 1:], axis=0) + 1e-300
    coefficients = np.linalg.lstsq(white[:, 1:] / sizes, white[:, 0], 1e-6)[0] / sizes
    return coefficients, float(((white[:, 0] - white[:, 1:] @ coefficients) ** 2).sum()) + 1e-300


class Spread(NamedTuple):
    """What follows from not knowing the hyperparameters."""

    covariance: Array  # of the free ones
    shifts: Array  # (direction, coefficient): the change of β for one standard deviation along each principal axis
    log_variances: Array  # (direction, coefficient): the same for the logarithm of β's variance


class Search(Frozen):
    """The box in which the hyperparameters are sought. Equal bounds hold what the user has fixed."""

    layout: Layout
    lower: Array
    upper: Array
    noise: float | None  # its standard deviation, if that is known

    @classmethod
    def of(cls, layout: Layout, ranges: Array | None, nugget: float | None, noise: float | None) -> Search:
        shortest = 0.3 * (len(layout.points) / max(layout.sources, 1)) ** (-1 / layout.points.shape[1])
        spans = np.outer(layout.lengths, (shortest, LONGEST)) if ranges is None else np.c_[ranges, ranges]
        bias = np.tile([BIAS_VARIANCES, (shortest, LONGEST)], (layout.sources, 1))
        box = np.log(np.vstack([spans, (nugget, nugget) if nugget else NUGGETS, bias]))
        return cls(layout, box[:, 0], box[:, 1], noise)

    @property
    def free(self) -> Array:
        return np.flatnonzero(self.lower < self.upper)

    def variance(self, discrepancy: Discrepancy, squares: float, dof: int) -> float:
        """The discrepancy's variance σ²: S / dof, unless a known noise and the nugget give it."""
        return self.noise**2 / discrepancy.nugget if self.noise else squares / dof

    def log_likelihood(
        self, discrepancy: Discrepancy, values: Array, basis: Array, restricted: bool
    ) -> tuple[float, float]:
        """log L and S, for a trend with the orthonormal columns `basis`."""
        white = discrepancy.whiten(np.c_[basis, values])
        diagonal = np.abs(np.linalg.qr(white, "r").diagonal())  # the last is the norm of the residuals
        squares, count = diagonal[-1] ** 2 + 1e-300, len(values) - restricted * basis.shape[1]
        known = self.noise and self.noise / np.sqrt(discrepancy.nugget)
        value = log_likelihood(squares, count, known) - discrepancy.logdet / 2 - count * np.log(known or 1)
        return float(value - restricted * np.log(diagonal[:-1]).sum()), float(squares)

    def gradient(self, discrepancy: Discrepancy, values: Array, basis: Array, restricted: bool) -> Array:
        """∂ log L / ∂x = ½ tr((P y yᵀP / σ² − Σ⁻¹) ∂Σ/∂x), with P in place of Σ⁻¹ if it is restricted.

        P = Σ⁻¹ − Σ⁻¹X (XᵀΣ⁻¹X)⁻¹ XᵀΣ⁻¹. The layout must be dense.
        """
        inverse, count = discrepancy.inverse(), len(values) - restricted * basis.shape[1]
        solved, values = inverse @ basis, values - basis @ (basis.T @ values)
        projection = inverse - solved @ np.linalg.solve(basis.T @ solved, solved.T)
        weighted = projection @ values
        squares = max(float(weighted @ values), 1e-300)
        variance = self.variance(discrepancy, squares, count)
        found = discrepancy.gradient(np.outer(weighted / variance, weighted) - (projection if restricted else inverse))
        found[len(discrepancy.ranges)] += count - squares / variance  # with a known noise, the nugget sets σ² too
        return found / 2

    def bias_prior(self, x: Array) -> tuple[float, Array]:
        """The log prior density of x where there are several sources, and its gradient.

        It is flat in the standard deviation of the discrepancy and of each bias, as a ratio to the noise's, which keeps
        an estimate off zero (Chung and co-workers, 2013). That deviation is the one about the source's mean: a field of
        range r lengths keeps about 1 / (1 + 7 r²) of its variance there. Each range is log-normal.
        """
        layout, inputs = self.layout, len(self.layout.lengths)
        ranges, variances = np.r_[:inputs, inputs + 2 : len(x) : 2], np.r_[inputs + 1 : len(x) : 2]
        logs = x[ranges] - np.r_[np.log(layout.lengths), np.zeros(layout.sources)]
        parts, hidden = np.r_[np.full(inputs, 1 / inputs), np.ones(layout.sources)], 7 * np.exp(2 * logs)
        scores, gradient = (logs - np.log(USUAL_RANGE)) / RANGE_WIDTH, np.zeros(len(x))
        gradient[variances], gradient[inputs] = 1 / 2, -(1 + layout.sources) / 2
        value = gradient @ x - parts @ np.log1p(hidden) / 2 - scores @ scores / 2
        gradient[ranges] = -parts * hidden / (1 + hidden) - scores / RANGE_WIDTH
        return float(value), gradient

    def best(self, values: Array, trend: Array, start: Array | None = None) -> Discrepancy:
        """Maximise the likelihood. With sources, maximise the restricted one times `bias_prior`.

        Without those two, the trend would bend to one source, whose bias would then pass for zero.
        """
        layout, basis, restricted = self.layout, trend_basis(trend), self.layout.sources > 0
        if not self.free.size:
            return Discrepancy(layout, self.lower)
        scale = -1 / np.sqrt(len(values))  # so that the first step of the search is short

        def loss(x: Array, with_gradient: bool = False) -> tuple[float, Array]:
            try:
                discrepancy = Discrepancy(layout, x)
            except LinAlgError:
                return 1e12, np.zeros(len(x))
            value, gradient = self.bias_prior(x) if restricted else (0.0, np.zeros(len(x)))
            if with_gradient:
                gradient += self.gradient(discrepancy, values, basis, restricted)
            return scale * (value + self.log_likelihood(discrepancy, values, basis, restricted)[0]), scale * gradient

        def descend(x: Array) -> OptimizeResult:
            bounds, options = np.c_[self.lower, self.upper], {"ftol": 1e-7, "gtol": -0.01 * scale}
            if layout.dense:
                return minimize(loss, x, (True,), jac=True, bounds=bounds, options=options | {"maxcor": 30})
            return minimize(lambda x: loss(x)[0], x, bounds=bounds, options=options | {"eps": 1e-5})

        starts = [] if start is None else [start]
        if not starts:
            grid = ((share, nugget) for share in (0.03, 0.1, 0.3, 1.5) for nugget in (1e-4, 1e-2, 1))
            tries = (np.log([*share * layout.lengths, nugget, *[1, share] * layout.sources]) for share, nugget in grid)
            starts = sorted((x.clip(self.lower, self.upper) for x in tries), key=lambda x: loss(x)[0])
        return Discrepancy(layout, min(map(descend, starts[: 1 if restricted else 2]), key=lambda fit: fit.fun).x)

    def spread(self, best: Discrepancy, values: Array, trend: Array) -> Spread:
        """With sources: Laplace's approximation of the posterior of x about `best`, carried to β by differences."""
        basis, free = trend_basis(trend), self.free

        def at(discrepancy: Discrepancy) -> Array:
            gradient = self.gradient(discrepancy, values, basis, True) + self.bias_prior(discrepancy.x)[1]
            coefficients, squares = regress(discrepancy, values, trend)
            variance = self.variance(discrepancy, squares, len(values) - basis.shape[1])
            variances = variance * Curvature.of(discrepancy.whiten(trend)).inverse.diagonal()
            return np.r_[gradient[free], coefficients, np.log(variances + 1e-300)]

        moved = [at(Discrepancy(self.layout, x)) for x in best.x + STEP * np.eye(len(best.x))[free]]
        slopes = (np.array(moved) - at(best)) / STEP
        hessian, shifts, log_variances = np.split(slopes, [len(free), len(free) + trend.shape[1]], axis=1)
        precisions, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
        root = (axes / np.sqrt(precisions.clip(WIDEST**-2))).T
        return Spread(root.T @ root, root @ shifts, root @ log_variances)
