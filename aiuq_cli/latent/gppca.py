"""Generalised probabilistic PCA: y(t) = A z(t) + noise, where AᵀA = I and each factor is a Matérn process.

With the factors marginalised, factor l has the covariance σ₀² (R + η I) / η, where η is the noise's variance over
its own. The loadings maximise Σ aᵀ G a, with G = Yᵀ (I − η (R + η I)⁻¹) Y for each factor.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize

from aiuq_cli.latent.reduction import KEPT, Components, Strips
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.kalman import Kalman
from aiuq_cli.support.frozen import Frozen

NUGGETS = (1e-9, 1e3)
MAX_ROUNDS = 30
SWEEPS = 5


class Gppca(Frozen):
    loadings: Array  # (component, factor)
    ranges: Array
    nuggets: Array
    noise: float  # σ₀²
    deviance: float  # −2 log L, less a constant


class Factoring(Frozen):
    components: Components
    times: Array
    order: int  # of the kernel

    @property
    def _scores(self) -> Array:
        return self.components.scores[:, :KEPT]

    @property
    def _values(self) -> int:
        return len(self.times) * self.components.series

    @property
    def _box(self) -> Array:
        """Of the logarithms of the range and the nugget. The shortest range makes a factor white."""
        return np.log([(np.diff(self.times).min() / 20, 100 * np.ptp(self.times)), NUGGETS])

    def _unexplained(self, x: Array, values: Array) -> tuple[Array, float]:
        """Yᵀ Y − G, and log |R / η + I|."""
        process = Kalman(self.times, np.exp(x[0]), np.exp(x[1]), self.order)
        white = process.whiten(values)
        return np.exp(x[1]) * white.T @ white, process.logdet - len(values) * x[1]

    def _least(self, deviance: Callable[[Array], float], starts: Sequence[Array]) -> Array:
        """Steps are in units of the standard errors, roughly."""
        scale = self._values**-0.5
        start = starts[0] if len(starts) == 1 else min(starts, key=deviance)
        options = {"eps": 1e-5, "ftol": 1e-12, "gtol": 0.05 * scale, "maxfun": 120}
        base = deviance(start)
        return minimize(lambda x: scale * (deviance(x) - base), start, bounds=self._box, options=options).x

    def _fit(self, loadings: Array, xs: Array, explained: float, logdet: float) -> Gppca:
        noise = max(self.components.energy - explained, 1e-14 * self.components.energy) / self._values
        return Gppca(loadings, *np.exp(xs.T), noise, logdet + self._values * np.log(noise))  # type: ignore[call-arg]

    def shared(self, rank: int) -> Gppca:
        """One covariance for all factors, for which the loadings are the leading eigenvectors of G."""
        scores, squares = self._scores, np.diag((self._scores**2).sum(axis=0))

        def at(x: Array) -> Gppca:
            unexplained, logdet = self._unexplained(x, scores)
            sizes, vectors = eigh(squares - unexplained, driver="evd")
            return self._fit(vectors[:, : -rank - 1 : -1], np.tile(x, (rank, 1)), sizes[-rank:].sum(), rank * logdet)

        left = max(self.components.energy - squares.diagonal()[:rank].sum(), 1e-4 * self.components.energy)
        nugget = np.log(left / max(self.components.series - rank, 1) / squares.diagonal()[:rank].mean())
        starts = [np.array([reach, nugget]) for reach in np.linspace(self._box[0, 0] + 2, self._box[0, 1] - 4, 6)]
        return at(self._least(lambda x: at(x).deviance, starts))

    def distinct(self, start: Gppca) -> Gppca:
        """A covariance for each factor. Kernels and loadings are improved in turn, and the likelihood only rises."""
        scores, fit, xs = self._scores, start, np.log([start.ranges, start.nuggets]).T
        squares = np.diag((scores**2).sum(axis=0))
        for _ in range(MAX_ROUNDS):
            for x, factor in zip(xs, (scores @ fit.loadings).T, strict=True):

                def deviance(x: Array, factor: Array = factor, noise: float = fit.noise) -> float:
                    unexplained, logdet = self._unexplained(x, factor[:, None])
                    return logdet + unexplained.item() / noise

                x[:] = self._least(deviance, [x])
            unexplained, logdets = zip(*(self._unexplained(x, scores) for x in xs), strict=True)
            gains = squares - np.array(unexplained)
            loadings, previous = _orthonormal_ascent(gains, fit.loadings.copy()), fit
            fit = self._fit(
                loadings, xs, np.einsum("lc,lc->", (gains @ loadings.T[..., None])[..., 0], loadings.T), sum(logdets)
            )
            if previous.deviance - fit.deviance < 0.05 + 1e-3 * (start.deviance - fit.deviance):
                break
        return fit

    def factors(self, fit: Gppca, at: Array) -> tuple[Array, Array]:
        """The factors' means and variances at these times, shaped (time, factor)."""
        observed = self._scores @ fit.loadings
        means, variances = np.empty((2, len(at), observed.shape[1]))
        for reach, nugget in set(zip(fit.ranges, fit.nuggets, strict=True)):
            alike = (fit.ranges == reach) & (fit.nuggets == nugget)
            means[:, alike], variance = Kalman(self.times, reach, nugget, self.order).predict(observed[:, alike], at)
            variances[:, alike] = variance[:, None] * fit.noise / nugget
        return means, variances


def loadings_and_prediction(
    strips: Strips, weights: Array, centred: bool, shown: int, means: Array, variances: Array, wanted: slice
) -> list[Array]:
    """Each series' mean, first loadings and mean squared residual, and the mean and variance of A z.

    The factors' `means` and `variances` start with the observed times, and A z is given at the `wanted` ones.
    """

    def work(strip: Array) -> tuple[Array, ...]:
        strip -= (level := centred * strip.mean(axis=0))
        loadings = weights.T @ strip
        strip -= means[: len(strip)] @ loadings
        residual = np.einsum("ts,ts->s", strip, strip) / len(strip)
        return level, loadings[:shown], residual, level + means[wanted] @ loadings, variances[wanted] @ loadings**2

    return strips.gather(work)


def _orthonormal_ascent(gains: Array, loadings: Array) -> Array:
    """Raise Σ aᵀ G a by exact steps: each column within what the others leave free, and each pair in its plane."""
    for _ in range(SWEEPS):
        for place, gain in enumerate(gains):
            others = np.delete(loadings, place, axis=1)
            free = np.linalg.qr(others, "complete")[0][:, others.shape[1] :]
            loadings[:, place] = free @ eigh(free.T @ gain @ free, subset_by_index=[free.shape[1] - 1] * 2)[1][:, 0]
        for first, second in combinations(range(len(gains)), 2):
            plane = loadings[:, [first, second]]
            loadings[:, [second, first]] = plane @ np.linalg.eigh(plane.T @ (gains[first] - gains[second]) @ plane)[1]
    return loadings
