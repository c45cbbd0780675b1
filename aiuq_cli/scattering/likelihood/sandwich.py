"""Sampling error without a particle count.

A few particles make all the modes, so modes are far from independent and the Fisher information H overstates
what is known. The frames' innovations nearly are independent. With u the score of a batch of frames, the
covariance of an estimate is H⁻¹ V H⁻¹, where V = Σ u uᵀ. The same scores test the fit against departures.
"""

from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score
from aiuq_cli.scattering.likelihood.autocovariance import AMPLITUDE
from aiuq_cli.scattering.likelihood.likelihood import Likelihood, RingPoint
from aiuq_cli.scattering.likelihood.shape import SHAPE_PROBES
from aiuq_cli.support.frozen import Frozen

RIDGE = 1e-6  # keeps H invertible when the data say nothing about a parameter


def covariance_of_sum(by_batch: Array) -> Array:
    """The covariance of the column sums of contributions shaped (batch, quantity)."""
    centred = by_batch - by_batch.sum(axis=0) / len(by_batch)
    return centred.T @ centred * len(centred) / (len(centred) - 1)


def variance_along(scores: Array, information: Array) -> float:
    """Of an estimate along one step, from what `Sandwich.own_amplitude` gives for it."""
    return covariance_of_sum(scores.sum(axis=1, keepdims=True)).item() / information.sum() ** 2


class Departure(Frozen):
    """One-step estimates of terms that the fit leaves out."""

    influence: Array  # (batch, term)
    information: Array

    @property
    def estimate(self) -> Array:
        return self.influence.sum(axis=0)

    def first(self, count: int) -> Departure:
        """The first terms, with the others free to take what they can explain."""
        return Departure(self.influence[:, :count], np.linalg.inv(np.linalg.inv(self.information)[:count, :count]))

    @property
    def chi_square(self) -> float:
        """The Wald statistic, shrunk so that an estimated covariance does not fatten its tail."""
        batches, terms = self.influence.shape
        pulls = self.influence @ self.information
        spread = np.sqrt((covariance := covariance_of_sum(pulls)).diagonal()) + 1e-150
        variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
        known = variances > 1e-8 * variances[-1]
        wald = (pulls.sum(axis=0) / spread @ axes[:, known]) ** 2 @ (1 / variances[known])
        return float((batches - 1 - terms / 2) * np.log1p(wald / (batches - 1)))

    @property
    def score(self) -> float:
        """How surprising the departure is, in one-sided standard normal units."""
        return chi_square_score(self.chi_square, self.influence.shape[1])


class Sandwich(Frozen):
    point: RingPoint
    scores: Array  # (batch, ring, coordinate)
    free: Array  # bool: the entries of x that were estimated
    coordinates: tuple[str, ...]

    @classmethod
    def at(cls, likelihood: Likelihood, x: Array, free: Array) -> Sandwich:
        return cls(*likelihood.with_batch_scores(x), free, likelihood.coordinates)

    @property
    def dof(self) -> int:
        return len(self.scores) - 1

    @cached_property
    def inverse_information(self) -> Array:
        """H⁻¹ over the free entries of x, and zero elsewhere."""
        where = np.ix_(self.free, self.free)
        inverse = np.zeros_like(self.point.information)
        inverse[where] = np.linalg.inv(self.point.information[where] + RIDGE * np.eye(self.free.sum()))
        return inverse

    def _scores_along(self, directions: Array) -> Array:
        """Batch scores along directions shaped (ring, a, direction)."""
        return self.scores.reshape(len(self.scores), -1) @ directions.reshape(-1, directions.shape[-1])

    def influence(self, entries: slice) -> Array:
        """Each batch's pull on these entries of the estimate, shaped (batch, entry)."""
        return self._scores_along(self.point.jacobian @ self.inverse_information[:, entries])

    def variance(self, place: int) -> float:
        """Of one entry of the estimate."""
        return covariance_of_sum(self.influence(slice(place, place + 1))).item()

    def complexity(self, count: int) -> float:
        """tr(H⁻¹V) over the first `count` entries of x: their effective number, times the discount."""
        covariance = covariance_of_sum(self.influence(slice(count)))
        return float(np.trace(np.linalg.solve(self.inverse_information[:count, :count], covariance)))

    def along(self, *names: str) -> Array:
        """A step along these coordinates at once."""
        return np.array([name in names for name in self.coordinates], float)

    @property
    def size_step(self) -> Array:
        """The step that multiplies the MSD by e at every lag."""
        return self.along(*SHAPE_PROBES)

    @cached_property
    def by_size(self) -> tuple[Array, Array]:
        """`own_amplitude` along the size of the MSD."""
        return self.own_amplitude(self.size_step)

    def own_amplitude(self, step: Array) -> tuple[Array, Array]:
        """Each ring's scores (batch, ring) and information along `step`, once its A is free to follow."""
        information, own = self.point.ring_information, self.coordinates.index(AMPLITUDE)
        efficient = np.tile(step, (len(information), 1))
        efficient[:, own] -= information[:, own] @ step / (information[:, own, own] + RIDGE)
        known = np.einsum("ra,rab,rb->r", efficient, information, efficient)
        return np.einsum("tra,ra->tr", self.scores, efficient), np.maximum(known, RIDGE)

    @cached_property
    def discount(self) -> float:
        """How many times H overstates what is known of the size of the MSD."""
        scores, information = self.by_size
        return max(1.0, variance_along(scores, information) * information.sum())

    def departure(self, *terms: tuple[Array, Array]) -> Departure:
        """Estimate extra terms. Each pair is weights shaped (ring, term), and the step that they multiply."""
        directions = np.concatenate([weights[:, None, :] * step[:, None] for weights, step in terms], axis=2)
        jacobian, ring_information = self.point.jacobian, self.point.ring_information
        flat = jacobian.reshape(-1, jacobian.shape[2])
        overlap = flat.T @ (ring_information @ directions).reshape(len(flat), -1)
        efficient = directions - (flat @ (self.inverse_information @ overlap)).reshape(directions.shape)
        information = np.einsum("ras,rat->st", efficient, ring_information @ efficient)
        information += RIDGE * np.eye(len(information))
        return Departure(self._scores_along(efficient) @ np.linalg.inv(information), information)
