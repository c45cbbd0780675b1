"""Sampling error without a particle count.

A few particles make all the modes, so modes are far from independent and the Fisher information H overstates
what is known. The frames' innovations nearly are independent. With u_t the score of frame t, the covariance of
an estimate is H⁻¹ V H⁻¹, where V = Σ u_t u_tᵀ. The same scores test the fit against any departure from it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score
from aiuq_cli.scattering.likelihood import RingPoint

RIDGE = 1e-6  # keeps H invertible when the data say nothing about a parameter
BATCHES = 32


def batch_sums(by_frame: Array) -> Array:
    """Sums over runs of neighbouring frames, which absorb what dependence is left between frames."""
    count = min(BATCHES, len(by_frame))
    return np.add.reduceat(by_frame, np.arange(count) * len(by_frame) // count, axis=0)


def covariance_of_sum(by_frame: Array) -> Array:
    """The covariance of the column sums of contributions shaped (frame, quantity)."""
    batches = batch_sums(by_frame - by_frame.mean(axis=0))
    return batches.T @ batches * len(batches) / (len(batches) - 1)


@dataclass(frozen=True)
class Departure:
    """One-step estimates of terms that the fit leaves out."""

    estimate: Array
    covariance: Array
    dof: int  # of the covariance

    @property
    def chi_square(self) -> float:
        """The Wald statistic, shrunk so that an estimated covariance does not fatten its tail."""
        wald = self.estimate @ np.linalg.pinv(self.covariance, hermitian=True) @ self.estimate
        return float((self.dof - len(self.estimate) / 2) * np.log1p(wald / self.dof))

    @property
    def score(self) -> float:
        """How surprising the departure is, in one-sided standard normal units."""
        return chi_square_score(self.chi_square, len(self.estimate))


@dataclass(frozen=True)
class Sandwich:
    point: RingPoint
    scores: Array  # (frame, ring, a)
    free: Array  # bool: the entries of x that were estimated

    @property
    def dof(self) -> int:
        return min(BATCHES, len(self.scores)) - 1

    def inverse_information(self) -> Array:
        """H⁻¹ over the free entries of x, and zero elsewhere."""
        where = np.ix_(self.free, self.free)
        inverse = np.zeros_like(self.point.information)
        inverse[where] = np.linalg.inv(self.point.information[where] + RIDGE * np.eye(self.free.sum()))
        return inverse

    def _along(self, directions: Array) -> Array:
        """Frame scores along directions shaped (ring, a, direction)."""
        return self.scores.reshape(len(self.scores), -1) @ directions.reshape(-1, directions.shape[-1])

    def influence(self, entries: slice) -> Array:
        """Each frame's pull on these entries of the estimate, shaped (frame, entry)."""
        return self._along(self.point.jacobian @ self.inverse_information()[:, entries])

    def departure(self, directions: Array) -> Departure:
        """Estimate extra terms that move the rings' coordinates along `directions` (ring, a, term)."""
        jacobian, ring_information = self.point.jacobian, self.point.ring_information
        overlap = np.einsum("rax,rat->xt", jacobian, ring_information @ directions)
        efficient = directions - jacobian @ (self.inverse_information() @ overlap)
        information = np.einsum("ras,rat->st", efficient, ring_information @ efficient)
        influence = self._along(efficient) @ np.linalg.inv(information + RIDGE * np.eye(len(information)))
        return Departure(influence.sum(axis=0), covariance_of_sum(influence), self.dof)
