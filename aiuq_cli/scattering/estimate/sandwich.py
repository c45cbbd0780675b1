"""Sampling error without a particle count.

A few particles make all the modes, so modes are far from independent and the Fisher information H overstates
what is known. The frames' innovations nearly are independent. With u the score of a batch of frames, the
covariance of an estimate is H⁻¹ V H⁻¹, where V = Σ u uᵀ. The same scores test the fit against departures.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score
from aiuq_cli.scattering.likelihood.likelihood import PROBE_LAGS, Likelihood, RingPoint

RIDGE = 1e-6  # keeps H invertible when the data say nothing about a parameter
PROBES = slice(-2 - len(PROBE_LAGS), -2)  # places among a ring's coordinates
STUCK, NOISE, AMPLITUDE = PROBES.start - 1, -2, -1


def covariance_of_sum(by_batch: Array) -> Array:
    """The covariance of the column sums of contributions shaped (batch, quantity)."""
    centred = by_batch - by_batch.mean(axis=0)
    return centred.T @ centred * len(centred) / (len(centred) - 1)


@dataclass(frozen=True)
class Departure:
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
        spread = np.sqrt(covariance_of_sum(pulls).diagonal()) + 1e-300
        standard = pulls.sum(axis=0) / spread
        wald = standard @ np.linalg.pinv(covariance_of_sum(pulls / spread), 1e-8, hermitian=True) @ standard
        return float((batches - 1 - terms / 2) * np.log1p(wald / (batches - 1)))

    @property
    def score(self) -> float:
        """How surprising the departure is, in one-sided standard normal units."""
        return chi_square_score(self.chi_square, self.influence.shape[1])


@dataclass(frozen=True)
class Sandwich:
    point: RingPoint
    scores: Array  # (batch, ring, a)
    free: Array  # bool: the entries of x that were estimated

    @classmethod
    def at(cls, likelihood: Likelihood, x: Array, free: Array) -> Sandwich:
        probed = replace(likelihood, probed=True)
        return cls(probed(x), probed.batch_scores(x), free)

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

    def _along(self, directions: Array) -> Array:
        """Batch scores along directions shaped (ring, a, direction)."""
        return self.scores.reshape(len(self.scores), -1) @ directions.reshape(-1, directions.shape[-1])

    def influence(self, entries: slice) -> Array:
        """Each batch's pull on these entries of the estimate, shaped (batch, entry)."""
        return self._along(self.point.jacobian @ self.inverse_information[:, entries])

    def variance(self, place: int) -> float:
        """Of one entry of the estimate."""
        return covariance_of_sum(self.influence(slice(place, place + 1))).item()

    def complexity(self, count: int) -> float:
        """tr(H⁻¹V) over the first `count` entries of x: their effective number, times the discount."""
        covariance = covariance_of_sum(self.influence(slice(count)))
        return float(np.trace(np.linalg.solve(self.inverse_information[:count, :count], covariance)))

    def coordinate(self, place: int | slice) -> Array:
        """A step along one of a ring's coordinates, or along several at once."""
        step = np.zeros(self.scores.shape[2])
        step[place] = 1
        return step

    def own_amplitude(self, step: Array) -> tuple[Array, Array]:
        """Each ring's scores (batch, ring) and information along `step`, once its A is free to follow."""
        information = self.point.ring_information
        efficient = np.tile(step, (len(information), 1))
        efficient[:, AMPLITUDE] -= information[:, AMPLITUDE] @ step / (information[:, AMPLITUDE, AMPLITUDE] + RIDGE)
        known = np.einsum("ra,rab,rb->r", efficient, information, efficient)
        return np.einsum("tra,ra->tr", self.scores, efficient), np.maximum(known, RIDGE)

    @property
    def discount(self) -> float:
        """How many times H overstates what is known of the size of the MSD."""
        scores, information = self.own_amplitude(self.coordinate(PROBES))
        return max(1.0, covariance_of_sum(scores.sum(axis=1, keepdims=True)).item() / information.sum())

    def departure(self, *terms: tuple[Array, Array]) -> Departure:
        """Estimate extra terms. Each pair is weights shaped (ring, term), and the step that they multiply."""
        directions = np.concatenate([weights[:, None, :] * step[:, None] for weights, step in terms], axis=2)
        jacobian, ring_information = self.point.jacobian, self.point.ring_information
        overlap = np.tensordot(jacobian, ring_information @ directions, ([0, 1], [0, 1]))
        efficient = directions - jacobian @ (self.inverse_information @ overlap)
        information = np.einsum("ras,rat->st", efficient, ring_information @ efficient)
        information += RIDGE * np.eye(len(information))
        return Departure(self._along(efficient) @ np.linalg.inv(information), information)
