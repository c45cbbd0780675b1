"""The one likelihood: a sum over rings and time segments of Toeplitz Gaussian blocks.

Its argument is x = (model parameters, blur if the exposure is not given, any `Terms`, noise, log A of each ring).
Noise that is coloured in q may last from frame to frame too, as a codec's does: B ρᵗ. Then ρ precedes its terms.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.prediction import levinson
from aiuq_cli.numerics.scoring import Point
from aiuq_cli.numerics.toeplitz import ToeplitzGaussian, innovation_scores, run_scores
from aiuq_cli.scattering.likelihood.covariance import Shutter, Wavevectors, recorded_decay, series_covariance
from aiuq_cli.scattering.likelihood.rings import Rings, decimate_autocovariance

BATCHES = 32  # runs of neighbouring frames, whose sums absorb what dependence is left between frames
DRIFT_WEIGHT = 30.0  # of the drift term's prior, against a likelihood that overstates the data about as much
MAX_BY_TIME = 200  # past this length, a lone segment's scores are found by the batch, in n² steps and not n³
PROBE_LAGS = (1, 3, 9, 27)


def hat_functions(places: Array, knots: Array) -> Array:
    """Linear interpolation between the knots as a basis shaped (place, knot), flat past the ends."""
    return np.stack([np.interp(places, knots, row) for row in np.eye(len(knots))], axis=1)


@dataclass(frozen=True)
class RingPoint(Point):
    """A point with each ring's share, in the ring's own coordinates: (shared ones, terms, ρ, probes, B, log A)."""

    ring_information: Array  # (ring, a, b)
    jacobian: Array  # (ring, a, entry of x)


@dataclass(frozen=True)
class Terms:
    """Allowances for the motion of the sample as a whole."""

    drift: bool = False  # x holds an error of the velocity, in the survey's standard errors, with a normal prior
    stuck: bool = False  # x holds the power, over A, of what is stuck to a moving stage


@dataclass(frozen=True)
class Likelihood:
    rings: Rings
    model: Model
    exposure: float | None  # a share of the frame interval, or None to fit it
    wavevectors: Wavevectors
    noise_basis: Array  # (ring, term): B = noise_basis @ noise terms
    prior_weight: float = 1.0  # of the model's roughness; it offsets how far the likelihood overstates the data
    terms: Terms = field(default_factory=Terms)
    amplitude_from_power: bool = False  # the published A = |2 × power − B|; x then holds no log A
    probed: bool = False  # adds coordinates that test the fit: a stuck share, and the MSD around each of PROBE_LAGS
    informed: bool = True  # False leaves the information at zero, which saves half the time

    @property
    def shared(self) -> int:
        """The number of entries at the front of x that shape the decay."""
        return len(self.model.parameters) + (self.exposure is None)

    @property
    def coloured(self) -> bool:
        return self.noise_basis.shape[1] > 1

    @property
    def drift_term(self) -> slice:
        return slice(self.shared, self.shared + self.terms.drift)

    @property
    def stuck_term(self) -> slice:
        return slice(self.drift_term.stop, self.drift_term.stop + self.terms.stuck)

    @property
    def noise_terms(self) -> slice:
        start = self.stuck_term.stop + self.coloured
        return slice(start, start + self.noise_basis.shape[1])

    @cached_property
    def _shutter(self) -> Shutter:
        return Shutter.make(self.rings.longest_lag + 2, self.model.smooth)

    @property
    def _overlap(self) -> Array:
        return self.rings.overlap[: self.rings.longest_lag + 2]

    @cached_property
    def _stuck_isf(self) -> Array:
        """The f of what is stuck to the stage, which may creep too slowly for the survey to tell."""
        moves = self.rings.creep * np.arange(self.rings.longest_lag + 2)
        return self._overlap * np.exp(-np.outer(self.rings.q2, moves**2) / 4)

    def noise(self, x: Array) -> Array:
        return self.noise_basis @ x[self.noise_terms]

    def amplitude(self, x: Array) -> Array:
        if self.amplitude_from_power:
            return np.abs(2 * self.rings.power - self.noise(x)) + 1e-12 * self.rings.power
        return np.exp(x[self.noise_terms.stop :])

    def decay(self, x: Array) -> tuple[Array, Array]:
        """1 − f as recorded, shaped (ring, lag), and its derivatives along the shared parameters."""
        theta, seen = x[: self.shared], self._overlap
        decay, slopes = recorded_decay(self.model, theta, self.exposure, self.rings, self.wavevectors, self._shutter)
        return (decay, slopes) if len(seen) == 1 else (1 - seen + seen * decay, seen * slopes)

    def with_stuck(self, decay: Array, x: Array) -> Array:
        return decay - x[self.stuck_term] * self._stuck_isf if self.terms.stuck else decay

    def noise_memory(self, x: Array) -> float:
        return x[self.stuck_term.stop] if self.coloured else 0.0

    def _covariances(self, x: Array) -> list[tuple[Array, Array]]:
        """For each kind of segment: the autocovariance, and its derivatives in the rings' coordinates."""
        decay, slopes = self.decay(x)
        amplitude, noise = self.amplitude(x)[:, None] / 4, self.noise(x)[:, None]
        lags, memory = np.arange(decay.shape[1]), self.noise_memory(x)
        changes = [*(amplitude * slopes)]
        if self.terms.stuck:
            changes.append(-amplitude * self._stuck_isf)
        if self.coloured:
            changes.append(-noise / 4 * lags * memory ** (lags - 1).clip(0))
        if self.probed:
            bumps = hat_functions(np.log(lags.clip(1)), np.log(PROBE_LAGS)).T[:, None] * (lags > 0)
            remaining = np.maximum(1 - decay, 1e-300)
            changes.append(-amplitude * self._stuck_isf)
            changes.extend(-amplitude * remaining * np.log(remaining) * bumps)
        changes.append(np.broadcast_to(-(memory**lags) / 4, decay.shape))
        coupling, error = self.rings.coupling, self.rings.coupling_error
        lead = x[self.drift_term].sum() * error
        decay = self.with_stuck(decay, x)
        signal = amplitude * series_covariance(decay, coupling, 1, lead)
        stack = [*series_covariance(np.array(changes), coupling, 0, lead), signal]
        if self.terms.drift:
            ahead = amplitude * series_covariance(decay, coupling, 1, lead + error) - signal
            stack.insert(self.shared, ahead)
        levels = [np.array(stack)]
        for _ in range(max(part.level for part in self.rings.segments)):
            levels.append(decimate_autocovariance(levels[-1]))
        cut = (levels[part.level][..., : part.length] for part in self.rings.segments)
        return [(directions[-1] + noise * directions[-2], directions) for directions in cut]

    def _jacobian(self, x: Array) -> Array:
        count, shared, noise_terms = len(self.rings.q2), self.noise_terms.start, self.noise_terms
        jacobian = np.zeros((count, shared + self.probed * (1 + len(PROBE_LAGS)) + 2, len(x)))
        jacobian[:, :shared, :shared] = np.eye(shared)
        jacobian[:, -2, noise_terms] = self.noise_basis
        if self.amplitude_from_power:
            sign = np.sign(self.noise(x) - 2 * self.rings.power)
            jacobian[:, -1, noise_terms] = (sign / self.amplitude(x))[:, None] * self.noise_basis
        else:
            jacobian[:, -1, noise_terms.stop :] = np.eye(count)
        return jacobian

    @np.errstate(all="ignore")  # a formula that overflows ends as LinAlgError, and the step is refused
    def __call__(self, x: Array) -> RingPoint:
        jacobian = self._jacobian(x)
        value, gradient = 0.0, np.zeros(jacobian.shape[:2])
        information = np.zeros((*gradient.shape, jacobian.shape[1]))
        parts = zip(self.rings.segments, self.rings.folded, self._covariances(x), strict=True)
        for part, folded, (autocovariance, directions) in parts:
            gaussian = ToeplitzGaussian(autocovariance, self.rings.series * part.counts.sum())
            deviance, by_lag = gaussian.deviance(folded)
            value -= part.sign * deviance.sum() / 2
            gradient -= part.sign * np.einsum("art,rt->ra", directions, by_lag) / 2
            if self.informed:
                information += part.sign * gaussian.information(directions)
        flat = jacobian.reshape(-1, len(x))
        total = flat.T @ (information @ jacobian).reshape(flat.shape)
        prior = self.prior_precision(len(x))
        prior[self.drift_term, self.drift_term] = DRIFT_WEIGHT
        value, slope = value - x @ prior @ x / 2, gradient.ravel() @ flat - prior @ x
        return RingPoint(x, value, slope, total + prior, information, jacobian)

    def prior_precision(self, size: int) -> Array:
        roughness = np.zeros((0, 0)) if self.model.roughness is None else self.model.roughness
        return self.prior_weight * np.pad(roughness, (0, size - len(roughness)))

    def batch_scores(self, x: Array) -> Array:
        """The share of the gradient that each batch of frames gives, shaped (batch, ring, a)."""
        frames, covariances = self.rings.frames, self._covariances(x)
        scores = np.zeros((min(BATCHES, len(frames)), len(self.rings.q2), len(covariances[0][1])))
        for part, (autocovariance, directions) in zip(self.rings.segments, covariances, strict=True):
            batch = np.searchsorted(frames, part.frames.ravel()) * len(scores) // len(frames)
            if part.length <= MAX_BY_TIME or part.counts.sum() > 1:
                shares = innovation_scores(
                    autocovariance, directions, part.grams, np.outer(self.rings.series, part.counts)
                )
            else:
                ends = np.flatnonzero(np.diff(batch, append=-1)) + 1
                shares = run_scores(autocovariance, directions, part.folded, self.rings.series, ends)
                batch = batch[ends - 1]
            membership = batch == np.arange(len(scores))[:, None]
            scores += part.sign * (membership @ shares.reshape(len(batch), -1)).reshape(scores.shape)
        return scores

    def squared_innovations(self, x: Array) -> Array:
        """For each ring, the summed squared error of predicting each value from those before it in its segment."""
        total = np.zeros(len(self.rings.q2))
        for part, (autocovariance, _) in zip(self.rings.segments, self._covariances(x), strict=True):
            if part.level == 0:
                whiteners = np.zeros((len(total), *part.grams.shape[-2:]))
                levinson(autocovariance, whiteners)
                predictors = whiteners / whiteners.diagonal(axis1=1, axis2=2)[..., None]
                total += np.einsum("rtk,rtk->r", predictors @ part.grams.sum(axis=1, dtype=float), predictors)
        return total
